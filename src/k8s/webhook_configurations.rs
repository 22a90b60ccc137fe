//! What the installed webhook configurations know and cover.

use std::{collections::BTreeMap, fmt::Debug};

use futures::{Stream, StreamExt};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::PartialObjectMeta,
    core::{Selector, SelectorExt},
};
use tokio::sync::watch;

use super::{
    WEBHOOKS_NAME,
    api::{ApiError, call_with_retries},
};
use crate::{
    model::{
        reports::{doctor::webhooks::InstalledWebhook, tenants::Coverage},
        storage::adoption::MoveObstacle,
        values::pod_mode::{PODS_LABEL, PodMode},
    },
    telemetry::metrics::Metrics,
};

const ANNOTATION: &str = "nsalloc.dev/revision";
/// The chart's. It rises whenever a promise comes to rest on something new in the configurations.
const REVISION: u32 = 4;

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

/// Of a webhook configuration. Under a lower revision, requests that this release must judge would not reach it.
pub fn check_revision(configuration: &impl Resource) -> Result<(), RevisionError> {
    let found = configuration.annotations().get(ANNOTATION).and_then(|text| text.parse().ok()).unwrap_or(0);
    if found < REVISION { Err(RevisionError::TooLow(found)) } else { Ok(()) }
}

/// The mutating and the validating configuration: the check of each one's revision, or None if it does not exist.
#[derive(Debug, Clone, Copy)]
pub struct Configurations([Option<Result<(), RevisionError>>; 2]);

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

fn checks<K>(
    client: &Client,
    metrics: &Metrics,
) -> impl Stream<Item = Option<Result<(), RevisionError>>> + Unpin + use<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + Send + 'static,
{
    let states =
        super::watch::one(Api::<PartialObjectMeta<K>>::all(client.clone()), WEBHOOKS_NAME, metrics.clone());
    states.map(|state| state.as_ref().map(check_revision))
}

/// What in the installed webhooks keeps `namespace` from being given `mode`.
pub async fn obstacle_to(
    client: &Client,
    namespace: &str,
    mode: PodMode,
) -> Result<Option<MoveObstacle>, ApiError> {
    let stored = validating(client).await?;
    if stored.as_ref().is_some_and(|stored| check_revision(stored).is_err()) {
        return Ok(Some(MoveObstacle::OlderInstallation));
    }
    let is_covered = !mode.refuses_pods() || coverage(&webhooks_in(stored), namespace) == Coverage::Covered;
    Ok((!is_covered).then_some(MoveObstacle::NotCovered))
}

async fn validating(client: &Client) -> Result<Option<ValidatingWebhookConfiguration>, ApiError> {
    let api = Api::<ValidatingWebhookConfiguration>::all(client.clone());
    call_with_retries("read nsalloc's webhooks", || api.get_opt(WEBHOOKS_NAME)).await
}

/// The mutating and the validating ones.
pub async fn all(client: &Client) -> Result<Vec<InstalledWebhook>, ApiError> {
    let api = Api::<MutatingWebhookConfiguration>::all(client.clone());
    let mutating = call_with_retries("read nsalloc's webhooks", || api.get_opt(WEBHOOKS_NAME)).await?;
    let mut all = webhooks_in(validating(client).await?);
    if !all.is_empty() {
        all.extend(mutating.and_then(|stored| stored.webhooks).into_iter().flatten().map(Into::into));
    }
    Ok(all)
}

fn webhooks_in(stored: Option<ValidatingWebhookConfiguration>) -> Vec<InstalledWebhook> {
    stored.and_then(|stored| stored.webhooks).into_iter().flatten().map(Into::into).collect()
}

/// Whether the namespace's new pods are checked, once it has a mode that refuses any.
pub fn coverage(webhooks: &[InstalledWebhook], namespace: &str) -> Coverage {
    const CHECKER: &str = "enforce-pods.nsalloc.dev";
    if selects(webhooks, CHECKER, &labels_of(namespace, PodMode::Isolate)) {
        Coverage::Covered
    } else if webhooks.iter().any(|webhook| webhook.name == CHECKER) {
        Coverage::Exempt
    } else {
        Coverage::NoWebhook
    }
}

/// Those that nsalloc's selectors go by.
pub fn labels_of(namespace: &str, mode: PodMode) -> BTreeMap<String, String> {
    let labels = [("kubernetes.io/metadata.name", namespace), (PODS_LABEL, mode.name())];
    labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

/// Whether the webhook `name` exists, and gets the requests of a namespace with these labels.
pub fn selects(webhooks: &[InstalledWebhook], name: &str, labels: &BTreeMap<String, String>) -> bool {
    let selector =
        webhooks.iter().find(|webhook| webhook.name == name).map(|webhook| webhook.namespaces.clone());
    selector
        .and_then(|selector| Selector::try_from(selector).ok())
        .is_some_and(|selector| selector.matches(labels))
}
