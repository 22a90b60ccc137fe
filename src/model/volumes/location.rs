//! Where a PersistentVolume keeps its files, and whether two have the same.

use std::{net::Ipv6Addr, sync::Arc};

use k8s_openapi::api::core::v1::{CSIPersistentVolumeSource, PersistentVolumeSpec};

use super::{
    drivers::{AZURE_FILES, NFS, SMB, is_true, setting},
    provisioners::serves_disks,
};

const ON_A_NODE: &str = "node";
const CEPHFS: &str = "cephfs";
const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sameness {
    /// At least some: one may be a folder within the other.
    Same,
    Different,
    CannotTell,
}

/// A key, and the values that it may have.
type Condition = (String, Vec<String>);

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Location {
    /// The file system and the folders within it, each with a slash after it. So a folder's address begins with
    /// that of each folder above it, and `/x/share/` is no part of `/x/share2/`.
    address: Arc<str>,
    /// What tells apart the places that have one address: the labels of a node, or the name of a Ceph file system.
    /// A volume that has no condition for a key may be at any of them.
    conditions: Box<[Condition]>,
    /// Whether a volume with an unrelated address could have the same files even so.
    is_opaque: bool,
}

impl Location {
    pub fn of(name: &str, spec: &PersistentVolumeSpec) -> Self {
        let host_path = spec.host_path.as_ref().map(|source| &source.path);
        if let Some(path) = host_path.or(spec.local.as_ref().map(|source| &source.path)) {
            return Self { conditions: node_labels(spec), ..Self::new(ON_A_NODE, &[path]) };
        }
        if let Some(nfs) = &spec.nfs {
            return Self::on_nfs(&nfs.server, &nfs.path);
        }
        if let Some(ceph) = &spec.cephfs {
            return Self::by_ceph_monitors(
                &ceph.monitors.join(","),
                ceph.path.as_deref().unwrap_or_default(),
            );
        }
        let Some(csi) = &spec.csi else { return Self::new("volume", &[name]).opaque() };
        let known = match csi.driver.as_str() {
            NFS => Some(Self::on_nfs(attribute(csi, "server"), &with_sub_dir(csi, "share"))),
            SMB => Some(Self::new("smb", &[&with_sub_dir(csi, "source").replace('\\', "/").to_lowercase()])),
            AZURE_FILES => Self::on_azure_files(csi),
            "efs.csi.aws.com" => Some(Self::on_efs(csi, spec.mount_options.as_deref().unwrap_or_default())),
            // Rook puts its namespace before the name.
            driver if driver.ends_with("cephfs.csi.ceph.com") => Self::on_cephfs(csi),
            _ => None,
        };
        known.unwrap_or_else(|| Self {
            is_opaque: !serves_disks(&csi.driver),
            ..Self::new(&format!("{} {:?}", csi.driver, csi.volume_handle).replace('/', "%"), &[])
        })
    }

    pub fn on_nfs(server: &str, path: &str) -> Self {
        let server = server.trim_end_matches('.').trim_matches(['[', ']']).to_lowercase();
        // Azure's exports are `/ACCOUNT/SHARE`, as its driver's volumes are here.
        if server.ends_with(".file.core.windows.net") {
            return Self::new(AZURE_FILES, &[path]);
        }
        let server = server.parse::<Ipv6Addr>().map_or(server, |address| address.to_string());
        Self::new(&format!("nfs {server}"), &[path])
    }

    /// The handle is `GROUP#ACCOUNT#SHARE#DISK#...`, or any text, and attributes outrank it. Nothing if only a Secret
    /// names the account.
    fn on_azure_files(csi: &CSIPersistentVolumeSource) -> Option<Self> {
        let handle: Vec<&str> = csi.volume_handle.split('#').collect();
        let part = |name, place: usize| {
            let given = Some(expanded(csi, name)).filter(|text| !text.is_empty() && !text.contains("${"));
            let in_handle = handle.get(place).filter(|text| handle.len() >= 3 && !text.is_empty());
            given.or(in_handle.map(ToString::to_string))
        };
        let of_server = || Some(attribute(csi, "server").split_once('.')?.0.to_owned());
        let account = part("storageAccount", 1).or_else(of_server)?;
        // People put any text in the disk's place, to make a handle unique.
        let disk = part("diskName", 3).filter(|name| name.contains(".vhd")).unwrap_or_default();
        let share = part("shareName", 2)?;
        Some(Self::new(AZURE_FILES, &[&account, &share, &expanded(csi, "folderName"), &disk]))
    }

