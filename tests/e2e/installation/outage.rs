//! `docs/tasks/outage.md`

use serde_json::{Value, json};
use testbed::{HOME, Page, eventually_eq};

use super::monitoring::{await_cleared, await_firing};
use crate::node::{Node, WIDE, config};

/// Of each pod that the tenant has, or had a moment ago.
async fn uids(node: &Node, namespace: &str) -> Vec<Value> {
    let pods: Value =
        serde_json::from_str(&node.kubectl(&format!("get -n {namespace} pods -o json"), "").await).unwrap();
    pods["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|pod| pod["spec"]["securityContext"]["runAsUser"].clone())
        .collect()
}

#[tokio::test]
async fn its_commands_start_no_pod_without_the_tenants_ids() {
    let node = &Node::bare().await;
    node.install(&config(WIDE)).await;
    let own = node.open_tenant("shop").await;
    let scale = async |count: u8| {
        node.kubectl(&format!("scale -n {HOME} deployment/nsalloc --replicas={count}"), "").await
    };
    scale(0).await;
    eventually_eq("nsalloc's pods", 0, async || node.pods().await.len()).await;
    node.kubectl("create deployment app -n shop --image=busybox:e2e -- sleep 86400", "").await;

    let mut page = Page::read("docs/tasks/outage.md", node.kubeconfig().shell(&[]));
    page.run_until("Start pods without it").await;
    let ids =
        json!({"spec": {"template": {"spec": {"securityContext": {"runAsUser": own, "runAsGroup": own}}}}});
    node.kubectl(&format!("patch -n shop deployment/app -p {ids}"), "").await;
    page.run_until("Take the webhooks out").await;
    node.kubectl("rollout status -n shop deployment/app", "").await;
    assert_eq!(uids(node, "shop").await, [own]);
    let unchanged = node.kubeconfig().kubectl(&["run", "-n=shop", "other", "--image=app"], "").await;
    assert!(unchanged.stderr.contains("own UID"), "{unchanged:?}");
    node.kubectl(
        r#"run -n=shop other --image=app --dry-run=server --overrides={"spec":{"hostUsers":false}}"#,
        "",
    )
    .await;

    node.create_from(json!({"name": "blog", "labels": {"nsalloc.dev/pods": "isolate"}})).await;
    page.run_until("When it is back").await;
    scale(2).await;
    await_firing("NsallocWebhooksMissing").await;
    page.run_to_end().await;
    await_cleared("NsallocWebhooksMissing").await;
    let run = ["run", "-n=shop", "other", "--image=app", "--dry-run=server", "-o=yaml"];
    let is_filled =
        async || node.kubeconfig().kubectl(&run, "").await.stdout.contains(&format!("runAsUser: {own}"));
    eventually_eq("the mode to be back", true, is_filled).await;
}
