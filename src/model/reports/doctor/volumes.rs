//! Checks of the volumes that tenants share.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::PersistentVolume;

use super::{Diagnosis, cluster::Tenants};
use crate::model::{
    storage::{
        fs_group::DriverPolicies,
        sharing::{StoredVolume, VolumeFiles},
    },
    text::{counted, first_few},
};

/// Each bound volume whose files another namespace has bound too, with its words for a message.
fn shared(files: &VolumeFiles) -> impl Iterator<Item = (&StoredVolume, String)> {
    files.iter().filter(|volume| volume.is_bound()).filter_map(|volume| {
        let other =
            files.same_as(volume).find(|other| other.is_bound() && other.tenant() != volume.tenant())?;
        Some((volume, format!("{} ({} with {})", volume.name, volume.tenant()?, other.tenant()?)))
    })
}

pub fn sharing(files: &VolumeFiles, policies: &DriverPolicies, tenants: &Tenants<'_>) -> Diagnosis {
    let (mut all, mut at_risk) = (Vec::new(), Vec::new());
    for (volume, words) in shared(files) {
        let tenant = volume.tenant().and_then(|name| tenants.get(name));
        let gets_fs_group =
            tenant.is_some_and(|(namespace, mode)| !mode.keeps_tenants_apart() && !namespace.fs_group_off);
        if gets_fs_group && policies.applies_fs_group(&volume.fs_group) {
            at_risk.push(words.clone());
        }
        all.push(words);
    }
    let mut good = String::from("tenants share none");
    if !all.is_empty() {
        good = format!("tenants share the files of {}, and nsalloc gives no fsGroup there", first_few(&all));
    }
    let unknown = files.iter().filter(|volume| volume.location.is_opaque()).count();
    if unknown > 0 {
        good = format!("{good}; it cannot tell for {}", counted(unknown, "volume"));
    }
    Diagnosis::unless_any(
        &at_risk,
        &good,
        "a tenant's fsGroup can take over the files that it shares through",
        "put the first of each pair under isolate, or label it nsalloc.dev/fs-group=off",
    )
}

/// Under SELinux, each mount of a `local` volume gives all its files the level of that pod.
pub fn relabelling(volumes: &[PersistentVolume], files: &VolumeFiles) -> Diagnosis {
    let local = volumes.iter().filter(|volume| volume.spec.as_ref().is_some_and(|spec| spec.local.is_some()));
    let local: BTreeSet<&str> = local.filter_map(|volume| volume.metadata.name.as_deref()).collect();
    let relabelled =
        shared(files).filter(|(volume, _)| local.contains(&*volume.name)).map(|(_, words)| words);
    Diagnosis::unless_any(
        &relabelled.collect::<Vec<_>>(),
        "tenants share no local volume",
        "where SELinux is enforcing, the tenant that mounts one of these last locks the others out",
        "give each tenant a folder of its own, or share the files over NFS",
    )
    .failed_only_if(false)
}
