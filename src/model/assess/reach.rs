//! Who reaches a tenant's files? The webhooks go by the volumes alone. `tenants` sees the pods too.

use std::collections::BTreeSet;

use crate::model::{
    allocation::VolumeIndex,
    cluster::{Contents, Workload},
    storage::Sharing,
    volumes::{Location, Phase, Volume},
};

/// Another tenant can mount `other`, which has files that are on `own`.
pub struct Reach<'a> {
    pub own: &'a Volume,
    pub other: &'a Volume,
}

/// `mounts` are those that `mounts_in` gives for the other namespaces.
pub fn of<'a>(sharing: Sharing<'a>, mounts: &'a VolumeIndex) -> impl Iterator<Item = Reach<'a>> {
    sharing.with_own_files().flat_map(move |own| {
        let all = sharing.with_files_of(own).chain(mounts.meeting(&own.location));
        all.filter(move |other| sharing.is_reached_by_another(other)).map(move |other| Reach { own, other })
    })
}

/// The volumes with some of its files that anybody could get: by a claim, or by creating the namespace that they are for.
pub fn free_volumes(sharing: Sharing<'_>) -> BTreeSet<&str> {
    let all = sharing.with_own_files().flat_map(|own| sharing.with_files_of(own));
    let is_for_nobody =
        |volume: &Volume| volume.phase == Phase::Reserved && !sharing.holdings.contains(&volume.namespace);
    all.filter(|volume| volume.is_free() || is_for_nobody(volume)).map(|volume| &*volume.name).collect()
}

/// The namespaces whose pods may have its files mounted by a volume, since they have or had one with those files.
pub fn neighbours(sharing: Sharing<'_>) -> BTreeSet<&str> {
    let all = sharing.with_own_files().flat_map(|own| sharing.with_files_of(own));
    all.map(|volume| &*volume.namespace).filter(|&name| name != sharing.namespace).collect()
}

/// Whether a pod of any namespace may have its files mounted, with no volume of the cluster's.
pub fn is_open_to_inline_volumes(sharing: Sharing<'_>) -> bool {
    sharing.with_own_files().any(|volume| volume.location.is_on_nfs())
}

/// What a namespace's pods have mounted although no volume is bound there for it, each as if one were.
pub fn mounts_in(sharing: Sharing<'_>, contents: &Contents) -> Vec<Volume> {
    let released = sharing.with_own_files().filter(|volume| {
        volume.phase == Phase::Released
            && *volume.namespace == *sharing.namespace
            && contents.pods_naming(&volume.claim).any(|pod| !has_newer_volume(pod, volume, sharing))
    });
    let inline = contents.running_pods().flat_map(Workload::inline_locations).filter(Location::is_on_nfs);
    let inline = inline.map(|location| Volume {
        name: format!("{}: {}", sharing.namespace, location.address()).into(),
        namespace: sharing.namespace.into(),
        location,
        ..Volume::default()
    });
    released.cloned().chain(inline).map(|volume| Volume { phase: Phase::Bound, ..volume }).collect()
}

/// A claim can be made again under its old name, as a StatefulSet does. A pod from after that has only the new volume.
fn has_newer_volume(pod: &Workload, released: &Volume, sharing: Sharing<'_>) -> bool {
    let created = pod.metadata.creation_timestamp.as_ref().map(|time| time.0.as_second());
    created > released.phase_at && sharing.is_bound(&released.claim)
}
