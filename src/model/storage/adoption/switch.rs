//! Stopping a workload and starting it again.
//!
//! Invariant: the patch that stops a workload also records on it what to go back to, and the patch that starts it
//! removes that record. So an interruption at any point loses nothing.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Placement, Workload, WorkloadKind};
use crate::model::values::{namespace::FS_GROUP_LABEL, pod_mode::PodMode};

const BEFORE_ANNOTATION: &str = "nsalloc.dev/before-adopt";
/// On a workload whose pods decline an `fsGroup` because `adopt` made them.
const DECLINED_ANNOTATION: &str = "nsalloc.dev/fs-group-off-by-adopt";
/// No node has this label.
const NOWHERE: &str = "nsalloc.dev/stopped-by-adopt";

/// The value of the field that stops a workload. Its JSON is what the annotation records.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
enum Setting {
    Replicas(u64),
    Suspended(bool),
    NodeLabel(String),
    Unset,
}

impl Workload {
    pub fn stop_patch(&self) -> Value {
        self.patch(&self.stopped(), Some(json!(self.before()).to_string()).as_deref())
    }

    /// Nothing unless `adopt` has stopped it.
    pub fn start_patch(&self) -> Option<Value> {
        self.recorded().map(|_| self.patch(&self.before(), None))
    }

    /// Takes the fields that `manager` has changed from it. Otherwise a server-side apply that sets one of them, as
    /// Helm 4 makes, would conflict. Nothing if it has none.
    pub fn release_patch(&self, manager: &str) -> Option<Value> {
        let (own, mut others): (Vec<_>, Vec<_>) = self
            .metadata
            .managed_fields
            .clone()?
            .into_iter()
            .partition(|entry| entry.manager.as_deref() == Some(manager));
        if others.is_empty() {
            // The API server takes an empty list for no change.
            others.push(ManagedFieldsEntry::default());
        }
        let metadata = json!({"resourceVersion": self.metadata.resource_version, "managedFields": others});
        (!own.is_empty()).then(|| json!({"metadata": metadata}))
    }

    /// Nothing if its pods decline an `fsGroup` already.
    pub fn decline_fs_group_patch(&self) -> Option<Value> {
        let metadata = json!({"annotations": {DECLINED_ANNOTATION: "true"}});
        self.fs_group_spec(Some("off")).map(|spec| json!({"metadata": metadata, "spec": spec}))
    }

    /// For one that `adopt` has made decline it: only a mode that keeps tenants apart needs that. The note stays,
    /// so that a rollback can bring the annotation back.
    pub fn fs_group_patch_for(&self, mode: PodMode) -> Option<Value> {
        self.metadata.annotations.as_ref()?.get(DECLINED_ANNOTATION)?;
        self.fs_group_spec(mode.keeps_tenants_apart().then_some("off")).map(|spec| json!({"spec": spec}))
    }

    /// Removes that note, once the pods have lost the annotation for good.
    pub fn forget_fs_group_patch(&self) -> Option<Value> {
        self.metadata.annotations.as_ref()?.get(DECLINED_ANNOTATION)?;
        self.fs_group_spec(None)
            .is_none()
            .then(|| json!({"metadata": {"annotations": {DECLINED_ANNOTATION: null}}}))
    }

    /// Nothing if its pods' annotation has that value already.
    fn fs_group_spec(&self, value: Option<&str>) -> Option<Value> {
        if self.next_pod(None).annotation(FS_GROUP_LABEL) == value {
            return None;
        }
        let spec = json!({"template": {"metadata": {"annotations": {FS_GROUP_LABEL: value}}}});
        Some(if self.kind == WorkloadKind::CronJob { json!({"jobTemplate": {"spec": spec}}) } else { spec })
    }

    pub(super) fn is_stopped_by_adopt(&self) -> bool {
        self.recorded().is_some() && self.setting() == self.stopped()
    }

    /// Whether it has pods, or may make some, unless `adopt` has stopped it.
    pub fn is_in_use(&self) -> bool {
        self.before() != self.stopped()
    }

    /// As many as it had before any `adopt` stopped it. None for a kind that has no such count.
    pub(super) fn usual_replicas(&self) -> Option<u64> {
        if let Setting::Replicas(count) = self.before() { Some(count) } else { None }
    }

    /// Where its pods run, without what a stop has added.
    pub(super) fn usual_placement(&self) -> Placement {
        let mut pod = self.pod.clone();
        if let Some(selector) = &mut pod.node_selector {
            selector.remove(NOWHERE);
        }
        pod.into()
    }

    fn setting(&self) -> Setting {
        let setting = match self.kind {
            WorkloadKind::CronJob => self.spec.suspend.map(Setting::Suspended),
            WorkloadKind::DaemonSet => {
                let label = self.pod.node_selector.as_ref().and_then(|selector| selector.get(NOWHERE));
                label.cloned().map(Setting::NodeLabel)
            }
            _ => self.spec.replicas.map(Setting::Replicas),
        };
        setting.unwrap_or(Setting::Unset)
    }

    fn stopped(&self) -> Setting {
        match self.kind {
            WorkloadKind::CronJob => Setting::Suspended(true),
            WorkloadKind::DaemonSet => Setting::NodeLabel("true".into()),
            _ => Setting::Replicas(0),
        }
    }

    fn recorded(&self) -> Option<Setting> {
        serde_json::from_str(self.metadata.annotations.as_ref()?.get(BEFORE_ANNOTATION)?).ok()
    }

    /// A record counts only while it is stopped: `kubectl rollout undo` brings old annotations back.
    fn before(&self) -> Setting {
        let now = self.setting();
        self.recorded().filter(|_| now == self.stopped()).unwrap_or(now)
    }

    fn patch(&self, setting: &Setting, record: Option<&str>) -> Value {
        let spec = match self.kind {
            WorkloadKind::CronJob => json!({"suspend": setting}),
            WorkloadKind::DaemonSet => json!({"template": {"spec": {"nodeSelector": {NOWHERE: setting}}}}),
            _ => json!({"replicas": setting}),
        };
        let version = &self.metadata.resource_version;
        json!({"metadata": {"resourceVersion": version, "annotations": {BEFORE_ANNOTATION: record}}, "spec": spec})
    }
}
