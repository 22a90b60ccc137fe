//! What a namespace gets, by what it has.

use kube::ResourceExt;
use serde_json::json;
use testbed::{Cluster, DEFAULT_CONFIG, GROUPS, LEVEL, RANGE, Values};

use crate::{assert_distinct, proxied, running};

#[tokio::test]
async fn a_bare_namespace_gets_openshifts_values() {
    let (cluster, replica) = running(DEFAULT_CONFIG, &[]).await;
    let first = cluster.all_values().await;
    for offset in 0..5 {
        assert!(first.values().any(|values| *values == Values::block(offset)), "{offset} in {first:?}");
    }
    assert_eq!(
        cluster.allocate("shop").await,
        Values::new("1000050000/10000", "1000050000/10000", "s0:c7,c4")
    );

    cluster.create_from(json!({"name": "bank", "annotations": {"owner": "alice"}})).await;
    assert_eq!(cluster.served("bank").await, Values::new("1000060000/10000", "1000060000/10000", "s0:c8,c2"));
    let bank = cluster.get("bank").await;
    assert_eq!(bank.annotations().keys().collect::<Vec<_>>(), [LEVEL, GROUPS, RANGE, "owner"]);

    replica.await_answer("/healthz", 200, &[]).await;
    for (selector, expected) in [
        ("nsalloc_blocks{pool=default,state=taken}", 7),
        ("nsalloc_blocks{pool=default,state=free}", 99_993),
        ("nsalloc_blocks{pool=default,state=resting}", 0),
        ("nsalloc_allocation_duration_seconds_count", 7),
        ("nsalloc_namespaces_waiting", 0),
        ("nsalloc_conflicts", 0),
        ("nsalloc_leader", 1),
        (concat!("nsalloc_build_info{version=", env!("CARGO_PKG_VERSION"), "}"), 1),
        ("nsalloc_config_in_force", 1),
    ] {
        replica.await_metric(selector, expected).await;
    }
    assert_eq!(cluster.events("default").await, [], "a routine success makes no Event");
}

#[tokio::test]
async fn missing_keys_are_filled_and_present_ones_are_kept() {
    let cluster = Cluster::installed(DEFAULT_CONFIG).await;
    let brought = [
        ("level-only", Values::new("", "", "s0:c900,c1,c0")),
        ("groups-only", Values::new("", "6000/1,1000090000/10000", "")),
        ("exact-block", Values::new("1000200000/10000", "", "")),
        ("half-a-block", Values::new("1000300000/5000", "", "")),
        ("level-is-taken", Values::new("1000210000/10000", "", "")),
        ("has-that-level", Values::new("7/1", "7/1", &Values::block(21).level)),
        ("outside", Values::new("1000/1000", "3000/1000", "")),
        ("oldest-spelling", Values::new("1000010000-1000019999", "", "c3,c2")),
        ("space-before", Values::new(" 5000/1", "10/5, 20/5", "")),
        ("space-after", Values::new("5001/1 ", "", "")),
    ];
    for (name, values) in &brought {
        cluster.create_with(name, values).await;
    }
    let _replica = cluster.run(&[]).await;
    let all = cluster.all_served().await;

    for (name, values) in &brought {
        for (key, value) in values.annotations() {
            assert_eq!(all[*name].annotations()[key], value, "{name}");
        }
    }
    assert_distinct(&all);
    assert_eq!(all["exact-block"], Values::block(20));
    assert_eq!(all["half-a-block"].groups, "1000300000/5000");
    assert_eq!(all["level-is-taken"].groups, "1000210000/10000");
    assert_eq!(all["oldest-spelling"].groups, "1000010000/10000");
    assert_eq!(all["space-after"].groups, "5001/1");
    assert_eq!(all["level-only"].groups, all["level-only"].range);
    // A first ledger picks past the highest held block.
    for name in ["level-only", "groups-only", "default"] {
        assert!(all[name].range > Values::block(30).range, "{name}: {:?}", all[name]);
    }
    assert_eq!(cluster.events("default").await, []);

    cluster.create_with("same-level", &Values::new("8/1", "8/1", "s0:c2,c3")).await;
    cluster.await_problem("same-level", "Conflict", &["\"oldest-spelling\""]).await;
}