    /// The handle is `[efs:|s3files:]FILE_SYSTEM[:PATH[:ACCESS_POINT]]`, where a DNS name may stand for the file system.
    fn on_efs(csi: &CSIPersistentVolumeSource, mount_options: &[String]) -> Self {
        let mut parts = csi.volume_handle.split(':').skip_while(|part| ["efs", "s3files"].contains(part));
        let [host, path, access_point] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let file_system = format!("efs {}", host.split('.').find(|id| id.starts_with("fs-")).unwrap_or(host));
        let path = if path.is_empty() { attribute(csi, "path") } else { path };
        let in_options = mount_options.iter().filter_map(|option| option.split_once('='));
        let in_options = in_options.filter(|(key, _)| key.eq_ignore_ascii_case("accesspoint"));
        match in_options.map(|(_, id)| id).chain([access_point]).find(|id| !id.is_empty()) {
            // It is some folder of the file system, and only AWS knows which.
            Some(id) => Self::new(&file_system, &[&format!("<{id}>"), path]).opaque(),
            None => Self::new(&file_system, &[path]),
        }
    }

    fn on_cephfs(csi: &CSIPersistentVolumeSource) -> Option<Self> {
        let [root, subvolume] = ["rootPath", "subvolumePath"].map(|name| attribute(csi, name));
        let is_static = is_true(attribute(csi, "staticVolume")) || subvolume.is_empty();
        let path = Some(if is_static { root } else { subvolume }).filter(|path| !path.is_empty())?;
        let (cluster, name) = (attribute(csi, "clusterID"), attribute(csi, "fsName"));
        if cluster.is_empty() {
            return Some(Self::by_ceph_monitors(attribute(csi, "monitors"), path));
        }
        // Without a name it has the cluster's default file system, which may be any.
        let condition = (!name.is_empty()).then(|| ("fsName".into(), vec![name.into()]));
        let location = Self::new(&format!("{CEPHFS} {cluster}"), &[path]);
        Some(Self { conditions: condition.into_iter().collect(), ..location })
    }

    /// Other volumes may name the same cluster by its ID, or by other monitors.
    fn by_ceph_monitors(monitors: &str, path: &str) -> Self {
        let mut monitors: Vec<&str> = monitors.split(',').map(str::trim).collect();
        monitors.sort_unstable();
        Self::new(&format!("{CEPHFS} {}", monitors.join(",")), &[path]).opaque()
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
        Self { address: format!("{}/", parts.join("/")).into(), ..Self::default() }
    }

    fn opaque(self) -> Self {
        Self { is_opaque: true, ..self }
    }

    pub fn is_opaque(&self) -> bool {
        self.is_opaque
    }

    /// `node`, `nfs`, `cephfs` and so on.
    fn kind(&self) -> &str {
        self.address.split([' ', '/']).next().unwrap_or_default()
    }

    pub fn is_on_a_node(&self) -> bool {
        self.kind() == ON_A_NODE
    }

    pub fn is_on_cephfs(&self) -> bool {
        self.kind() == CEPHFS
    }

    /// Whether a pod could name these files itself, with a volume of the kind `nfs`.
    pub fn is_on_nfs(&self) -> bool {
        ["nfs", AZURE_FILES].contains(&self.kind())
    }

    /// Two volumes can be the same only if one's begins with the other's.
    pub fn address(&self) -> &Arc<str> {
        &self.address
    }

    /// The one node that has its files, if it names one in the usual way.
    pub fn node(&self) -> Option<&str> {
        match self.conditions.iter().find(|(key, _)| key == HOSTNAME_LABEL)?.1.as_slice() {
            [only] => Some(only),
            _ => None,
        }
    }

    /// Whether it is the very same folder, and not one within the other.
    pub fn is_at(&self, other: &Self) -> bool {
        self.address == other.address && self.may_meet(other)
    }

    pub fn compare(&self, other: &Self) -> Sameness {
        let is_within = |inner: &Self, outer: &Self| inner.address.starts_with(&*outer.address);
        if (is_within(self, other) || is_within(other, self)) && self.may_meet(other) {
            Sameness::Same
        } else if self.is_opaque || other.is_opaque {
            Sameness::CannotTell
        } else {
            Sameness::Different
        }
    }

    fn may_meet(&self, other: &Self) -> bool {
        self.conditions.iter().all(|(key, values)| {
            let mut of_other = other.conditions.iter().filter(|(other_key, _)| other_key == key);
            of_other.all(|(_, other_values)| values.iter().any(|value| other_values.contains(value)))
        })
    }
}

/// Empty if it is not set.
fn attribute<'a>(csi: &'a CSIPersistentVolumeSource, name: &str) -> &'a str {
    setting(csi.volume_attributes.as_ref(), name).unwrap_or_default()
}

/// An attribute, with the names that the drivers for NFS, SMB and Azure Files put into it when they mount the volume.
fn expanded(csi: &CSIPersistentVolumeSource, name: &str) -> String {
    let mut text = attribute(csi, name).to_owned();
    for (kind, field) in [("pvc", "name"), ("pvc", "namespace"), ("pv", "name")] {
        let value = attribute(csi, &format!("csi.storage.k8s.io/{kind}/{field}"));
        if !value.is_empty() {
            text = text.replace(&format!("${{{kind}.metadata.{field}}}"), value);
        }
    }
    text
}

