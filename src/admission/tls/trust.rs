//! Keeps the CA bundle in the webhook configurations. The manifests carry none, and some ways of applying
//! them wipe it.

use futures::StreamExt;
use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use crate::{
    k8s::{
        FIELD_MANAGER, Object, WEBHOOKS_NAME, call,
        watch::{RETRY_PAUSE, one},
    },
    telemetry::{Category, Metrics},
};

type Bundles = watch::Receiver<Option<ByteString>>;

pub fn start(client: &Client, bundles: &Bundles, metrics: &Metrics) {
    tokio::spawn(keep::<MutatingWebhookConfiguration>(client.clone(), bundles.clone(), metrics.clone()));
    tokio::spawn(keep::<ValidatingWebhookConfiguration>(client.clone(), bundles.clone(), metrics.clone()));
}

async fn keep<K: Object<DynamicType = ()> + Serialize>(
    client: Client,
    mut bundles: Bundles,
    metrics: Metrics,
) {
    let api = Api::<K>::all(client);
    let mut states = one(api.clone(), WEBHOOKS_NAME, metrics.clone());
    let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
    let (mut configuration, mut has_failed) = (Value::Null, false);
    loop {
        tokio::select! {
            Some(state) = states.next() => configuration = json!(state),
            Ok(()) = bundles.changed() => {}
            () = sleep(RETRY_PAUSE), if has_failed => {}
        }
        let patch =
            bundles.borrow_and_update().as_ref().and_then(|bundle| patch(&configuration, &json!(bundle)));
        has_failed = false;
        if let Some(patch) = patch
            && let Err(error) =
                call("set the webhooks' CA", api.patch(WEBHOOKS_NAME, &params, &Patch::Strategic(patch)))
                    .await
            && !error.is_outdated()
        {
            metrics.error(Category::Certificate, error);
            has_failed = true;
        }
    }
}

/// Nothing if every webhook has the bundle.
fn patch(configuration: &Value, bundle: &Value) -> Option<Value> {
    let webhooks = configuration["webhooks"].as_array()?;
    webhooks.iter().any(|webhook| webhook["clientConfig"]["caBundle"] != *bundle).then(|| {
        let trusting = webhooks
            .iter()
            .map(|webhook| json!({"name": webhook["name"], "clientConfig": {"caBundle": bundle}}));
        json!({
            "metadata": {"resourceVersion": configuration["metadata"]["resourceVersion"]},
            "webhooks": trusting.collect::<Vec<_>>(),
        })
    })
}
