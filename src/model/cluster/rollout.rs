//! How a workload replaces its pods, and how far it has come with that.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use k8s_openapi::{api::core::v1::PodSpec, apimachinery::pkg::util::intstr::IntOrString};
use serde::Deserialize;

use super::{Node, Workload, WorkloadKind, selects};

/// On a template. `kubectl rollout restart` sets it too.
pub const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
/// On a workload that `adopt` is restarting: the fingerprint that its template had then.
pub const RESTARTED_ANNOTATION: &str = "nsalloc.dev/restarted-by-adopt";

/// That of any kind.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Strategy {
    #[serde(rename = "type")]
    kind: String,
    rolling_update: RollingUpdate,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    partition: u64,
    max_unavailable: Option<IntOrString>,
}

impl Workload {
    /// If a new template would leave some of its pods as they are.
    pub fn why_it_would_not_roll(&self) -> Option<&'static str> {
        if matches!(self.kind, WorkloadKind::ReplicaSet | WorkloadKind::ReplicationController) {
            Some("its kind has no rollout")
        } else if self.spec.paused {
            Some("it is paused")
        } else if self.spec.strategy.kind == "OnDelete" {
            Some("its strategy is OnDelete")
        } else if self.spec.strategy.rolling_update.partition > 0 {
            Some("its strategy has a partition")
        } else {
            None
        }
    }

    pub fn recreates_its_pods(&self) -> bool {
        self.spec.strategy.kind == "Recreate"
    }

    fn wanted_pods(&self) -> u64 {
        self.spec.replicas.unwrap_or(self.status.desired_number_scheduled)
    }

    /// Whether its rollout ends no pod before a new one is ready.
    pub fn needs_an_extra_pod(&self) -> bool {
        match &self.spec.strategy.rolling_update.max_unavailable {
            None => false,
            Some(IntOrString::Int(count)) => *count == 0,
            // Only a Deployment rounds down.
            Some(IntOrString::String(share)) => {
                let percent: u64 = share.trim_end_matches('%').parse().unwrap_or(0);
                percent == 0 || (self.kind == WorkloadKind::Deployment && percent * self.wanted_pods() < 100)
            }
        }
    }

    /// Whether its pods keep each other away, and one of them is in each place already.
    pub fn fills_its_nodes(&self, nodes: &BTreeMap<String, Node>) -> bool {
        let spec = self.whole_pod_spec();
        self.exclusive_topologies(&spec).iter().any(|key| {
            let open = nodes.iter().filter(|(name, node)| node.takes(name, &spec));
            let places: BTreeSet<&String> = open.filter_map(|(_, node)| node.labels.get(*key)).collect();
            places.len() as u64 <= self.wanted_pods()
        })
    }

    /// The nodes' labels in which any two of its pods must differ.
    fn exclusive_topologies<'a>(&self, spec: &'a PodSpec) -> Vec<&'a str> {
        let anti_affinity = spec.affinity.iter().flat_map(|affinity| &affinity.pod_anti_affinity);
        let terms =
            anti_affinity.flat_map(|all| &all.required_during_scheduling_ignored_during_execution).flatten();
        // With `matchLabelKeys`, a term is usually about the pods of one revision.
        let own_terms = terms.filter(|term| {
            term.match_label_keys.is_none()
                && term.label_selector.as_ref().is_some_and(|selector| selects(selector, &self.pod_labels))
        });
        let mut keys: Vec<&str> = own_terms.map(|term| term.topology_key.as_str()).collect();
        let mut ports = spec.containers.iter().flat_map(|container| &container.ports).flatten();
        if ports.any(|port| port.host_port.is_some_and(|port| port != 0) || spec.host_network == Some(true)) {
            keys.push("kubernetes.io/hostname");
        }
        keys
    }

    /// Whether some of its `pods` are from an older template.
    pub fn has_old_pods<'a>(&self, mut pods: impl Iterator<Item = &'a Self>) -> bool {
        let status = &self.status;
        match self.kind {
            WorkloadKind::Deployment => status.updated_replicas < status.replicas,
            WorkloadKind::DaemonSet => status.updated_number_scheduled < status.current_number_scheduled,
            // Its status counts a pod that is being deleted as an old one.
            WorkloadKind::StatefulSet => pods.any(|pod| {
                let revision =
                    pod.metadata.labels.as_ref().and_then(|all| all.get("controller-revision-hash"));
                revision.is_some_and(|revision| *revision != status.update_revision)
            }),
            _ => false,
        }
    }

    /// Whether a restart would finish a rollout that is not `adopt`'s own.
    pub fn is_in_rollout<'a>(&self, pods: impl Iterator<Item = &'a Self>) -> bool {
        let is_own =
            self.is_stopped_by_adopt() || self.annotation(RESTARTED_ANNOTATION) == Some(&self.fingerprint());
        !is_own && self.has_old_pods(pods)
    }

    /// Of its template. A restart leaves it the same.
    pub fn fingerprint(&self) -> String {
        let mut template = self.clone();
        template.pod.annotate(RESTARTED_AT, "");
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        format!("{:x}", hasher.hash_one(template.pod_from_template().to_string()))
    }
}
