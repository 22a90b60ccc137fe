//! Follows whether the installed webhook configurations are as new as this release.

use futures::{Stream, StreamExt};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::{Api, Client, Resource, api::PartialObjectMeta};
use tokio::sync::watch;

use super::{WEBHOOKS_NAME, api::Object};
use crate::{
    model::cluster::{REVISION, revision_of},
    telemetry::Metrics,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum RevisionError {
    #[error("the webhook configurations have not been read yet")]
    Unread,
    #[error(
        "the webhook configurations have revision {0}, and this release needs {REVISION}; \
         upgrade the chart, or apply this release's manifests"
    )]
    TooLow(u32),
}

/// Under a lower revision, requests that this release must judge would not reach it.
fn check_revision(configuration: &impl Resource) -> Result<(), RevisionError> {
    let found = revision_of(configuration.meta());
    if found < REVISION { Err(RevisionError::TooLow(found)) } else { Ok(()) }
}

/// That of a configuration's revision. None if it does not exist.
type Check = Option<Result<(), RevisionError>>;

/// The mutating and the validating one.
#[derive(Debug, Clone, Copy)]
pub struct Configurations([Check; 2]);

impl Configurations {
    /// One that does not exist passes.
    pub fn check_revisions(self) -> Result<(), RevisionError> {
        self.0.into_iter().flatten().collect()
    }

    pub fn missing(self) -> usize {
        self.0.iter().filter(|check| check.is_none()).count()
    }
}

/// Starts following both configurations.
pub fn follow(client: &Client, metrics: &Metrics) -> watch::Receiver<Configurations> {
    let mut mutating = checks::<MutatingWebhookConfiguration>(client, metrics);
    let mut validating = checks::<ValidatingWebhookConfiguration>(client, metrics);
    let mut latest = Configurations([Some(Err(RevisionError::Unread)); 2]);
    let (publish, known) = watch::channel(latest);
    tokio::spawn(async move {
        loop {
            tokio::select! {
                Some(check) = mutating.next() => latest.0[0] = check,
                Some(check) = validating.next() => latest.0[1] = check,
                else => return,
            }
            let both = latest.check_revisions();
            if publish.send_replace(latest).check_revisions() != both
                && let Err(error @ RevisionError::TooLow(_)) = both
            {
                tracing::error!("not ready: {error}");
            }
        }
    });
    known
}

fn checks<K: Object<DynamicType = ()>>(
    client: &Client,
    metrics: &Metrics,
) -> impl Stream<Item = Check> + Unpin + use<K> {
    let api = Api::<PartialObjectMeta<K>>::all(client.clone());
    super::watch::one(api, WEBHOOKS_NAME, metrics.clone()).map(|state| state.as_ref().map(check_revision))
}
