//! What the installed webhook configurations know and cover.

use std::collections::BTreeMap;

use futures::StreamExt;
use k8s_openapi::{
    api::admissionregistration::v1::ValidatingWebhookConfiguration,
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{
    Api, Client, ResourceExt,
    api::PartialObjectMeta,
    core::{Selector, SelectorExt},
};
use serde::Deserialize;
use serde_json::{Value, json};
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
            let is_outdated = state.is_some_and(|stored| is_outdated(stored.annotations()));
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
    let webhooks: Vec<Value> =
        stored.and_then(|stored| stored.webhooks).iter().flatten().map(|webhook| json!(webhook)).collect();
    Ok(selects(&webhooks, "enforce-pods.nsalloc.dev", &labels))
}

/// Whether the webhook `name` exists, and gets the requests of a namespace with these labels.
pub fn selects(webhooks: &[Value], name: &str, labels: &BTreeMap<String, String>) -> bool {
    let selector = webhooks.iter().find(|webhook| webhook["name"] == name).and_then(|webhook| {
        Selector::try_from(LabelSelector::deserialize(&webhook["namespaceSelector"]).ok()?).ok()
    });
    selector.is_some_and(|selector| selector.matches(labels))
}

/// By the annotations of a webhook configuration.
pub fn is_outdated(annotations: &BTreeMap<String, String>) -> bool {
    annotations.get(ANNOTATION).and_then(|text| text.parse().ok()) < Some(REVISION)
}
