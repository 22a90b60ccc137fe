//! Whether a claim's files may be touched, and who is to get them.
//!
//! Invariant: the plan is old by the time a pod runs as root, and a tenant can change its own objects. So the function
//! that judged a claim for the plan judges it again, before that pod is made and after it has read the volume.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde::Serialize;

use super::{ClaimChange, Move, Placement, record::FormerOwner};
use crate::model::{
    assess::{Finding, pods::TenantView, sharing::opens_at_mount},
    cluster::Workload,
    config::IdKind,
    storage::files::Ownership,
    text::quoted,
    values::{IdRange, Ids, PodMode},
    volumes::Volume,
};

pub(super) const FULL_QUOTA: &str = "can be read only after a stop, since a quota is full";
const FOR_ONE_POD: &str = "can be mounted by only one pod";
const CHANGES: &str = "has files that change";

/// Who gets a claim's files.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NewOwner {
    Tenant,
    /// Those that had them before the tenant, or one that a person has named. They get only the tenant's own files.
    Former(FormerOwner),
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimPlan {
    pub name: String,
    pub volume: String,
    /// The group that its root gets.
    pub fs_group: Option<u32>,
    /// Who gets the tenant's files, if they are given away.
    pub owner: Option<Ids>,
    /// How many files below its top folder change. None until it is read, or if they hold an obstacle.
    pub files: Option<u64>,
    #[serde(skip)]
    pub is_read: bool,
    #[serde(skip)]
    pub change: ClaimChange,
    /// If it cannot be read while it is in use, the reason.
    #[serde(skip)]
    pub read_later: Option<&'static str>,
    /// Also if something keeps them from it.
    #[serde(skip)]
    has_files_to_change: bool,
    #[serde(skip)]
    pub(super) facts: ClaimFacts,
}

#[derive(Debug, Clone)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub(super) struct ClaimFacts {
    pub new_owner: NewOwner,
    /// Those of the claim and of the volume, which tell them from others of the same names.
    uids: [Option<String>; 2],
    /// That of a pod that uses it, which says where its volume can be mounted.
    placement: Placement,
    /// Where a pod has it mounted now.
    pub node: Option<String>,
    /// Each node has other files at such a path.
    is_host_path: bool,
    /// Under SELinux, another mount would relabel its files, and lock its pods out.
    has_another_level: bool,
    pub is_opaque: bool,
    /// If its driver undoes the closing of its top folder.
    pub opens_again: Option<Finding>,
    /// The IDs that a tenant has had while the volume was its, and that this one does not have.
    pub earlier: Vec<IdRange>,
    /// The names of the workloads that use it.
    users: Vec<String>,
    /// The IDs that one of them names.
    pub asked_for: Option<Ids>,
    /// Whether `isolate` would give it an `fsGroup` that its users did not have before.
    gains_fs_group: bool,
    declines_fs_group: bool,
    /// Its folder on an NFS server.
    pub export: Option<String>,
}

