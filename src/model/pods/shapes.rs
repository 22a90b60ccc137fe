//! Finds pods, and the parts of pods, in an object of any kind, by their shape alone.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Claim, Pod};

/// They describe or report pods, and make none.
const PASSED_OVER: [&str; 3] = ["metadata", "openAPIV3Schema", "status"];
/// What a pod has under these is judged with the pod, and is not searched again.
const PARTS_OF_A_POD: [&str; 5] =
    ["containers", "initContainers", "ephemeralContainers", "securityContext", "volumes"];
const ONLY_OF_A_CONTAINER: [&str; 3] = ["allowPrivilegeEscalation", "capabilities", "privileged"];

/// A place in an object that ends up in a pod.
#[derive(Debug)]
pub struct FoundPod {
    /// Such as `spec.objects[0].spec`.
    pub path: String,
    /// A pod that has what the place says, or why that cannot be read.
    pub pod: Result<Pod, String>,
}

pub fn find_pods(object: &Value) -> Vec<FoundPod> {
    let mut pods = Vec::new();
    search(object, "", &Value::Null, &mut pods);
    pods
}

/// `parent` has what stands beside `value`: a template's annotations, or an image for an exemption to go by.
fn search(value: &Value, path: &str, parent: &Value, pods: &mut Vec<FoundPod>) {
    let mut found = |spec: &Value| {
        let pod =
            json!({"metadata": {"annotations": parent["metadata"]["annotations"].as_object()}, "spec": spec});
        pods.push(FoundPod {
            path: path.into(),
            pod: Pod::deserialize(pod).map_err(|error| error.to_string()),
        });
    };
    match value {
        Value::Array(items) => {
            let are_containers = !items.is_empty() && items.iter().all(is_container);
            if are_containers {
                found(&json!({"containers": items.iter().enumerate().map(named).collect::<Value>()}));
            }
            for (index, item) in items.iter().enumerate() {
                let path = format!("{path}[{index}]");
                if are_containers {
                    search_fields(item, &path, &["securityContext"], pods);
                } else {
                    search(item, &path, &Value::Null, pods);
                }
            }
        }
        Value::Object(fields) => {
            let is_pod = is_pod_spec(value);
            if is_pod {
                found(&only(fields, |key| key != "volumes" || value[key].is_array()));
            } else if is_security_context(value, path) {
                let own = only(fields, |key| ONLY_OF_A_CONTAINER.contains(&key));
                let name = path.rsplit('.').next();
                found(
                    &json!({"securityContext": value, "containers": [{"name": name, "image": parent["image"].as_str(), "securityContext": own}]}),
                );
            }
            let earlier = pods.len();
            search_fields(value, path, if is_pod { &PARTS_OF_A_POD } else { &[] }, pods);
            for found in pods[earlier..].iter_mut().filter(|found| found.path.ends_with(".template.spec")) {
                if let Ok(pod) = &mut found.pod {
                    pod.spec.add_claim_templates(&Claim::templates_in(value));
                }
            }
        }
        _ => {}
    }
}

fn search_fields(value: &Value, path: &str, done: &[&str], pods: &mut Vec<FoundPod>) {
    for (key, inner) in value.as_object().into_iter().flatten() {
        if !PASSED_OVER.contains(&key.as_str()) && !done.contains(&key.as_str()) {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            search(inner, &path, value, pods);
        }
    }
}

/// A step need not have a name.
fn named((index, container): (usize, &Value)) -> Value {
    let name = container["name"].as_str().map_or_else(|| index.to_string(), Into::into);
    json!({"name": name, "image": container["image"], "securityContext": container["securityContext"]})
}

fn only(fields: &Map<String, Value>, is_wanted: impl Fn(&str) -> bool) -> Value {
    fields.iter().filter(|(key, _)| is_wanted(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn is_pod_spec(value: &Value) -> bool {
    value["containers"]
        .as_array()
        .is_some_and(|items| !items.is_empty() && items.iter().all(Value::is_object))
}

/// One with a pod's groups is an operator's own thing, whose security context stands alone.
fn is_container(value: &Value) -> bool {
    let context = &value["securityContext"];
    value["image"].is_string() && context["fsGroup"].is_null() && context["supplementalGroups"].is_null()
}

/// A schema or a policy has these keys too, but with a map where a pod has a number.
fn is_security_context(value: &Value, path: &str) -> bool {
    let has_id = ["runAsUser", "runAsGroup", "fsGroup"].iter().any(|&key| value[key].is_number())
        || value["supplementalGroups"][0].is_number()
        || value["seLinuxOptions"]["level"].is_string();
    let is_named_so = path.to_lowercase().ends_with("securitycontext");
    has_id || (is_named_so && value.as_object().is_some_and(|fields| !fields.is_empty()))
}
