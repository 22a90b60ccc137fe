//! Whether a claim's files may be touched, and who is to get them.
//!
//! Invariant: the plan is old by the time a pod runs as root, and a tenant can change its own objects. So the function
//! that judged a claim for the plan judges it again, before that pod is made and after it has read the volume.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use serde::Serialize;

use super::{
    Goal, Inventory, MoveObstacle, MovingTenant, Placement, Workload, name_of, record::FormerOwner,
    warning::MoveWarning,
};
use crate::model::{
    allocation::volumes::Volume,
    pods::HIGHEST_MAPPED_ID,
    storage::sharing::StoredVolume,
    values::{
        ids::{IdRange, IdSet, Ids},
        pod_mode::PodMode,
    },
};

/// Who gets a claim's files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Heir {
    Tenant,
    /// Of the tenant's own files.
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
    pub heir: Heir,
    /// Those of the claim and of the volume, which tell them from others of the same names.
    uids: [Option<String>; 2],
    /// That of a pod that uses it, which says where its volume can be mounted.
    placement: Placement,
    /// Where a pod has it mounted now.
    node: Option<String>,
    /// Each node has other files at such a path.
    is_host_path: bool,
    pub is_for_one_pod: bool,
    pub is_opaque: bool,
    /// The IDs that a tenant has had while the volume was its.
    pub marked: IdSet,
    /// Its users, if none of them asks for an `fsGroup`.
    pub users_without_fs_group: Vec<String>,
    /// Its folder on an NFS server.
    pub export: Option<String>,
}

pub(super) enum ClaimVerdict {
    Planned(Box<ClaimPlan>),
    LeftAlone(Option<MoveWarning>),
}

impl ClaimPlan {
    pub(super) fn judge(
        claim: &PersistentVolumeClaim,
        inventory: &Inventory,
        moving: &MovingTenant<'_>,
    ) -> Result<ClaimVerdict, MoveObstacle> {
        let name = name_of(&claim.metadata).to_owned();
        let Some(volume) = inventory.lasting_volume_of(claim) else {
            return Ok(ClaimVerdict::LeftAlone(None));
        };
        let (spec, source) =
            (claim.spec.clone().unwrap_or_default(), volume.spec.clone().unwrap_or_default());
        if spec.volume_mode.as_deref() == Some("Block") {
            return Ok(ClaimVerdict::LeftAlone(Some(MoveWarning::BlockDevice(name))));
        }
        if is_read_only(claim, volume) {
            return Ok(ClaimVerdict::LeftAlone(Some(MoveWarning::ReadOnly(name))));
        }
        if let Some(other) = inventory.files.other_tenant_of(volume) {
            return Err(MoveObstacle::SharedFiles { claim: name, other: other.into() });
        }
        let users: Vec<&Workload> = inventory.tops().filter(|workload| workload.uses(&name)).collect();
        let user = users.first().copied();
        if inventory.is_on_unknown_node(volume, user) {
            return Err(MoveObstacle::UnknownNode { claim: name });
        }
        let marked: IdSet = Volume::from(volume).ranges().collect();
        let heir = choose_heir(&name, name_of(&volume.metadata), user, moving);
        check_heir(&name, heir, &likely_owners(&name, volume, inventory, moving), moving)?;

        let stored = StoredVolume::from(volume);
        let gets_fs_group = heir == Heir::Tenant && inventory.drivers.applies_fs_group(&stored.fs_group);
        let can_decline = users.iter().all(|user| user.can_be_stopped() && !user.asks_for_fs_group());
        let facts = ClaimFacts {
            heir,
            uids: [claim.metadata.uid.clone(), volume.metadata.uid.clone()],
            placement: user.map(Workload::usual_placement).unwrap_or_default(),
            node: inventory.node_using(&name).map(Into::into),
            is_host_path: source.host_path.is_some(),
            is_for_one_pod: spec.access_modes.iter().flatten().any(|mode| mode == "ReadWriteOncePod"),
            is_opaque: stored.location.is_opaque(),
            marked,
            users_without_fs_group: users.iter().filter(|_| can_decline).map(ToString::to_string).collect(),
            export: source.nfs.map(|nfs| nfs.path),
        };
        Ok(ClaimVerdict::Planned(Box::new(Self {
            name,
            volume: name_of(&volume.metadata).into(),
            fs_group: if gets_fs_group { expected_fs_group(user, inventory, moving) } else { None },
            owner: if let Heir::Former(owner) = heir { Some(owner.ids) } else { None },
            facts,
        })))
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.name == other.name && self.facts.uids == other.facts.uids
    }

