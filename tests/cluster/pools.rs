//! Choosing a pool, filling it, and getting blocks back.

use std::time::{Duration, Instant};

use serde_json::json;
use testbed::{Cluster, DEFAULT_CONFIG, Values};

use crate::{
    SHORT_WINDOW,
    admission::{Guarded, assert_refused, assert_warned, config},
    running,
};

#[tokio::test]
async fn a_namespace_uses_the_pool_that_it_names_or_is_told_the_choices() {
    let pools = |is_default| {
        format!(
            "pools:
  - {{name: high, uidRange: 1000000000-1999999999/10000, firstOffset: 0, default: {is_default}}}
  - {{name: low, uidRange: 100000-199999/1000, mcsOffset: 500000, firstOffset: 10}}"
        )
    };
    let cluster = Cluster::installed(&pools(false)).await;
    let replica = cluster.run(&[]).await;
    cluster.await_problem("default", "NoPool", &["none is the default", "high, low"]).await;
    replica.await_metric("nsalloc_namespaces_waiting", 5).await;

    cluster.create_in_pool("legacy", "low").await;
    assert_eq!(cluster.served("legacy").await, Values::new("110000/1000", "110000/1000", "s0:c1000,c550"));
    replica.await_metric("nsalloc_blocks{pool=low,state=set_aside}", 10).await;
    cluster.create_with("restored", &Values::new("100000/1000", "", "")).await;
    assert_eq!(cluster.served("restored").await.level, "s0:c1000,c500");
    replica.await_metric("nsalloc_blocks{pool=low,state=set_aside}", 9).await;

    cluster.create_in_pool("typo", "lwo").await;
    cluster.await_problem("typo", "NoPool", &["\"lwo\"", "high, low"]).await;
    assert_eq!(cluster.values("default").await, Values::default());

    cluster.set_config(&pools(true)).await;
    replica.await_metric("nsalloc_blocks{pool=high,state=taken}", 5).await;
    replica.await_metric("nsalloc_namespaces_waiting", 1).await;
    assert_eq!(cluster.values("typo").await, Values::default());
    cluster.patch("typo", json!({"labels": {"nsalloc.dev/pool": "low"}})).await;
    assert_eq!(cluster.all_served().await["typo"].range, "111000/1000");
}

#[tokio::test]
async fn a_full_pool_serves_those_who_wait_once_a_block_has_rested() {
    let config = |quarantine| {
        format!(
            "pools: [{{name: tiny, uidRange: 1000000000-1000069999/10000, firstOffset: 0}}]\nquarantine: {quarantine}"
        )
    };
    let (cluster, replica) = running(&config("1h"), &[SHORT_WINDOW]).await;
    let (first, second) = (cluster.allocate("first").await, cluster.allocate("second").await);
    cluster.create("waiting").await;
    cluster.await_problem("waiting", "PoolFull", &["\"tiny\" is full"]).await;
    replica.await_metric("nsalloc_namespaces_waiting", 1).await;
    replica.await_metric_above("nsalloc_longest_wait_seconds", 0.0).await;

    cluster.delete("first").await;
    replica.await_blocks("resting", 1).await;
    cluster.await_problem("waiting", "PoolFull", &["come free from"]).await;
    assert_eq!(cluster.values("waiting").await, Values::default());
    cluster.set_config(&config("8s")).await;
    assert_eq!(cluster.served("waiting").await, first);

    let deleted = Instant::now();
    cluster.delete("second").await;
    assert_eq!(cluster.allocate("next").await, second);
    assert!(deleted.elapsed() >= Duration::from_secs(3 + 8), "reused after {:?}", deleted.elapsed());
    replica.await_metric("nsalloc_namespaces_waiting", 0).await;
}

#[tokio::test]
async fn a_terminating_namespace_gets_nothing_and_holds_its_block_until_it_is_gone() {
    let cluster = Cluster::installed(DEFAULT_CONFIG).await;
    cluster.create("stillborn").await;
    cluster.begin_deleting("stillborn").await;
    let replica = cluster.run(&[SHORT_WINDOW]).await;
    let leaving = cluster.allocate("leaving").await;
    cluster.allocate("gone").await;
    replica.await_blocks("taken", 7).await;

    // The sweep that releases the second has passed over the first.
    cluster.begin_deleting("leaving").await;
    cluster.delete("gone").await;
    replica.await_blocks("resting", 1).await;
    replica.await_blocks("taken", 6).await;
    replica.await_metric_above("nsalloc_sweeps_total", 0.0).await;
    assert_eq!(cluster.values("stillborn").await, Values::default());

    cluster.finalize("leaving").await;
    replica.await_blocks("resting", 2).await;

    // A restore takes its block out of quarantine.
    cluster.create_with("restored", &leaving).await;
    replica.await_blocks("resting", 1).await;
    replica.await_blocks("taken", 6).await;
}

#[tokio::test]
async fn a_second_pool_is_added_by_following_each_message() {
    let guarded = Guarded::with("pools: [{name: main, uidRange: 1000-1049/10}]", &[], &[], 1).await;
    let cluster = &guarded.cluster;
    cluster.create_in_pool("waiting", "main").await;
    cluster.await_problem("waiting", "PoolFull", &["set the label nsalloc.dev/pool to another pool"]).await;

    let write = async |main: &str, more: &str| {
        let text = format!("pools: [{{name: main, {main}}}, {{name: more, uidRange: 5000-5099/10, {more}}}]");
        guarded.kubectl("replace -f -", &config(&text)).await
    };
    assert_refused(&write("uidRange: 1000-1049/10", "").await, &["use mcsOffset 261875"]);
    assert_refused(
        &write("uidRange: 1000-1049/10", "mcsOffset: 261875").await,
        &["\"main\"", "default: true"],
    );
    write("uidRange: 1000-1049/10, default: true", "mcsOffset: 261875").await.success();
    cluster.kubectl("label namespace waiting --overwrite nsalloc.dev/pool=more", "").await;
    assert!(cluster.served("waiting").await.range.starts_with("50"));

    // The suggested offset has left the first pool room to grow.
    write("uidRange: 1000-4999/10, default: true", "mcsOffset: 261875").await.success();
    cluster.allocate("next").await;

    assert_warned(
        &write("uidRange: 1000-4999/10", "mcsOffset: 261875").await,
        &["no pool has default: true"],
    );
}
