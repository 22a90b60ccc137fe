//! Many namespaces at once. `make bench ONLY=scale` has the figures.

use futures::{StreamExt, stream};
use serde_json::json;
use testbed::{DEFAULT_CONFIG, Request, Values};

use crate::{FLOOD, admission::Guarded, running};

#[tokio::test]
async fn a_restore_lists_no_namespaces_and_leaves_no_pending_entry() {
    let (guarded, proxy) = Guarded::proxied().await;
    let (cluster, replica) = (&guarded.cluster, &guarded.replicas[0]);
    let values = cluster.allocate("shop").await;
    cluster.delete("shop").await;

    let lists = || proxy.count(Request::lists_namespaces);
    let (lists_before, sweeps) = (lists(), replica.metric("nsalloc_sweeps_total").await);
    cluster.create_with("shop", &values).await;
    assert_eq!(lists(), lists_before);
    replica.await_metric("nsalloc_pending_entries", 0).await;
    assert_eq!(replica.metric("nsalloc_sweeps_total").await, sweeps, "a sweep ended the entry");
}

#[tokio::test]
async fn fifteen_hundred_namespaces_are_deleted_and_restored_in_parallel() {
    let _alone = FLOOD.lock().await;
    let guarded = Guarded::start(2).await;
    let cluster = &guarded.cluster;
    cluster.create_many("n", 1500).await;
    let before = cluster.all_served().await;
    let tenants = || stream::iter(before.iter().filter(|(name, _)| name.starts_with("n-")));
    tenants().for_each_concurrent(32, async |(name, _)| cluster.delete(name).await).await;
    tenants().for_each_concurrent(100, async |(name, values)| cluster.create_with(name, values).await).await;
    assert_eq!(cluster.all_values().await, before);
}

#[tokio::test]
async fn a_crowd_with_one_range_is_reported_and_marked_shared_while_others_are_served() {
    const CROWD: u32 = 1000;
    let (cluster, replica) = running(DEFAULT_CONFIG, &[]).await;
    let guide = Values::new("1000/1", "", "");
    let create = async |index| cluster.create_with(&format!("n-{index}"), &guide).await;
    stream::iter(0..CROWD).for_each_concurrent(16, create).await;
    replica.await_metric("nsalloc_conflicts", CROWD).await;

    // One side of each pair is enough, so the last needs no mark.
    for index in 1..CROWD {
        cluster.patch(&format!("n-{index}"), json!({"annotations": {"nsalloc.dev/shared": "true"}})).await;
        if index % 250 == 0 {
            cluster.allocate(&format!("other-{index}")).await;
        }
    }
    replica.await_metric("nsalloc_conflicts", 0).await;
    cluster.all_served().await;
}
