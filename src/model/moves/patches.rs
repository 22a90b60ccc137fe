//! The patches that `adopt` sends to a workload.
//!
//! Invariant: the patch that stops a workload also records on it what to go back to, and the patch that starts it
//! removes that record. So an interruption at any point loses nothing.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde_json::{Value, json};

use crate::model::{
    cluster::{
        Workload, WorkloadKind,
        stop::{BEFORE_ANNOTATION, NOWHERE, Scale},
    },
    values::{FS_GROUP_LABEL, PodMode},
};

/// On a workload whose pods decline an `fsGroup` because `adopt` made them.
const DECLINED_ANNOTATION: &str = "nsalloc.dev/fs-group-off-by-adopt";

impl Workload {
    pub fn stop_patch(&self) -> Value {
        self.scale_patch(&self.stopped_scale(), Some(json!(self.usual_scale()).to_string()).as_deref())
    }

    /// Nothing unless `adopt` has stopped it.
    pub fn start_patch(&self) -> Option<Value> {
        self.recorded_scale().map(|_| self.scale_patch(&self.usual_scale(), None))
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
        self.annotation(DECLINED_ANNOTATION)?;
        self.fs_group_spec(mode.keeps_tenants_apart().then_some("off")).map(|spec| json!({"spec": spec}))
    }

    /// Removes that note, once the pods have lost the annotation for good.
    pub fn forget_fs_group_patch(&self) -> Option<Value> {
        self.annotation(DECLINED_ANNOTATION)?;
        self.fs_group_spec(None)
            .is_none()
            .then(|| json!({"metadata": {"annotations": {DECLINED_ANNOTATION: null}}}))
    }

    /// Nothing if its pods' annotation has that value already.
    fn fs_group_spec(&self, value: Option<&str>) -> Option<Value> {
        if self.pod.annotation(FS_GROUP_LABEL) == value {
            return None;
        }
        let spec = json!({"template": {"metadata": {"annotations": {FS_GROUP_LABEL: value}}}});
        Some(if self.kind == WorkloadKind::CronJob { json!({"jobTemplate": {"spec": spec}}) } else { spec })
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
