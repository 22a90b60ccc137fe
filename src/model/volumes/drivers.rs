//! What the kubelet and a CSI driver do to a volume's files when a pod mounts it.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    core::v1::{CSIPersistentVolumeSource, PersistentVolumeSpec},
    storage::v1::CSIDriver,
};

pub const AZURE_FILES: &str = "file.csi.azure.com";
pub const NFS: &str = "nfs.csi.k8s.io";
pub const SMB: &str = "smb.csi.k8s.io";
/// They have the capability `VOLUME_MOUNT_GROUP`, which no API shows, and get the `fsGroup` whatever their policy says.
const APPLY_FS_GROUP_THEMSELVES: [&str; 3] = [AZURE_FILES, "blob.csi.azure.com", SMB];

/// By name.
pub type Drivers = BTreeMap<String, Driver>;

#[derive(Debug)]
pub struct Driver {
    fs_group_policy: String,
    /// From Kubernetes 1.37, a node mounts each of its volumes with one SELinux level.
    pub mounts_with_one_level: bool,
}

impl From<&CSIDriver> for Driver {
    fn from(CSIDriver { spec, .. }: &CSIDriver) -> Self {
        Self {
            fs_group_policy: spec.fs_group_policy.clone().unwrap_or_default(),
            mounts_with_one_level: spec.se_linux_mount == Some(true),
        }
    }
}

/// Whether a volume's files are given to the `fsGroup` of a pod that mounts it, as far as the volume says.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum FsGroupSupport {
    #[default]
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

impl FsGroupSupport {
    /// The volume's, if the cluster has an object for it.
    pub fn driver<'a>(&self, drivers: &'a Drivers) -> Option<&'a Driver> {
        if let Self::UpToDriver { driver, .. } = self { drivers.get(&**driver) } else { None }
    }

    pub fn is_applied(&self, drivers: &Drivers) -> bool {
        match self {
            Self::Applied => true,
            Self::NotApplied => false,
            Self::UpToDriver { driver, .. } if APPLY_FS_GROUP_THEMSELVES.contains(&&**driver) => true,
            Self::UpToDriver { looks_like_a_disk, .. } => {
                match self.driver(drivers).map(|driver| driver.fs_group_policy.as_str()) {
                    Some("File") => true,
                    Some("None") => false,
                    _ => *looks_like_a_disk,
                }
            }
        }
    }
}

/// A volume's attribute, or a class's parameter. Most drivers take its name in any case.
pub fn setting<'a>(all: Option<&'a BTreeMap<String, String>>, name: &str) -> Option<&'a str> {
    let found = all?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
    found.map(|(_, value)| value.as_str()).filter(|value| !value.is_empty())
}

/// As Go reads a setting that is true or false.
pub fn is_true(setting: &str) -> bool {
    ["1", "t", "true"].contains(&setting.to_lowercase().as_str())
}

pub fn mode_set_at_mount(csi: &CSIPersistentVolumeSource) -> Option<u32> {
    let attribute = |name| setting(csi.volume_attributes.as_ref(), name);
    let default = match csi.driver.as_str() {
        NFS => "0",
        AZURE_FILES if attribute("protocol") == Some("nfs") => "0777",
        _ => return None,
    };
    // With 0 the driver leaves the folder alone.
    u32::from_str_radix(attribute("mountPermissions").unwrap_or(default), 8).ok().filter(|&mode| mode != 0)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn the_kind_of_volume_decides_or_else_its_driver() {
        let driver = |name: &str, policy: &str| {
            (name.to_owned(), Driver::from(&from_value(json!({"spec": {"fsGroupPolicy": policy}})).unwrap()))
        };
        let mut drivers: Drivers =
            ["File", "None", "ReadWriteOnceWithFSType"].map(|name| driver(name, name)).into();
        drivers.extend([driver(AZURE_FILES, "None")]);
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
            (csi(AZURE_FILES, "", "ReadWriteMany"), true),
        ] {
            let volume = FsGroupSupport::from(&from_value(spec.clone()).unwrap());
            assert_eq!(volume.is_applied(&drivers), is_applied, "{spec}");
        }
    }

    #[test]
    fn two_drivers_set_the_mode_of_the_top_folder_at_each_mount() {
        for (driver, attributes, expected) in [
            (NFS, json!({}), None),
            (NFS, json!({"mountpermissions": "0777"}), Some(0o777)),
            (NFS, json!({"mountPermissions": "0"}), None),
            (AZURE_FILES, json!({"protocol": "nfs"}), Some(0o777)),
            (AZURE_FILES, json!({"protocol": "nfs", "mountPermissions": "750"}), Some(0o750)),
            (AZURE_FILES, json!({"mountPermissions": "0777"}), None),
            ("other.example", json!({"mountPermissions": "0777"}), None),
        ] {
            let csi = from_value(json!({"driver": driver, "volumeAttributes": attributes})).unwrap();
            assert_eq!(mode_set_at_mount(&csi), expected, "{driver} {attributes}");
        }
    }
}
