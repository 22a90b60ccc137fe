//! The field that stops a workload, and what it held before `adopt` did that.

use serde::{Deserialize, Serialize};

use super::{Workload, WorkloadKind};

pub const BEFORE_ANNOTATION: &str = "nsalloc.dev/before-adopt";
/// A DaemonSet is stopped by a node selector. No node has this label.
pub const NOWHERE: &str = "nsalloc.dev/stopped-by-adopt";

/// The value of that field. Its JSON is what the annotation records.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Scale {
    Replicas(u64),
    Suspended(bool),
    NodeLabel(String),
    Unset,
}

impl Workload {
    fn scale(&self) -> Scale {
        let scale = match self.kind {
            WorkloadKind::CronJob => self.spec.suspend.map(Scale::Suspended),
            WorkloadKind::DaemonSet => {
                self.scheduling.node_selector.get(NOWHERE).cloned().map(Scale::NodeLabel)
            }
            _ => self.spec.replicas.map(Scale::Replicas),
        };
        scale.unwrap_or(Scale::Unset)
    }

    pub fn stopped_scale(&self) -> Scale {
        match self.kind {
            WorkloadKind::CronJob => Scale::Suspended(true),
            WorkloadKind::DaemonSet => Scale::NodeLabel("true".into()),
            _ => Scale::Replicas(0),
        }
    }

    pub fn recorded_scale(&self) -> Option<Scale> {
        serde_json::from_str(self.annotation(BEFORE_ANNOTATION)?).ok()
    }

    /// A record counts only while it is stopped: `kubectl rollout undo` brings old annotations back.
    pub fn usual_scale(&self) -> Scale {
        let now = self.scale();
        self.recorded_scale().filter(|_| now == self.stopped_scale()).unwrap_or(now)
    }

    pub fn is_stopped_by_adopt(&self) -> bool {
        self.recorded_scale().is_some() && self.scale() == self.stopped_scale()
    }

    /// Whether it keeps no pod running when nothing has stopped it.
    pub fn is_idle(&self) -> bool {
        match self.kind {
            WorkloadKind::CronJob => true,
            WorkloadKind::DaemonSet => !self.is_stopped_by_adopt() && self.is_ready() && !self.has_pods(),
            _ => self.usual_scale() == Scale::Replicas(0),
        }
    }

    /// A pod or a Job would not come back, and whatever controls a workload would undo the stop.
    pub fn can_be_stopped(&self) -> bool {
        !matches!(self.kind, WorkloadKind::Pod | WorkloadKind::Job) && self.controller().is_none()
    }
}