    /// Whether it is still what was planned. `mounted_on` is the node of the pod that has read it, if one has.
    pub fn confirm(
        &self,
        mounted_on: Option<&str>,
        inventory: &Inventory,
        moving: &MovingTenant<'_>,
    ) -> Result<(), MoveObstacle> {
        let verdict =
            inventory.claim(&self.name).map(|claim| Self::judge(claim, inventory, moving)).transpose()?;
        let is_same = matches!(verdict, Some(ClaimVerdict::Planned(now)) if now.is_same_as(self));
        let is_elsewhere = self.fixed_node().zip(mounted_on).is_some_and(|(planned, real)| planned != real);
        if !is_same || is_elsewhere {
            return Err(MoveObstacle::Swapped { claim: self.name.clone() });
        }
        Ok(())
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

/// By what it says of itself. The kubelet may mount it for writing all the same.
fn is_read_only(claim: &PersistentVolumeClaim, volume: &PersistentVolume) -> bool {
    let is_only_that =
        |modes: Option<&Vec<String>>| modes.is_some_and(|modes| modes.as_slice() == ["ReadOnlyMany"]);
    let Some(spec) = &volume.spec else { return false };
    is_only_that(claim.spec.as_ref().and_then(|spec| spec.access_modes.as_ref()))
        || is_only_that(spec.access_modes.as_ref())
        || spec.mount_options.iter().flatten().any(|option| option == "ro")
        || spec.nfs.as_ref().is_some_and(|nfs| nfs.read_only == Some(true))
        || spec.csi.as_ref().is_some_and(|csi| csi.read_only == Some(true))
}

fn choose_heir(claim: &str, volume: &str, user: Option<&Workload>, moving: &MovingTenant<'_>) -> Heir {
    if moving.destination() == PodMode::Isolate {
        return Heir::Tenant;
    }
    let named =
        moving.wishes.owners.get(claim).map(|&ids| FormerOwner { ids, top_folder: None, other_files: 0 });
    match named.or(moving.journal.origin.volumes.get(volume).copied()) {
        Some(owner) => Heir::Former(owner),
        None if moving.destination().gives_own_uid() => Heir::Tenant,
        None => Heir::Unknown(user.and_then(Workload::template_ids)),
    }
}

/// What can be told of the heir before the files are read.
fn check_heir(
    claim: &str,
    heir: Heir,
    likely_owners: &[IdRange],
    moving: &MovingTenant<'_>,
) -> Result<(), MoveObstacle> {
    let claim = claim.to_owned();
    let is_unmappable =
        |id: u32| moving.destination() == PodMode::Contain && i64::from(id) > HIGHEST_MAPPED_ID;
    match heir {
        Heir::Tenant => match likely_owners.iter().find(|&&ids| !moving.ids.can_reach(ids)) {
            Some(&ids) => Err(MoveObstacle::OutOfReach { claim, ids }),
            None => Ok(()),
        },
        Heir::Former(FormerOwner { ids, top_folder, .. }) => {
            let mut all = top_folder.map(|top| top.ids).into_iter().chain([ids]);
            match all.find(|&ids| !moving.ids.can_give_to(ids) || is_unmappable(ids.uid.max(ids.gid))) {
                Some(ids) => Err(MoveObstacle::UnfitOwner { claim, ids }),
                None => Ok(()),
            }
        }
        Heir::Unknown(suggested) => {
            let must_give_away = moving.wishes.goal == Goal::Undo || is_unmappable(moving.own.uid);
            let has_written =
                moving.mode.gives_own_uid() && likely_owners.contains(&IdRange::only(moving.own.uid));
            if must_give_away && has_written {
                Err(MoveObstacle::NoOwner { claim, suggested })
            } else {
                Ok(())
            }
        }
    }
}

/// The UIDs that a claim's files may have, by its volume's mark and by those who use it.
fn likely_owners(
    claim: &str,
    volume: &PersistentVolume,
    inventory: &Inventory,
    moving: &MovingTenant<'_>,
) -> Vec<IdRange> {
    // A mark also lists the tenant's groups, which are no owners.
    let mut owners: Vec<IdRange> =
        Volume::from(volume).ranges().filter(|&ids| !moving.ids.groups.covers(ids)).collect();
    owners.extend(inventory.uids_using(claim).map(IdRange::only));
    owners
}

/// The group that the kubelet will expect on the volume's root.
fn expected_fs_group(
    user: Option<&Workload>,
    inventory: &Inventory,
    moving: &MovingTenant<'_>,
) -> Option<u32> {
    let Some(user) = user else { return moving.tenant.gets_fs_group().then_some(moving.own.gid) };
    let group = moving.judge_next_pod(user, inventory).pod.spec.fs_group()?.try_into().ok()?;
    Some(if moving.ids.groups.contains(group) { group } else { moving.own.gid })
}
