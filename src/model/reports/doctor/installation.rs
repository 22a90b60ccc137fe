//! Checks of nsalloc's own parts.

use k8s_openapi::api::{apps::v1::Deployment, core::v1::PodSpec};

use super::{Diagnosis, webhooks::InstalledWebhook};
use crate::model::values::pod_mode::PodMode;

const OLDEST_MINOR: u32 = 30;
pub const READ_THE_LOG: &str = "read `kubectl describe` and `kubectl logs` of nsalloc's pods";

/// The value of a flag of `nsalloc run` in its Deployment. It is empty for a flag without one.
pub fn flag<'a>(deployment: &'a Deployment, name: &str) -> Option<&'a str> {
    let args = pod_of(deployment)?.containers.iter().flat_map(|container| container.args.iter().flatten());
    args.map(|arg| arg.split_once('=').unwrap_or((arg, "")))
        .find(|&(key, _)| key == name)
        .map(|(_, value)| value)
}

pub fn account(deployment: &Deployment) -> &str {
    pod_of(deployment).and_then(|pod| pod.service_account_name.as_deref()).unwrap_or("default")
}

fn pod_of(deployment: &Deployment) -> Option<&PodSpec> {
    deployment.spec.as_ref()?.template.spec.as_ref()
}

pub fn default_mode(deployment: &Deployment) -> PodMode {
    flag(deployment, "--default-pod-mode").and_then(|name| name.parse().ok()).unwrap_or(PodMode::Off)
}

pub fn replicas(deployment: &Deployment) -> Diagnosis {
    let wanted = deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(0);
    let ready = deployment.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0);
    let message = format!("{ready} of {wanted} are ready");
    if ready > 0 && ready >= wanted {
        Diagnosis::passed(message)
    } else {
        Diagnosis::failed(message, READ_THE_LOG)
    }
}

/// `kubernetes` is a version such as `v1.34.3-eks-1`.
pub fn versions(client: &str, deployment: &Deployment, kubernetes: &str) -> Diagnosis {
    let labels = deployment.metadata.labels.as_ref();
    let server = labels.and_then(|labels| labels.get("app.kubernetes.io/version")).map_or("", String::as_str);
    let message = format!("this command is {client}, the installation {server}, and Kubernetes {kubernetes}");
    if kubernetes.split('.').nth(1).and_then(|minor| minor.parse().ok()) < Some(OLDEST_MINOR) {
        return Diagnosis::failed(message, "upgrade Kubernetes to 1.30 or later");
    }
    if client != server {
        return Diagnosis::failed(
            message,
            "use the command of the installed release, or upgrade the installation",
        );
    }
    Diagnosis::passed(message)
}

/// `days_left` of the served certificate, if it is valid now.
pub fn certificate(days_left: Option<i64>, webhooks: &[InstalledWebhook]) -> Diagnosis {
    let way_out = "delete the Secret nsalloc-tls, and nsalloc or cert-manager issues a new one";
    let Some(days) = days_left else { return Diagnosis::failed("it has expired or cannot be read", way_out) };
    let untrusting = webhooks.iter().filter(|webhook| !webhook.has_ca_bundle);
    let names: Vec<String> = untrusting.map(|webhook| webhook.name.clone()).collect();
    Diagnosis::unless_any(
        &names,
        &format!("it is valid for {days} more days"),
        "no caBundle in",
        READ_THE_LOG,
    )
}
