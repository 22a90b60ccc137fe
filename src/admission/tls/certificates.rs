//! Serves the certificate in the Secret, which all replicas share. Unless something else issues it, any
//! replica creates and rotates it; the Secret's version settles their races.
//!
//! Invariant: only a certificate that the API server would take is served.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use futures::StreamExt;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, Client};
use rustls::ServerConfig;
use tokio::{
    sync::{oneshot, watch},
    time::sleep,
};

use super::{
    Callers, TlsError,
    issuer::{BUNDLE, Contents, Issuer, present},
    trust,
};
use crate::{
    k8s::{
        ApiError, Events, SECRET_NAME, create, replace,
        watch::{RETRY_PAUSE, one},
    },
    model::certificate::{Flaw, service_name},
    telemetry::{Category, Metrics},
};

/// The monotonic clock may stand still while a machine sleeps, so the date is checked this often.
const LONGEST_SLEEP: Duration = Duration::from_hours(1);

#[derive(Debug, thiserror::Error)]
enum CertificateError {
    #[error("the API server would not take what is in the Secret {SECRET_NAME}, so it is not served: {0}")]
    Flawed(#[from] Flaw),
    #[error("the Secret {SECRET_NAME} cannot be served: {0}")]
    Tls(#[from] TlsError),
    #[error("cannot make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("the Secret {SECRET_NAME} must be renewed ({cause}), and nsalloc {source}")]
    Renew { cause: String, source: ApiError },
}

type Served = watch::Receiver<Arc<ServerConfig>>;

/// Starts following the Secret, and returns once there is a certificate to serve. `period` is how long each of
/// nsalloc's own is served; without it, something else issues them.
pub async fn start(
    client: &Client,
    home: &str,
    period: Option<Duration>,
    callers: Callers,
    events: &Events,
    metrics: &Metrics,
) -> Served {
    let (bundle, bundles) = watch::channel(None);
    trust::start(client, &bundles, metrics);
    let (on_first, first) = oneshot::channel();
    let follower = SecretFollower {
        api: Api::namespaced(client.clone(), home),
        dns_name: service_name(home),
        period,
        last_good: Contents::new(),
        presented: Contents::new(),
        next_write: Instant::now(),
        events: events.clone(),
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
    dns_name: String,
    period: Option<Duration>,
    /// Put back if the Secret is deleted or damaged, so that no request fails over it.
    last_good: Contents,
    /// What the served certificate was taken from.
    presented: Contents,
    /// Something else may keep changing the Secret, and must not be answered at the API server's full rate.
    next_write: Instant,
    events: Events,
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
        let mut reported = None;
        loop {
            let pause = match self.load_or_renew(secret.as_ref()).await {
                Ok(pause) => {
                    reported = None;
                    pause
                }
                Err(error) => {
                    self.metrics.count_error(Category::Certificate);
                    let message = error.to_string();
                    if reported.replace(message.clone()).as_ref() != Some(&message) {
                        self.events.about_own("Secret", SECRET_NAME, "BadCertificate", message);
                    }
                    RETRY_PAUSE * 5
                }
            };
            tokio::select! {
                Some(state) = states.next() => secret = state,
                () = sleep(pause.min(LONGEST_SLEEP)) => {}
            }
        }
    }

    /// Returns how long there is nothing more to do.
    async fn load_or_renew(&mut self, secret: Option<&Secret>) -> Result<Duration, CertificateError> {
        let (stored, now) =
            (secret.and_then(|secret| secret.data.clone()).unwrap_or_default(), SystemTime::now());
        let Some(period) = self.period else {
            // At an install, the issuer may need a moment.
            if secret.is_some() || self.served.is_some() {
                self.serve(&stored, now)?;
            }
            return Ok(LONGEST_SLEEP);
        };
        let issuer = Issuer { dns_name: self.dns_name.clone(), period };
        let cause = match issuer.check(&stored, now) {
            Ok(due) => {
                self.serve(&stored, now)?;
                self.last_good = stored.clone();
                match due.duration_since(now) {
                    Ok(left) if !left.is_zero() => return Ok(left),
                    _ => "its rotation is due".into(),
                }
            }
            Err(_) if secret.is_none() => "it does not exist".into(),
            Err(damage) => damage.to_string(),
        };
        if let Some(left) = self.next_write.checked_duration_since(Instant::now()) {
            return Ok(left);
        }
        self.next_write = Instant::now() + RETRY_PAUSE;
        match self.write(secret, issuer.renew(&stored, &self.last_good, now)?).await {
            Ok(()) => tracing::info!(cause, "renewed the Secret {SECRET_NAME}"),
            Err(error) if error.is_outdated() => {}
            Err(error) => {
                // Until it can be renewed, its present certificate may do. If not, the last one stays.
                let _ = self.serve(&stored, now);
                return Err(CertificateError::Renew { cause, source: error });
            }
        }
        // The watch brings this write, or the one that beat it.
        Ok(RETRY_PAUSE * 5)
    }

    async fn write(&self, secret: Option<&Secret>, contents: Contents) -> Result<(), ApiError> {
        let mut new = Secret { data: Some(contents), ..secret.cloned().unwrap_or_default() };
        if secret.is_some() {
            return replace("update the certificate", &self.api, &new).await.map(drop);
        }
        (new.metadata.name, new.type_) = (Some(SECRET_NAME.into()), Some("kubernetes.io/tls".into()));
        create("store the certificate", &self.api, &new).await.map(drop)
    }

    fn serve(&mut self, contents: &Contents, now: SystemTime) -> Result<(), CertificateError> {
        // Without a bundle of its own, it meets the one that the webhook configurations were given last.
        let own = contents.get(BUNDLE).filter(|bundle| !bundle.0.is_empty());
        let bundle = own.cloned().or_else(|| self.bundle.borrow().clone());
        let ends = present(contents).check(&self.dns_name, bundle.as_ref().map(|bundle| &*bundle.0), now)?;
        if *contents == self.presented {
            return Ok(());
        }
        let loaded = self.callers.server_config(present(contents))?;
        let served = self.served.get_or_insert_with(|| watch::Sender::new(loaded.clone()));
        served.send_replace(loaded);
        if let Some(on_first) = self.on_first.take() {
            // This fails only if the replica was stopped while it waited.
            let _ = on_first.send(served.subscribe());
        }
        self.bundle.send_replace(bundle);
        let seconds = ends.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        self.metrics.certificate_expiry.set(seconds.cast_signed());
        self.presented = contents.clone();
        tracing::info!("loaded the webhooks' certificate");
        Ok(())
    }
}
