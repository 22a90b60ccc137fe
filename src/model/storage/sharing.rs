//! Who else has this volume's files?
//!
//! A namespace *reaches* files if a volume that has them is bound or reserved for it. It *has files* on those volumes,
//! on the ones that it has released, and on the ones that carry its mark. Namespaces that share their values are one tenant.

use std::{collections::BTreeSet, iter::once};

use crate::model::{
    allocation::{Holdings, VolumeIndex},
    pods::{PodSpec, SharedFiles},
    values::{IdRange, Values},
    volumes::{Classes, Drivers, FsGroupSupport, Phase, Volume},
};

/// Of the free volumes with files, a review looks at this many. If they are all the tenant's own, it assumes that
/// one of the rest is not.
const MOST_FREE_VOLUMES: usize = 100;

/// The cluster's volumes, as one namespace sees them.
#[derive(Clone, Copy)]
pub struct Sharing<'a> {
    pub holdings: &'a Holdings,
    pub namespace: &'a str,
}

impl<'a> Sharing<'a> {
    pub fn new(holdings: &'a Holdings, namespace: &'a str) -> Self {
        Self { holdings, namespace }
    }

    fn index(self) -> &'a VolumeIndex {
        self.holdings.volumes()
    }

    fn values(self) -> Values {
        self.holdings.get(self.namespace).map(|holder| holder.values).unwrap_or_default()
    }

    pub fn is_same_tenant(self, other: &str) -> bool {
        if other == self.namespace {
            return true;
        }
        let Some((own, other)) = self.holdings.get(self.namespace).zip(self.holdings.get(other)) else {
            return false;
        };
        let is_meant = own.namespace.shared || other.namespace.shared;
        is_meant && own.values.range.is_some() && own.values.range == other.values.range
    }

    fn has_ids(self, ids: IdRange) -> bool {
        let values = self.values();
        values.range.iter().chain(values.group_ranges()).any(|own| own.intersection(ids) == Some(ids))
    }

    /// Those that it can mount.
    pub fn reachable(self) -> impl Iterator<Item = &'a Volume> {
        self.index().in_namespace(self.namespace).filter(|volume| volume.is_reachable())
    }

    /// Those on which it has files.
    pub fn with_own_files(self) -> impl Iterator<Item = &'a Volume> {
        let marked = self.values().range.into_iter().flat_map(move |range| {
            // A mark also has the groups that its namespace was granted, which may be this one's.
            let is_elsewhere = move |volume: &&Volume| {
                *volume.namespace != *self.namespace
                    && !Sharing::new(self.holdings, &volume.namespace).has_ids(range)
            };
            self.index().with_ids(range).filter(is_elsewhere)
        });
        self.index().in_namespace(self.namespace).chain(marked)
    }

    /// `volume`, and the others that have some of its files.
    pub fn with_files_of(self, volume: &'a Volume) -> impl Iterator<Item = &'a Volume> {
        once(volume).chain(self.index().overlapping(volume))
    }

    /// Another tenant that has files on `volume`.
    pub fn other_owner(self, volume: &'a Volume) -> Option<&'a str> {
        self.stranger_on(volume).or_else(|| self.neighbour_on(volume))
    }

    /// Another tenant that has files on `volume` by some other volume.
    pub fn neighbour_on(self, volume: &'a Volume) -> Option<&'a str> {
        self.index().overlapping(volume).find_map(|other| self.stranger_on(other))
    }

    /// Another tenant that this very volume is for, was for, or is marked with.
    pub fn stranger_on(self, volume: &'a Volume) -> Option<&'a str> {
        // A tenant that is restored under another name has brought its values along.
        let is_under_former_name =
            || !self.holdings.contains(&volume.namespace) && volume.ranges().any(|range| self.has_ids(range));
        if !volume.is_free() && !self.is_same_tenant(&volume.namespace) && !is_under_former_name() {
            return Some(&volume.namespace);
        }
        let mut foreign = volume.ranges().filter(|&range| !self.has_ids(range));
        foreign.find_map(|range| {
            self.holdings.marked_by(range).map(|name| &**name).find(|&name| name != self.namespace)
        })
    }

    /// Another namespace's volume that an administrator has made a common folder with `volume`.
    pub fn common_folder_with(self, volume: &'a Volume) -> Option<&'a Volume> {
        volume.group?;
        self.index().overlapping(volume).find(|other| volume.is_common_folder_with(other))
    }

    /// Whether an `fsGroup` on `volume`, or on a copy of it, could open files that are not this tenant's alone.
    fn is_shared(self, volume: &'a Volume) -> bool {
        self.other_owner(volume).is_some()
            || self.index().overlapping(volume).any(Volume::is_free)
            || self.common_folder_with(volume).is_some()
    }

    /// A tenant can make a claim bind any volume that is free, whatever its class.
    fn could_bind_shared(self, wanted: impl Fn(&FsGroupSupport) -> bool) -> bool {
        let mut free = self.holdings.free_with_files(wanted);
        free.by_ref().take(MOST_FREE_VOLUMES).any(|volume| self.is_shared(volume)) || free.next().is_some()
    }

    pub fn is_bound(self, claim: &str) -> bool {
        self.index().of_claim(self.namespace, claim).any(|volume| volume.phase == Phase::Bound)
    }

    /// Whether `claim` is bound, and no other tenant has files on its volume by another.
    pub fn has_to_itself(self, claim: &'a str) -> bool {
        self.is_bound(claim)
            && self.index().of_claim(self.namespace, claim).all(|volume| self.neighbour_on(volume).is_none())
    }

    /// The first of a pod's volumes on which its `fsGroup` could take over files that are not its tenant's alone,
    /// or that are to stay as they are.
    pub fn shared_files_of(self, pod: &'a PodSpec, drivers: &Drivers) -> Option<SharedFiles> {
        let is_at_risk = |volume: &'a Volume| volume.fs_group.is_applied(drivers) && self.is_shared(volume);
        let mut without_volume = Vec::new();
        for (pod_volume, claim) in pod.writable_claims() {
            if claim.is_some_and(|claim| self.index().of_claim(self.namespace, claim).any(is_at_risk)) {
                return Some(SharedFiles::Known(pod_volume.into()));
            }
            if !claim.is_some_and(|claim| self.is_bound(claim)) {
                without_volume.push((pod_volume, claim));
            }
        }
        let declines = |volume: &Volume| volume.declines_fs_group && volume.fs_group.is_applied(drivers);
        for (pod_volume, claim) in pod.writable_claims() {
            if claim.is_some_and(|claim| self.index().of_claim(self.namespace, claim).any(declines)) {
                return Some(SharedFiles::Declined(pod_volume.into()));
            }
        }
        let &(first, _) = without_volume.first()?;
        if self.could_bind_shared(|kind| kind.is_applied(drivers)) {
            return Some(SharedFiles::Possible(first.into()));
        }
        // The claim of an ephemeral volume is called POD-VOLUME, and the pod may have no name yet. A tenant can hand it
        // any claim that ends so. Each ending of a claim's name is looked up, since a pod may have many volumes.
        let ephemeral: BTreeSet<&str> =
            without_volume.into_iter().filter_map(|(name, claim)| claim.is_none().then_some(name)).collect();
        if ephemeral.is_empty() {
            return None;
        }
        self.reachable().find_map(|volume| {
            let pod_volume = endings_of(&volume.claim).find(|ending| ephemeral.contains(ending))?;
            is_at_risk(volume).then(|| SharedFiles::Possible(pod_volume.into()))
        })
    }

    /// Whether a clone or a snapshot of `claim` could have other tenants' files.
    pub fn shared_files_in(self, claim: &'a str, classes: &Classes) -> Option<SharedFiles> {
        if self.index().of_claim(self.namespace, claim).any(|volume| self.other_owner(volume).is_some()) {
            return Some(SharedFiles::Known(claim.into()));
        }
        let has_shared_class = classes.values().any(|class| class.shared_path.is_some());
        let could_get_some = !self.is_bound(claim) && (has_shared_class || self.could_bind_shared(|_| true));
        could_get_some.then(|| SharedFiles::Possible(claim.into()))
    }

    /// The first of its claims on which another tenant has files.
    pub fn shared_files_in_any(self) -> Option<SharedFiles> {
        let volume = self.reachable().find(|volume| self.other_owner(volume).is_some())?;
        Some(SharedFiles::Known(volume.claim.to_string()))
    }

    pub fn has_static_disk(self, claim: &str, classes: &Classes) -> bool {
        self.index().of_claim(self.namespace, claim).any(|volume| volume.is_static_disk(classes))
    }

    /// Whether another tenant can mount `volume`.
    pub fn is_reached_by_another(self, volume: &Volume) -> bool {
        volume.is_reachable() && !self.is_same_tenant(&volume.namespace)
    }

    /// The volumes by which other tenants reach the files of `volume`.
    pub fn rivals_of(self, volume: &'a Volume) -> impl Iterator<Item = &'a Volume> {
        self.index().overlapping(volume).filter(move |other| self.is_reached_by_another(other))
    }

    /// A rival for which a claim is refused `volume`. `is_in_use` tells whether a rival's own claim is bound.
    ///
    /// A claim that waits yields to an earlier volume, and to one that is in use. One that is bound already yields only
    /// to a volume that is both, so nothing that comes later stops its pods.
    pub fn yields_to(
        self,
        volume: &'a Volume,
        is_bound: bool,
        is_in_use: impl Fn(&Volume) -> bool,
    ) -> Option<&'a Volume> {
        let claimed_at = |volume: &Volume| volume.claimed_at.unwrap_or(i64::MAX);
        self.rivals_of(volume).find(|rival| {
            let is_earlier = claimed_at(rival) < claimed_at(volume);
            if is_bound { is_earlier && is_in_use(rival) } else { is_earlier || is_in_use(rival) }
        })
    }
}

/// `b-c` and `c`, for `a-b-c`.
fn endings_of(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('-').map(|(dash, _)| &name[dash + 1..])
}
