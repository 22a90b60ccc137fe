//! What the cluster's volumes mean for their tenants.

use std::collections::{BTreeSet, HashMap};

use k8s_openapi::api::{core::v1::PersistentVolume, storage::v1::CSIDriver};

use crate::model::{
    config::PodSettings,
    pods::{Claim, NotPrivate, PodSpec, SharedFiles, class_of},
    storage::{
        fs_group::DriverPolicies,
        sharing::{StoredVolume, VolumeFiles},
    },
    text::{first_few, quoted},
};

/// The kubelet gives this group to every pod that mounts the volume.
const GROUP_ANNOTATION: &str = "pv.beta.kubernetes.io/gid";

#[derive(Default)]
pub struct Storage {
    files: VolumeFiles,
    drivers: DriverPolicies,
    /// By the volume's name.
    classes: HashMap<String, String>,
    /// Likewise.
    groups: HashMap<String, i64>,
}

impl Storage {
    pub fn add_volume(&mut self, volume: &PersistentVolume) {
        let name = volume.metadata.name.clone().unwrap_or_default();
        let group =
            volume.metadata.annotations.as_ref().and_then(|all| all.get(GROUP_ANNOTATION)?.parse().ok());
        self.groups.extend(group.map(|group| (name.clone(), group)));
        self.classes.insert(name, class_of(volume).into());
        self.files.insert(volume);
    }

    pub fn add_driver(&mut self, driver: &CSIDriver) {
        self.drivers.insert(driver);
    }

    /// The other namespaces that can mount some of a tenant's files.
    pub fn neighbours_of<'a>(&'a self, tenant: &'a str) -> BTreeSet<&'a str> {
        let others = self.files.in_namespace(tenant).flat_map(|volume| self.in_use_like(volume));
        others.filter_map(StoredVolume::tenant).filter(|&other| other != tenant).collect()
    }

    fn in_use_like<'a>(&'a self, volume: &'a StoredVolume) -> impl Iterator<Item = &'a StoredVolume> {
        self.files.same_as(volume).filter(|other| !other.is_released())
    }

    pub(super) fn groups_of(&self, tenant: &str) -> Vec<i64> {
        self.files.in_namespace(tenant).filter_map(|volume| self.groups.get(&*volume.name)).copied().collect()
    }

    /// Only what is known to be so: a pod that runs has its volumes.
    pub(super) fn shared_files_of(&self, pod: &PodSpec, tenant: &str) -> Option<SharedFiles> {
        self.files
            .shared_files_of(pod, tenant, &self.drivers)
            .filter(|files| matches!(files, SharedFiles::Known(_)))
    }

    pub(super) fn fault_of(&self, claim: &Claim, settings: &PodSettings) -> Option<NotPrivate> {
        let volume_class = claim.volume_name().and_then(|name| self.classes.get(name));
        claim.check(volume_class.map(String::as_str), settings).err()
    }

    /// `is_private`: whether the tenant's mode rests on an administrator's word that nobody else mounts them.
    pub(super) fn exceptions_of(&self, tenant: &str, is_private: bool) -> Vec<String> {
        let (mut exceptions, mut opaque) = (Vec::new(), Vec::new());
        for volume in self.files.in_namespace(tenant) {
            let name = quoted(&volume.name);
            if let Some(group) = self.groups.get(&*volume.name) {
                exceptions.push(format!("volume {name} gives its pods the group {group}"));
            }
            if let Some(free) = self.in_use_like(volume).find(|other| other.tenant().is_none()) {
                exceptions.push(format!(
                    "volume {name} has files of {}, which any namespace may claim",
                    quoted(&free.name)
                ));
            }
            if volume.location.is_opaque() && !is_private {
                opaque.push(name);
            }
        }
        if !opaque.is_empty() {
            exceptions.push(format!("nsalloc cannot tell who else has the files of {}", first_few(&opaque)));
        }
        exceptions
    }
}
