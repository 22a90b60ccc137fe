//! The tenant that is to be moved, and which IDs its files may lose and gain.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::{ClaimPlan, Goal, Labelling, MoveOptions, Original, RunStage, record::Journal};
use crate::model::{
    allocation::Holdings,
    assess::{Finding, pods::TenantView},
    cluster::{Snapshot, Unread, Workload},
    config::IdKind,
    pods::{Pod, Rule, Stage, User},
    storage::files::{Survey, VolumeError},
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

    pub(super) fn has(&self, kind: IdKind, id: u32) -> bool {
        match kind {
            IdKind::User => self.range.contains(id),
            IdKind::Group => self.groups.contains(id),
        }
    }

    /// Its own that follow `id`, without the last of its range, which a mesh's proxy runs as.
    pub(super) fn after(&self, kind: IdKind, id: u32) -> impl Iterator<Item = u32> {
        let following = (id.saturating_add(1)..u32::MAX).take_while(move |&id| self.has(kind, id));
        following.filter(|&id| id != self.range.last() && self.owns(IdRange::only(id)))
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

    /// Whether a file with this ID is open to no tenant that the tenant's own would not be open to.
    pub(super) fn can_give_to(&self, kind: IdKind, id: u32) -> bool {
        self.has(kind, id) || self.can_reach(IdRange::only(id))
    }
}

/// What only a dry run or a pod can tell.
#[derive(Default)]
pub struct Observations {
    /// The workloads for whose next pod a quota has no room.
    pub over_quota: BTreeSet<String>,
    /// The claims that can be read only after a stop, each with the reason.
    pub read_later: BTreeMap<String, &'static str>,
    /// By claim.
    pub surveys: BTreeMap<String, Result<Survey, VolumeError>>,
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
    /// The IDs that `--from` names.
    pub(super) copied: Vec<IdRange>,
    pub journal: Journal,
    pub observed: Observations,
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
            copied: options
                .from
                .as_ref()
                .map_or(Ok(Vec::new()), |original| ids_of(original, cluster, &ids))?,
            journal: Journal::open(record, options.goal, now, ids.range, view.contents),
            observed: Observations::default(),
            ids,
        };
        if !moving.journal.is_half_done()
            && view.contents.stoppable().any(|top| moving.has_outdated_pods(top, view))
        {
            // Started again, they would not be as they were: they would have other IDs than their files.
            moving.journal.run.stage = RunStage::Changing;
        }
        if options.from.is_some() {
            // No pod may give files the IDs of a living tenant.
            moving.journal.run.from = None;
        }
        for claim in view.claims.iter().filter_map(|claim| claim.metadata.name.as_ref()) {
            let users = moving.users_of(claim, view);
            moving.journal.run.users.entry(claim.clone()).or_insert(users);
        }
        Ok(moving)
    }

    /// By their pods, unless those have been given the tenant's IDs, and else by their templates.
    fn users_of(&self, claim: &str, view: &TenantView<'_>) -> BTreeSet<User> {
        // Only a pod that runs shows the user of its image, which may be root.
        let assumed = if self.mode.gives_own_uid() { self.own.uid } else { 0 };
        let mut users = BTreeSet::new();
        for top in view.contents.users_of(claim) {
            let started = view.contents.pods_of(top).filter(|pod| !pod.is_pending());
            let of_pods = started.flat_map(|pod| pod.pod.spec.users_of(claim, &pod.real_ids(), assumed));
            let of_pods: Vec<User> = of_pods.filter(|user| !self.ids.range.contains(user.uid)).collect();
            users.extend(if of_pods.is_empty() {
                top.next_pod(None).spec.users_of(claim, &BTreeMap::new(), assumed)
            } else {
                of_pods
            });
        }
        users
    }

    /// As after a `reassign`, or a label that was set by hand.
    pub(super) fn has_outdated_pods(&self, top: &Workload, view: &TenantView<'_>) -> bool {
        [self.mode, self.destination()] == [PodMode::Isolate; 2]
            && view.contents.pods_of(top).any(|pod| !self.is_met_by(pod, view))
    }

    /// An obstacle if files with these IDs may be another tenant's.
    pub(super) fn check_reach(&self, claim: &str, ids: IdRange) -> Result<(), Finding> {
        if self.ids.can_reach(ids) || self.copied.iter().copied().collect::<IdSet>().covers(ids) {
            return Ok(());
        }
        let holdings = &self.cluster.holdings;
        let holder = holdings
            .with_uids(ids)
            .chain(holdings.with_groups(ids))
            .find(|name| **name != self.namespace.name);
        let original = holder.filter(|_| ids.size() == 1).map_or(ids.to_string(), ToString::to_string);
        let message = format!("it may have files of {ids}, and another namespace holds such IDs");
        let remedy = format!("if they are this tenant's own, as in a restored copy, pass --from {original}");
        Err(Finding::fault("out-of-reach", message).on_claim(claim).remedy(remedy))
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
            // It has a claim only to show that the volume declines an `fsGroup`.
            PodMode::Isolate if admitted.pod.spec.writes_to_a_claim() => {
                is_isolated && admitted.pod.spec.fs_group().is_none()
            }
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

/// Its range, and those of its groups that the tenant with `own` IDs lacks.
fn ids_of(original: &Original, cluster: &Snapshot, own: &TenantIds<'_>) -> Result<Vec<IdRange>, Finding> {
    let unfit = |cause: String| Finding::fault("no-original", format!("--from {original}: {cause}"));
    let values = match original {
        Original::Range(range) if range.contains(0) => return Err(unfit("root is no tenant's ID".into())),
        Original::Range(range) => return Ok(vec![*range]),
        Original::Namespace(name) => {
            let found = cluster.namespace(name);
            found
                .map_err(|unread| unfit(unread.to_string()).remedy("name the range that it had"))?
                .written
                .values()
        }
    };
    let range = values.range.ok_or_else(|| unfit("it has no UID range".into()))?;
    let groups =
        values.group_ranges().iter().copied().filter(|&groups| groups != range && !own.groups.covers(groups));
    Ok([range].into_iter().chain(groups).collect())
}
