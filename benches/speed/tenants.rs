//! `nsalloc tenants`, from start to exit.

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::PostParams};
use serde_json::json;
use testbed::programs;

use crate::{fresh_cluster, measure, rate};

/// No pod meets a mode, so each is named: that is the most that there can be to keep.
pub async fn with_pods(namespaces: usize, pods: usize) {
    let cluster = fresh_cluster().await;
    let _replica = cluster.run(&[]).await;
    let create_namespace = async |index: usize| {
        let mode = if index.is_multiple_of(2) { "isolate" } else { "off" };
        cluster
            .create_from(json!({"name": format!("n-{index}"), "labels": {"nsalloc.dev/pods": mode}}))
            .await;
    };
    rate(namespaces, create_namespace).await;
    let env: Vec<_> =
        (0..20).map(|index| json!({"name": format!("SETTING_{index}"), "value": "x".repeat(40)})).collect();
    let container =
        |name: &str| json!({"name": name, "image": "app", "env": env, "securityContext": {"runAsUser": 0}});
    let create_pod = async |index: usize| {
        let pod = json!({"metadata": {"name": format!("app-{index}")}, "spec": {"containers": [container("app"), container("proxy")]}});
        let api = Api::<Pod>::namespaced(cluster.client(), &format!("n-{}", index % namespaces));
        api.create(&PostParams::default(), &serde_json::from_value(pod).unwrap()).await.unwrap();
    };
    rate(pods, create_pod).await;
    cluster.all_served().await;
    let measured = measure(cluster.kubeconfig().command(&programs::nsalloc()).args(["tenants", "-o=json"]));
    assert_eq!(measured.output.matches("runAsUser is 0").count(), pods);
    println!(
        "{namespaces} tenants with {pods} pods: {:.1} s, peak {:.0} MiB",
        measured.seconds, measured.peak_mebibytes
    );
}
