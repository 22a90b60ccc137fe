//! The tenant that is to be moved, and which IDs its files may lose and gain.

use serde::Deserialize;
use serde_json::Value;

use super::{
    ClaimPlan, Goal, Inventory, Journal, Labelling, MoveRecord, MoveStage, MoveWarning, Wishes, Workload,
};
use crate::model::{
    allocation::holdings::Holdings,
    pods::{Judgement, NoOwnIds, Pod, PodSpec, Stage, Submission, Tenant},
    values::{
        ids::{IdRange, IdSet, Ids},
        pod_mode::PodMode,
    },
};

/// One tenant's IDs among everybody's. The plan and the webhook both judge by these.
#[derive(Debug, Clone)]
pub struct TenantIds {
    pub range: IdRange,
    pub groups: IdSet,
    /// What no other namespace holds, as a UID or as a group. Root is nobody's.
    of_no_other: IdSet,
}

impl TenantIds {
    pub fn new(name: &str, range: IdRange, groups: &[IdRange], holdings: &Holdings) -> Self {
        let above_root = IdRange::between(1, u32::MAX);
        let others = holdings.iter().filter(|holder| *holder.namespace.name != *name).flat_map(|holder| {
            let ranges = holder.values.range.iter().chain(holder.values.group_ranges());
            ranges.filter_map(|range| range.intersection(above_root)).collect::<Vec<_>>()
        });
        Self {
            range,
            groups: groups.iter().copied().collect(),
            of_no_other: others.collect::<IdSet>().complement(),
        }
    }

    fn is_in_range(&self, ids: IdRange) -> bool {
        ids.intersection(self.range) == Some(ids)
    }

    /// Whether files with these IDs are the tenant's already, or may be given to it.
    pub fn can_reach(&self, ids: IdRange) -> bool {
        self.is_in_range(ids) || self.of_no_other.covers(ids)
    }

    /// Whether files with these IDs are the tenant's own, and so may be given away.
    pub(super) fn owns(&self, ids: IdRange) -> bool {
        self.is_in_range(ids) || (self.groups.covers(ids) && self.of_no_other.covers(ids))
    }

    /// Whether a file with this owner and group is open to no tenant that the tenant's own would not be open to.
    pub(super) fn can_give_to(&self, Ids { uid, gid }: Ids) -> bool {
        self.can_reach(IdRange::only(uid))
            && (self.groups.contains(gid) || self.can_reach(IdRange::only(gid)))
    }
}

pub struct MovingTenant<'a> {
    pub tenant: Tenant<'a>,
    /// The mode that it has now.
    pub mode: PodMode,
    pub own: Ids,
    pub ids: TenantIds,
    pub wishes: Wishes,
    pub journal: Journal,
}

impl<'a> MovingTenant<'a> {
    pub fn new(
        tenant: Tenant<'a>,
        now: Labelling,
        wishes: &Wishes,
        record: Option<MoveRecord>,
        holdings: &Holdings,
        inventory: &Inventory,
    ) -> Result<Self, NoOwnIds> {
        let mut moving = Self {
            mode: now.mode,
            own: tenant.own_ids()?,
            ids: TenantIds::new(tenant.name(), tenant.range(), tenant.group_ranges(), holdings),
            wishes: wishes.for_claims(|name| inventory.claim(name).is_some()),
            journal: Journal::open(record, wishes.goal, now, tenant.range(), inventory),
            tenant,
        };
        if moving.has_outdated_pods(inventory) {
            // Started again, they would not be as they were: they would have other IDs than their files.
            moving.journal.run.stage = MoveStage::Changing;
        }
        Ok(moving)
    }

    /// As after a `reassign`, or a label that was set by hand.
    fn has_outdated_pods(&self, inventory: &Inventory) -> bool {
        let mut pods = inventory.stoppable().flat_map(|top| inventory.pods_of(top));
        [self.mode, self.destination()] == [PodMode::Isolate; 2]
            && pods.any(|pod| !self.is_met_by(pod, inventory))
    }

    pub fn destination(&self) -> PodMode {
        self.journal.run.to.mode
    }

    /// For a move that is left unfinished. An `--undo` is undone by the move that it takes back.
    pub fn command_to_undo(&self) -> String {
        let goal = match (self.wishes.goal, self.journal.run.from.map(|from| from.mode)) {
            (Goal::Undo, Some(PodMode::Contain)) => Goal::Contain,
            (Goal::Undo, _) => Goal::Isolate,
            _ => Goal::Undo,
        };
        Wishes { goal, skipped: self.wishes.skipped.clone(), ..Wishes::default() }.command(self.tenant.name())
    }

    pub fn losses_of_a_rollback(&self, claims: &[ClaimPlan]) -> Vec<MoveWarning> {
        let was_taken =
            |claim: &&ClaimPlan| claim.owner.is_none() && self.journal.has_begun_on(&claim.volume);
        let merged = claims
            .iter()
            .filter(was_taken)
            .filter_map(|claim| self.journal.origin.volumes.get(&claim.volume)?.loss(&claim.name));
        merged.chain(self.wishes.skipped.iter().cloned().map(MoveWarning::Skipped)).collect()
    }

    /// What the new mode makes of a workload's next pod.
    pub(super) fn judge_next_pod(&self, top: &Workload, inventory: &Inventory) -> Judgement {
        let running = inventory.pods_of(top).next();
        let next = top.next_pod(running);
        // Only a StatefulSet's pod has the names of its claims.
        let with_claims = running.map_or(&next.spec, Workload::spec_for_rules).clone();
        self.judge(next, &with_claims, Stage::Draft, inventory)
    }

    /// Whether a running pod is as the new mode would make it.
    pub(super) fn is_met_by(&self, pod: &Workload, inventory: &Inventory) -> bool {
        self.judge(pod.next_pod(None), pod.spec_for_rules(), Stage::Final, inventory).faults.is_empty()
    }

    /// A workload's next pod with the new mode's changes, for a dry run that shows what other policies make of it.
    pub fn trial_pod(&self, top: &Workload, inventory: &Inventory) -> serde_json::Result<Value> {
        let mut whole = top.pod_from_template();
        let pod = Pod::deserialize(&whole)?;
        let patch = self.judge(pod.clone(), &pod.spec, Stage::Draft, inventory).patch();
        json_patch::patch(&mut whole, &patch).map_err(serde::de::Error::custom)?;
        Ok(whole)
    }

    fn judge(&self, pod: Pod, with_claims: &PodSpec, stage: Stage, inventory: &Inventory) -> Judgement {
        let shared_files =
            inventory.files.shared_files_of(with_claims, self.tenant.name(), &inventory.drivers);
        self.tenant.judge(Submission { pod, running: None, stage, shared_files }, self.destination())
    }
}
