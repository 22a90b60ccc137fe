//! Checks of the webhook configurations.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Verdict, text};
use crate::model::{
    json::items,
    pod_mode::{PODS_LABEL, PodMode},
};

pub const APPLY_AGAIN: &str = "upgrade the chart, or apply the manifests again";
const OWN_KEYS: [&str; 3] = ["kubernetes.io/metadata.name", PODS_LABEL, "app.kubernetes.io/component"];

/// A tenant who can set such a label may get past the webhook.
pub fn selectors(webhooks: &[Value]) -> Verdict {
    let mut added = Vec::new();
    for webhook in webhooks {
        for selector in [&webhook["namespaceSelector"], &webhook["objectSelector"]] {
            let labels = selector["matchLabels"]
                .as_object()
                .into_iter()
                .flat_map(|labels| labels.keys().map(String::as_str));
            let keys =
                items(&selector["matchExpressions"]).map(|expression| text(&expression["key"])).chain(labels);
            added.extend(
                keys.filter(|key| !OWN_KEYS.contains(key))
                    .map(|key| format!("{key} on {}", text(&webhook["name"]))),
            );
        }
    }
    let way_out =
        "remove them, and stop what adds them: a namespace or pod with such a label gets past nsalloc";
    Verdict::unless_any(&added, "nobody has added any", "somebody has added", way_out)
}

/// `selects` says whether a webhook gets the pods of a namespace with these labels.
pub fn default_mode(mode: PodMode, selects: impl Fn(&str, &BTreeMap<String, String>) -> bool) -> Verdict {
    let expected = [
        ("warn-pods.nsalloc.dev", mode == PodMode::Warn),
        ("fill-pods.nsalloc.dev", mode >= PodMode::Fill),
        ("enforce-pods.nsalloc.dev", mode >= PodMode::Enforce),
    ];
    let disagreeing =
        expected.into_iter().filter(|&(name, should)| selects(name, &BTreeMap::new()) != should);
    let names: Vec<String> = disagreeing.map(|(name, _)| name.into()).collect();
    Verdict::unless_any(
        &names,
        &format!("it is {mode}, and the selectors agree"),
        &format!("it is {mode}, unlike the selectors of"),
        APPLY_AGAIN,
    )
}
