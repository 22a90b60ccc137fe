//! Requests that come to nothing.

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, api::PostParams};
use serde_json::{Value, json};
use testbed::{Caller, DEFAULT_CONFIG, RANGE, USERS, Values, eventually_eq};

use super::SMALL_POOL;
use crate::{
    SHORT_WINDOW,
    admission::{Guarded, assert_refused, assert_says, manifest, shared},
};

fn shared_claim(name: &str, range: &str) -> Value {
    json!({"name": name, "annotations": {RANGE: range, "nsalloc.dev/shared": "true"}})
}

#[tokio::test]
async fn a_claim_posted_to_the_port_takes_half_the_pool_at_most_and_not_for_long() {
    let guarded = Guarded::with(SMALL_POOL, &[], &[SHORT_WINDOW], 1).await;
    let (cluster, replica, caller) =
        (&guarded.cluster, &guarded.replicas[0], Caller::new(guarded.service.address()));
    let claim =
        async |name, range| caller.pretend_to_create("/namespaces/claim", shared_claim(name, range)).await.1;

    let whole = claim("all", "1000000000/250000").await;
    cluster.allocate("first").await;
    assert_says(&whole, &["\"allowed\":false", "it takes 20 blocks", "nsalloc reassign all --to"]);
    replica.await_metric("nsalloc_limit_reached_total{limit=claim_width}", 1).await;
    let wide = shared(manifest("wide", &Values::new("1000000000/250000", "", "")));
    assert_refused(&guarded.kubectl("create --dry-run=server -f -", &wide).await, &["nsalloc reassign"]);

    replica.await_metric("nsalloc_unconfirmed_blocks", 0).await;
    assert_says(&claim("half", "1000150000/100000").await, &["\"allowed\":true"]);
    cluster.allocate("second").await;
    replica.await_blocks("free", 18).await;
    replica.await_blocks("resting", 0).await;
}

#[tokio::test]
async fn creates_that_are_refused_later_do_not_empty_a_small_pool() {
    let guarded = Guarded::with(SMALL_POOL, &[], &[SHORT_WINDOW], 2).await;
    let (cluster, replica) = (&guarded.cluster, &guarded.replicas[0]);
    cluster.kubectl("create clusterrole creator --verb=create --resource=namespaces", "").await;
    cluster
        .kubectl(&format!("create clusterrolebinding creator --clusterrole=creator --user={}", USERS[0]), "")
        .await;
    let namespaces = Api::<Namespace>::all(cluster.kubeconfig_of(USERS[0]).client().await);
    // The API server checks the label after the mutating webhooks have run.
    let is_invalid = async |index: usize| {
        let mut metadata = json!({"labels": {"team": "not a label"}});
        metadata[if index.is_multiple_of(2) { "name" } else { "generateName" }] = format!("n-{index}").into();
        let namespace = serde_json::from_value(json!({"metadata": metadata})).unwrap();
        matches!(namespaces.create(&PostParams::default(), &namespace).await, Err(kube::Error::Api(status)) if status.code == 422)
    };
    eventually_eq("the binding", true, async || is_invalid(0).await).await;

    for round in 0..3 {
        for index in 0..30 {
            assert!(is_invalid(round * 30 + index).await);
        }
        let free = replica.metric("nsalloc_blocks{state=free}").await;
        assert!(free >= Some(8.0), "the flood has left {free:?} blocks");
        cluster.allocate(&format!("real-{round}")).await;
    }
    replica.await_metric_above("nsalloc_sweeps_total", 0.0).await;
    replica.await_blocks("free", 17).await;
    replica.await_blocks("resting", 0).await;
}

#[tokio::test]
async fn pending_births_crowd_out_neither_the_reconciler_nor_a_restore() {
    let guarded = Guarded::with(DEFAULT_CONFIG, &[], &[], 1).await;
    let (cluster, replica, caller) =
        (&guarded.cluster, &guarded.replicas[0], Caller::new(guarded.service.address()));
    let birth = async |_| {
        assert_eq!(caller.pretend_to_create("/namespaces/birth", json!({"generateName": "n-"})).await.0, 200);
    };
    stream::iter(0..2200).for_each_concurrent(50, birth).await;

    cluster.allocate("real").await;
    cluster.create_with("restored", &Values::block(9000)).await;
    // Both were served before a sweep had made room.
    replica.await_metric("nsalloc_pending_entries{share=births}", 512).await;
    replica.await_metric_above("nsalloc_limit_reached_total{limit=pending_births}", 1000.0).await;
}
