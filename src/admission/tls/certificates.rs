//! Serves the certificate in the Secret, which all replicas share. Unless something else issues it, any
//! replica creates and rotates it; the Secret's version settles their races.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::StreamExt;
use k8s_openapi::{ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Api, Client, api::PostParams};
use rustls::ServerConfig;
use tokio::{
    sync::{oneshot, watch},
    time::sleep,
};

use super::{
    Callers, TlsError,
    issuer::{BUNDLE, CERTIFICATE, Contents, Issuer, KEY, rotate_at, validity},
    trust,
};
use crate::{
    k8s::{
        SECRET_NAME,
        api::{ApiError, call},
        watch::{RETRY_PAUSE, one},
    },
    telemetry::metrics::{Category, Metrics},
};

/// The monotonic clock may stand still while a machine sleeps, so the date is checked this often.
const LONGEST_SLEEP: Duration = Duration::from_hours(1);

#[derive(Debug, thiserror::Error)]
enum CertificateError {
    #[error("the Secret {SECRET_NAME} has no {0}")]
    Missing(&'static str),
    #[error("the Secret {SECRET_NAME} cannot be served: {0}")]
    Tls(#[from] TlsError),
    #[error("cannot make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error(transparent)]
    Api(#[from] ApiError),
}

type Served = watch::Receiver<Arc<ServerConfig>>;

/// Starts following the Secret, and returns once there is a certificate to serve. `period` is how long each of
/// nsalloc's own is served; without it, something else issues them.
pub async fn start(
    client: &Client,
    home: &str,
    period: Option<Duration>,
    callers: Callers,
    metrics: &Metrics,
) -> Served {
    let (bundle, bundles) = watch::channel(None);
    trust::start(client, &bundles, metrics);
    let (on_first, first) = oneshot::channel();
    let follower = SecretFollower {
        api: Api::namespaced(client.clone(), home),
        issuer: period.map(|period| Issuer { dns_name: format!("nsalloc.{home}.svc"), period }),
        last_good: Contents::new(),
        callers,
        on_first: Some(on_first),
        served: None,
        bundle,
        metrics: metrics.clone(),
    };
    tokio::spawn(follower.run());
    match first.await {
        Ok(served) => served,
        // The follower ends only with the process.
        Err(_) => std::future::pending().await,
    }
}

struct SecretFollower {
    api: Api<Secret>,
    issuer: Option<Issuer>,
    /// Put back if the Secret is deleted or damaged, so that no request fails over it.
    last_good: Contents,
    callers: Callers,
    on_first: Option<oneshot::Sender<Served>>,
    served: Option<watch::Sender<Arc<ServerConfig>>>,
    bundle: watch::Sender<Option<ByteString>>,
    metrics: Metrics,
}

impl SecretFollower {
    async fn run(mut self) {
        let mut states = one(self.api.clone(), SECRET_NAME, self.metrics.clone());
        let Some(mut secret) = states.next().await else { return };
        loop {
            let pause = self.load_or_renew(secret.as_ref()).await.unwrap_or_else(|error| {
                self.metrics.error(Category::Certificate, error);
                RETRY_PAUSE * 5
            });
            tokio::select! {
                Some(state) = states.next() => secret = state,
                () = sleep(pause.min(LONGEST_SLEEP)) => {}
            }
        }
    }

    /// Returns how long there is nothing more to do.
    async fn load_or_renew(&mut self, secret: Option<&Secret>) -> Result<Duration, CertificateError> {
        let stored = secret.and_then(|secret| secret.data.clone()).unwrap_or_default();
        let loaded = self.load(&stored);
        let Some(issuer) = &self.issuer else { return loaded.map(|()| LONGEST_SLEEP) };

        let now = SystemTime::now();
        let contents = match rotate_at(&self.last_good).and_then(|due| due.duration_since(now).ok()) {
            Some(left) if loaded.is_ok() => return Ok(left),
            Some(_) => self.last_good.clone(),
            None => issuer.rotate(&self.last_good, now)?,
        };
        let params = PostParams::default();
        let written = if let Some(secret) = secret {
            let secret = Secret { data: Some(contents), ..secret.clone() };
            call("update the certificate", self.api.replace(SECRET_NAME, &params, &secret)).await
        } else {
            let metadata = ObjectMeta { name: Some(SECRET_NAME.into()), ..ObjectMeta::default() };
            let secret = Secret {
                metadata,
                data: Some(contents),
                type_: Some("kubernetes.io/tls".into()),
                ..Secret::default()
            };
            call("store the certificate", self.api.create(&params, &secret)).await
        };
        match written {
            Err(error) if !error.is_outdated() => Err(error.into()),
            // The watch brings this write, or the one that beat it.
            _ => Ok(RETRY_PAUSE * 5),
        }
    }

    fn load(&mut self, contents: &Contents) -> Result<(), CertificateError> {
        let part = |key| contents.get(key).map(|bytes| &bytes.0).ok_or(CertificateError::Missing(key));
        let loaded = self.callers.server_config(part(CERTIFICATE)?, part(KEY)?)?;
        if *contents != self.last_good {
            let served = self.served.get_or_insert_with(|| watch::Sender::new(loaded.clone()));
            served.send_replace(loaded);
            if let Some(on_first) = self.on_first.take() {
                // This fails only if the replica was stopped while it waited.
                let _ = on_first.send(served.subscribe());
            }
            self.bundle.send_replace(contents.get(BUNDLE).cloned());
            self.metrics
                .certificate_expiry
                .set(validity(contents).map_or(0, |dates| dates.not_after.timestamp()));
            self.last_good = contents.clone();
            tracing::info!("loaded the webhooks' certificate");
        }
        Ok(())
    }
}
