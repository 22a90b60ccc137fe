//! Checks of the webhook configurations.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::admissionregistration::v1::{MutatingWebhook, ValidatingWebhook, WebhookClientConfig},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};

use super::Diagnosis;
use crate::model::values::pod_mode::{PODS_LABEL, PodMode};

pub const APPLY_AGAIN: &str = "upgrade the chart, or apply the manifests again";
const OWN_KEYS: [&str; 3] = ["kubernetes.io/metadata.name", PODS_LABEL, "app.kubernetes.io/component"];

/// A mutating or a validating one.
#[derive(Debug, Clone)]
pub struct InstalledWebhook {
    pub name: String,
    pub namespaces: LabelSelector,
    objects: LabelSelector,
    pub ca_bundle: Vec<u8>,
}

impl InstalledWebhook {
    fn new(name: String, selectors: [Option<LabelSelector>; 2], client: WebhookClientConfig) -> Self {
        let [namespaces, objects] = selectors.map(Option::unwrap_or_default);
        Self { name, namespaces, objects, ca_bundle: client.ca_bundle.unwrap_or_default().0 }
    }
}

impl From<MutatingWebhook> for InstalledWebhook {
    fn from(webhook: MutatingWebhook) -> Self {
        Self::new(webhook.name, [webhook.namespace_selector, webhook.object_selector], webhook.client_config)
    }
}

impl From<ValidatingWebhook> for InstalledWebhook {
    fn from(webhook: ValidatingWebhook) -> Self {
        Self::new(webhook.name, [webhook.namespace_selector, webhook.object_selector], webhook.client_config)
    }
}

/// A tenant who can set such a label may get past the webhook.
pub fn selectors(webhooks: &[InstalledWebhook]) -> Diagnosis {
    let mut added = Vec::new();
    for webhook in webhooks {
        for selector in [&webhook.namespaces, &webhook.objects] {
            let in_expressions =
                selector.match_expressions.iter().flatten().map(|expression| &expression.key);
            let keys = in_expressions.chain(selector.match_labels.iter().flat_map(BTreeMap::keys));
            let foreign = keys.filter(|key| !OWN_KEYS.contains(&key.as_str()));
            added.extend(foreign.map(|key| format!("{key} on {}", webhook.name)));
        }
    }
    let way_out =
        "remove them, and stop what adds them: a namespace or pod with such a label gets past nsalloc";
    Diagnosis::unless_any(&added, "nobody has added any", "somebody has added", way_out)
}

/// `selects` says whether a webhook gets the pods of a namespace with these labels.
pub fn default_mode(mode: PodMode, selects: impl Fn(&str, &BTreeMap<String, String>) -> bool) -> Diagnosis {
    let expected = [
        ("warn-pods.nsalloc.dev", mode.only_warns()),
        ("fill-pods.nsalloc.dev", mode.changes_pods()),
        ("enforce-pods.nsalloc.dev", mode.refuses_pods()),
        ("volume-claims.nsalloc.dev", mode.needs_private_claims()),
    ];
    let disagreeing =
        expected.into_iter().filter(|&(name, should)| selects(name, &BTreeMap::new()) != should);
    let names: Vec<String> = disagreeing.map(|(name, _)| name.into()).collect();
    Diagnosis::unless_any(
        &names,
        &format!("it is {mode}, and the selectors agree"),
        &format!("it is {mode}, unlike the selectors of"),
        APPLY_AGAIN,
    )
}
