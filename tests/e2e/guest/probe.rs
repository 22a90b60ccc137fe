//! What `doctor --probe` shows of SELinux and of NFS.

use serde_json::json;

use super::{ADDRESS, in_guest, nfs::export};
use crate::{node::Node, probe::Probed};

async fn probe_export(node: &Node, name: &str, option: &str) -> Probed {
    let path = export(name, option).await;
    in_guest(&format!("chmod 777 {}", path.display())).await;
    node.probe(name, json!({"nfs": {"server": ADDRESS, "path": path}}), &["--node=guest", "--timeout=5m"])
        .await
}

#[tokio::test]
#[ignore = "needs the guest: `make e2e-vm`"]
async fn levels_are_enforced_and_an_export_that_squashes_all_keeps_no_owners() {
    let probed = probe_export(&Node::shared().await, "all-squashed", "all_squash").await;
    probed.assert("level", "passed", "enforced");
    probed.assert("owners", "failed", "belongs to 65534:65534");
    probed.assert("top folder", "warning", "open, with mode 0777");
    probed.assert("mount in a user namespace", "warning", "MOUNT_ATTR_IDMAP");
    probed.assert("NFS server", "warning", "can state any UID");
}

#[tokio::test]
#[ignore = "needs the guest: `make e2e-vm`"]
async fn a_permissive_node_enforces_no_level_and_a_firewall_keeps_pods_from_the_server() {
    let (node, rule) = (Node::shared().await, "INPUT -s 10.89.0.0/24 -p tcp --dport 2049 -j REJECT");
    in_guest(&format!("setenforce 0; iptables -A {rule}")).await;
    let probed = probe_export(&node, "walled", "root_squash").await;
    in_guest(&format!("setenforce 1; iptables -D {rule}")).await;
    probed.assert("level", "warning", "not enforced: a process read another");
    probed.assert("owners", "passed", "kept");
    probed.assert("NFS server", "passed", "cannot reach");
}
