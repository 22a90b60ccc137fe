//! Why a pod does not run, or a workload has none, as its status tells it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ContainerState, ContainerStatus};

use super::{Workload, WorkloadKind};
use crate::model::{
    pods::RealIds,
    text::{escaped, joined},
};

const STARTING: [&str; 2] = ["ContainerCreating", "PodInitializing"];
const BACK_OFF: &str = "CrashLoopBackOff";

/// A container that fails, or has failed before.
pub struct Failure<'a> {
    pub container: &'a str,
    pub cause: String,
    /// It has been restarted, so the log that matters is that of the run before.
    pub runs_again: bool,
    pub is_ready: bool,
}

impl Workload {
    fn all_container_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }

    pub fn restarts(&self) -> i64 {
        self.all_container_statuses().map(|status| i64::from(status.restart_count)).sum()
    }

    /// Whether one of its containers has ended, and is not running again yet.
    pub fn is_down(&self) -> bool {
        let has_ended =
            |status: &ContainerStatus| status.state.as_ref().is_some_and(|state| state.terminated.is_some());
        self.all_container_statuses()
            .any(|status| (has_ended(status) && !status.ready) || awaits(status) == Some(BACK_OFF))
    }

    /// Whether the kubelet has failed to create one of its containers.
    pub fn cannot_start(&self) -> bool {
        self.all_container_statuses()
            .filter_map(awaits)
            .any(|reason| reason != BACK_OFF && !STARTING.contains(&reason))
    }

    /// Whether the node that it was put on has turned it away for its size.
    pub fn found_no_room(&self) -> bool {
        self.status.reason.starts_with("OutOf")
    }

    /// The first container that is not ready, or else one that has been restarted.
    fn failing_status(&self) -> Option<&ContainerStatus> {
        let unready = self.all_container_statuses().find(|status| !status.ready);
        unready.or_else(|| self.all_container_statuses().find(|status| status.restart_count > 0))
    }

    pub fn failing_container(&self) -> Option<&str> {
        Some(&self.failing_status()?.name)
    }

    pub fn failures(&self) -> impl Iterator<Item = Failure<'_>> {
        self.all_container_statuses().filter(|status| is_failing(status)).map(|status| {
            let mut causes: Vec<String> =
                [&status.state, &status.last_state].into_iter().flatten().filter_map(describe).collect();
            causes.dedup();
            let is_running = status.state.as_ref().is_some_and(|state| state.running.is_some());
            Failure {
                container: &status.name,
                cause: if causes.is_empty() { "is not ready".into() } else { causes.join("; ") },
                runs_again: is_running && status.restart_count > 0,
                is_ready: status.ready,
            }
        })
    }

    /// By container, where its node reports them.
    pub fn real_ids(&self) -> BTreeMap<String, RealIds> {
        let reported = |status: &ContainerStatus| {
            let user = status.user.as_ref()?.linux.clone()?;
            let supplemental_groups = user.supplemental_groups.unwrap_or_default();
            Some((status.name.clone(), RealIds { uid: user.uid, gid: user.gid, supplemental_groups }))
        };
        self.all_container_statuses()
            .chain(&self.status.ephemeral_container_statuses)
            .filter_map(reported)
            .collect()
    }

    /// If it is meant to have no pods now.
    pub fn why_idle(&self) -> Option<&'static str> {
        if self.is_stopped_by_adopt() {
            Some("`nsalloc adopt` has stopped it")
        } else if self.spec.replicas == Some(0) {
            Some("it is scaled to 0")
        } else if self.spec.suspend == Some(true) {
            Some("it is suspended")
        } else if self.has_ended() {
            Some("it has ended")
        } else if self.kind == WorkloadKind::CronJob && !self.has_pods() {
            Some("it is between runs")
        } else {
            None
        }
    }

    /// Empty if its status shows none.
    pub fn trouble(&self) -> String {
        let status = &self.status;
        let mut causes = vec![status.reason.clone(), status.message.clone()];
        let unmet = status.conditions.iter().filter(|condition| condition.status == "False");
        causes.extend(
            unmet.filter(|condition| condition.kind == "PodScheduled").map(|unmet| unmet.message.clone()),
        );
        if let Some(container) = self.failing_status() {
            let now_and_before = [&container.state, &container.last_state].into_iter().flatten();
            causes.extend(
                now_and_before
                    .filter_map(describe)
                    .map(|state| format!("container {} {state}", container.name)),
            );
        }
        causes.dedup();
        escaped(&joined(causes.iter().filter(|cause| !cause.is_empty()), "; "))
    }
}

fn awaits(status: &ContainerStatus) -> Option<&str> {
    status.state.as_ref()?.waiting.as_ref()?.reason.as_deref()
}

fn is_failing(status: &ContainerStatus) -> bool {
    let state = status.state.clone().unwrap_or_default();
    match (state.waiting, state.terminated) {
        (Some(_), _) => awaits(status).is_none_or(|reason| !STARTING.contains(&reason)),
        (_, Some(ended)) => ended.exit_code != 0 || status.restart_count > 0,
        (None, None) => !status.ready || status.restart_count > 0,
    }
}

fn describe(state: &ContainerState) -> Option<String> {
    if let Some(waiting) = &state.waiting {
        return Some(format!("waits: {}", joined(waiting.reason.iter().chain(&waiting.message), ", ")));
    }
    let ended = state.terminated.as_ref()?;
    Some(match ended.reason.as_deref() {
        Some("OOMKilled") => "ran out of memory".into(),
        Some("StartError") => format!("could not start: {}", ended.message.as_deref().unwrap_or_default()),
        _ => format!("ended with status {}", ended.exit_code),
    })
}
