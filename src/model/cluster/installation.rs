//! nsalloc's own objects.

use std::time::SystemTime;

use k8s_openapi::{
    api::{apps::v1::Deployment, coordination::v1::Lease, core::v1::LocalObjectReference},
    jiff::Timestamp,
};

use super::{Policies, Read, Unread, Webhooks, Why, Workload};
use crate::model::{
    config::Config,
    values::{Namespace, PodMode},
};

pub const APPLY_AGAIN: &str = "upgrade the chart, or apply the manifests again";
/// The chart states these two on the Deployment.
const DEFAULT_MODE_ANNOTATION: &str = "nsalloc.dev/default-mode";
const FEATURES_ANNOTATION: &str = "nsalloc.dev/features";

pub struct Installation {
    /// False if it has no Deployment, ledger or Lease, here or in another namespace.
    pub is_present: Read<bool>,
    pub deployment: Read<OwnDeployment>,
    pub webhooks: Read<Webhooks>,
    pub policies: Read<Policies>,
    /// The replica that holds the Lease, if one does.
    pub leader: Read<Option<String>>,
    /// The one in the ConfigMap. The one in force is the ledger's.
    pub wanted_config: Read<Config>,
}

impl Installation {
    pub fn default_mode(&self) -> Read<PodMode> {
        let is_switched_off = self.webhooks.as_ref().is_ok_and(|webhooks| webhooks.all.is_empty());
        match &self.deployment {
            Err(unread) if unread.why == Why::Missing && is_switched_off && self.is_present.is_ok() => {
                Ok(PodMode::Off)
            }
            deployment => deployment.as_ref()?.default_mode.ok_or_else(is_older),
        }
    }
}

fn is_older() -> Unread {
    Unread::failed("the installation is older than this command; upgrade it first")
}

#[derive(Debug, Clone)]
pub struct OwnDeployment {
    pub version: String,
    pub image: String,
    pub account: String,
    pub pull_secrets: Vec<LocalObjectReference>,
    pub replicas: i32,
    pub ready_replicas: i32,
    default_mode: Option<PodMode>,
    features: Option<String>,
}

impl From<Deployment> for OwnDeployment {
    fn from(Deployment { metadata, spec, status }: Deployment) -> Self {
        let [mut labels, mut annotations] =
            [metadata.labels, metadata.annotations].map(Option::unwrap_or_default);
        let spec = spec.unwrap_or_default();
        let pod = spec.template.spec.unwrap_or_default();
        let own = pod.containers.into_iter().find(|container| container.name == "nsalloc");
        Self {
            version: labels.remove("app.kubernetes.io/version").unwrap_or_default(),
            image: own.and_then(|container| container.image).unwrap_or_default(),
            account: pod.service_account_name.unwrap_or_else(|| "default".into()),
            pull_secrets: pod.image_pull_secrets.unwrap_or_default(),
            replicas: spec.replicas.unwrap_or(0),
            ready_replicas: status.and_then(|status| status.ready_replicas).unwrap_or(0),
            default_mode: annotations.get(DEFAULT_MODE_ANNOTATION).and_then(|name| name.parse().ok()),
            features: annotations.remove(FEATURES_ANNOTATION),
        }
    }
}

impl OwnDeployment {
    /// Whether `webhooks`, `own-certificate` or `hold-volumes` is on. One that is off needs no permissions.
    pub fn has(&self, feature: &str) -> Read<bool> {
        Ok(self.features.as_ref().ok_or_else(is_older)?.split(',').any(|listed| listed == feature))
    }
}

/// One reading has only the clock to go by, so a Lease gets twice its duration.
pub fn leader_of(lease: Lease, now: Timestamp) -> Option<String> {
    let spec = lease.spec?;
    let silence = now.as_second() - spec.renew_time?.0.as_second();
    let duration = i64::from(spec.lease_duration_seconds.unwrap_or(0));
    spec.holder_identity.filter(|holder| !holder.is_empty() && silence <= 2 * duration)
}

/// What only `doctor` reads or tries.
pub struct Trials {
    pub now: SystemTime,
    /// Such as `v1.34.3-eks-1`.
    pub kubernetes_version: Read<String>,
    pub missing_permissions: Read<Vec<String>>,
    /// The certificate and the key in nsalloc's Secret.
    pub certificate: Read<[Vec<u8>; 2]>,
    /// These two are from dry runs.
    pub new_namespace: Read<Namespace>,
    pub new_pod: Read<Workload>,
    pub daemon_sets: Read<Vec<Workload>>,
}
