//! Whether the API server would take a certificate from nsalloc's webhooks.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustls::{
    CertificateError, RootCertStore,
    client::{verify_server_cert_signed_by_trust_anchor, verify_server_name},
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::CertifiedKey,
};
use x509_parser::{parse_x509_certificate, time::ASN1Time};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("the certificate is missing or cannot be read")]
    Unreadable,
    #[error("the key is missing, cannot be read, or is another certificate's")]
    WrongKey,
    #[error("the certificate is not for {0}")]
    WrongName(String),
    #[error("the certificate is valid only from {} until {}", date(*.0), date(*.1))]
    OutOfDate(SystemTime, SystemTime),
    #[error("the certificate is not from an authority in the CA bundle")]
    Untrusted,
}

/// A certificate with its key, both in PEM.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub certificate: &'a [u8],
    pub key: &'a [u8],
}

/// The name under which the API server calls an installation in the namespace `home`.
pub fn service_name(home: &str) -> String {
    format!("nsalloc.{home}.svc")
}

impl Pair<'_> {
    /// Returns when it ends. Without a `bundle`, its chain is not judged.
    pub fn check(self, name: &str, bundle: Option<&[u8]>, now: SystemTime) -> Result<SystemTime, Flaw> {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(self.certificate)
            .collect::<Result<_, _>>()
            .or(Err(Flaw::Unreadable))?;
        let (own, intermediates) = chain.split_first().ok_or(Flaw::Unreadable)?;
        let parsed = ParsedCertificate::try_from(own).or(Err(Flaw::Unreadable))?;

        let key = PrivateKeyDer::from_pem_slice(self.key).or(Err(Flaw::WrongKey))?;
        let provider = provider();
        CertifiedKey::from_der(chain.clone(), key, &provider).or(Err(Flaw::WrongKey))?;

        if !ServerName::try_from(name).is_ok_and(|name| verify_server_name(&parsed, &name).is_ok()) {
            return Err(Flaw::WrongName(name.into()));
        }
        let ends = check_dates(own, now)?;
        let Some(bundle) = bundle else { return Ok(ends) };

        // The API server passes over what it cannot read, and over an authority that has ended.
        let bundle = String::from_utf8_lossy(bundle);
        let entries = bundle.split_inclusive("-----END CERTIFICATE-----");
        let mut trusted: Vec<_> =
            entries.filter_map(|entry| CertificateDer::from_pem_slice(entry.as_bytes()).ok()).collect();
        trusted.retain(|authority| check_dates(authority, now).is_ok());
        // It also takes a certificate that is in the bundle itself, which rustls does not if that is an authority.
        if trusted.contains(own) {
            return Ok(ends);
        }
        let mut authorities = RootCertStore::empty();
        authorities.add_parsable_certificates(trusted);
        let now = UnixTime::since_unix_epoch(now.duration_since(UNIX_EPOCH).unwrap_or_default());
        let algorithms = provider.signature_verification_algorithms.all;
        match verify_server_cert_signed_by_trust_anchor(&parsed, &authorities, intermediates, now, algorithms)
        {
            // The API server knows more algorithms than rustls, so the latter error is no flaw.
            Ok(())
            | Err(rustls::Error::InvalidCertificate(
                CertificateError::UnsupportedSignatureAlgorithmContext { .. },
            )) => Ok(ends),
            Err(_) => Err(Flaw::Untrusted),
        }
    }
}

/// The API server opens many connections in a burst, and these key exchanges cost it the least.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is what the client uses too")]
pub fn provider() -> CryptoProvider {
    CryptoProvider {
        kx_groups: vec![ring::kx_group::X25519, ring::kx_group::SECP256R1],
        ..ring::default_provider()
    }
}

/// Returns when it ends.
fn check_dates(certificate: &CertificateDer<'_>, now: SystemTime) -> Result<SystemTime, Flaw> {
    let (_, parsed) = parse_x509_certificate(certificate).or(Err(Flaw::Unreadable))?;
    let time = |at: ASN1Time| UNIX_EPOCH + Duration::from_secs(at.timestamp().try_into().unwrap_or(0));
    let (begins, ends) = (time(parsed.validity().not_before), time(parsed.validity().not_after));
    if (begins..=ends).contains(&now) { Ok(ends) } else { Err(Flaw::OutOfDate(begins, ends)) }
}

fn date(time: SystemTime) -> humantime::Rfc3339Timestamp {
    humantime::format_rfc3339_seconds(time)
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

    use super::*;

    const NAME: &str = "nsalloc.home.svc";

    fn day(number: u64) -> SystemTime {
        UNIX_EPOCH + Duration::from_hours(24 * number)
    }

    fn params(is_authority: bool, last_day: u64) -> CertificateParams {
        let mut params = CertificateParams::new([NAME.to_owned()]).unwrap();
        (params.not_before, params.not_after) = (day(10).into(), day(last_day).into());
        if is_authority {
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        }
        params
    }

    #[test]
    fn each_thing_that_the_api_server_checks_is_checked() {
        let authority =
            || CertifiedIssuer::self_signed(params(true, 30), KeyPair::generate().unwrap()).unwrap();
        let (own, other, key) = (authority(), authority(), KeyPair::generate().unwrap());
        let certificate = params(false, 40).signed_by(&key, &own).unwrap().pem();
        let (key, bundle, others_key) =
            (key.serialize_pem(), other.pem() + &own.pem(), other.key().serialize_pem());
        let cut = |text: &str| text[..text.len() - 60].to_owned();
        for (certificate, key, name, bundle, today, expected) in [
            (&certificate, &key, NAME, &bundle, 20, Ok(day(40))),
            (&certificate, &key, NAME, &(own.pem() + &cut(&other.pem())), 20, Ok(day(40))),
            (&certificate, &key, NAME, &(other.pem().replace('M', "?") + &own.pem()), 20, Ok(day(40))),
            (&other.pem(), &others_key, NAME, &bundle, 20, Ok(day(30))),
            (&cut(&certificate), &key, NAME, &bundle, 20, Err(Flaw::Unreadable)),
            (&certificate, &cut(&key), NAME, &bundle, 20, Err(Flaw::WrongKey)),
            (&certificate, &others_key, NAME, &bundle, 20, Err(Flaw::WrongKey)),
            (&certificate, &key, "b.svc", &bundle, 20, Err(Flaw::WrongName("b.svc".into()))),
            (&certificate, &key, NAME, &bundle, 9, Err(Flaw::OutOfDate(day(10), day(40)))),
            (&certificate, &key, NAME, &bundle, 41, Err(Flaw::OutOfDate(day(10), day(40)))),
            (&certificate, &key, NAME, &bundle, 31, Err(Flaw::Untrusted)),
            (&certificate, &key, NAME, &other.pem(), 20, Err(Flaw::Untrusted)),
            (&certificate, &key, NAME, &cut(&bundle), 20, Err(Flaw::Untrusted)),
        ] {
            let pair = Pair { certificate: certificate.as_bytes(), key: key.as_bytes() };
            assert_eq!(pair.check(name, Some(bundle.as_bytes()), day(today)), expected);
        }
    }
}
