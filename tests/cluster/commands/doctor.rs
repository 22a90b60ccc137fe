//! `doctor`: each thing that it checks is broken, and its line fails.

use serde_json::{Value, json};
use testbed::{Cluster, DEFAULT_CONFIG, HOME, Kubeconfig, LEDGER, USERS, eventually};

use super::json_in;
use crate::{
    admission::Guarded,
    volumes::{bind, bind_source, local},
};

const VALIDATING: &str = "validatingwebhookconfiguration nsalloc";

/// Waits until the check `name` has `status`. Returns the whole report.
async fn expect(user: &Kubeconfig, name: &str, status: &str) -> Value {
    eventually(&format!("the check {name:?} to be {status}"), async || {
        let finished = user.nsalloc(&["doctor", "-o=json"]).await;
        let report = json_in(&finished);
        assert_eq!(finished.code, Some((report["failed"] != 0).into()));
        let check =
            report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap().clone();
        assert!(check["status"] != "failed" || check["wayOut"].is_string(), "{check}");
        if check["status"] == status { Ok(report) } else { Err(check) }
    })
    .await
}

/// The check passes before `change`, and fails after it.
async fn breaks(cluster: &Cluster, name: &str, change: impl Future) {
    expect(cluster.kubeconfig(), name, "passed").await;
    change.await;
    expect(cluster.kubeconfig(), name, "failed").await;
}

