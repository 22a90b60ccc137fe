//! What the installed webhook configurations know and cover.

use futures::StreamExt;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::{
    Api, Client, ResourceExt,
    api::PartialObjectMeta,
    core::{Selector, SelectorExt},
};
use tokio::sync::watch;

use super::{
    WEBHOOKS_NAME,
    api::{ApiError, call_with_retries},
};
use crate::{
    model::pod_mode::{PODS_LABEL, PodMode},
    telemetry::metrics::Metrics,
};

const ANNOTATION: &str = "nsalloc.dev/revision";
/// The chart's. The first release has none; 2 knows `isolate`.
const REVISION: u32 = 2;

/// Starts following the configurations. The value is true while they exist and are older.
pub fn follow(client: &Client, metrics: Metrics) -> watch::Receiver<bool> {
    let api = Api::<PartialObjectMeta<ValidatingWebhookConfiguration>>::all(client.clone());
    let (publish, are_outdated) = watch::channel(false);
    tokio::spawn(async move {
        let mut states = super::watch::one(api, WEBHOOKS_NAME, metrics);
        while let Some(state) = states.next().await {
            let is_outdated = state.is_some_and(|stored| {
                stored.annotations().get(ANNOTATION).and_then(|text| text.parse().ok()) < Some(REVISION)
            });
            publish.send_if_modified(|known| std::mem::replace(known, is_outdated) != is_outdated);
        }
    });
    are_outdated
}

/// Whether the pods of `namespace` would reach the webhook that judges them, once it is labelled `isolate`.
pub async fn would_isolate(client: &Client, namespace: &str) -> Result<bool, ApiError> {
    let api = Api::<ValidatingWebhookConfiguration>::all(client.clone());
    let stored = call_with_retries("read nsalloc's webhooks", || api.get_opt(WEBHOOKS_NAME)).await?;
    let labels = [("kubernetes.io/metadata.name", namespace), (PODS_LABEL, PodMode::Isolate.name())];
    let labels = labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
    let mut webhooks = stored.and_then(|stored| stored.webhooks).into_iter().flatten();
    let selector = webhooks
        .find(|webhook| webhook.name == "enforce-pods.nsalloc.dev")
        .and_then(|webhook| webhook.namespace_selector);
    Ok(selector
        .and_then(|selector| Selector::try_from(selector).ok())
        .is_some_and(|selector| selector.matches(&labels)))
}
