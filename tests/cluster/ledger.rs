//! The ledger: shared writes, and what happens when it is lost.

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use testbed::{Cluster, DEFAULT_CONFIG, LEDGER, Proxy, Request, Values};

use crate::{SHORT_WINDOW, assert_distinct, assert_unchanged, running};

const SWEEPS: &str = "nsalloc_sweeps_total";

async fn edit_ledger(cluster: &Cluster, patch: Value) -> Option<String> {
    let edited = cluster.config_maps().patch(LEDGER, &PatchParams::default(), &Patch::Merge(patch)).await;
    edited.unwrap().metadata.resource_version
}

#[tokio::test]
async fn a_backlog_shares_its_ledger_writes() {
    let cluster = Cluster::installed(DEFAULT_CONFIG).await;
    cluster.create_many("backlog", 195).await;
    let proxy = Proxy::start(&cluster).await;
    let replica = proxy.spawn(&[]).ready().await;
    assert_distinct(&cluster.all_served().await);
    replica.await_blocks("taken", 200).await;
    replica.await_metric_above("nsalloc_ledger_writes_total", 0.0).await;
    let writes = proxy.count(Request::writes_ledger);
    assert!((1..100).contains(&writes), "{writes} ledger writes for 200 namespaces");
    assert_eq!(proxy.count(|request| request.patched_namespace().is_some()), 200);
}

#[tokio::test]
async fn a_deleted_or_damaged_ledger_is_rebuilt_and_its_resting_blocks_still_rest() {
    let (cluster, replica) = running(DEFAULT_CONFIG, &[SHORT_WINDOW]).await;
    let before = cluster.all_values().await;
    cluster.allocate("gone").await;
    cluster.delete("gone").await;
    replica.await_blocks("resting", 1).await;

    let sweeps = replica.metric(SWEEPS).await;
    cluster.delete_config_map(LEDGER).await;
    cluster.await_warning("LedgerLost", &[]).await;
    assert_eq!(cluster.allocate("after-deletion").await, Values::block(6));
    assert!(
        replica.metric(SWEEPS).await > sweeps,
        "it picked before it had outwaited the lost ledger's writes"
    );

    let damage = [json!({"data": {"state.json": "{"}}), json!({"binaryData": {"taken": "AAAA"}})];
    for (offset, patch) in (7..).zip(damage) {
        edit_ledger(&cluster, patch).await;
        assert_eq!(cluster.allocate(&format!("after-damage-{offset}")).await, Values::block(offset));
    }
    replica.await_blocks("resting", 1).await;
    replica.await_blocks("taken", 8).await;
    assert_unchanged(&before, &cluster.all_values().await);
}

#[tokio::test]
async fn a_ledger_lost_while_nothing_runs_is_rebuilt_from_the_namespaces() {
    let (cluster, replica) = running(DEFAULT_CONFIG, &[]).await;
    cluster.create_with("high", &Values::block(30)).await;
    replica.stop().await;
    cluster.delete_config_map(LEDGER).await;

    let replica = cluster.spawn(&[SHORT_WINDOW]);
    assert_eq!(cluster.allocate("next").await, Values::block(31));
    assert!(
        replica.metric(SWEEPS).await > Some(0.0),
        "it picked before it had outwaited the lost ledger's writes"
    );
    replica.await_blocks("taken", 7).await;
}

#[tokio::test]
async fn a_ledger_in_a_newer_format_is_never_overwritten() {
    let (cluster, replica) = running(DEFAULT_CONFIG, &[SHORT_WINDOW]).await;
    let version = edit_ledger(&cluster, json!({"data": {"format": "99"}})).await;
    cluster.await_warning("LedgerUnreadable", &["99"]).await;
    cluster.create("waiting").await;
    replica.stop().await;

    let replica = cluster.spawn(&[SHORT_WINDOW]);
    replica.await_log("format 99").await;
    replica.await_answer("/readyz", 503, &[]).await;
    assert_eq!(cluster.config_maps().get(LEDGER).await.unwrap().metadata.resource_version, version);
    assert_eq!(cluster.values("waiting").await, Values::default());

    edit_ledger(&cluster, json!({"data": {"format": "1"}})).await;
    assert_eq!(cluster.served("waiting").await, Values::block(5));
}