#[tokio::test]
async fn blocks_that_a_namespace_brings_are_never_given_to_another() {
    let (cluster, replica) = running(DEFAULT_CONFIG, &[]).await;
    cluster.create_with("restored", &Values::new("1000070000/10000", "", "")).await;
    cluster.create_with("by-groups", &Values::new("1/1", "6000/1,1000090000/10000", "s0:c900,c1,c0")).await;
    cluster.create_with("by-level", &Values::new("2/1", "2/1", &Values::block(11).level)).await;
    cluster
        .create_with("astride", &Values::new("1000425000/10000", "1000425000/10000", "s0:c900,c2,c0"))
        .await;
    assert_eq!(cluster.served("restored").await.level, "s0:c8,c7");
    replica.await_blocks("taken", 10).await;

    cluster.create_many("later", 45).await;
    let all = cluster.all_served().await;
    let mut given: Vec<_> = (0..45).map(|index| all[&format!("later-{index}")].clone()).collect();
    given.sort_by(|a, b| a.range.cmp(&b.range));
    let free = (5..55).filter(|offset| ![7, 9, 11, 42, 43].contains(offset));
    assert_eq!(given, free.map(Values::block).collect::<Vec<_>>());
}

#[tokio::test]
async fn stripped_values_come_back_the_same_and_ever_later_if_they_keep_being_stripped() {
    let (cluster, replica) = running(DEFAULT_CONFIG, &[]).await;
    let values = cluster.allocate("synced").await;
    for key in [RANGE, GROUPS, LEVEL] {
        cluster.patch("synced", json!({"annotations": {key: null}})).await;
        assert_eq!(cluster.served("synced").await, values);
    }
    assert_eq!(cluster.events("default").await, []);

    for _ in 0..9 {
        cluster.strip("synced").await;
        assert_eq!(cluster.served("synced").await, values);
    }
    cluster.await_problem("synced", "WriteFailed", &["removed again", "a controller that syncs"]).await;
    replica.await_metric("nsalloc_problems", 0).await;
    assert_eq!(cluster.events("default").await.len(), 1);
    assert_eq!(cluster.allocate("next").await, Values::block(6));
    replica.await_blocks("taken", 7).await;
}

#[tokio::test]
async fn a_manifest_that_pins_its_values_is_never_written_to() {
    let (cluster, proxy, replica) = proxied(&[]).await;
    for (name, offset, apply) in [("client", 50, "apply -f -"), ("server", 51, "apply --server-side -f -")] {
        let values = Values::block(offset);
        for round in 0..3 {
            let labels = json!({"round": round.to_string()});
            let metadata = json!({"name": name, "labels": labels, "annotations": values.annotations()});
            let manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
            cluster.kubectl(apply, &manifest.to_string()).await;
        }
        assert_eq!(cluster.values(name).await, values);
    }
    // Once a later namespace is served, nsalloc has seen these.
    cluster.allocate("later").await;
    replica.await_blocks("taken", 8).await;
    assert_eq!(["client", "server", "later"].map(|name| proxy.patches_of(name)), [0, 0, 1]);
    assert_eq!(cluster.events("default").await, []);
}

#[tokio::test]
async fn a_namespace_created_again_under_its_name_is_a_new_one() {
    let (cluster, replica) = running(DEFAULT_CONFIG, &[]).await;
    assert_eq!(cluster.allocate("shop").await, Values::block(5));
    cluster.delete("shop").await;
    assert_eq!(cluster.allocate("shop").await, Values::block(6));

    replica.stop().await;
    cluster.delete("shop").await;
    cluster.create("shop").await;
    let _replica = cluster.run(&[]).await;
    assert_eq!(cluster.served("shop").await, Values::block(7));
}
