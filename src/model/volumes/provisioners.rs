//! What the name of a provisioner or a CSI driver says of its volumes.

/// Parts of the names of provisioners that hand out folders of a network file system.
const FILE_SERVERS: [&str; 12] = [
    "azure-file",
    "cephfs",
    "efs",
    "file.csi.azure",
    "filestore",
    "fsx",
    "gluster",
    "juicefs",
    "lustre",
    "manila",
    "nfs",
    "smb",
];
/// Parts of the names of those that give each claim a disk, or a folder of a node.
const DISKS: [&str; 17] = [
    "aws-ebs",
    "azure-disk",
    "cinder",
    "csi.hetzner.cloud",
    "csi.vsphere",
    "disk.csi.azure",
    "dobs.csi",
    "ebs.csi",
    "gce-pd",
    "linodebs.csi",
    "local-path",
    "local.csi.openebs",
    "longhorn",
    "openebs.io/local",
    "pd.csi.storage.gke",
    "rbd",
    "topolvm",
];

pub fn serves_files(name: &str) -> bool {
    FILE_SERVERS.iter().any(|part| name.contains(part))
}

pub fn serves_disks(name: &str) -> bool {
    DISKS.iter().any(|part| name.contains(part)) && !serves_files(name)
}
