//! What the server presents, and whom it lets in.

use std::{path::Path, sync::Arc};

use rustls::{
    RootCertStore, ServerConfig,
    crypto::{CryptoProvider, ring},
    pki_types::{
        CertificateDer, PrivateKeyDer,
        pem::{self, PemObject},
    },
    server::{VerifierBuilderError, WebPkiClientVerifier, danger::ClientCertVerifier},
};

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error(transparent)]
    ReadPem(#[from] pem::Error),
    #[error(transparent)]
    UseCertificate(#[from] rustls::Error),
    #[error("it has no certificate in PEM: {0}")]
    TrustAuthorities(#[from] VerifierBuilderError),
}

/// Who may call the webhooks.
#[derive(Clone)]
pub struct Callers(Arc<dyn ClientCertVerifier>);

impl Callers {
    pub fn anyone() -> Self {
        Self(WebPkiClientVerifier::no_client_auth())
    }

    /// Those who have a certificate from one of the authorities in `file`.
    pub fn certified_by(file: &Path) -> Result<Self, TlsError> {
        let mut authorities = RootCertStore::empty();
        for certificate in CertificateDer::pem_file_iter(file)? {
            authorities.add(certificate?)?;
        }
        Ok(Self(WebPkiClientVerifier::builder_with_provider(authorities.into(), provider()).build()?))
    }

    pub fn server_config(&self, certificates: &[u8], key: &[u8]) -> Result<Arc<ServerConfig>, TlsError> {
        let chain = CertificateDer::pem_slice_iter(certificates).collect::<Result<_, _>>()?;
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(self.0.clone())
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(key)?)?;
        Ok(config.into())
    }
}

/// The API server opens many connections in a burst, and these key exchanges cost it the least.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is what the client uses too")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(CryptoProvider {
        kx_groups: vec![ring::kx_group::X25519, ring::kx_group::SECP256R1],
        ..ring::default_provider()
    })
}
