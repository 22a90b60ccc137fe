//! The patches that `adopt` sends to a workload.
//!
//! Invariant: the patch that stops a workload also records on it what to go back to, and the patch that starts it
//! removes that record. So an interruption at any point loses nothing.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde_json::{Value, json};

use crate::model::{
    cluster::{
        Workload, WorkloadKind,
        rollout::{RESTARTED_ANNOTATION, RESTARTED_AT},
        stop::{BEFORE_ANNOTATION, NOWHERE, Scale},
    },
    values::FS_GROUP_LABEL,
};

/// On a workload whose pods decline an `fsGroup` because a move by an earlier release made them.
const DECLINED_ANNOTATION: &str = "nsalloc.dev/fs-group-off-by-adopt";

impl Workload {
    pub fn stop_patch(&self) -> Value {
        self.scale_patch(&self.stopped_scale(), Some(json!(self.usual_scale()).to_string()).as_deref())
    }

    /// Nothing unless `adopt` has stopped it.
    pub fn start_patch(&self) -> Option<Value> {
        self.recorded_scale().map(|_| self.scale_patch(&self.usual_scale(), None))
    }

    /// As `kubectl rollout restart` at that `time`. Nothing if it has been sent.
    pub fn restart_patch(&self, time: &str) -> Option<Value> {
        let annotations = json!({RESTARTED_ANNOTATION: self.fingerprint()});
        let metadata = json!({"resourceVersion": self.metadata.resource_version, "annotations": annotations});
        let patch = json!({"metadata": metadata, "spec": self.annotate_pods(RESTARTED_AT, Some(time))});
        (self.pod.annotation(RESTARTED_AT) != Some(time)).then_some(patch)
    }

    /// For one whose restart has ended.
    pub fn forget_restart_patch(&self) -> Option<Value> {
        self.annotation(RESTARTED_ANNOTATION)?;
        Some(json!({"metadata": {"annotations": {RESTARTED_ANNOTATION: null}}}))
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

    /// Undoes what such a move did to its template.
    pub fn accept_fs_group_patch(&self) -> Option<Value> {
        self.annotation(DECLINED_ANNOTATION)?;
        let metadata = json!({"annotations": {DECLINED_ANNOTATION: null}});
        Some(json!({"metadata": metadata, "spec": self.annotate_pods(FS_GROUP_LABEL, None)}))
    }

    fn annotate_pods(&self, key: &str, value: Option<&str>) -> Value {
        let spec = json!({"template": {"metadata": {"annotations": {key: value}}}});
        if self.kind == WorkloadKind::CronJob { json!({"jobTemplate": {"spec": spec}}) } else { spec }
    }

    fn scale_patch(&self, scale: &Scale, record: Option<&str>) -> Value {
        let spec = match self.kind {
            WorkloadKind::CronJob => json!({"suspend": scale}),
            WorkloadKind::DaemonSet => json!({"template": {"spec": {"nodeSelector": {NOWHERE: scale}}}}),
            _ => json!({"replicas": scale}),
        };
        let version = &self.metadata.resource_version;
        json!({"metadata": {"resourceVersion": version, "annotations": {BEFORE_ANNOTATION: record}}, "spec": spec})
    }
}
