//! A pod, or anything that makes pods, by the fields that the commands read.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::{
    api::{
        apps::v1::StatefulSetPersistentVolumeClaimRetentionPolicy,
        core::v1::{self as core, ContainerStatus},
    },
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{POD_PREFIX, name_of, warning::GitOpsTool};
use crate::model::{
    pods::{Claim, Pod, PodSpec, template_pointer},
    values::ids::Ids,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    ReplicaSet,
    ReplicationController,
    DaemonSet,
    CronJob,
    Job,
    Pod,
}

impl WorkloadKind {
    pub const ALL: [Self; 8] = [
        Self::Deployment,
        Self::StatefulSet,
        Self::ReplicaSet,
        Self::ReplicationController,
        Self::DaemonSet,
        Self::CronJob,
        Self::Job,
        Self::Pod,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Deployment => "Deployment",
            Self::StatefulSet => "StatefulSet",
            Self::ReplicaSet => "ReplicaSet",
            Self::ReplicationController => "ReplicationController",
            Self::DaemonSet => "DaemonSet",
            Self::CronJob => "CronJob",
            Self::Job => "Job",
            Self::Pod => "Pod",
        }
    }

    /// As kubectl takes it: in any case, in the plural, with its group, or by its short name.
    pub fn named(text: &str) -> Option<Self> {
        let word = text.split('.').next().unwrap_or_default().to_lowercase();
        Self::ALL.into_iter().find(|kind| {
            let name = kind.name().to_lowercase();
            [&name, &format!("{name}s"), kind.short_name()].contains(&word.as_str())
        })
    }

    fn short_name(self) -> &'static str {
        match self {
            Self::Deployment => "deploy",
            Self::StatefulSet => "sts",
            Self::ReplicaSet => "rs",
            Self::ReplicationController => "rc",
            Self::DaemonSet => "ds",
            Self::CronJob => "cj",
            Self::Job => "job",
            Self::Pod => "po",
        }
    }

    pub fn group(self) -> &'static str {
        match self {
            Self::Pod | Self::ReplicationController => "",
            Self::CronJob | Self::Job => "batch",
            _ => "apps",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Workload {
    pub kind: WorkloadKind,
    pub(super) metadata: ObjectMeta,
    pub(super) spec: Spec,
    pub(super) status: Status,
    pod_metadata: ObjectMeta,
    /// Its pods' spec.
    pub(super) pod: core::PodSpec,
    /// The same, as the pod rules read it.
    pod_for_rules: Pod,
    /// The same, with the fields that this build does not know. Without them, a dry run could be invalid.
    whole_pod_spec: Value,
}

/// The fields of all kinds together. Each has some of them.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub replicas: Option<u64>,
    pub suspend: Option<bool>,
    pod_management_policy: String,
    volume_claim_templates: Vec<Claim>,
    persistent_volume_claim_retention_policy: StatefulSetPersistentVolumeClaimRetentionPolicy,
}

/// Likewise.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    phase: String,
    pub reason: String,
    pub message: String,
    pub conditions: Vec<Condition>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
    observed_generation: i64,
    replicas: u64,
    ready_replicas: u64,
    desired_number_scheduled: u64,
    number_ready: u64,
    current_number_scheduled: u64,
    updated_replicas: u64,
    updated_number_scheduled: u64,
    update_revision: String,
    /// A count of pods, or a list of jobs.
    active: Value,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    #[serde(default)]
    pub message: String,
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.name(), self.name())
    }
}

impl Workload {
    pub fn read(kind: WorkloadKind, object: &Value) -> serde_json::Result<Self> {
        fn part<'a, T: Deserialize<'a> + Default>(object: &'a Value, pointer: &str) -> serde_json::Result<T> {
            object.pointer(pointer).map_or_else(|| Ok(T::default()), T::deserialize)
        }
        let template = template_pointer(kind.name()).unwrap_or_default();
        Ok(Self {
            kind,
            metadata: part(object, "/metadata")?,
            spec: part(object, "/spec")?,
            status: part(object, "/status")?,
            pod_metadata: part(object, &format!("{template}/metadata"))?,
            pod: part(object, &format!("{template}/spec"))?,
            pod_for_rules: part(object, template)?,
            whole_pod_spec: part(object, &format!("{template}/spec"))?,
        })
    }

