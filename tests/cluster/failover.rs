//! Replicas and API servers that die, stall and hand over.

use testbed::{Cluster, DEFAULT_CONFIG, Doomed, SHORT_LEASE, Signal, Values, eventually, leader_after_a_jam};

use crate::{SHORT_WINDOW, assert_distinct, assert_unchanged, running};

#[tokio::test]
async fn two_replicas_killed_again_and_again_in_a_backlog_leave_no_duplicate_and_change_no_value() {
    let cluster = Cluster::installed(DEFAULT_CONFIG).await;
    cluster.create_many("backlog", 300).await;
    let mut pair =
        [Doomed::start(&cluster, 1, SHORT_WINDOW).await, Doomed::start(&cluster, 40, SHORT_WINDOW).await];
    let mut seen = cluster.all_values().await;
    for writes in [3, 25, 8, 33, 2, 17, 12, 20] {
        let spent =
            eventually("a replica to write", async || pair.iter().position(Doomed::is_spent).ok_or(())).await;
        pair[spent].replica.signal(Signal::Kill);
        pair[spent] = Doomed::start(&cluster, writes, SHORT_WINDOW).await;

        let now = cluster.all_values().await;
        assert!(now.values().any(|values| !values.is_complete()), "the backlog ran out");
        assert_distinct(&now);
        assert_unchanged(&seen, &now);
        seen = now;
    }
    drop(pair);

    let survivor = cluster.run(&[SHORT_WINDOW]).await;
    let all = cluster.all_served().await;
    assert_distinct(&all);
    assert_unchanged(&seen, &all);
    // What the dead had reserved does not stay taken.
    survivor.await_blocks("taken", 305).await;
}

#[tokio::test]
async fn work_that_waits_for_a_pending_entry_goes_on_as_soon_as_there_is_room() {
    let cluster = Cluster::installed(DEFAULT_CONFIG).await;
    cluster.create_many("backlog", 1100).await;
    // No timer retries a namespace that the ledger has refused, so only the sweep can set this work going.
    let leader = leader_after_a_jam(&cluster, "--window=18s").await;
    leader.await_metric_above("nsalloc_sweeps_total", 0.0).await;
    assert_distinct(&cluster.all_served().await);
}

#[tokio::test]
async fn on_sigterm_the_lease_is_handed_over_at_once() {
    // Longer than any wait, so that expiry cannot pass for a handover.
    let lease = ["--lease-duration=10m"];
    let (cluster, leader) = running(DEFAULT_CONFIG, &lease).await;
    let standby = cluster.run(&lease).await;
    assert_eq!(cluster.allocate("before").await, Values::block(5));
    leader.await_metric("nsalloc_leader", 1).await;
    standby.await_metric("nsalloc_leader", 0).await;

    leader.stop().await;
    standby.await_metric("nsalloc_leader", 1).await;
    assert_eq!(cluster.allocate("after").await, Values::block(6));
    cluster.strip("before").await;
    assert_eq!(cluster.served("before").await, Values::block(5));
}

#[tokio::test]
async fn a_leader_that_wakes_up_deposed_makes_no_duplicate() {
    let (cluster, sleeper) = running(DEFAULT_CONFIG, &[SHORT_LEASE]).await;
    let successor = cluster.run(&[]).await;
    sleeper.signal(Signal::Stop);
    cluster.create_many("during", 20).await;
    let before = cluster.all_served().await;

    // It wakes with an old ledger, and with twenty namespaces in its watch that look bare.
    sleeper.signal(Signal::Cont);
    cluster.create_many("after", 20).await;
    let all = cluster.all_served().await;
    assert_distinct(&all);
    assert_unchanged(&before, &all);
    sleeper.await_metric("nsalloc_leader", 0).await;
    successor.await_metric("nsalloc_leader", 1).await;
}

#[tokio::test]
async fn a_restart_of_the_api_server_is_outlived() {
    let (mut cluster, replica) = running(DEFAULT_CONFIG, &[]).await;
    let before = cluster.allocate("before").await;
    cluster.restart_api_server().await;
    cluster.strip("before").await;
    assert_eq!(cluster.allocate("after").await, Values::block(6));
    assert_eq!(cluster.served("before").await, before);
    replica.await_answer("/readyz", 200, &[]).await;
}
