//! Choosing a pool, filling it, and getting blocks back.

use serde_json::json;
use testbed::{Cluster, DEFAULT_CONFIG, Values};

use crate::{
    SHORT_WINDOW,
    admission::{Guarded, assert_refused, assert_says, assert_warned, bare, config, with_label},
    running,
    volumes::says,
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
    let first = cluster.allocate("first").await;
    cluster.allocate("second").await;
    cluster.create("waiting").await;
    cluster.await_problem("waiting", "PoolFull", &["\"tiny\" is full"]).await;
    replica.await_metric("nsalloc_namespaces_waiting", 1).await;
    replica.await_metric_above("nsalloc_longest_wait_seconds", 0.0).await;

    cluster.delete("first").await;
    replica.await_blocks("resting", 1).await;
    cluster.await_problem("waiting", "PoolFull", &["come free from"]).await;
    assert_eq!(cluster.values("waiting").await, Values::default());
    // Soon, but not yet: nothing but the end of the rest sets the work going.
    cluster.set_config(&config("6s")).await;
    assert_eq!(cluster.served("waiting").await, first);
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

#[tokio::test]
async fn a_closed_pool_keeps_its_holders_takes_restores_gives_nothing_and_can_be_removed_when_empty() {
    let old = "{name: old, uidRange: 1000500000-1000519999/10000, firstOffset: 0, mcsOffset: 250";
    let new = "{name: new, uidRange: 1000000000-1000199999/10000, firstOffset: 0, default: true}";
    let pools = |old: &str| format!("pools: [{old}{new}]\nquarantine: 1s");
    let guarded = Guarded::with(&pools(&format!("{old}}}, ")), &[], &[SHORT_WINDOW], 2).await;
    let (cluster, replica) = (&guarded.cluster, &guarded.replicas[0]);
    // A webhook may hold only half of the free blocks. The second name can thus be born bare, and be overtaken.
    for name in ["stays", "leaves"] {
        cluster.create_in_pool(name, "old").await;
        cluster.served(name).await;
    }
    cluster.create_in_pool("waits", "old").await;
    cluster.await_problem("waits", "PoolFull", &["pool \"old\" is full"]).await;
    says(cluster, &["doctor"], 1, &["failed   pools: ", "closed: true"]).await;

    cluster.set_config(&pools(&format!("{old}, closed: true}}, "))).await;
    cluster.await_problem("waits", "NoPool", &["pool \"old\" is closed", "one of: new"]).await;
    for replica in &guarded.replicas {
        replica.await_metric("nsalloc_pool_closed{pool=old}", 1).await;
    }
    says(cluster, &["doctor"], 1, &["passed   pools: "]).await;
    says(cluster, &["status"], 0, &["closed"]).await;
    let named = with_label(bare("late"), "nsalloc.dev/pool", "old");
    assert_refused(&guarded.kubectl("create -f -", &named).await, &["pool \"old\" is closed"]);

    cluster.delete("leaves").await;
    replica.await_metric("nsalloc_blocks{pool=old,state=set_aside}", 1).await;
    assert_eq!(cluster.values("waits").await, Values::default());
    let mut backup = named;
    backup["metadata"]["annotations"] = json!(Values::block(51).annotations());
    assert_eq!(guarded.kubectl("create -f -", &backup).await.stderr, "");
    assert_eq!(cluster.values("stays").await, Values::block(50));

    assert_refused(&guarded.kubectl("replace -f -", &config(&pools(""))).await, &["cannot be removed"]);
    cluster.kubectl("label namespaces --selector nsalloc.dev/pool=old nsalloc.dev/pool-", "").await;
    for name in ["stays", "late"] {
        cluster.kubeconfig().nsalloc(&["reassign", name, "--yes"]).await.success();
    }
    for replica in &guarded.replicas {
        replica.await_metric("nsalloc_blocks{pool=old,state=set_aside}", 2).await;
    }
    guarded.kubectl("replace -f -", &config(&pools(""))).await.success();
    cluster.all_served().await;
}

#[tokio::test]
async fn config_check_says_what_a_change_would_do_to_migrated_namespaces_before_the_install_too() {
    let cluster = Cluster::start(testbed::Options::default()).await;
    for offset in 0..280 {
        cluster.create_with(&format!("old-{offset}"), &Values::block(offset)).await;
    }
    let check = async |pool: &str, args: &[&str]| {
        let (line, text) =
            ([&["config", "check", "-"], args].concat(), format!("pools: [{{name: own, {pool}}}]"));
        cluster.kubeconfig().nsalloc_reading(&line, text.as_bytes()).await.success()
    };
    let crowded = "uidRange: 600000000-603999999/10000";
    assert_says(
        &check(crowded, &[]).await,
        &["levels alone hold 280 blocks", "mcsOffset 261586 avoids them"],
    );
    let report: serde_json::Value = serde_json::from_str(&check(crowded, &["-o", "json"]).await).unwrap();
    assert_eq!((&report["pools"][0]["capacity"], &report["pools"][0]["free"]), (&json!(400), &json!(120)));

    let clear = format!("{crowded}, mcsOffset: 261586");
    assert!(!check(&clear, &[]).await.contains("warning"));
    cluster.install(testbed::HOME, Some(&format!("pools: [{{name: own, {clear}}}]"))).await;
    cluster.run(&[]).await.await_blocks("taken", 5).await;
    let mistyped = check(&clear.replace("603999999", "1003999999"), &[]).await;
    assert_says(
        &mistyped,
        &["newly cover the IDs of 280 namespaces, and cannot be shrunk past them again: old-0, "],
    );
}
