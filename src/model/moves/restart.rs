//! Which workloads must stop for a move, and which keep serving.

use serde::Serialize;

use super::{ClaimPlan, Move};
use crate::model::{
    assess::pods::TenantView,
    cluster::{Workload, WorkloadKind, stop::Scale},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Restart {
    /// It has no pods from before the files change until after the label.
    Stop,
    /// After the label, it replaces its pods under its own strategy.
    Roll,
    /// It has no pod that the move concerns.
    None,
}

impl Move<'_> {
    /// With the reason, unless that goes without saying. `claims` are the plan's.
    pub(super) fn restart_of(
        &self,
        top: &Workload,
        claims: &[ClaimPlan],
        view: &TenantView<'_>,
    ) -> (Restart, Option<String>) {
        if let Some(reason) = self.why_its_files_need_a_stop(top, claims, view) {
            (Restart::Stop, Some(reason))
        } else if top.is_idle() || self.has_arrived(top, view) {
            (Restart::None, None)
        } else if let Some(reason) = self.why_it_cannot_roll(top, view) {
            (Restart::Stop, Some(reason.into()))
        } else {
            (
                Restart::Roll,
                top.recreates_its_pods().then(|| "all at once, since its strategy is Recreate".into()),
            )
        }
    }

    /// Whether its pods are as the new mode would make them, and no rollback could make that wrong.
    fn has_arrived(&self, top: &Workload, view: &TenantView<'_>) -> bool {
        self.mode == self.destination()
            && self.journal.way_back().is_none()
            && !self.journal.run.has_relabelled
            && view.contents.pods_of(top).all(|pod| self.is_met_by(pod, view))
    }

    fn why_its_files_need_a_stop(
        &self,
        top: &Workload,
        claims: &[ClaimPlan],
        view: &TenantView<'_>,
    ) -> Option<String> {
        if !self.journal.run.serving.contains(&top.to_string()) {
            return Some("an earlier run has stopped it".into());
        }
        if top.next_pod(None).spec.writes_to_a_claim() && self.changes_ids_of(top, view) {
            return Some("its IDs change, and it writes to a claim".into());
        }
        let mut used = claims.iter().filter(|claim| claim.is_used_by(top));
        used.find_map(|claim| Some(format!("claim {} {}", claim.name, claim.why_it_must_be_idle()?)))
            .or_else(|| claims.iter().any(ClaimPlan::waits_for_quota).then(|| "a quota is full".into()))
    }

    fn changes_ids_of(&self, top: &Workload, view: &TenantView<'_>) -> bool {
        let [now, next] = [self.mode, self.destination()].map(|mode| view.judge_next_pod(top, mode).pod.spec);
        !now.has_ids_of(&next) || self.has_outdated_pods(top, view)
    }

    fn why_it_cannot_roll(&self, top: &Workload, view: &TenantView<'_>) -> Option<&'static str> {
        if let Some(reason) = top.why_it_would_not_roll() {
            return Some(reason);
        }
        if top.kind == WorkloadKind::Deployment {
            if top.usual_scale() == Scale::Replicas(1) && top.pod.spec.writes_to_a_claim() {
                return Some("it has one replica, and two may never have shared its claim");
            }
            if top.pod.spec.claim_names().any(|claim| is_for_one_place(claim, view)) {
                return Some("a new pod might not get its claim while an old one has it");
            }
        }
        if !top.needs_an_extra_pod() {
            None
        } else if self.observed.over_quota.contains(&top.to_string()) {
            Some("a quota leaves no room for its extra pod")
        } else {
            top.fills_its_nodes(view.nodes).then_some("no node is left for its extra pod")
        }
    }
}

/// Whether only one pod can have it, or only one node at a time while a pod may be given any.
fn is_for_one_place(claim: &str, view: &TenantView<'_>) -> bool {
    let Some(claim) = view.claim(claim) else { return false };
    let mut modes = claim.spec.iter().flat_map(|spec| &spec.access_modes).flatten();
    let attaches = view.volume_of(claim).is_some_and(|volume| {
        let location = &volume.location;
        !location.is_on_a_node() && location.node().is_none() && !location.is_on_nfs()
    });
    modes.clone().any(|mode| mode == "ReadWriteOncePod")
        || (attaches && modes.all(|mode| mode == "ReadWriteOnce"))
}
