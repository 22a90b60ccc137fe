//! Whether a claim's files may be touched, and who is to get them.
//!
//! Invariant: the plan is old by the time a pod runs as root, and a tenant can change its own objects. So the function
//! that judged a claim for the plan judges it again, before that pod is made and after it has read the volume.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde::Serialize;

use super::{Goal, Move, Placement, record::FormerOwner};
use crate::model::{
    assess::{Finding, pods::TenantView, sharing::opens_at_mount},
    cluster::Workload,
    pods::HIGHEST_MAPPED_ID,
    text::quoted,
    values::{IdRange, IdSet, Ids, PodMode},
    volumes::Volume,
};

/// Who gets a claim's files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NewOwner {
    Tenant,
    /// The one that had them before the tenant, or one that a person has named. It gets only the tenant's own files.
    Former(FormerOwner),
    /// That is an obstacle only if the tenant has files there. The IDs are those that the claim's user asks for.
    Unknown(Option<Ids>),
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
    #[serde(skip)]
    pub(super) facts: ClaimFacts,
}

#[derive(Debug, Clone)]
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
    pub is_for_one_pod: bool,
    pub is_opaque: bool,
    /// If its driver undoes the closing of its top folder.
    pub opens_again: Option<Finding>,
    /// The IDs that a tenant has had while the volume was its.
    pub marked: IdSet,
    /// Its users, if none of them asks for an `fsGroup`.
    pub users_without_fs_group: Vec<String>,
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
        let user = users.first().copied();
        let is_on_every_node = volume.is_host_path && !volume.has_node_affinity;
        if is_on_every_node && view.nodes.len() > 1 && !user.is_some_and(Workload::is_pinned) {
            return Err(Finding::fault("unknown-node", "it is a host path that may have files on any node")
                .on_claim(&name)
                .remedy(format!("run `nsalloc chown` on each node that has them, and {skip}")));
        }
        let new_owner = choose_owner(&name, &volume.name, user, moving);
        check_owner(&name, new_owner, &likely_owners(&name, volume, view, moving), moving)?;

        let gets_fs_group = new_owner == NewOwner::Tenant && volume.fs_group.is_applied(view.drivers);
        let can_decline =
            users.iter().all(|user| user.can_be_stopped() && user.pod.spec.fs_group().is_none());
        let facts = ClaimFacts {
            new_owner,
            uids: [claim.metadata.uid.clone(), Some(volume.uid.to_string())],
            placement: user.map(Placement::of).unwrap_or_default(),
            node: view.contents.node_using(&name).map(Into::into),
            is_host_path: volume.is_host_path,
            is_for_one_pod: access_modes.iter().any(|mode| mode == "ReadWriteOncePod"),
            is_opaque: volume.location.is_opaque(),
            opens_again: opens_at_mount(volume).filter(|_| new_owner == NewOwner::Tenant),
            marked: volume.ranges().collect(),
            users_without_fs_group: users.iter().filter(|_| can_decline).map(ToString::to_string).collect(),
            export: volume.export.as_deref().map(Into::into),
        };
        Ok(Some(Self {
            volume: volume.name.to_string(),
            fs_group: if gets_fs_group { expected_fs_group(user, view, moving) } else { None },
            owner: if let NewOwner::Former(owner) = new_owner { Some(owner.ids) } else { None },
            facts,
            name: name.clone(),
        }))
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

fn choose_owner(claim: &str, volume: &str, user: Option<&Workload>, moving: &Move<'_>) -> NewOwner {
    if moving.destination() == PodMode::Isolate {
        return NewOwner::Tenant;
    }
    let named =
        moving.options.owners.get(claim).map(|&ids| FormerOwner { ids, top_folder: None, other_files: 0 });
    match named.or(moving.journal.origin.volumes.get(volume).copied()) {
        Some(owner) => NewOwner::Former(owner),
        None if moving.destination().gives_own_uid() => NewOwner::Tenant,
        None => NewOwner::Unknown(user.and_then(|user| user.pod.spec.owner_of_files())),
    }
}

/// What can be told of the new owner before the files are read.
fn check_owner(
    claim: &str,
    owner: NewOwner,
    likely_owners: &[IdRange],
    moving: &Move<'_>,
) -> Result<(), Finding> {
    let is_unmappable =
        |id: u32| moving.destination() == PodMode::Contain && i64::from(id) > HIGHEST_MAPPED_ID;
    let obstacle = match owner {
        NewOwner::Tenant => {
            likely_owners.iter().find(|&&ids| !moving.ids.can_reach(ids)).map(|&ids| out_of_reach(claim, ids))
        }
        NewOwner::Former(FormerOwner { ids, top_folder, .. }) => {
            let mut all = top_folder.map(|top| top.ids).into_iter().chain([ids]);
            all.find(|&ids| !moving.ids.can_give_to(ids) || is_unmappable(ids.uid.max(ids.gid))).map(|ids| {
                let message = format!("its files would get {ids}, which another namespace holds, or which the new mode cannot use");
                Finding::fault("unfit-owner", message).on_claim(claim).remedy(format!("pass --owner {claim}=UID:GID with other IDs"))
            })
        }
        NewOwner::Unknown(suggested) => {
            let must_give_away = moving.options.goal == Goal::Undo || is_unmappable(moving.own.uid);
            let has_written =
                moving.mode.gives_own_uid() && likely_owners.contains(&IdRange::only(moving.own.uid));
            (must_give_away && has_written).then(|| no_owner(claim, suggested))
        }
    };
    obstacle.map_or(Ok(()), Err)
}

pub(super) fn out_of_reach(claim: &str, ids: IdRange) -> Finding {
    let message = format!("it may have files of {ids}, and another namespace holds such IDs");
    Finding::fault("out-of-reach", message).on_claim(claim).remedy(format!(
        "re-own it with `nsalloc chown --from {ids}` where it is mounted, and pass --skip-claim {claim}"
    ))
}

pub(super) fn no_owner(claim: &str, suggested: Option<Ids>) -> Finding {
    let ids = match suggested {
        Some(ids) => format!("{ids}, which its workload names"),
        None => "UID:GID, with the IDs that its image runs as".into(),
    };
    Finding::fault("no-owner", "no record says who owned its files")
        .on_claim(claim)
        .remedy(format!("pass --owner {claim}={ids}"))
}

/// The UIDs that a claim's files may have, by its volume's mark and by those who use it.
fn likely_owners(claim: &str, volume: &Volume, view: &TenantView<'_>, moving: &Move<'_>) -> Vec<IdRange> {
    let users = view.contents.naming(claim).filter(|user| !user.is_adopt_pod());
    let uids =
        users.flat_map(|user| user.pod.spec.uids().chain(user.real_ids().into_values().map(|ids| ids.uid)));
    // A mark also lists the tenant's groups, which are no owners.
    let marked = volume.ranges().filter(|&ids| !moving.ids.groups.covers(ids));
    marked.chain(uids.filter_map(|uid| uid.try_into().ok()).map(IdRange::only)).collect()
}

/// The group that the kubelet will expect on the volume's root.
fn expected_fs_group(user: Option<&Workload>, view: &TenantView<'_>, moving: &Move<'_>) -> Option<u32> {
    let Some(user) = user else { return view.tenant.gets_fs_group().then_some(moving.own.gid) };
    let group = view.judge_next_pod(user, moving.destination()).pod.spec.fs_group()?.try_into().ok()?;
    Some(if moving.ids.groups.contains(group) { group } else { moving.own.gid })
}
