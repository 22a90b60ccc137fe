//! Whether the installed webhook configurations are as new as this build.

use futures::StreamExt;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::{Api, Client, ResourceExt, api::PartialObjectMeta};
use tokio::sync::watch;

use super::WEBHOOKS_NAME;
use crate::telemetry::metrics::Metrics;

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
