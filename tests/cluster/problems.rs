//! What nsalloc cannot mend it leaves alone and reports.

use serde_json::json;
use testbed::{DEFAULT_CONFIG, GROUPS, LEVEL, RANGE, Values};

use crate::{proxied, running, volumes::says};

#[tokio::test]
async fn a_bad_annotation_is_reported_with_its_cause_and_stops_nothing_else() {
    let (cluster, proxy, replica) = proxied(&[]).await;
    let cases = [
        (RANGE, "", "empty"),
        (RANGE, "1000", "START/SIZE"),
        (RANGE, "0/0", "size is 0"),
        (RANGE, "2000-1000", "ends before it starts"),
        (RANGE, "4294967295/2", "past the highest ID"),
        (RANGE, "1000/1,2000/1", "comma"),
        (RANGE, "1,000/10", "comma"),
        (GROUPS, "ten/5", "not a whole number"),
        (LEVEL, "s0:cat", "does not parse"),
    ];
    for (index, (key, text, cause)) in cases.into_iter().enumerate() {
        let name = format!("bad-{index}");
        cluster.create_from(json!({"name": name, "annotations": {key: text}})).await;
        cluster.await_problem(&name, "MalformedValue", &[key, &format!("{text:?}"), cause]).await;
    }
    replica.await_metric("nsalloc_problems{reason=MalformedValue}", 9).await;

    cluster.annotate("default", &Values::new("0/10000", "", "")).await;
    cluster.await_problem("default", "IncludesRoot", &["0/10000", "root"]).await;

    assert_eq!(cluster.allocate("good").await, Values::block(5));
    assert_eq!(cluster.values("default").await.range, "0/10000");
    assert_eq!(
        proxy.count(|request| request.patched_namespace().is_some_and(|name| name.starts_with("bad-"))),
        0
    );

    cluster.strip("bad-1").await;
    assert_eq!(cluster.served("bad-1").await, Values::block(6));
    replica.await_metric("nsalloc_problems{reason=MalformedValue}", 8).await;
}

#[tokio::test]
async fn an_overlap_is_reported_on_both_sides_until_one_is_marked_shared() {
    let (cluster, replica) = running(DEFAULT_CONFIG, &[]).await;
    let neighbours = [("block-50", Values::block(50)), ("block-51", Values::block(51))];
    let nfs = [("nfs-a", Values::new("1/1", "6000/1", "")), ("nfs-b", Values::new("2/1", "6000/1", ""))];
    for (name, values) in neighbours.iter().chain(&nfs) {
        cluster.create_with(name, values).await;
    }
    cluster.all_served().await;

    let astride = Values::new("1000425000/10000", "", "");
    cluster.create_with("shop", &Values::block(42)).await;
    cluster.create_with("astride", &astride).await;
    cluster
        .await_problem("astride", "Conflict", &["1000425000/10000 overlaps \"shop\"", "nsalloc.dev/shared"])
        .await;
    cluster.await_problem("shop", "Conflict", &["1000420000/10000 overlaps \"astride\""]).await;
    replica.await_metric("nsalloc_conflicts", 2).await;
    // The first five, two neighbours, two for their levels, and offsets 42 and 43.
    replica.await_blocks("taken", 11).await;

    let guide = Values::new("1000/1", "", "");
    cluster.create_with("guide-a", &guide).await;
    cluster.served("guide-a").await;
    cluster.create_with("guide-b", &guide).await;
    cluster.await_problem("guide-b", "Conflict", &["1000/1 overlaps \"guide-a\""]).await;
    replica.await_metric("nsalloc_conflicts", 4).await;
    assert_eq!(cluster.values("guide-b").await, guide);

    cluster.patch("guide-a", json!({"annotations": {"nsalloc.dev/shared": "true"}})).await;
    assert_eq!(cluster.served("guide-b").await.range, "1000/1");
    replica.await_metric("nsalloc_conflicts", 2).await;

    assert_eq!(cluster.values("shop").await, Values::block(42));
    assert_eq!(cluster.values("astride").await, astride);
    cluster.delete("astride").await;
    replica.await_metric("nsalloc_conflicts", 0).await;
    let events = cluster.events("default").await;
    assert!(!events.iter().any(|(_, note)| note.contains("block-5") || note.contains("nfs-")), "{events:?}");
}

#[tokio::test]
async fn groups_that_lie_in_no_pool_are_a_fault_until_the_remedy_is_followed() {
    let (cluster, replica) = running(DEFAULT_CONFIG, &[]).await;
    let metadata =
        json!({"name": "shop", "labels": {"nsalloc.dev/pods": "isolate"}, "annotations": {GROUPS: "6000/1"}});
    cluster.create_from(metadata).await;
    let remedy = "add 1000050000/10000 to its annotation openshift.io/sa.scc.supplemental-groups";
    cluster.await_problem("shop", "NoOwnGroup", &["no pods under isolate", remedy]).await;
    says(&cluster, &["audit"], 1, &["no-own-group shop", remedy]).await;

    cluster.annotate("shop", &Values::new("", "6000/1,1000050000/10000", "")).await;
    replica.await_metric("nsalloc_problems", 0).await;
    says(&cluster, &["audit"], 0, &["0 faults"]).await;
}
