//! What `explain` and `tenants` show of pods that really run.

use serde_json::json;
use testbed::{Page, eventually};

use crate::node::{Node, kubeconfig_for};

#[tokio::test]
async fn someone_with_the_role_edit_gets_from_a_crashing_pod_to_the_remedy() {
    let node = &Node::shared().await;
    node.open_tenant("team").await;
    node.kubectl("create serviceaccount -n team developer", "").await;
    node.kubectl(
        "create rolebinding -n team developer --clusterrole=edit --serviceaccount=team:developer",
        "",
    )
    .await;
    let developer = kubeconfig_for(node.kubectl("create token -n team developer", "").await.trim());
    // Only the image's own user may write there.
    let command = ["sh", "-c", "touch /opt/app/cache && exec sleep 86400"];
    // Without a probe it would be ready for a moment at each restart, and `explain` would then end with 0.
    let probe =
        json!({"exec": {"command": ["ls", "/opt/app/cache"]}, "periodSeconds": 1, "timeoutSeconds": 30});
    let container = json!({
        "name": "web", "image": "users:e2e", "command": command, "readinessProbe": probe,
        "securityContext": {"runAsUser": 1000},
    });
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}});
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template});
    let web =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec});
    node.kubectl("create -n team -f -", &web.to_string()).await;
    eventually("the pod to crash again", async || {
        let pods = node.kubectl("get pods -n team -o json", "").await;
        if pods.contains("CrashLoopBackOff") { Ok(()) } else { Err(pods) }
    })
    .await;

    assert_eq!(developer.nsalloc(&["tenants", "team"]).await.code, Some(2));
    Page::read("docs/tasks/permission-denied.md", developer.shell(&[])).run_to_end().await;
    node.kubectl("exec -n team deployment/web -- ls /opt/app/cache", "").await;
}

#[tokio::test]
async fn a_tenant_is_protected_once_its_root_pod_has_restarted() {
    let node = &Node::shared().await;
    node.create("audited").await;
    node.kubectl("create deployment app -n audited --image=busybox:e2e", "").await;
    node.kubectl("rollout status -n audited deployment/app", "").await;
    let advice = node.kubeconfig().nsalloc(&["tenants", "audited"]).await.success();
    assert!(advice.contains("fits contain: ") && advice.contains("its image runs as root"), "{advice}");
    node.set_mode("audited", "isolate").await;
    let before = node.kubeconfig().nsalloc(&["tenants", "audited"]).await;
    let is_named =
        before.stdout.contains("not met by app-") && before.stdout.contains("not the tenant's: UID 0");
    assert!(before.code == Some(1) && is_named, "{before:?}");

    node.kubectl("delete pods -n audited --all --grace-period=1", "").await;
    node.kubectl("rollout status -n audited deployment/app", "").await;
    let after = node.kubeconfig().nsalloc(&["tenants", "audited"]).await.success();
    assert!(after.contains("1 protected"), "{after}");
}
