//! Makes and rotates the contents of the certificate's Secret.
//!
//! The Secret holds the certificate in use and the next one, each from a CA whose key is thrown away. Its
//! `ca.crt` trusts the previous, the present and the next. So a certificate has been trusted for a whole period
//! before any replica serves it, and stays trusted while one still might.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use k8s_openapi::ByteString;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};

use crate::model::certificate::{Flaw, Pair};

pub const BUNDLE: &str = "ca.crt";
const ROTATE_AT: &str = "rotate-at";
/// The Secret's keys for a certificate, its key and its CA.
type Keys = [&'static str; 3];
const PRESENT: Keys = ["tls.crt", "tls.key", "tls-ca.crt"];
const NEXT: Keys = ["next.crt", "next.key", "next-ca.crt"];

/// Allows for clocks that differ.
const SLACK: Duration = Duration::from_hours(24);

pub type Contents = BTreeMap<String, ByteString>;

/// A certificate, its key and its CA.
type Generation = [Vec<u8>; 3];

pub struct Issuer {
    pub dns_name: String,
    /// How long each certificate is served.
    pub period: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{subject}: {flaw}")]
pub struct Damage {
    subject: String,
    flaw: Flaw,
}

/// Empty if it is missing.
fn part<'a>(contents: &'a Contents, key: &str) -> &'a [u8] {
    contents.get(key).map_or(&[], |bytes| &bytes.0)
}

fn pair(contents: &Contents, [certificate, key, _]: Keys) -> Pair<'_> {
    Pair { certificate: part(contents, certificate), key: part(contents, key) }
}

/// The one to serve.
pub fn present(contents: &Contents) -> Pair<'_> {
    pair(contents, PRESENT)
}

/// The API server opens many connections in a burst, and checks P-256 far faster than rcgen's default, P-384.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

impl Issuer {
    /// Returns when the rotation is due, if every certificate is good.
    pub fn check(&self, contents: &Contents, now: SystemTime) -> Result<SystemTime, Damage> {
        let ends = self.check_generation(contents, PRESENT, now)?;
        self.check_generation(contents, NEXT, now)?;
        let planned = str::from_utf8(part(contents, ROTATE_AT))
            .ok()
            .and_then(|text| humantime::parse_rfc3339(text).ok());
        // Whatever is planned, a certificate is replaced while it has a period to spare.
        Ok(planned.unwrap_or(now).min(ends - self.period))
    }

    /// Returns when its certificate ends.
    fn check_generation(
        &self,
        contents: &Contents,
        keys: Keys,
        now: SystemTime,
    ) -> Result<SystemTime, Damage> {
        let [certificate, key, own_ca] = keys;
        let check = |bundle| {
            let damage = |flaw| Damage { subject: format!("{certificate} with {key} and {bundle}"), flaw };
            pair(contents, keys).check(&self.dns_name, Some(part(contents, bundle)), now).map_err(damage)
        };
        check(BUNDLE).and(check(own_ca))
    }

    /// What replaces `stored`, which is damaged or due for its rotation.
    pub fn renew(
        &self,
        stored: &Contents,
        last_good: &Contents,
        now: SystemTime,
    ) -> Result<Contents, rcgen::Error> {
        match (self.check(stored, now), self.check(last_good, now)) {
            // The API server still trusts that one, so no request fails over the damage.
            (Err(_), Ok(due)) if now < due => Ok(last_good.clone()),
            (Err(_), Ok(_)) => self.rotate(last_good, now),
            _ => self.rotate(stored, now),
        }
    }

    /// The contents that follow `contents`. What is of no use in those is made afresh.
    fn rotate(&self, contents: &Contents, now: SystemTime) -> Result<Contents, rcgen::Error> {
        let generation = |keys: Keys| keys.map(|key| part(contents, key).to_vec());
        let present = match self.check_generation(contents, NEXT, now) {
            Ok(ends) if now + self.period + SLACK / 2 < ends => generation(NEXT),
            _ => self.mint(now)?,
        };
        let previous = self.check_generation(contents, PRESENT, now).ok().map(|_| generation(PRESENT));
        let next = self.mint(now)?;
        let authorities = previous.iter().chain([&present, &next]).map(|[_, _, ca]| ca.trim_ascii());
        let bundle = authorities.flat_map(|ca| [ca, b"\n"]).collect::<Vec<_>>().concat();
        let rotate_at = humantime::format_rfc3339_millis(now + self.period).to_string().into();
        let parts = PRESENT.into_iter().zip(present).chain(NEXT.into_iter().zip(next));
        let parts = parts.chain([(BUNDLE, bundle), (ROTATE_AT, rotate_at)]);
        Ok(parts.map(|(key, bytes)| (key.into(), ByteString(bytes))).collect())
    }

