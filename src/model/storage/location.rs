//! Where a PersistentVolume keeps its files, and whether two have the same.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{CSIPersistentVolumeSource, PersistentVolumeSpec};

use super::provisioners::serves_disks;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sameness {
    /// At least some: one may be a folder within the other.
    Same,
    Different,
    CannotTell,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    /// The file system and the folders within it, each with a slash after it. So a folder's address begins with
    /// that of each folder above it, and `/x/share/` is no part of `/x/share2/`.
    address: Arc<str>,
    /// For a folder of a node: the labels that its nodes must have, each with its possible values.
    nodes: Box<[(String, Vec<String>)]>,
    /// Whether a volume with an unrelated address could have the same files even so.
    is_opaque: bool,
}

impl Location {
    pub fn of(name: &str, spec: &PersistentVolumeSpec) -> Self {
        let host_path = spec.host_path.as_ref().map(|source| &source.path);
        if let Some(path) = host_path.or(spec.local.as_ref().map(|source| &source.path)) {
            return Self { nodes: node_labels(spec), ..Self::new("node", &[path]) };
        }
        if let Some(nfs) = &spec.nfs {
            return Self::on_nfs(&nfs.server, &[&nfs.path]);
        }
        match &spec.csi {
            Some(csi) => Self::of_csi(csi),
            None => Self::new("volume", &[name]).opaque(),
        }
    }

    fn of_csi(csi: &CSIPersistentVolumeSource) -> Self {
        let CSIPersistentVolumeSource { driver, volume_handle: handle, .. } = csi;
        // The drivers for NFS and SMB take these names in any case.
        let attribute = |name: &str| {
            let mut all = csi.volume_attributes.iter().flatten();
            all.find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value.as_str())
        };
        let ceph_path =
            [attribute("rootPath"), attribute("subvolumePath")].into_iter().find(|path| !path.is_empty());
        match (driver.as_str(), ceph_path) {
            ("nfs.csi.k8s.io", _) => {
                Self::on_nfs(attribute("server"), &[attribute("share"), attribute("subDir")])
            }
            ("smb.csi.k8s.io", _) => {
                let path = format!("{}/{}", attribute("source"), attribute("subDir"));
                Self::new("smb", &[&path.replace('\\', "/").to_lowercase()])
            }
            ("efs.csi.aws.com", _) => Self::on_efs(handle),
            // Rook puts its namespace before the name.
            (_, Some(path)) if driver.ends_with("cephfs.csi.ceph.com") => {
                Self::new(&format!("cephfs {} {}", attribute("clusterID"), attribute("fsName")), &[path])
            }
            _ => Self {
                is_opaque: !serves_disks(driver),
                ..Self::new(&format!("{driver} {handle:?}").replace('/', "%"), &[])
            },
        }
    }

    fn on_nfs(server: &str, paths: &[&str]) -> Self {
        Self::new(&format!("nfs {}", server.trim_end_matches('.').to_lowercase()), paths)
    }

    /// The handle is `FILE_SYSTEM[:PATH[:ACCESS_POINT]]`. Only AWS knows which folder an access point stands for.
    fn on_efs(handle: &str) -> Self {
        let mut parts = handle.split(':');
        let [file_system, path, access_point] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let location = Self::new(&format!("efs {file_system} {access_point}"), &[path]);
        if access_point.is_empty() { location } else { location.opaque() }
    }

    fn new(file_system: &str, paths: &[&str]) -> Self {
        let mut parts = vec![file_system];
        for part in paths.iter().flat_map(|path| path.split('/')) {
            match part {
                "" | "." => {}
                ".." => parts.truncate((parts.len() - 1).max(1)),
                name => parts.push(name),
            }
        }
        Self { address: format!("{}/", parts.join("/")).into(), nodes: Box::default(), is_opaque: false }
    }

    fn opaque(self) -> Self {
        Self { is_opaque: true, ..self }
    }

    pub fn is_opaque(&self) -> bool {
        self.is_opaque
    }

    /// Two volumes can be the same only if one's begins with the other's.
    pub(super) fn address(&self) -> &Arc<str> {
        &self.address
    }

    pub fn compare(&self, other: &Self) -> Sameness {
        let is_within = |inner: &Self, outer: &Self| inner.address.starts_with(&*outer.address);
        if (is_within(self, other) || is_within(other, self)) && self.may_share_a_node(other) {
            Sameness::Same
        } else if self.is_opaque || other.is_opaque {
            Sameness::CannotTell
        } else {
            Sameness::Different
        }
    }

    fn may_share_a_node(&self, other: &Self) -> bool {
        self.nodes.iter().all(|(key, values)| {
            let mut of_other = other.nodes.iter().filter(|(other_key, _)| other_key == key);
            of_other.all(|(_, other_values)| values.iter().any(|value| other_values.contains(value)))
        })
    }
}

