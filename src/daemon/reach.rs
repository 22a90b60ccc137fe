//! Finds out whether the API server can reach the webhooks. No call arrives if it cannot, so a replica has to ask.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, api::PostParams};
use tokio::time::sleep;

use crate::{
    k8s::{CONFIG_NAME, call},
    telemetry::Metrics,
};

const PAUSE: Duration = Duration::from_secs(15);

/// Creates an empty configuration as a dry run. Its webhook refuses that, and fails open if it is out of reach.
pub async fn keep_probing(api: Api<ConfigMap>, metrics: &Metrics) {
    let mut empty = ConfigMap::default();
    empty.metadata.name = Some(CONFIG_NAME.into());
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    loop {
        sleep(PAUSE).await;
        match call("try the webhooks", api.create(&dry_run, &empty)).await {
            Err(error) if error.is_from_nsalloc() => metrics.webhooks_unreachable.set(0),
            // Another's refusal, or trouble with the API server, says nothing about the webhooks.
            Err(error) if error.code() != Some(409) => tracing::debug!("{error}"),
            _ => metrics.webhooks_unreachable.set(1),
        }
    }
}
