//! Checks of nsalloc's own parts.

use serde_json::Value;

use super::{Verdict, text};
use crate::model::{json::items, pod_mode::PodMode};

const OLDEST_MINOR: u32 = 30;
pub const READ_THE_LOG: &str = "read `kubectl describe` and `kubectl logs` of nsalloc's pods";

/// The value of a flag of `nsalloc run` in its Deployment. It is empty for a flag without one.
pub fn flag<'a>(deployment: &'a Value, name: &str) -> Option<&'a str> {
    let args = items(&deployment["spec"]["template"]["spec"]["containers"])
        .flat_map(|container| items(&container["args"]));
    args.map(|arg| text(arg).split_once('=').unwrap_or((text(arg), "")))
        .find(|&(key, _)| key == name)
        .map(|(_, value)| value)
}

pub fn default_mode(deployment: &Value) -> PodMode {
    flag(deployment, "--default-pod-mode").map_or(PodMode::Off, PodMode::from_label)
}

pub fn replicas(deployment: &Value) -> Verdict {
    let [wanted, ready] = [&deployment["spec"]["replicas"], &deployment["status"]["readyReplicas"]]
        .map(|count| count.as_u64().unwrap_or(0));
    let message = format!("{ready} of {wanted} are ready");
    if ready > 0 && ready >= wanted {
        Verdict::passed(message)
    } else {
        Verdict::failed(message, READ_THE_LOG)
    }
}

/// `kubernetes` is a version such as `v1.34.3-eks-1`.
pub fn versions(client: &str, deployment: &Value, kubernetes: &str) -> Verdict {
    let server = text(&deployment["metadata"]["labels"]["app.kubernetes.io/version"]);
    let message = format!("this command is {client}, the installation {server}, and Kubernetes {kubernetes}");
    if kubernetes.split('.').nth(1).and_then(|minor| minor.parse().ok()) < Some(OLDEST_MINOR) {
        return Verdict::failed(message, "upgrade Kubernetes to 1.30 or later");
    }
    if client != server {
        return Verdict::failed(
            message,
            "use the command of the installed release, or upgrade the installation",
        );
    }
    Verdict::passed(message)
}

/// `days_left` of the served certificate, if it is valid now.
pub fn certificate(days_left: Option<i64>, webhooks: &[Value]) -> Verdict {
    let way_out = "delete the Secret nsalloc-tls, and nsalloc or cert-manager issues a new one";
    let Some(days) = days_left else { return Verdict::failed("it has expired or cannot be read", way_out) };
    let untrusting = webhooks.iter().filter(|webhook| text(&webhook["clientConfig"]["caBundle"]).is_empty());
    let names: Vec<String> = untrusting.map(|webhook| text(&webhook["name"]).into()).collect();
    Verdict::unless_any(&names, &format!("it is valid for {days} more days"), "no caBundle in", READ_THE_LOG)
}