/// Only the usual form of a node affinity is read. With any other, the volume counts as being on every node.
fn node_labels(spec: &PersistentVolumeSpec) -> Box<[(String, Vec<String>)]> {
    let required = spec.node_affinity.as_ref().and_then(|affinity| affinity.required.as_ref());
    let Some([only]) = required.map(|selector| selector.node_selector_terms.as_slice()) else {
        return Box::default();
    };
    let conditions = only.match_expressions.iter().chain(&only.match_fields).flatten();
    let listing = conditions.filter(|condition| condition.operator == "In");
    listing.map(|condition| (condition.key.clone(), condition.values.clone().unwrap_or_default())).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Sameness::*, *};

    fn nfs(path: &str) -> Value {
        json!({"nfs": {"server": "filer", "path": path}})
    }

    fn csi(driver: &str, handle: &str, attributes: &Value) -> Value {
        json!({"csi": {"driver": driver, "volumeHandle": handle, "volumeAttributes": attributes}})
    }

    fn local(nodes: &[&str]) -> Value {
        let terms = json!([{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": nodes}]}]);
        json!({"local": {"path": "/mnt/disk"}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}})
    }

    #[test]
    fn volumes_are_compared_by_where_their_files_are() {
        let plain = |driver, handle| csi(driver, handle, &json!({}));
        let of_nfs = |folder| {
            csi("nfs.csi.k8s.io", folder, &json!({"server": "Filer.", "share": "/x", "subdir": folder}))
        };
        let smb =
            |source, folder| csi("smb.csi.k8s.io", source, &json!({"source": source, "subDir": folder}));
        let ceph = |name, key: &str, path| {
            csi("rook.cephfs.csi.ceph.com", path, &json!({"clusterID": "c", "fsName": name, key: path}))
        };
        let efs = |handle| plain("efs.csi.aws.com", handle);
        for (one, other, expected) in [
            (nfs("/x/share"), nfs("/x/share/"), Same),
            (nfs("/x/share"), nfs("/x//share/./sub"), Same),
            (nfs("/x/share"), nfs("/x/other/../share"), Same),
            (nfs("/x/share"), nfs("/"), Same),
            (nfs("/x/share"), nfs("/x/share2"), Different),
            (nfs("/x/share"), json!({"nfs": {"server": "filer2", "path": "/x/share"}}), Different),
            (nfs("/x/share"), json!({"hostPath": {"path": "/x/share"}}), Different),
            (nfs("/x/share"), of_nfs("share/sub"), Same),
            (of_nfs("a"), of_nfs("b"), Different),
            (local(&["a"]), local(&["b", "a"]), Same),
            (local(&["a"]), local(&["b"]), Different),
            (local(&["a"]), json!({"hostPath": {"path": "/mnt"}}), Same),
            (smb("//filer/Share", "a"), smb(r"\\FILER\share\a", ""), Same),
            (smb("//filer/share", "a"), smb("//filer/share", "b"), Different),
            (ceph("fs", "rootPath", "/volumes"), ceph("fs", "subvolumePath", "/volumes/csi/1"), Same),
            (ceph("fs", "rootPath", "/volumes"), ceph("other", "rootPath", "/volumes"), Different),
            (efs("fs-1"), efs("fs-1:/a"), Same),
            (efs("fs-1:/b"), efs("fs-1:/a"), Different),
            (efs("fs-1::ap-1"), efs("fs-1:/a:ap-1"), Same),
            (efs("fs-1::ap-1"), efs("fs-1::ap-2"), CannotTell),
            (plain("ebs.csi.aws.com", "vol-1"), plain("ebs.csi.aws.com", "vol-2"), Different),
            (plain("own.example", "a/b"), plain("own.example", "a/b"), Same),
            (plain("own.example", "a"), plain("own.example", "a/b"), CannotTell),
            (plain("own.example", "a"), nfs("/"), CannotTell),
            (json!({"fc": {}}), json!({"fc": {}}), CannotTell),
        ] {
            let [a, b] = [("a", &one), ("b", &other)]
                .map(|(name, spec)| Location::of(name, &serde_json::from_value(spec.clone()).unwrap()));
            assert_eq!([a.compare(&b), b.compare(&a)], [expected; 2], "{one} and {other}");
        }
    }
}
