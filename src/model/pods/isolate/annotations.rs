//! A whole pod under `isolate`: its spec, the annotations that go with it, and the patch that stores both.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Isolation, passwd::FILE_ANNOTATION};
use crate::model::pods::{Rules, spec::PodSpec};

const REPLACED_ANNOTATION: &str = "nsalloc.dev/replaced";
/// `"false"` keeps the image's file.
const PASSWD_ANNOTATION: &str = "nsalloc.dev/passwd";

/// A requester can write that list too, and make it as long as it likes.
const MOST_EARLIER_LINES: usize = 1000;

pub type Annotations = BTreeMap<String, String>;

pub struct IsolatedPod {
    /// JSON Patch operations on the pod. They touch only fields that the rules set.
    pub patch: Vec<Value>,
    pub isolation: Isolation,
}

impl Rules<'_> {
    /// `before` is the pod as it runs, when ephemeral containers are added to it.
    pub fn isolate_pod(
        &self,
        mut spec: PodSpec,
        annotations: Option<&Annotations>,
        before: Option<&PodSpec>,
    ) -> IsolatedPod {
        // Only those that may change, so that the rest are not copied.
        let mut ours: Option<Annotations> = annotations.map(|all| {
            let known = [REPLACED_ANNOTATION, FILE_ANNOTATION].map(|key| all.get_key_value(key));
            known.into_iter().flatten().map(|(key, text)| (key.clone(), text.clone())).collect()
        });
        let sent = as_json(&spec, ours.as_ref());
        let isolation = self.isolate(&mut spec, before);

        // The API server would drop any change to a running pod's annotations and volumes.
        if before.is_none() {
            let annotation = |key| annotations?.get(key).map(String::as_str);
            if let Some(list) = list_replaced(&isolation, annotation(REPLACED_ANNOTATION)) {
                ours.get_or_insert_default().insert(REPLACED_ANNOTATION.into(), list);
            }
            if annotation(PASSWD_ANNOTATION) != Some("false")
                && let Some(file) = self.mount_passwd(&mut spec)
            {
                ours.get_or_insert_default().insert(FILE_ANNOTATION.into(), file);
            }
        }
        let patch = json_patch::diff(&sent, &as_json(&spec, ours.as_ref()));
        IsolatedPod { patch: patch.iter().map(|operation| json!(operation)).collect(), isolation }
    }
}

fn as_json(spec: &PodSpec, annotations: Option<&Annotations>) -> Value {
    let metadata = annotations.map_or_else(|| json!({}), |annotations| json!({"annotations": annotations}));
    json!({"metadata": metadata, "spec": spec})
}

/// One line for each value that was replaced. Nothing if none was.
///
/// The `earlier` list is from nsalloc's first turn, before another webhook added a container, so its lines stay.
fn list_replaced(isolation: &Isolation, earlier: Option<&str>) -> Option<String> {
    isolation.replaced().next()?;
    let subjects: Vec<String> = isolation.replaced().map(super::Change::subject).collect();
    let is_outdated = |line: &&str| subjects.iter().any(|subject| line.starts_with(subject));
    let kept = earlier.unwrap_or_default().lines().take(MOST_EARLIER_LINES).filter(|line| !is_outdated(line));
    let lines: Vec<String> =
        kept.map(String::from).chain(isolation.replaced().map(ToString::to_string)).collect();
    Some(lines.join("\n"))
}
