//! Checks of nsalloc's own parts.

use std::time::SystemTime;

use k8s_openapi::api::{apps::v1::Deployment, core::v1::PodSpec};

use super::{Diagnosis, webhooks::InstalledWebhook};
use crate::model::{
    certificate::{Pair, service_name},
    values::pod_mode::PodMode,
};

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

/// `pair` is the one in the Secret of an installation in the namespace `home`.
pub fn certificate(pair: Pair<'_>, home: &str, webhooks: &[InstalledWebhook], now: SystemTime) -> Diagnosis {
    const WAY_OUT: &str = "nsalloc mends its own certificate and the caBundle within seconds, or an Event or its log \
                           says why it cannot; with cert-manager, delete the Secret nsalloc-tls to have it issued again";
    let name = service_name(home);
    let days = match pair.check(&name, None, now) {
        Ok(ends) => ends.duration_since(now).unwrap_or_default().as_secs() / (24 * 3600),
        Err(flaw) => return Diagnosis::failed(flaw.to_string(), WAY_OUT),
    };
    let untrusting =
        webhooks.iter().filter(|webhook| pair.check(&name, Some(&webhook.ca_bundle), now).is_err());
    Diagnosis::unless_any(
        &untrusting.map(|webhook| webhook.name.clone()).collect::<Vec<_>>(),
        &format!("it is valid for {days} more days"),
        "it is not from an authority in the caBundle of",
        WAY_OUT,
    )
}