#[tokio::test]
async fn each_check_of_the_installation_fails_when_its_part_is_broken() {
    let mut guarded = Guarded::start(1).await;
    let cluster = &guarded.cluster;
    let run = async |line: &str| cluster.kubectl(&format!("-n {HOME} {line}"), "").await;
    cluster.create_from(json!({"name": "shop", "labels": {"nsalloc.dev/pods": "fill", "pod-security.kubernetes.io/enforce": "baseline"}})).await;
    run(r#"patch deployment nsalloc --subresource=status --type=merge -p {"status":{"replicas":2,"readyReplicas":2}}"#).await;
    assert_eq!(expect(cluster.kubeconfig(), "new pods", "passed").await["failed"], 0);
    let stranger = expect(&cluster.kubeconfig_of(USERS[0]), "replicas", "skipped").await;
    assert_eq!((&stranger["skipped"], &stranger["failed"]), (&json!(22), &json!(0)));

    breaks(cluster, "replicas", run("scale deployment nsalloc --replicas=3")).await;
    breaks(cluster, "versions", run("label --overwrite deployment nsalloc app.kubernetes.io/version=0.0.1"))
        .await;
    let flag = json!([{"op": "add", "path": "/spec/template/spec/containers/0/args/1", "value": "--default-pod-mode=fill"}]);
    breaks(cluster, "default mode", run(&format!("patch deployment nsalloc --type=json -p {flag}"))).await;
    let selector = json!([{"op": "add", "path": "/webhooks/0/namespaceSelector", "value": {"matchLabels": {"team": "a"}}}]);
    breaks(cluster, "selectors", run(&format!("patch {VALIDATING} --type=json -p {selector}"))).await;
    breaks(cluster, "webhook revision", run(&format!("annotate {VALIDATING} nsalloc.dev/revision-"))).await;
    for name in ["leader", "new namespaces"] {
        expect(cluster.kubeconfig(), name, "passed").await;
    }

    guarded.stop_replicas().await;
    let cluster = &guarded.cluster;
    let run = async |line: &str| cluster.kubectl(&format!("-n {HOME} {line}"), "").await;
    for name in ["leader", "new namespaces", "new pods"] {
        expect(cluster.kubeconfig(), name, "failed").await;
    }
    breaks(cluster, "certificate", run(r#"patch secret nsalloc-tls -p {"data":{"tls.crt":"eA=="}}"#)).await;
    breaks(cluster, "permissions", run("delete rolebinding nsalloc")).await;
    breaks(cluster, "configuration", cluster.set_config("pools: none")).await;
    breaks(cluster, "ledger", cluster.delete_config_map(LEDGER)).await;
}

#[tokio::test]
async fn each_check_of_the_cluster_fails_on_what_it_looks_for() {
    let guarded = Guarded::start(1).await;
    let cluster = &guarded.cluster;
    let tenant = |name: &str, mode: &str| {
        cluster.create_from(json!({"name": name, "labels": {"nsalloc.dev/pods": mode}}))
    };
    breaks(cluster, "host paths", tenant("shop", "enforce")).await;

    cluster
        .kubectl("create -f -", r#"{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "old"}}"#)
        .await;
    expect(cluster.kubeconfig(), "nodes", "warning").await;
    tenant("blog", "isolate").await;
    expect(cluster.kubeconfig(), "nodes", "failed").await;

    // The kubelet applies no fsGroup to a host path.
    bind(cluster, "one", "shop", "/share").await;
    bind(cluster, "two", "blog", "/share/").await;
    let report = expect(cluster.kubeconfig(), "shared volumes", "passed").await.to_string();
    assert!(report.contains("the files of one (shop with blog), two (blog with shop), and"), "{report}");
    expect(cluster.kubeconfig(), "relabelling", "passed").await;
    breaks(cluster, "shared volumes", bind_source(cluster, "three", "shop", local("/share/sub"))).await;
    cluster.patch("shop", json!({"labels": {"nsalloc.dev/fs-group": "off"}})).await;
    expect(cluster.kubeconfig(), "shared volumes", "passed").await;
    expect(cluster.kubeconfig(), "relabelling", "warning").await;

    let with_low_pool = format!(
        "{DEFAULT_CONFIG}    default: true\n  - {{name: low, uidRange: 100000-100999/1000, mcsOffset: 500000}}"
    );
    cluster.set_config(&with_low_pool).await;
    guarded.replicas[0].await_log("a new configuration is in force").await;
    breaks(cluster, "pools", cluster.create_in_pool("legacy", "low")).await;
}

#[tokio::test]
async fn it_checks_the_nodes_and_the_classes_that_contain_needs() {
    let guarded = Guarded::start(1).await;
    let cluster = &guarded.cluster;
    let create = async |object: Value| guarded.kubectl("create -f -", &object).await.success();
    let says = async |name: &str, status: &str, words: &str| {
        eventually(words, async || {
            let report = expect(cluster.kubeconfig(), name, status).await.to_string();
            if report.contains(words) { Ok(()) } else { Err(report) }
        })
        .await;
    };
    let node = |name: &str, has_them: bool| {
        let handlers = json!([{"name": "", "features": {"userNamespaces": has_them}}]);
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": {"runtimeHandlers": handlers}})
    };
    create(node("new", true)).await;
    says("user namespaces", "passed", "all nodes support them").await;
    create(node("old", false)).await;
    says("user namespaces", "warning", "contain cannot run on: old\"").await;

    for (name, provisioner) in
        [("gp3", "ebs.csi.aws.com"), ("efs", "efs.csi.aws.com"), ("own", "example.test/own")]
    {
        create(json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}, "provisioner": provisioner})).await;
    }
    cluster.create_from(json!({"name": "wiki", "labels": {"nsalloc.dev/pods": "contain"}})).await;
    expect(cluster.kubeconfig(), "user namespaces", "failed").await;
    says("private classes", "warning", "these look like disks: gp3\"").await;

    let list = async |classes: &str| {
        cluster.set_config(&format!("{DEFAULT_CONFIG}pods: {{privateStorageClasses: [{classes}]}}")).await;
    };
    list("gp3, efs, gone").await;
    says("private classes", "failed", "shared: efs is served by efs.csi.aws.com, gone does not exist").await;
    list("gp3, own").await;
    expect(cluster.kubeconfig(), "private classes", "passed").await;
    bind(cluster, "one", "wiki", "/share").await;
    bind(cluster, "two", "blog", "/share").await;
    cluster.kubectl(r#"patch pv one -p {"spec":{"storageClassName":"own"}}"#, "").await;
    says("private classes", "failed", "own has a volume whose files another namespace has too").await;
}

#[tokio::test]
async fn it_warns_of_a_daemon_set_that_the_default_mode_would_break() {
    let guarded =
        Guarded::with(DEFAULT_CONFIG, &["pods.defaultMode=isolate"], &["--default-pod-mode=isolate"], 1)
            .await;
    let cluster = &guarded.cluster;
    let create = async |namespace: &str, name: &str, needs_node: bool| {
        let (labels, containers) = (json!({"app": name}), json!([{"name": "a", "image": "a"}]));
        let template = json!({"metadata": {"labels": labels}, "spec": {"hostNetwork": needs_node, "containers": containers}});
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        let set =
            json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": name}, "spec": spec});
        guarded.kubectl(&format!("create -n {namespace} -f -"), &set).await.success();
    };
    cluster.create("network").await;
    create("kube-system", "proxy", true).await;
    create("network", "plain", false).await;
    expect(cluster.kubeconfig(), "daemon sets", "passed").await;
    create("network", "agent", true).await;
    let report = expect(cluster.kubeconfig(), "daemon sets", "warning").await.to_string();
    assert!(report.contains("which need the node: network/agent\""), "{report}");
    cluster.patch("network", json!({"labels": {"nsalloc.dev/pods": "off"}})).await;
    expect(cluster.kubeconfig(), "daemon sets", "passed").await;
}
