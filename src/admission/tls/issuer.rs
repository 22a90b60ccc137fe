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
use x509_parser::certificate::Validity;

pub const CERTIFICATE: &str = "tls.crt";
pub const KEY: &str = "tls.key";
pub const BUNDLE: &str = "ca.crt";
const OWN_CA: &str = "tls-ca.crt";
const NEXT_CERTIFICATE: &str = "next.crt";
const NEXT_KEY: &str = "next.key";
const NEXT_CA: &str = "next-ca.crt";
const ROTATE_AT: &str = "rotate-at";

/// Allows for clocks that differ.
const SLACK: Duration = Duration::from_hours(24);

pub type Contents = BTreeMap<String, ByteString>;

struct Pair {
    certificate: Vec<u8>,
    key: Vec<u8>,
    ca: Vec<u8>,
}

pub struct Issuer {
    pub dns_name: String,
    /// How long each certificate is served.
    pub period: Duration,
}

/// Nothing for contents that nsalloc did not make.
pub fn rotate_at(contents: &Contents) -> Option<SystemTime> {
    humantime::parse_rfc3339(str::from_utf8(&contents.get(ROTATE_AT)?.0).ok()?).ok()
}

/// Of the certificate that is served.
pub fn validity(contents: &Contents) -> Option<Validity> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(&contents.get(CERTIFICATE)?.0).ok()?;
    Some(pem.parse_x509().ok()?.validity().clone())
}

/// Nothing unless it is valid now.
pub fn days_left(contents: &Contents) -> Option<i64> {
    Some(validity(contents)?.time_to_expiration()?.whole_days())
}

/// The API server opens many connections in a burst, and checks P-256 far faster than rcgen's default, P-384.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

impl Issuer {
    /// The contents that follow `contents`. Where those are of no use, it starts afresh.
    pub fn rotate(&self, contents: &Contents, now: SystemTime) -> Result<Contents, rcgen::Error> {
        let part = |key| contents.get(key).map(|bytes| bytes.0.clone());
        let prepared =
            || Some(Pair { certificate: part(NEXT_CERTIFICATE)?, key: part(NEXT_KEY)?, ca: part(NEXT_CA)? });
        let lasts = rotate_at(contents).is_some_and(|due| now <= due + self.period + SLACK / 2);
        let present = prepared().filter(|_| lasts).map_or_else(|| self.mint(now), Ok)?;
        let next = self.mint(now)?;
        let bundle = [part(OWN_CA).unwrap_or_default(), present.ca.clone(), next.ca.clone()].concat();
        let parts = [
            (CERTIFICATE, present.certificate),
            (KEY, present.key),
            (OWN_CA, present.ca),
            (NEXT_CERTIFICATE, next.certificate),
            (NEXT_KEY, next.key),
            (NEXT_CA, next.ca),
            (BUNDLE, bundle),
            (ROTATE_AT, humantime::format_rfc3339_millis(now + self.period).to_string().into()),
        ];
        Ok(parts.into_iter().map(|(key, bytes)| (key.into(), ByteString(bytes))).collect())
    }

    /// Valid for three periods: one of waiting, one of use, and one to spare for a late rotation.
    fn mint(&self, now: SystemTime) -> Result<Pair, rcgen::Error> {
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
        Ok(Pair {
            certificate: leaf.signed_by(&key, &ca)?.pem().into(),
            key: key.serialize_pem().into(),
            ca: ca.pem().into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: Duration = Duration::from_hours(24 * 100);

    fn trusts(truster: &Contents, served: &Contents) -> bool {
        truster[BUNDLE].0.windows(served[OWN_CA].0.len()).any(|window| window == served[OWN_CA].0)
    }

    #[test]
    fn neighbouring_generations_trust_each_other_and_a_long_outage_starts_afresh() {
        let (issuer, now) =
            (Issuer { dns_name: "nsalloc.home.svc".into(), period: PERIOD }, SystemTime::now());
        let first = issuer.rotate(&Contents::new(), now).unwrap();
        let second = issuer.rotate(&first, now + PERIOD).unwrap();
        let third = issuer.rotate(&second, now + PERIOD * 2).unwrap();
        assert_ne!(first[CERTIFICATE], second[CERTIFICATE]);
        assert!(trusts(&first, &second) && trusts(&second, &first));
        assert!(!trusts(&third, &first));
        assert!(!trusts(&first, &issuer.rotate(&first, now + PERIOD * 3).unwrap()));
    }
}
