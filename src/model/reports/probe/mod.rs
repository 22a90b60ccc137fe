//! `doctor --probe`: what only a real pod can show of a cluster.
//!
//! It has two namespaces. The *tenant* is under `isolate`, and its pod asks for nothing. The *bench* has no mode, so
//! its pods can each ask for the one thing that is tried. Each pod runs `nsalloc look`, which prints a `Sight`.

pub mod pods;
pub mod verdicts;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, PersistentVolume};
use serde::{Deserialize, Serialize};

use crate::model::{pods::class_of, values::ids::Ids};

/// The Dockerfile gives nsalloc's image this user, and makes it a member of this group.
const IMAGE_USER: u32 = 65531;
pub const IMAGE_GROUP: u32 = 65530;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sight {
    pub ids: Ids,
    pub groups: Vec<u32>,
    /// Whether its image names `IMAGE_GROUP`.
    pub has_image_group: bool,
    /// Its SELinux context, or whatever else the kernel has in that place.
    pub label: String,
    /// That is the pod's sandbox, which has the pod's level.
    pub reads_first_process: bool,
    /// 0 outside a user namespace.
    pub node_uid_of_root: u32,
    pub volume: Option<VolumeSight>,
    pub reaches_server: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VolumeSight {
    /// Of its top folder.
    pub mode: u32,
    /// Nothing if that cannot be read.
    pub has_files: Option<bool>,
    /// The owner of a new file.
    pub written: Option<Result<Ids, String>>,
}

/// What a pod saw, or why it did not run.
pub type Seen = Result<Sight, String>;

/// A ready Linux node for each set of kubelet, runtime and kernel.
pub fn one_of_each_kind(nodes: &[Node]) -> Vec<String> {
    let mut chosen = BTreeMap::new();
    for node in nodes {
        let (Some(name), Some(status)) = (&node.metadata.name, &node.status) else { continue };
        let is_ready =
            status.conditions.iter().flatten().any(|each| each.type_ == "Ready" && each.status == "True");
        if let Some(info) =
            status.node_info.as_ref().filter(|info| is_ready && info.operating_system == "linux")
        {
            chosen
                .entry([&info.kubelet_version, &info.container_runtime_version, &info.kernel_version])
                .or_insert(name);
        }
    }
    chosen.into_values().cloned().collect()
}

/// A volume that a new claim of `class` would take in place of a new one. It may have somebody's files.
pub fn free_volume_of<'a>(class: &str, volumes: &'a [PersistentVolume]) -> Option<&'a str> {
    let is_free =
        |volume: &PersistentVolume| volume.spec.as_ref().is_some_and(|spec| spec.claim_ref.is_none());
    volumes.iter().find(|volume| class_of(volume) == class && is_free(volume))?.metadata.name.as_deref()
}

pub fn nfs_server_of(volume: &PersistentVolume) -> Option<&str> {
    let spec = volume.spec.as_ref()?;
    let of_driver = || {
        let mut attributes =
            spec.csi.as_ref().filter(|csi| csi.driver.contains("nfs"))?.volume_attributes.iter().flatten();
        attributes.find(|(key, _)| key.eq_ignore_ascii_case("server")).map(|(_, server)| server.as_str())
    };
    spec.nfs.as_ref().map(|nfs| nfs.server.as_str()).or_else(of_driver)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn one_ready_linux_node_of_each_kind_is_chosen() {
        let nodes = [
            ("down", "False", "linux", "6.1"),
            ("first", "True", "linux", "6.1"),
            ("alike", "True", "linux", "6.1"),
            ("newer", "True", "linux", "6.8"),
            ("windows", "True", "windows", "10"),
        ];
        let nodes = nodes.map(|(name, ready, system, kernel)| {
            let info = json!({"operatingSystem": system, "kernelVersion": kernel});
            let status = json!({"conditions": [{"type": "Ready", "status": ready}], "nodeInfo": info});
            from_value(json!({"metadata": {"name": name}, "status": status})).unwrap()
        });
        assert_eq!(one_of_each_kind(&nodes), ["first", "newer"]);
    }

    #[test]
    fn the_image_has_the_user_and_the_group() {
        let recipe = testbed::repository::read("Dockerfile");
        assert!(
            recipe.contains(&format!("probe:x:{IMAGE_USER}:"))
                && recipe.contains(&format!(":{IMAGE_GROUP}:probe"))
        );
    }
}
