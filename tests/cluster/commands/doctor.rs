//! `doctor`: each part of the installation is broken, and its line fails. `model::assess` tests those of the cluster.

use serde_json::{Value, json};
use testbed::{Cluster, DEFAULT_CONFIG, HOME, Kubeconfig, LEDGER, USERS, eventually};

use super::json_in;
use crate::{
    admission::Guarded,
    volumes::{bind_source, local},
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
    assert_eq!((&stranger["skipped"], &stranger["failed"]), (&json!(24), &json!(0)));

    breaks(cluster, "replicas", run("scale deployment nsalloc --replicas=3")).await;
    breaks(cluster, "versions", run("label --overwrite deployment nsalloc app.kubernetes.io/version=0.0.1"))
        .await;
    breaks(
        cluster,
        "default mode",
        run("annotate --overwrite deployment nsalloc nsalloc.dev/default-mode=fill"),
    )
    .await;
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
async fn it_reads_each_kind_of_object_that_its_checks_of_the_cluster_need() {
    let low_pool = "    default: true\n  - {name: low, uidRange: 100000-100999/1000, mcsOffset: 500000}";
    let config = format!("{DEFAULT_CONFIG}{low_pool}\npods: {{privateStorageClasses: [disks]}}");
    let guarded =
        Guarded::with(&config, &["pods.defaultMode=isolate"], &["--default-pod-mode=isolate"], 1).await;
    let cluster = &guarded.cluster;
    let create = async |object: Value| guarded.kubectl("create -f -", &object).await.success();
    breaks(cluster, "pools", cluster.create_in_pool("legacy", "low")).await;

    expect(cluster.kubeconfig(), "private classes", "failed").await;
    create(json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "disks"}, "provisioner": "ebs.csi.aws.com"})).await;
    expect(cluster.kubeconfig(), "private classes", "passed").await;

    let status = json!({"runtimeHandlers": [{"name": "", "features": {"userNamespaces": true}}]});
    create(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "one"}, "status": status})).await;
    expect(cluster.kubeconfig(), "user namespaces", "passed").await;
    expect(cluster.kubeconfig(), "nodes", "failed").await;

    cluster.create_from(json!({"name": "shop", "labels": {"nsalloc.dev/pods": "enforce"}})).await;
    bind_source(cluster, "one", "shop", local("/share")).await;
    breaks(cluster, "shared volumes", bind_source(cluster, "two", "legacy", local("/share/sub"))).await;

    expect(cluster.kubeconfig(), "daemon sets", "passed").await;
    let labels = json!({"app": "agent"});
    let pod = json!({"hostNetwork": true, "containers": [{"name": "a", "image": "a"}]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    create(
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": spec}),
    )
    .await;
    expect(cluster.kubeconfig(), "daemon sets", "warning").await;
}