    /// Valid for three periods: one of waiting, one of use, and one to spare for a late rotation.
    fn mint(&self, now: SystemTime) -> Result<Generation, rcgen::Error> {
        let params = |names: Vec<String>, subject: String| {
            let mut params = CertificateParams::new(names)?;
            params.distinguished_name.push(DnType::CommonName, subject);
            params.not_before = (now - SLACK).into();
            params.not_after = (now + self.period * 3 + SLACK).into();
            Ok::<_, rcgen::Error>(params)
        };
        let mut ca = params(Vec::new(), format!("nsalloc CA {:08x}", rand::random::<u32>()))?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, new_key()?)?;

        let mut leaf = params(vec![self.dns_name.clone()], "nsalloc".into())?;
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = new_key()?;
        Ok([leaf.signed_by(&key, &ca)?.pem(), key.serialize_pem(), ca.pem()].map(Into::into))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: Duration = Duration::from_hours(24 * 100);
    const NONE: &Contents = &Contents::new();

    fn issuer() -> Issuer {
        Issuer { dns_name: "nsalloc.home.svc".into(), period: PERIOD }
    }

    fn trusts(truster: &Contents, served: &Contents, now: SystemTime) -> bool {
        present(served).check(&issuer().dns_name, Some(part(truster, BUNDLE)), now).is_ok()
    }

    #[test]
    fn neighbouring_generations_trust_each_other_and_a_long_outage_starts_afresh() {
        let (issuer, start) = (issuer(), SystemTime::now());
        let after = |periods| start + PERIOD * periods;
        let first = issuer.renew(NONE, NONE, start).unwrap();
        let second = issuer.renew(&first, &first, after(1)).unwrap();
        let third = issuer.renew(&second, &second, after(2)).unwrap();
        assert_ne!(first["tls.crt"], second["tls.crt"]);
        assert!(trusts(&first, &second, after(1)) && trusts(&second, &first, after(1)));
        assert!(!trusts(&third, &first, after(2)));
        assert!(!trusts(&first, &issuer.renew(&first, &first, after(3)).unwrap(), after(3)));
    }

    #[test]
    fn a_certificate_that_ends_soon_is_due_whatever_is_planned() {
        let (issuer, start) = (issuer(), SystemTime::now());
        let mut contents = issuer.renew(NONE, NONE, start).unwrap();
        contents.insert(ROTATE_AT.into(), ByteString("9999-01-01T00:00:00Z".into()));
        let near_its_end = start + PERIOD * 3 - SLACK * 4;
        assert!(issuer.check(&contents, near_its_end).unwrap() < near_its_end);
        let renewed = issuer.renew(&contents, &contents, near_its_end).unwrap();
        assert!(issuer.check(&renewed, near_its_end).unwrap() > near_its_end);
    }

    #[test]
    fn one_write_mends_any_damage_at_any_time() {
        let (issuer, start) = (issuer(), SystemTime::now());
        let [good, foreign] = [(); 2].map(|()| issuer.renew(NONE, NONE, start).unwrap());
        for key in good.keys().filter(|&key| key != ROTATE_AT) {
            for bytes in [&[], &part(&good, key)[..100], part(&foreign, key)] {
                let mut damaged = good.clone();
                damaged.insert(key.clone(), ByteString(bytes.into()));
                assert!(
                    issuer.check(&damaged, start).unwrap_err().to_string().contains(key.as_str()),
                    "{key}"
                );
                assert_eq!(issuer.renew(&damaged, &good, start).unwrap(), good);
                for (last_good, periods) in [(NONE, 0), (NONE, 1), (&good, 1), (&good, 2), (&good, 9)] {
                    let now = start + PERIOD * periods;
                    let renewed = issuer.renew(&damaged, last_good, now).unwrap();
                    assert!(issuer.check(&renewed, now).unwrap() > now, "{key} after {periods}");
                }
            }
        }
    }
}
