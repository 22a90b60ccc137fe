//! What the server presents, and whom it lets in.

use std::{path::Path, sync::Arc};

use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{
        CertificateDer, PrivateKeyDer,
        pem::{self, PemObject},
    },
    server::{VerifierBuilderError, WebPkiClientVerifier, danger::ClientCertVerifier},
};

use crate::model::certificate::{Pair, provider};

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
        Ok(Self(WebPkiClientVerifier::builder_with_provider(authorities.into(), provider().into()).build()?))
    }

    pub fn server_config(&self, Pair { certificate, key }: Pair<'_>) -> Result<Arc<ServerConfig>, TlsError> {
        let chain = CertificateDer::pem_slice_iter(certificate).collect::<Result<_, _>>()?;
        let config = ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(self.0.clone())
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(key)?)?;
        Ok(config.into())
    }
}
