//! An API server that is away, busy, or silent.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::PostParams};
use serde_json::json;
use testbed::{Action, Cluster, DEFAULT_CONFIG, Proxy, Request, Values, eventually, eventually_eq};

use crate::admission::{Guarded, assert_refused, assert_says, manifest};

async fn open_shop(cluster: &Cluster, values: &Values) {
    let metadata = json!({"name": "shop", "labels": {"nsalloc.dev/pods": "enforce"}, "annotations": values.annotations()});
    cluster.create_from(metadata).await;
}

/// The range that starts at the UID that a pod in `shop` gets.
async fn range_of_a_pod(cluster: &Cluster) -> Result<String, kube::Error> {
    let pod = json!({"metadata": {"name": "app"}, "spec": {"containers": [{"name": "app", "image": "app"}]}});
    let (pods, dry_run) = (
        Api::<Pod>::namespaced(cluster.client(), "shop"),
        PostParams { dry_run: true, ..PostParams::default() },
    );
    let pod = pods.create(&dry_run, &serde_json::from_value(pod).unwrap()).await?;
    Ok(format!("{}/10000", pod.spec.unwrap().security_context.unwrap().run_as_user.unwrap_or_default()))
}

#[tokio::test]
async fn when_the_connections_go_silent_no_pod_gets_a_deleted_tenants_uid_and_the_replica_recovers() {
    let (guarded, proxy) = Guarded::proxied().await;
    let (cluster, old, new) = (&guarded.cluster, Values::block(50), Values::block(51));
    open_shop(cluster, &old).await;
    eventually_eq("a pod's range", Some(old.range.clone()), async || range_of_a_pod(cluster).await.ok())
        .await;

    proxy.silence_connections();
    proxy.hook(|_| std::future::pending());
    cluster.delete("shop").await;
    // Past the claim webhook, which could not reach the ledger now.
    let as_nsalloc =
        "create --as=system:serviceaccount:nsalloc-system:nsalloc --as-group=system:masters -f -";
    let metadata =
        json!({"name": "shop", "labels": {"nsalloc.dev/pods": "enforce"}, "annotations": new.annotations()});
    cluster
        .kubectl(
            as_nsalloc,
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}).to_string(),
        )
        .await;

    // It can learn of the new tenant in no way, so it must stop trusting what it knows.
    eventually("a pod to be refused", async || match range_of_a_pod(cluster).await {
        Err(error) if error.to_string().contains("nsalloc cannot decide") => Ok(()),
        other => Err(other),
    })
    .await;
    proxy.hook(async |_| Action::Pass);
    let next = eventually("a pod to be admitted", async || range_of_a_pod(cluster).await).await;
    assert_eq!(next, new.range);
    // The reconciler takes this block when the watch shows it.
    guarded.replicas[0].await_blocks("taken", 7).await;
    cluster.allocate("next").await;
    guarded.replicas[0].await_log("so nsalloc reconnects").await;
}

#[tokio::test]
async fn pods_are_admitted_and_the_replica_stays_ready_through_a_new_list() {
    let (guarded, proxy) = Guarded::proxied().await;
    let (cluster, values) = (&guarded.cluster, Values::block(50));
    open_shop(cluster, &values).await;
    let lists = proxy.count(Request::lists_namespaces);
    proxy.hook(|request| async move {
        if request.lists_namespaces() {
            std::future::pending::<()>().await;
        }
        if request.watches_namespaces() { Action::Expire } else { Action::Pass }
    });
    proxy.cut_watches();
    eventually_eq("a new list", true, async || proxy.count(Request::lists_namespaces) > lists).await;

    assert_eq!(range_of_a_pod(cluster).await.unwrap(), values.range);
    assert_eq!(guarded.replicas[0].get("/readyz").await.unwrap().0, 200);
}

#[tokio::test]
async fn a_replica_waits_for_an_api_server_that_is_away_or_busy() {
    let mut cluster = Cluster::installed(DEFAULT_CONFIG).await;
    cluster.stop_api_server();
    let replica = cluster.spawn(&[]);
    replica.await_answer("/readyz", 503, &["cannot reach the API server at https://127.0.0.1"]).await;
    replica.await_answer("/healthz", 200, &[]).await;
    cluster.restart_api_server().await;
    replica.ready().await.stop().await;

    let proxy = Proxy::start(&cluster).await;
    let requests = AtomicUsize::new(0);
    proxy.hook(move |_| {
        let is_busy = requests.fetch_add(1, Ordering::Relaxed).is_multiple_of(20);
        async move { if is_busy { Action::Answer(429) } else { Action::Pass } }
    });
    for _ in 0..20 {
        proxy.spawn(&[]).ready().await.stop().await;
    }
}

#[tokio::test]
async fn a_request_that_fails_because_the_api_server_is_slow_is_told_so() {
    let (guarded, proxy) = Guarded::proxied().await;
    open_shop(&guarded.cluster, &Values::block(50)).await;
    proxy.hook(
        async |request| {
            if request.is_watch { Action::Pass } else { Action::DelayReply(Duration::from_secs(4)) }
        },
    );
    let refused = range_of_a_pod(&guarded.cluster).await.unwrap_err().to_string();
    assert_says(&refused, &["nsalloc cannot decide", "the API server took over 3s to answer"]);
    let restore = guarded.kubectl("create -f -", &manifest("restored", &Values::block(60))).await;
    assert_refused(&restore, &["within 8s; the API server may be slow"]);
}