impl ClaimPlan {
    /// None for a claim without lasting files. The error is an obstacle, or a note that says why it is left alone.
    pub(super) fn judge(
        claim: &PersistentVolumeClaim,
        view: &TenantView<'_>,
        moving: &Move<'_>,
    ) -> Result<Option<Self>, Finding> {
        let (name, spec) =
            (claim.metadata.name.clone().unwrap_or_default(), claim.spec.clone().unwrap_or_default());
        let ends_with_its_pod =
            claim.metadata.owner_references.iter().flatten().any(|owner| owner.kind == "Pod");
        let is_bound = claim.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Bound"));
        let Some(volume) = view.volume_of(claim).filter(|_| is_bound && !ends_with_its_pod) else {
            return Ok(None);
        };
        let access_modes = spec.access_modes.unwrap_or_default();
        if spec.volume_mode.as_deref() == Some("Block") {
            return Err(
                Finding::note("block-device", "it is a block device, and is left as it is").on_claim(&name)
            );
        }
        if volume.is_read_only || access_modes == ["ReadOnlyMany"] {
            let note = Finding::note("read-only", "it is read-only, and is left as it is").on_claim(&name);
            return Err(note.remedy("the tenant's new IDs must be able to read it"));
        }
        let skip = format!("give `nsalloc adopt` the flag --skip-claim {name}");
        check_others(&name, volume, &skip, view, moving)?;
        let users: Vec<&Workload> = view.contents.users_of(&name).collect();
        let node = view.contents.node_using(&name);
        let is_on_that_node = |top: &&&Workload| view.contents.pods_of(top).any(|pod| pod.node() == node);
        let user = users.iter().find(is_on_that_node).or(users.first()).copied();
        let mut writers = users.iter().filter(|user| !user.pod.spec.only_reads(&name));
        let is_on_every_node = volume.is_host_path && !volume.has_node_affinity;
        if is_on_every_node && view.nodes.len() > 1 && !user.is_some_and(Workload::is_pinned) {
            return Err(Finding::fault("unknown-node", "it is a host path that may have files on any node")
                .on_claim(&name)
                .remedy(format!("run `nsalloc chown` on each node that has them, and {skip}")));
        }
        let new_owner = choose_owner(&name, &volume.name, moving);
        let is_taken = new_owner == NewOwner::Tenant;
        let applies_fs_group = volume.fs_group.is_applied(view.drivers);
        let level = moving.namespace.written.values().level;
        let has_level = |pod: &Workload| {
            pod.is_adopt_pod() || level.as_ref().is_some_and(|level| pod.pod.spec.has_level(level))
        };
        let is_own = |ids: &IdRange| *ids == moving.ids.range || moving.ids.groups.covers(*ids);
        let facts = ClaimFacts {
            uids: [claim.metadata.uid.clone(), Some(volume.uid.to_string())],
            placement: user.map(Placement::of).unwrap_or_default(),
            node: node.map(Into::into),
            is_host_path: volume.is_host_path,
            has_another_level: !volume.is_host_path
                && !volume.location.is_on_nfs()
                && !view.contents.pods_naming(&name).all(has_level),
            // The original may mount an export without a volume, or by another name of its server.
            is_opaque: volume.location.is_opaque()
                || (!moving.copied.is_empty() && volume.location.is_on_nfs()),
            opens_again: opens_at_mount(volume).filter(|_| is_taken),
            earlier: volume.ranges().filter(|ids| !is_own(ids)).collect(),
            users: users.iter().map(ToString::to_string).collect(),
            asked_for: user.and_then(|user| user.pod.spec.owner_of_files()),
            gains_fs_group: applies_fs_group && writers.all(|user| user.pod.spec.fs_group().is_none()),
            declines_fs_group: volume.declines_fs_group,
            export: volume.export.as_deref().map(Into::into),
            new_owner,
        };
        let is_for_one_pod = access_modes.iter().any(|mode| mode == "ReadWriteOncePod");
        let judged = Self {
            name,
            volume: volume.name.to_string(),
            fs_group: (is_taken && applies_fs_group).then(|| expected_fs_group(user, view, moving)),
            owner: if let NewOwner::Former(owner) = &facts.new_owner { owner.ids } else { None },
            files: None,
            is_read: false,
            change: ClaimChange::default(),
            read_later: (is_for_one_pod && facts.node.is_some()).then_some(FOR_ONE_POD),
            has_files_to_change: moving.journal.has_begun_on(&volume.name),
            facts,
        };
        judged.check_owner(view, moving)?;
        Ok(Some(judged))
    }

