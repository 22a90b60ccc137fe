//! Why a pod does not run, as its status tells it.

use k8s_openapi::api::core::v1::{ContainerState, ContainerStatus};

use super::Workload;
use crate::model::text::{escaped, joined};

impl Workload {
    fn all_container_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }

    pub fn restarts(&self) -> i64 {
        self.all_container_statuses().map(|status| i64::from(status.restart_count)).sum()
    }

    /// The first container that is not ready, or else one that has been restarted.
    fn failing_status(&self) -> Option<&ContainerStatus> {
        let unready = self.all_container_statuses().find(|status| !status.ready);
        unready.or_else(|| self.all_container_statuses().find(|status| status.restart_count > 0))
    }

    pub fn failing_container(&self) -> Option<&str> {
        Some(&self.failing_status()?.name)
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
