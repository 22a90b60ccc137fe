//! Who else has this volume's files? `VolumeFiles::sharers` says so, for the webhooks too. This is what follows from it.

use std::collections::BTreeSet;

use super::{Finding, Outcome};
use crate::model::{
    cluster::{Read, Snapshot, Volumes},
    storage::StoredVolume,
    text::{counted, first_few, quoted},
    values::PodMode,
};

/// The other namespaces that can mount some of a tenant's files. Those on its released volumes are still its own.
pub fn who_reaches<'a>(volumes: &'a Volumes, tenant: &'a str) -> BTreeSet<&'a str> {
    let sharers = volumes.files.in_namespace(tenant).flat_map(|volume| volumes.files.sharers(volume, tenant));
    sharers.filter(|other| !other.is_released()).filter_map(StoredVolume::tenant).collect()
}

/// The volumes that a tenant can mount.
pub fn volumes_of<'a>(volumes: &'a Volumes, tenant: &'a str) -> impl Iterator<Item = &'a StoredVolume> {
    volumes.files.in_namespace(tenant).filter(|volume| !volume.is_released())
}

/// Each volume that its tenant can mount and on which another has files, with the names of those two.
fn shared(volumes: &Volumes) -> impl Iterator<Item = (&StoredVolume, &str, &str)> {
    let mountable = volumes.files.iter().filter(|volume| !volume.is_released());
    mountable.filter_map(|volume| Some((volume, volume.tenant()?, volumes.files.other_tenant_of(volume)?)))
}

pub fn check_fs_group(cluster: &Snapshot) -> Read<Outcome> {
    let (volumes, drivers) = (cluster.volumes.as_ref()?, cluster.drivers.as_ref()?);
    let tenants = cluster.tenants()?.into_iter();
    // The modes that keep tenants apart withhold it.
    let gets_fs_group: BTreeSet<&str> = tenants
        .filter(|(namespace, mode)| !mode.keeps_tenants_apart() && !namespace.fs_group_off)
        .map(|(namespace, _)| &*namespace.name)
        .collect();
    let (mut all, mut findings) = (Vec::new(), Vec::new());
    for (volume, tenant, other) in shared(volumes) {
        all.push(format!("{} ({tenant} with {other})", volume.name));
        if gets_fs_group.contains(tenant) && drivers.applies_fs_group(&volume.fs_group) {
            let message =
                format!("its fsGroup can take over the files of {other} on volume {}", quoted(&volume.name));
            let finding = Finding::fault("fs-group-takes-over", message).of(tenant);
            findings.push(finding.remedy("put it under isolate, or label it nsalloc.dev/fs-group=off"));
        }
    }
    let mut passed = String::from("tenants share none");
    if !all.is_empty() {
        passed =
            format!("tenants share the files of {}, and nsalloc gives no fsGroup there", first_few(&all));
    }
    let opaque = volumes.files.iter().filter(|volume| volume.location.is_opaque()).count();
    if opaque > 0 {
        passed = format!("{passed}; it cannot tell for {}", counted(opaque, "volume"));
    }
    Ok(Outcome::new(findings, passed))
}

/// Under SELinux, each mount of a `local` volume gives all its files the level of that pod.
pub fn check_relabelling(cluster: &Snapshot) -> Read<Outcome> {
    let volumes = cluster.volumes.as_ref()?;
    let local = shared(volumes).filter(|(volume, ..)| volumes.details(volume).is_local);
    let findings = local.map(|(volume, tenant, other)| {
        let name = quoted(&volume.name);
        let message = format!("where SELinux is enforcing, a mount of volume {name} locks {other} out");
        Finding::warning("relabelling", message)
            .of(tenant)
            .remedy("give each tenant a folder of its own, or share the files over NFS")
    });
    Ok(Outcome::new(findings, "tenants share no local volume"))
}

/// What an auditor should know of the volumes of a tenant under `mode`.
pub fn exceptions(volumes: &Volumes, tenant: &str, mode: PodMode) -> Vec<Finding> {
    let (mut exceptions, mut opaque) = (Vec::new(), Vec::new());
    for volume in volumes_of(volumes, tenant) {
        let (name, sharers) = (quoted(&volume.name), || volumes.files.sharers(volume, tenant));
        if let Some(group) = volumes.details(volume).group {
            let message = format!("volume {name} gives its pods the group {group}");
            exceptions.push(Finding::warning("volume-group", message));
        }
        if let Some(free) = sharers().find(|other| other.tenant().is_none()) {
            let message =
                format!("volume {name} has files of {}, which any namespace may claim", quoted(&free.name));
            exceptions.push(Finding::warning("free-volume", message));
        }
        if let Some((released, owner)) =
            sharers().find_map(|other| Some((other, other.tenant().filter(|_| other.is_released())?)))
        {
            let message =
                format!("volume {name} has files that {owner} has left on {}", quoted(&released.name));
            exceptions.push(Finding::warning("released-volume", message));
        }
        // A private class is an administrator's word that nobody else mounts it.
        if volume.location.is_opaque() && !mode.needs_private_claims() {
            opaque.push(name);
        }
    }
    if !opaque.is_empty() {
        let message = format!("nsalloc cannot tell who else has the files of {}", first_few(&opaque));
        exceptions.push(Finding::warning("opaque-volume", message));
    }
    exceptions
}