    /// What can be told of the new owner before the files are read.
    fn check_owner(&self, view: &TenantView<'_>, moving: &Move<'_>) -> Result<(), Finding> {
        let NewOwner::Former(former) = &self.facts.new_owner else {
            let pods = view.contents.naming(&self.name).filter(|user| !user.is_adopt_pod());
            let uids = pods
                .flat_map(|pod| pod.pod.spec.uids().chain(pod.real_ids().into_values().map(|ids| ids.uid)));
            let uids = uids.filter_map(|uid| uid.try_into().ok()).map(IdRange::only);
            let mut likely = self.facts.earlier.iter().copied().chain(uids);
            return likely.try_for_each(|ids| moving.check_reach(&self.name, ids));
        };
        let back = former.table_back(moving.own);
        let of_top =
            former.top_folder.into_iter().flat_map(|top| IdKind::BOTH.map(|kind| (kind, kind.of(top.ids))));
        let mut all = back.entries().map(|(kind, _, to)| (kind, to)).chain(of_top);
        let Some((_, id)) =
            all.find(|&(kind, id)| !moving.ids.can_give_to(kind, id) || moving.is_unmappable(id))
        else {
            return Ok(());
        };
        let message = format!(
            "its files would get the ID {id}, which another namespace holds, or which the new mode cannot use"
        );
        let remedy = format!("pass --owner {}=UID:GID with other IDs", self.name);
        Err(Finding::fault("unfit-owner", message).on_claim(&self.name).remedy(remedy))
    }

    pub(super) fn no_owner(&self) -> Finding {
        let ids = match self.facts.asked_for {
            Some(ids) => format!("{ids}, which its workload names"),
            None => "UID:GID, with the IDs that its image runs as".into(),
        };
        let remedy = format!("pass --owner {}={ids}", self.name);
        Finding::fault("no-owner", "no record says who owned its files").on_claim(&self.name).remedy(remedy)
    }

    /// Takes in what its pods have found. Gives what an undo could not restore.
    pub(super) fn add_observations(&mut self, moving: &Move<'_>) -> Result<Vec<Finding>, Finding> {
        self.read_later = self.read_later.or(moving.observed.read_later.get(&self.name).copied());
        let Some(reading) = moving.observed.surveys.get(&self.name) else { return Ok(Vec::new()) };
        self.is_read = true;
        let change = moving.change(self, reading);
        self.has_files_to_change |= !change.as_ref().is_ok_and(|change| change.renumbering.is_none());
        self.change = change?;
        self.files = Some(self.change.files);
        Ok(self.change.losses.clone())
    }

    /// If no pod may have it during the move.
    pub(super) fn why_it_must_be_idle(&self) -> Option<&'static str> {
        self.read_later.or(self.has_files_to_change.then_some(CHANGES))
    }

    pub(super) fn waits_for_quota(&self) -> bool {
        self.read_later == Some(FULL_QUOTA)
    }

    pub(super) fn is_used_by(&self, top: &Workload) -> bool {
        self.facts.users.contains(&top.to_string())
    }

    /// The node on which reading it would lock its pods out, if that has SELinux.
    pub fn node_at_risk(&self) -> Option<&str> {
        self.facts.node.as_deref().filter(|_| self.facts.has_another_level)
    }

    /// Whether its program wants `top` closed, which an `fsGroup` would open.
    pub(super) fn keeps_closed(&self, top: Ownership) -> bool {
        self.facts.gains_fs_group && top.is_kept_closed()
    }

    /// Also on the way out of `isolate`, since a rollback leads back there.
    pub(super) fn is_to_decline_fs_group(&self, moving: &Move<'_>) -> bool {
        let survey = moving.observed.surveys.get(&self.name).and_then(|reading| reading.as_ref().ok());
        [moving.mode, moving.destination()].contains(&PodMode::Isolate)
            && !self.facts.declines_fs_group
            && survey.is_some_and(|survey| self.keeps_closed(survey.top_folder))
    }

    /// It is an obstacle unless `self`, or one just like it, is among `others`.
    pub fn check_among<'a>(&self, others: impl IntoIterator<Item = &'a Self>) -> Result<(), Finding> {
        let is_same = |other: &Self| self.name == other.name && self.facts.uids == other.facts.uids;
        if others.into_iter().any(is_same) { Ok(()) } else { Err(self.swapped()) }
    }

    fn swapped(&self) -> Finding {
        let finding =
            Finding::fault("swapped", "it is not the one that was planned, or has another volume or node");
        finding.on_claim(&self.name).remedy("look at a new plan")
    }

    /// Whether it is still what was planned. `mounted_on` is the node of the pod that has read it, if one has.
    pub fn confirm(
        &self,
        mounted_on: Option<&str>,
        view: &TenantView<'_>,
        moving: &Move<'_>,
    ) -> Result<(), Finding> {
        match view.claim(&self.name).map(|claim| Self::judge(claim, view, moving)) {
            Some(Err(obstacle)) if obstacle.is_fault() => Err(obstacle),
            Some(Ok(now))
                if self.fixed_node().zip(mounted_on).is_none_or(|(planned, real)| planned == real) =>
            {
                self.check_among(&now)
            }
            _ => Err(self.swapped()),
        }
    }

    fn fixed_node(&self) -> Option<&str> {
        self.facts.node.as_deref().filter(|_| self.facts.is_host_path)
    }

    /// Where a pod can mount it. While it `is_in_use`, a disk can be mounted on that node alone.
    pub fn placement(&self, is_in_use: bool) -> Placement {
        let node = if is_in_use { self.facts.node.as_deref() } else { self.fixed_node() };
        self.facts.placement.clone().on(node)
    }
}

