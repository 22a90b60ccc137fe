//! Whether the kubelet gives a volume's files to the `fsGroup` of a pod that mounts it.

use std::collections::BTreeMap;

use k8s_openapi::api::{core::v1::PersistentVolumeSpec, storage::v1::CSIDriver};

/// What a volume says of that by itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FsGroupSupport {
    Applied,
    NotApplied,
    /// `looks_like_a_disk`: it names a file system type, and is for one node.
    UpToDriver {
        driver: Box<str>,
        looks_like_a_disk: bool,
    },
}

impl From<&PersistentVolumeSpec> for FsGroupSupport {
    fn from(spec: &PersistentVolumeSpec) -> Self {
        if let Some(csi) = &spec.csi {
            let is_for_one_node =
                spec.access_modes.iter().flatten().any(|mode| mode.starts_with("ReadWriteOnce"));
            let has_type = csi.fs_type.as_ref().is_some_and(|name| !name.is_empty());
            return Self::UpToDriver {
                driver: csi.driver.as_str().into(),
                looks_like_a_disk: has_type && is_for_one_node,
            };
        }
        let is_left_alone = spec.nfs.is_some()
            || spec.host_path.is_some()
            || spec.cephfs.is_some()
            || spec.glusterfs.is_some()
            || spec.azure_file.is_some()
            || spec.volume_mode.as_deref() == Some("Block");
        if is_left_alone { Self::NotApplied } else { Self::Applied }
    }
}

/// The `fsGroupPolicy` of each CSI driver that has one.
#[derive(Debug, Default)]
pub struct DriverPolicies(BTreeMap<String, String>);

impl DriverPolicies {
    pub fn insert(&mut self, driver: &CSIDriver) {
        let policy = driver.spec.fs_group_policy.clone().unwrap_or_default();
        self.0.insert(driver.metadata.name.clone().unwrap_or_default(), policy);
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub fn applies_fs_group(&self, volume: &FsGroupSupport) -> bool {
        match volume {
            FsGroupSupport::Applied => true,
            FsGroupSupport::NotApplied => false,
            FsGroupSupport::UpToDriver { driver, looks_like_a_disk } => {
                match self.0.get(&**driver).map(String::as_str) {
                    Some("File") => true,
                    Some("None") => false,
                    _ => *looks_like_a_disk,
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn the_kind_of_volume_decides_or_else_its_driver() {
        let driver = |name: &str| {
            from_value(json!({"metadata": {"name": name}, "spec": {"fsGroupPolicy": name}})).unwrap()
        };
        let mut policies = DriverPolicies::default();
        for name in ["File", "None", "ReadWriteOnceWithFSType"] {
            policies.insert(&driver(name));
        }
        let csi = |driver: &str, kind: &str, mode: &str| json!({"csi": {"driver": driver, "fsType": kind}, "accessModes": [mode]});
        for (spec, is_applied) in [
            (json!({"local": {}}), true),
            (json!({"iscsi": {}}), true),
            (json!({"nfs": {}}), false),
            (json!({"hostPath": {}}), false),
            (csi("File", "", "ReadWriteMany"), true),
            (csi("None", "ext4", "ReadWriteOnce"), false),
            (csi("ReadWriteOnceWithFSType", "ext4", "ReadWriteOncePod"), true),
            (csi("ReadWriteOnceWithFSType", "ext4", "ReadWriteMany"), false),
            (csi("unregistered", "ext4", "ReadWriteOnce"), true),
            (csi("unregistered", "", "ReadWriteOnce"), false),
        ] {
            let volume = FsGroupSupport::from(&from_value(spec.clone()).unwrap());
            assert_eq!(policies.applies_fs_group(&volume), is_applied, "{spec}");
        }
    }
}
