//! Stopping a workload and starting it again.
//!
//! Invariant: the patch that stops a workload also records on it what to go back to, and the patch that starts it
//! removes that record. So an interruption at any point loses nothing.

use std::fmt;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{POD_PREFIX, items, name_of};
use crate::model::pods::{ClaimTemplate, PodSpec, template_pointer};

const BEFORE_ANNOTATION: &str = "nsalloc.dev/before-adopt";
/// No node has this label.
const NOWHERE: &str = "nsalloc.dev/stopped-by-adopt";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Deployment,
    StatefulSet,
    ReplicaSet,
    ReplicationController,
    DaemonSet,
    CronJob,
    Job,
    Pod,
}

impl Kind {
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

    pub fn group(self) -> &'static str {
        match self {
            Self::Pod | Self::ReplicationController => "",
            Self::CronJob | Self::Job => "batch",
            _ => "apps",
        }
    }
}

/// A pod, or anything that makes pods.
#[derive(Debug, Clone)]
pub struct Workload {
    pub kind: Kind,
    pub object: Value,
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.name(), self.name())
    }
}

impl Workload {
    pub fn name(&self) -> &str {
        name_of(&self.object)
    }

    pub(super) fn controller(&self) -> Option<&Value> {
        items(&self.object["metadata"]["ownerReferences"]).find(|owner| owner["controller"] == true)
    }

    pub(super) fn pod_spec(&self) -> &Value {
        template_pointer(self.kind.name())
            .and_then(|pointer| self.object.pointer(pointer))
            .unwrap_or(&Value::Null)
    }

    /// The spec of its pods, without what a stop has added.
    pub(super) fn usual_pod_spec(&self) -> Value {
        let mut spec = self.pod_spec().clone();
        if let Some(selector) = spec.get_mut("nodeSelector").and_then(Value::as_object_mut) {
            selector.remove(NOWHERE);
        }
        spec
    }

    /// The pod that it would make next. `running` is one that it has made, and shows what webhooks inject.
    pub(super) fn next_pod(&self, running: Option<&Self>) -> serde_json::Result<PodSpec> {
        let mut pod = PodSpec::deserialize(self.pod_spec())?;
        pod.add_claim_templates(&ClaimTemplate::all_in(&self.object["spec"]));
        if let Some(running) = running {
            pod.add_injected(PodSpec::deserialize(running.pod_spec())?);
        }
        Ok(pod)
    }

    /// The UIDs that its pods ask for, and those that a node reports for a pod.
    pub(super) fn known_uids(&self) -> impl Iterator<Item = u32> {
        let spec = self.pod_spec();
        let places = items(&spec["containers"]).chain(items(&spec["initContainers"])).chain([spec]);
        let asked = places.map(|place| &place["securityContext"]["runAsUser"]);
        let statuses = items(&self.object["status"]["containerStatuses"]);
        let reported = statuses.map(|status| &status["user"]["linux"]["uid"]);
        asked.chain(reported).filter_map(|uid| uid.as_u64()?.try_into().ok())
    }

    /// A pod or a Job would not come back, and whatever controls a workload would undo the stop.
    pub fn can_be_stopped(&self) -> bool {
        !matches!(self.kind, Kind::Pod | Kind::Job) && self.controller().is_none()
    }

    pub fn is_adopt_pod(&self) -> bool {
        self.kind == Kind::Pod && self.name().starts_with(POD_PREFIX)
    }

    pub fn has_ended(&self) -> bool {
        let status = &self.object["status"];
        let is_final = |condition: &Value| {
            condition["status"] == "True"
                && (condition["type"] == "Complete" || condition["type"] == "Failed")
        };
        match self.kind {
            Kind::Pod => status["phase"] == "Succeeded" || status["phase"] == "Failed",
            Kind::Job => items(&status["conditions"]).any(is_final),
            _ => false,
        }
    }

    pub fn uses(&self, claim: &str) -> bool {
        let is_from = |template: &Value| {
            let ordinal = claim.strip_prefix(&format!("{}-{}-", name_of(template), self.name()));
            ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
        };
        items(&self.pod_spec()["volumes"]).any(|volume| volume["persistentVolumeClaim"]["claimName"] == claim)
            || items(&self.object["spec"]["volumeClaimTemplates"]).any(is_from)
    }

    /// The field that stops it, as a path of keys, and the value that does.
    fn switch(&self) -> (&'static [&'static str], Value) {
        match self.kind {
            Kind::CronJob => (&["spec", "suspend"], true.into()),
            Kind::DaemonSet => (&["spec", "template", "spec", "nodeSelector", NOWHERE], "true".into()),
            _ => (&["spec", "replicas"], 0.into()),
        }
    }

    fn recorded(&self) -> Option<Value> {
        serde_json::from_str(self.object["metadata"]["annotations"][BEFORE_ANNOTATION].as_str()?).ok()
    }

    /// The value of its switch before any `adopt` stopped it.
    ///
    /// A record counts only while it is stopped: `kubectl rollout undo` brings old annotations back.
    pub fn before(&self) -> Value {
        let (path, stopped) = self.switch();
        let now = path.iter().fold(&self.object, |part, key| &part[key]);
        self.recorded().filter(|_| *now == stopped).unwrap_or_else(|| now.clone())
    }

    pub fn stop_patch(&self) -> Value {
        self.patch(self.switch().1, &self.before().to_string().into())
    }

    /// Nothing unless `adopt` has stopped it.
    pub fn start_patch(&self) -> Option<Value> {
        self.recorded().map(|_| self.patch(self.before(), &Value::Null))
    }

    fn patch(&self, setting: Value, record: &Value) -> Value {
        let mut patch = self.switch().0.iter().rev().fold(setting, |inner, &key| json!({key: inner}));
        let version = &self.object["metadata"]["resourceVersion"];
        patch["metadata"] = json!({"resourceVersion": version, "annotations": {BEFORE_ANNOTATION: record}});
        patch
    }

    pub fn is_ready(&self) -> bool {
        let count = |pointer| self.object.pointer(pointer).and_then(Value::as_i64).unwrap_or(0);
        let is_current = count("/status/observedGeneration") >= count("/metadata/generation");
        match self.kind {
            Kind::CronJob => true,
            Kind::DaemonSet => {
                is_current && count("/status/numberReady") >= count("/status/desiredNumberScheduled")
            }
            _ => is_current && count("/status/readyReplicas") >= count("/spec/replicas"),
        }
    }

    pub(super) fn loses_claims_when_stopped(&self) -> bool {
        self.object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete"
    }

    /// The GitOps tool that applies it, by the marks that it leaves.
    pub(super) fn gitops_tool(&self) -> Option<&'static str> {
        let metadata = &self.object["metadata"];
        let keys = ["labels", "annotations"]
            .into_iter()
            .filter_map(|map| metadata[map].as_object())
            .flat_map(|map| map.keys());
        let managers = items(&metadata["managedFields"]).filter_map(|entry| entry["manager"].as_str());
        let signs: Vec<&str> = keys.map(String::as_str).chain(managers).collect();
        let tools = [("argocd", "Argo CD"), ("toolkit.fluxcd.io", "Flux"), ("fleetagent", "Fleet")];
        tools.into_iter().find(|(sign, _)| signs.iter().any(|text| text.contains(sign))).map(|(_, tool)| tool)
    }
}