fn with_sub_dir(csi: &CSIPersistentVolumeSource, share: &str) -> String {
    format!("{}/{}", attribute(csi, share), expanded(csi, "subDir"))
}

/// Only the usual form of a node affinity is read. With any other, the volume counts as being on every node.
fn node_labels(spec: &PersistentVolumeSpec) -> Box<[Condition]> {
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
        let azure = |handle, attributes: Value| csi(AZURE_FILES, handle, &attributes);
        let by_claim = |claim| {
            let attributes = json!({"server": "filer", "share": "/x", "subDir": "${pvc.metadata.name}", "csi.storage.k8s.io/pvc/name": claim});
            csi(NFS, claim, &attributes)
        };
        let nfs_of_azure = json!({"nfs": {"server": "acct.file.core.windows.net", "path": "/acct/share"}});
        let mut with_option = efs("fs-1");
        with_option["mountOptions"] = json!(["tls", "accessPoint=fsap-a"]);
        let by_monitors = |monitors| {
            csi(
                "cephfs.csi.ceph.com",
                "a",
                &json!({"monitors": monitors, "provisionVolume": "false", "rootPath": "/x"}),
            )
        };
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
            (by_claim("share"), nfs("/x/share"), Same),
            (by_claim("a"), by_claim("b"), Different),
            (json!({"nfs": {"server": "[fd00::1]"}}), csi(NFS, "a", &json!({"server": "fd00:0::1"})), Same),
            (local(&["a"]), local(&["b", "a"]), Same),
            (local(&["a"]), local(&["b"]), Different),
            (local(&["a"]), json!({"hostPath": {"path": "/mnt"}}), Same),
            (smb("//filer/Share", "a"), smb(r"\\FILER\share\a", ""), Same),
            (smb("//filer/share", "a"), smb("//filer/share", "b"), Different),
            (ceph("fs", "rootPath", "/volumes"), ceph("fs", "subvolumePath", "/volumes/csi/1"), Same),
            (ceph("fs", "rootPath", "/volumes"), ceph("other", "rootPath", "/volumes"), Different),
            (ceph("fs", "rootPath", "/volumes"), ceph("", "rootPath", "/volumes"), Same),
            (by_monitors("b,a"), json!({"cephfs": {"monitors": ["a", "b"]}}), Same),
            (by_monitors("a"), ceph("fs", "rootPath", "/x"), CannotTell),
            (efs("fs-1"), efs("fs-1:/a"), Same),
            (efs("efs:fs-1"), efs("fs-1:/shop"), Same),
            (efs("s3files:fs-1:/a"), efs("s3files:fs-1:/b"), Different),
            (efs("efs:fs-1"), efs("efs:fs-2"), Different),
            (efs("us-east-1a.fs-1.efs.us-east-1.amazonaws.com"), efs("fs-1:/a"), Same),
            (csi("efs.csi.aws.com", "fs-1", &json!({"path": "/b"})), efs("fs-1:/a"), Different),
            (efs("efs:fs-1::fsap-a"), efs("efs:fs-1::fsap-b"), CannotTell),
            (efs("efs:fs-1::fsap-a"), efs("fs-1"), Same),
            (efs("efs:fs-1::fsap-a"), efs("fs-1:/a"), CannotTell),
            (with_option, efs("fs-1::fsap-b"), CannotTell),
            (azure("rg#acct#share##pv-1", json!({})), azure("rg#acct#share##pv-2", json!({})), Same),
            (azure("rg#acct#share#shop", json!({})), azure("rg#acct#share#blog", json!({})), Same),
            (azure("rg#acct#share#a.vhd", json!({})), azure("rg#acct#share#b.vhd", json!({})), Different),
            (azure("rg#acct#one", json!({})), azure("rg#acct#two", json!({})), Different),
            (
                azure("rg#acct#one", json!({"shareName": "${pvc.metadata.name}"})),
                azure("#acct#one", json!({})),
                Same,
            ),
            (
                azure("#acct#share", json!({})),
                azure("a", json!({"storageaccount": "acct", "shareName": "share/sub"})),
                Same,
            ),
            (
                azure("#acct#share", json!({"folderName": "a"})),
                azure("#acct#share", json!({"folderName": "b"})),
                Different,
            ),
            (
                azure("a", json!({"server": "acct.privatelink.file.core.windows.net", "shareName": "share"})),
                nfs_of_azure,
                Same,
            ),
            (
                azure("a", json!({"shareName": "share"})),
                azure("b", json!({"shareName": "share"})),
                CannotTell,
            ),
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