/// Files that another namespace uses too keep their owners.
fn check_others(
    claim: &str,
    volume: &Volume,
    skip: &str,
    view: &TenantView<'_>,
    moving: &Move<'_>,
) -> Result<(), Finding> {
    let sharing = view.sharing;
    if let Some(Volume { namespace, .. }) = sharing.common_folder_with(volume) {
        let message = format!("it is a common folder with namespace {namespace}, and is left as it is");
        return Err(Finding::note("common-folder", message).on_claim(claim));
    }
    // One with the same values runs with other IDs all the same, until it is moved too.
    let is_unmoved = |name: &str| {
        let mode = moving.cluster.namespace(name).and_then(|namespace| moving.cluster.mode_of(namespace));
        name != sharing.namespace && matches!(mode, Ok(Ok(mode)) if !mode.gives_own_uid())
    };
    for other in sharing.holdings.volumes().overlapping(volume) {
        let Some(owner) =
            sharing.stranger_on(other).or(Some(&*other.namespace).filter(|name| is_unmoved(name)))
        else {
            continue;
        };
        let mut remedy = format!("run `nsalloc chown` on this tenant's own folder, and {skip}");
        if other.location.is_at(&volume.location) {
            remedy = format!(
                "if both are meant to use all of it, make it a common folder: give it a group, and annotate the volumes \
                 {} and {} with pv.beta.kubernetes.io/gid; otherwise {remedy}",
                quoted(&volume.name),
                quoted(&other.name)
            );
        }
        let message = format!("it has the same files as a volume of namespace {owner}");
        return Err(Finding::fault("shared-files", message).on_claim(claim).remedy(remedy));
    }
    Ok(())
}

fn choose_owner(claim: &str, volume: &str, moving: &Move<'_>) -> NewOwner {
    if moving.destination() == PodMode::Isolate {
        return NewOwner::Tenant;
    }
    let named =
        moving.options.owners.get(claim).map(|&ids| FormerOwner { ids: Some(ids), ..FormerOwner::default() });
    match named.or_else(|| moving.journal.origin.volumes.get(volume).cloned()) {
        None if moving.destination().gives_own_uid() && !moving.mode.gives_own_uid() => NewOwner::Tenant,
        owner => NewOwner::Former(owner.unwrap_or_default()),
    }
}

/// The group that the kubelet will expect on the volume's root.
fn expected_fs_group(user: Option<&Workload>, view: &TenantView<'_>, moving: &Move<'_>) -> u32 {
    let asked = user.and_then(|user| view.judge_next_pod(user, moving.destination()).pod.spec.fs_group());
    let asked = asked.and_then(|group| group.try_into().ok());
    asked.filter(|&group| moving.ids.groups.contains(group)).unwrap_or(moving.own.gid)
}
