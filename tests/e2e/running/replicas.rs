//! nsalloc's own pods, as the chart runs them.

use testbed::HOME;

use crate::node::Node;

#[tokio::test]
async fn the_webhooks_answer() {
    let node = &Node::shared().await;
    node.create("born").await;
    let born = node.values("born").await;
    assert!(born.is_complete());
    node.strip("born").await;
    assert_eq!(node.values("born").await, born);
}

#[tokio::test]
async fn the_pods_are_confined() {
    let node = &Node::shared().await;
    let refusal = async |line: &str| {
        let args: Vec<_> = ["-n", HOME].into_iter().chain(line.split(' ')).collect();
        let finished = node.kubeconfig().kubectl(&args, "").await;
        assert_ne!(finished.code, Some(0), "kubectl {line}: {finished:?}");
        finished.stderr
    };
    // So nsalloc's pods did pass the level.
    let said = refusal("run plain --image=busybox:e2e").await;
    assert!(said.contains("violates PodSecurity \"restricted"), "{said}");

    let accounts: Vec<_> =
        node.pods().await.into_iter().map(|pod| pod.spec.unwrap().service_account_name.unwrap()).collect();
    assert_eq!(accounts, ["nsalloc", "nsalloc"]);

    let version = node.kubectl(&format!("-n {HOME} exec deployment/nsalloc -- nsalloc --version"), "").await;
    assert_eq!(version.trim(), concat!("nsalloc ", env!("CARGO_PKG_VERSION")));
    let said = refusal("exec deployment/nsalloc -- /bin/sh -c true").await;
    assert!(said.contains("/bin/sh: no such file"), "{said}");
}

#[tokio::test]
async fn the_api_server_reaches_the_service() {
    let node = &Node::shared().await;
    let path = format!("/api/v1/namespaces/{HOME}/services/nsalloc:metrics/proxy/readyz");
    assert_eq!(node.kubectl(&format!("get --raw {path}"), "").await, "ok\n");
}
