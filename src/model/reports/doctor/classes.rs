//! The check of `pods.privateStorageClasses`, which is an administrator's statement that nothing else verifies.

use std::collections::BTreeSet;

use k8s_openapi::api::{core::v1::PersistentVolume, storage::v1::StorageClass};

use super::{
    Diagnosis,
    cluster::{Tenants, has_tenant_under},
};
use crate::model::{
    config::PodSettings,
    pods::class_of,
    storage::{
        provisioners::{serves_disks, serves_files},
        sharing::VolumeFiles,
    },
    text::joined,
    values::pod_mode::PodMode,
};

fn name_of(class: &StorageClass) -> &str {
    class.metadata.name.as_deref().unwrap_or_default()
}

pub fn private_classes(
    classes: &[StorageClass],
    volumes: &[PersistentVolume],
    settings: &PodSettings,
    tenants: &Tenants<'_>,
) -> Diagnosis {
    if settings.private_storage_classes.is_empty() {
        return suggestion(classes, tenants);
    }
    let files: VolumeFiles = volumes.iter().collect();
    let is_shared = |volume: &&PersistentVolume| files.other_tenant_of(volume).is_some();
    let shared: BTreeSet<&str> = volumes.iter().filter(is_shared).map(class_of).collect();
    let doubt_about = |name: &String| {
        let Some(class) = classes.iter().find(|class| name_of(class) == name) else {
            return Some(format!("{name} does not exist"));
        };
        if serves_files(&class.provisioner) {
            return Some(format!("{name} is served by {}", class.provisioner));
        }
        shared
            .contains(name.as_str())
            .then(|| format!("{name} has a volume whose files another namespace has too"))
    };
    Diagnosis::unless_any(
        &settings.private_storage_classes.iter().filter_map(doubt_about).collect::<Vec<_>>(),
        "each exists, and none looks shared",
        "some do not exist, or look shared",
        "take them out of pods.privateStorageClasses",
    )
}

fn suggestion(classes: &[StorageClass], tenants: &Tenants<'_>) -> Diagnosis {
    let disks = classes.iter().filter(|class| serves_disks(&class.provisioner));
    let disks = joined(disks.map(name_of), ", ");
    let mut message = String::from("none is listed, so pods under contain get no claims");
    if !disks.is_empty() {
        message = format!("{message}; these look like disks: {disks}");
    }
    if has_tenant_under(PodMode::Contain, tenants) {
        return Diagnosis::warning(
            message,
            "list those that only one namespace ever mounts in pods.privateStorageClasses",
        );
    }
    Diagnosis::passed(message)
}
