//! The tenant that is to be moved, and which IDs its files may lose and gain.

use serde::Deserialize;
use serde_json::Value;

use super::{ClaimPlan, Goal, Labelling, MoveOptions, RunStage, record::Journal};
use crate::model::{
    allocation::Holdings,
    assess::{Finding, pods::TenantView},
    cluster::{Snapshot, Unread, Workload},
    pods::{Pod, Rule, Stage},
    values::{IdRange, IdSet, Ids, Namespace, PodMode, Values},
};

/// One tenant's IDs among everybody's. The plan and the webhook both judge by these.
pub struct TenantIds<'a> {
    name: &'a str,
    pub range: IdRange,
    pub groups: IdSet,
    holdings: &'a Holdings,
}

impl<'a> TenantIds<'a> {
    /// None if `values` have no range.
    pub fn new(name: &'a str, values: &Values, holdings: &'a Holdings) -> Option<Self> {
        let groups = values.group_ranges().iter().copied().collect();
        Some(Self { name, range: values.range?, groups, holdings })
    }

    /// Whether no other namespace holds any of them, as a UID or as a group. Root is nobody's.
    fn are_nobody_elses(&self, ids: IdRange) -> bool {
        let Some(ids) = ids.intersection(IdRange::between(1, u32::MAX)) else { return true };
        self.holdings
            .with_uids(ids)
            .chain(self.holdings.with_groups(ids))
            .all(|holder| **holder == *self.name)
    }

    fn is_in_range(&self, ids: IdRange) -> bool {
        ids.intersection(self.range) == Some(ids)
    }

    /// Whether files with these IDs are the tenant's already, or may be given to it.
    pub fn can_reach(&self, ids: IdRange) -> bool {
        self.is_in_range(ids) || self.are_nobody_elses(ids)
    }

    /// Whether files with these IDs are the tenant's own, and so may be given away.
    pub(super) fn owns(&self, ids: IdRange) -> bool {
        self.is_in_range(ids) || (self.groups.covers(ids) && self.are_nobody_elses(ids))
    }

    /// Whether a file with this owner and group is open to no tenant that the tenant's own would not be open to.
    pub(super) fn can_give_to(&self, Ids { uid, gid }: Ids) -> bool {
        self.can_reach(IdRange::only(uid))
            && (self.groups.contains(gid) || self.can_reach(IdRange::only(gid)))
    }
}

/// A tenant on its way to another mode.
pub struct Move<'a> {
    pub cluster: &'a Snapshot,
    pub namespace: &'a Namespace,
    /// The mode that it has now.
    pub mode: PodMode,
    pub own: Ids,
    pub ids: TenantIds<'a>,
    pub options: MoveOptions,
    pub journal: Journal,
}

impl<'a> Move<'a> {
    pub fn new(
        cluster: &'a Snapshot,
        namespace: &'a Namespace,
        view: &TenantView<'_>,
        options: &MoveOptions,
    ) -> Result<Self, Finding> {
        let unusable = |cause: &dyn std::fmt::Display| Finding::fault(Rule::NamespaceValues.id(), cause);
        let mode = cluster.mode_of(namespace)?.map_err(|cause| unusable(&cause))?;
        let ids = TenantIds::new(&namespace.name, &namespace.written.values(), &cluster.holdings);
        let ids = ids.ok_or_else(|| unusable(&"it has no UID range"))?;
        let stored =
            if cluster.lacks_nsalloc() { None } else { cluster.move_records.as_ref()?.get(&namespace.uid) };
        let record = stored.map(|json| serde_json::from_str(json)).transpose().map_err(|error| {
            Unread::failed(format!("cannot read the ConfigMap nsalloc-move-{}: {error}", namespace.name))
        })?;
        let now = Labelling { mode, has_label: namespace.pods.is_some() };
        let mut moving = Self {
            cluster,
            namespace,
            mode,
            own: view.tenant.own_ids().map_err(|cause| unusable(&cause))?,
            options: options.for_claims(|name| view.claim(name).is_some()),
            journal: Journal::open(record, options.goal, now, ids.range, view.contents),
            ids,
        };
        if moving.has_outdated_pods(view) {
            // Started again, they would not be as they were: they would have other IDs than their files.
            moving.journal.run.stage = RunStage::Changing;
        }
        Ok(moving)
    }

    /// As after a `reassign`, or a label that was set by hand.
    fn has_outdated_pods(&self, view: &TenantView<'_>) -> bool {
        let mut pods = view.contents.stoppable().flat_map(|top| view.contents.pods_of(top));
        [self.mode, self.destination()] == [PodMode::Isolate; 2] && pods.any(|pod| !self.is_met_by(pod, view))
    }

    pub fn destination(&self) -> PodMode {
        self.journal.run.to.mode
    }

    /// For a move that is left unfinished. An `--undo` is undone by the move that it takes back.
    pub fn command_to_undo(&self) -> String {
        let goal = match (self.options.goal, self.journal.run.from.map(|from| from.mode)) {
            (Goal::Undo, Some(PodMode::Contain)) => Goal::Contain,
            (Goal::Undo, _) => Goal::Isolate,
            _ => Goal::Undo,
        };
        MoveOptions { goal, skipped: self.options.skipped.clone(), ..MoveOptions::default() }
            .command(&self.namespace.name)
    }

    pub fn losses_of_a_rollback(&self, claims: &[ClaimPlan]) -> Vec<Finding> {
        let was_taken =
            |claim: &&ClaimPlan| claim.owner.is_none() && self.journal.has_begun_on(&claim.volume);
        let taken = claims.iter().filter(was_taken);
        let merged =
            taken.filter_map(|claim| self.journal.origin.volumes.get(&claim.volume)?.loss(&claim.name));
        let skipped = self.options.skipped.iter().map(|claim| {
            Finding::note("skipped", "it was skipped, so what you have re-owned there keeps its new owner")
                .on_claim(claim)
        });
        merged.chain(skipped).collect()
    }

    /// Whether a dry run of the probe pod shows that the namespace has `mode`.
    pub fn is_in_effect(&self, mode: PodMode, admitted: &Workload) -> bool {
        let is_contained = admitted.pod.spec.has_user_namespace();
        let is_isolated = admitted.pod.spec.run_as().1 == Some(self.own.gid.into());
        match mode {
            PodMode::Isolate => is_isolated,
            PodMode::Contain => is_contained,
            // Another policy may give pods a user namespace too, so that counts only if `contain` is in play.
            _ if [self.mode, self.destination()].contains(&PodMode::Contain) => !is_contained && !is_isolated,
            _ => !is_isolated,
        }
    }

    /// Whether a running pod is as the new mode would make it.
    pub(super) fn is_met_by(&self, pod: &Workload, view: &TenantView<'_>) -> bool {
        view.judge(pod.pod.clone(), Stage::Final, self.destination()).violations.is_empty()
    }

    /// A workload's next pod with the new mode's changes, for a dry run that shows what other policies make of it.
    pub fn trial_pod(&self, top: &Workload, view: &TenantView<'_>) -> serde_json::Result<Value> {
        let mut whole = top.pod_from_template();
        let patch = view.judge(Pod::deserialize(&whole)?, Stage::Draft, self.destination()).patch();
        json_patch::patch(&mut whole, &patch).map_err(serde::de::Error::custom)?;
        Ok(whole)
    }
}
