//! Real processes in two namespaces, on one volume.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use testbed::eventually;

use crate::node::Node;

const VOLUME: &str = "/run/e2e/shared";

/// Runs `script` in a pod that sets no ID, and gives its output.
async fn run(node: &Node, namespace: &str, name: &str, script: &str) -> String {
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "restartPolicy": "Never",
            "containers": [{
                "name": "app", "image": "busybox:e2e", "command": ["sh", "-c", format!("({script}) 2>&1; true")],
                "volumeMounts": [{"name": "shared", "mountPath": "/shared"}],
            }],
            "volumes": [{"name": "shared", "hostPath": {"path": VOLUME}}],
        },
    });
    // The namespace's ServiceAccount comes a moment after it.
    eventually("the pod to be admitted", async || {
        let created = node.kubeconfig().kubectl(&["create", "-f", "-"], &pod.to_string()).await;
        if created.code == Some(0) { Ok(()) } else { Err(created) }
    })
    .await;
    node.kubectl(
        &format!("-n {namespace} wait pod/{name} --for=jsonpath={{.status.phase}}=Succeeded --timeout=90s"),
        "",
    )
    .await;
    let level = node
        .kubectl(
            &format!(
                "-n {namespace} get pod/{name} -o jsonpath={{.spec.securityContext.seLinuxOptions.level}}"
            ),
            "",
        )
        .await;
    // Only the spec can show it: the kernel may have no SELinux.
    assert_eq!(level, node.values(namespace).await.level);
    node.kubectl(&format!("-n {namespace} logs {name}"), "").await
}

#[tokio::test]
async fn one_tenant_cannot_read_the_others_file() {
    let node = &Node::shared().await;
    std::fs::create_dir_all(VOLUME).unwrap();
    std::fs::set_permissions(VOLUME, std::fs::Permissions::from_mode(0o1777)).unwrap();
    let mut first_uids = Vec::new();
    for name in ["writer", "reader"] {
        node.create_from(json!({"name": name, "labels": {"nsalloc.dev/pods": "enforce"}})).await;
        first_uids.push(node.values(name).await.range.replace("/10000", ""));
    }
    let [writer, reader] = &first_uids[..] else { unreachable!() };

    // Every pod's primary group is 0. A volume that honours fsGroup gives new files the namespace's group
    // through a setgid folder; a host path does not, so the writer makes that folder itself.
    let write = format!(
        "id -u; mkdir /shared/data; chgrp {writer} /shared/data; chmod 2775 /shared/data; umask 007; \
         echo secret >/shared/data/file; stat -c '%a %u %g' /shared/data/file"
    );
    assert_eq!(run(node, "writer", "write", &write).await, format!("{writer}\n660 {writer} {writer}\n"));
    let read = "id -u; cat /shared/data/file";
    assert_eq!(run(node, "writer", "read", read).await, format!("{writer}\nsecret\n"));
    let denied = run(node, "reader", "read", read).await;
    assert!(denied.starts_with(&format!("{reader}\n")) && denied.contains("Permission denied"), "{denied}");
}
