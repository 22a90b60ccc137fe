//! The cluster's volumes, by what the commands need of them.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::PersistentVolume;

use crate::model::{
    allocation::Volume,
    pods::class_of,
    storage::{StoredVolume, VolumeFiles},
    values::{IdRange, Name},
};

const GROUP_ANNOTATION: &str = "pv.beta.kubernetes.io/gid";

#[derive(Default)]
pub struct Volumes {
    /// The index that the webhooks have too.
    pub files: VolumeFiles,
    details: HashMap<Name, VolumeDetails>,
}

#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct VolumeDetails {
    pub uid: Option<String>,
    pub class: String,
    /// The kubelet grants this group to every pod that mounts the volume.
    pub group: Option<i64>,
    /// The ranges in its mark.
    pub marked: Vec<IdRange>,
    /// By what it says of itself. The kubelet may mount it for writing all the same.
    pub is_read_only: bool,
    pub is_local: bool,
    pub is_host_path: bool,
    pub has_node_affinity: bool,
    /// Its folder on an NFS server.
    pub export: Option<String>,
}

impl Volumes {
    pub fn insert(&mut self, volume: &PersistentVolume) {
        let (metadata, spec) = (&volume.metadata, volume.spec.clone().unwrap_or_default());
        let details = VolumeDetails {
            uid: metadata.uid.clone(),
            class: class_of(volume).into(),
            group: metadata.annotations.as_ref().and_then(|all| all.get(GROUP_ANNOTATION)?.parse().ok()),
            marked: Volume::from(volume).ranges().collect(),
            is_read_only: spec.access_modes.is_some_and(|modes| modes == ["ReadOnlyMany"])
                || spec.mount_options.iter().flatten().any(|option| option == "ro")
                || spec.nfs.as_ref().is_some_and(|nfs| nfs.read_only == Some(true))
                || spec.csi.is_some_and(|csi| csi.read_only == Some(true)),
            is_local: spec.local.is_some(),
            is_host_path: spec.host_path.is_some(),
            has_node_affinity: spec.node_affinity.is_some(),
            export: spec.nfs.map(|nfs| nfs.path),
        };
        self.details.insert(metadata.name.as_deref().unwrap_or_default().into(), details);
        self.files.insert(volume);
    }

    /// `volume` is one of `self.files`.
    pub fn details(&self, volume: &StoredVolume) -> &VolumeDetails {
        &self.details[&volume.name]
    }
}