    pub fn name(&self) -> &str {
        name_of(&self.metadata)
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> Option<&str> {
        self.metadata.uid.as_deref()
    }

    pub fn node(&self) -> Option<&str> {
        self.pod.node_name.as_deref()
    }

    pub fn pod_labels(&self) -> BTreeMap<String, String> {
        self.pod_metadata.labels.clone().unwrap_or_default()
    }

    pub(super) fn controller(&self) -> Option<&OwnerReference> {
        self.metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
    }

    pub(super) fn spec_for_rules(&self) -> &PodSpec {
        &self.pod_for_rules.spec
    }

    /// The pod that it would make next. `running` is one that it has made, and shows what webhooks inject.
    pub fn next_pod(&self, running: Option<&Self>) -> Pod {
        let mut pod = self.pod_for_rules.clone();
        pod.spec.add_claim_templates(&self.spec.volume_claim_templates);
        if let Some(running) = running {
            pod.spec.add_injected(running.pod_for_rules.spec.clone());
        }
        pod
    }

    /// As its controller would submit it, but for a name.
    pub fn pod_from_template(&self) -> Value {
        let ObjectMeta { labels, annotations, .. } = self.pod_metadata.clone();
        let metadata = ObjectMeta { labels, annotations, ..ObjectMeta::default() };
        let mut spec = self.whole_pod_spec.clone();
        let mut volumes = spec["volumes"].as_array().cloned().unwrap_or_default();
        for name in self.spec.volume_claim_templates.iter().map(Claim::name) {
            volumes.retain(|volume| volume["name"] != name);
            let claim = json!({"claimName": format!("{name}-{}-0", self.name())});
            volumes.push(json!({"name": name, "persistentVolumeClaim": claim}));
        }
        spec["volumes"] = volumes.into();
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    }

    pub(super) fn asks_for_fs_group(&self) -> bool {
        self.spec_for_rules().fs_group().is_some()
    }

    /// The user and group that its first container asks for.
    pub(super) fn template_ids(&self) -> Option<Ids> {
        let pod = self.pod.security_context.clone().unwrap_or_default();
        let own = self.pod.containers.first()?.security_context.clone().unwrap_or_default();
        let uid = own.run_as_user.or(pod.run_as_user)?;
        let gid = pod.fs_group.or(own.run_as_group).or(pod.run_as_group).unwrap_or(uid);
        Some(Ids { uid: uid.try_into().ok()?, gid: gid.try_into().ok()? })
    }

    pub(super) fn starts_in_order(&self) -> bool {
        self.kind == WorkloadKind::StatefulSet && self.spec.pod_management_policy != "Parallel"
    }

    /// The UIDs that its pods ask for, and those that a node reports for a pod.
    pub(super) fn known_uids(&self) -> impl Iterator<Item = u32> {
        let containers = self.pod.containers.iter().chain(self.pod.init_containers.iter().flatten());
        let of_containers =
            containers.filter_map(|container| container.security_context.as_ref()?.run_as_user);
        let of_pod = self.pod.security_context.as_ref().and_then(|context| context.run_as_user);
        let statuses = self.status.container_statuses.iter();
        let reported = statuses.filter_map(|status| Some(status.user.as_ref()?.linux.as_ref()?.uid));
        of_containers.chain(of_pod).chain(reported).filter_map(|uid| uid.try_into().ok())
    }

    /// A pod or a Job would not come back, and whatever controls a workload would undo the stop.
    pub fn can_be_stopped(&self) -> bool {
        !matches!(self.kind, WorkloadKind::Pod | WorkloadKind::Job) && self.controller().is_none()
    }

    pub(super) fn is_scaled_to_zero(&self) -> bool {
        self.spec.replicas == Some(0) && self.status.replicas == 0
    }

    /// Whether pods may yet come from its template, and that is no copy of another workload's.
    pub fn is_source_of_pods(&self) -> bool {
        let is_copy = self.controller().is_some_and(|owner| {
            let is_old_revision = self.kind == WorkloadKind::ReplicaSet && self.is_scaled_to_zero();
            is_old_revision || WorkloadKind::ALL.iter().any(|kind| kind.name() == owner.kind)
        });
        self.kind != WorkloadKind::Pod && !self.has_ended() && !is_copy
    }

    /// By its status.
    pub fn has_pods(&self) -> bool {
        let Status { replicas, current_number_scheduled, active, .. } = &self.status;
        let active = active.as_u64().or(active.as_array().map(|jobs| jobs.len() as u64)).unwrap_or(0);
        replicas + current_number_scheduled + active > 0
    }

    pub fn is_adopt_pod(&self) -> bool {
        self.kind == WorkloadKind::Pod && self.name().starts_with(POD_PREFIX)
    }

    pub fn is_pending(&self) -> bool {
        self.status.phase == "Pending"
    }

    pub fn has_succeeded(&self) -> bool {
        self.status.phase == "Succeeded"
    }

    pub fn has_ended(&self) -> bool {
        let is_final = |condition: &Condition| {
            condition.status == "True" && ["Complete", "Failed"].contains(&&*condition.kind)
        };
        match self.kind {
            WorkloadKind::Pod => self.has_succeeded() || self.status.phase == "Failed",
            WorkloadKind::Job => self.status.conditions.iter().any(is_final),
            _ => false,
        }
    }

    pub fn uses(&self, claim: &str) -> bool {
        let is_from = |template: &Claim| {
            let ordinal = claim.strip_prefix(&format!("{}-{}-", template.name(), self.name()));
            ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
        };
        let mut named =
            self.pod.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        named.any(|source| source.claim_name == claim) || self.spec.volume_claim_templates.iter().any(is_from)
    }

    pub fn is_ready(&self) -> bool {
        let status = &self.status;
        let is_current = status.observed_generation >= self.metadata.generation.unwrap_or(0);
        match self.kind {
            WorkloadKind::CronJob => true,
            WorkloadKind::Pod => status
                .conditions
                .iter()
                .any(|condition| condition.kind == "Ready" && condition.status == "True"),
            WorkloadKind::DaemonSet => is_current && status.number_ready >= status.desired_number_scheduled,
            _ => is_current && status.ready_replicas >= self.spec.replicas.unwrap_or(0),
        }
    }

    /// Whether some of its `pods` are from an older template. A restart would replace them with the newest.
    pub(super) fn is_in_rollout<'a>(&self, mut pods: impl Iterator<Item = &'a Self>) -> bool {
        let status = &self.status;
        match self.kind {
            _ if self.is_stopped_by_adopt() => false,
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

    pub(super) fn loses_claims_when_stopped(&self) -> bool {
        self.spec.persistent_volume_claim_retention_policy.when_scaled.as_deref() == Some("Delete")
    }

    /// The GitOps tool that applies it, by the marks that it leaves.
    pub(super) fn gitops_tool(&self) -> Option<GitOpsTool> {
        let ObjectMeta { labels, annotations, managed_fields, .. } = &self.metadata;
        let keys = labels.iter().chain(annotations).flat_map(|map| map.keys());
        let managers = managed_fields.iter().flatten().filter_map(|entry| entry.manager.as_ref());
        let signs: Vec<&String> = keys.chain(managers).collect();
        let is_seen = |&(_, sign): &(GitOpsTool, &str)| signs.iter().any(|text| text.contains(sign));
        GitOpsTool::SIGNS.into_iter().find(is_seen).map(|(tool, _)| tool)
    }
}
