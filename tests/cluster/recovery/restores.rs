//! Namespaces that come back, beside the volumes that they and others have left.

use serde_json::{Value, json};
use testbed::{DEFAULT_CONFIG, Values, eventually_eq};

use crate::{
    admission::{Guarded, assert_refused, assert_warned, bare, manifest, shared},
    running,
    volumes::{await_mark, bind, says, set_phase},
};

#[tokio::test]
async fn a_volume_defends_its_block_while_its_namespace_exists() {
    let guarded = Guarded::with(DEFAULT_CONFIG, &[], &["--hold-volumes"], 1).await;
    let (cluster, replica) = (&guarded.cluster, &guarded.replicas[0]);
    let old = cluster.allocate("a").await;
    bind(cluster, "a-data", "a", "/a").await;
    await_mark(cluster, "a-data", &old.range).await;
    cluster.kubeconfig().nsalloc(&["reassign", "a", "--yes"]).await.success();
    replica.await_metric("nsalloc_blocks_held_by_volumes", 1).await;

    let overlap = "1000050000/10000 overlaps the files of \"a\" on volume \"a-data\"";
    assert_refused(&guarded.kubectl("create -f -", &manifest("b", &old)).await, &[overlap]);
    let backup = manifest("b", &old).to_string();
    let audit =
        cluster.kubeconfig().nsalloc_reading(&["audit", "--live", "-f", "-"], backup.as_bytes()).await;
    assert!(audit.code == Some(1) && audit.stdout.contains(overlap), "{audit:?}");
    set_phase(cluster, "a-data", "Released").await;
    says(cluster, &["whois", "a"], 0, &["a-data"]).await;
    assert_refused(&guarded.kubectl("create -f -", &manifest("b", &old)).await, &[overlap]);
    let with_group = Values { groups: old.range.clone(), ..Values::block(40) };
    assert_refused(
        &guarded.kubectl("create -f -", &manifest("b", &with_group)).await,
        &["group range", overlap],
    );
    cluster.allocate("c").await;
    let reassigned = cluster.kubeconfig().nsalloc(&["reassign", "c", "--yes", "--to", &old.range]).await;
    assert!(reassigned.code == Some(2) && reassigned.stderr.contains(overlap), "{reassigned:?}");
    guarded.kubectl("create --dry-run=server -f -", &shared(manifest("b", &old))).await.success();

    cluster.set_config(&format!("{DEFAULT_CONFIG}onConflict: warn")).await;
    replica.await_log("a new configuration is in force").await;
    assert_warned(&guarded.kubectl("create -f -", &manifest("b", &old)).await, &[overlap]);
    cluster.await_problem("b", "Conflict", &[overlap, "nsalloc chown"]).await;
    says(cluster, &["audit"], 1, &["volume-overlap b, a: ", overlap]).await;
    says(cluster, &["doctor"], 1, &["failed   conflicts: "]).await;
    replica.await_metric("nsalloc_conflicts", 1).await;

    // Once its namespace is gone, the same values are a rename.
    cluster.delete("a").await;
    replica.await_metric("nsalloc_conflicts", 0).await;
    cluster.set_config(DEFAULT_CONFIG).await;
    cluster.delete("b").await;
    let renamed = guarded.kubectl("create -f -", &manifest("renamed", &old)).await;
    assert_warned(
        &renamed,
        &["the files on volume \"a-data\" have 1000050000/10000", "`nsalloc reassign renamed`"],
    );
    says(cluster, &["audit"], 0, &["foreign-volume renamed"]).await;
}

const WAY_BACK: &str = "`nsalloc reassign shop --to 1000050000/10000`";

#[tokio::test]
async fn a_name_that_comes_back_is_told_how_to_get_its_former_ids() {
    let guarded = Guarded::start(1).await;
    let cluster = &guarded.cluster;
    let old = cluster.allocate("shop").await;
    bind(cluster, "shop-data", "shop", "/shop").await;
    await_mark(cluster, "shop-data", &old.range).await;
    cluster.delete("shop").await;
    set_phase(cluster, "shop-data", "Released").await;
    guarded.replicas[0].await_metric("nsalloc_blocks_held_by_volumes", 1).await;
    let words =
        ["No namespace has the name shop", "That name had 1000050000/10000 from 2", "Volume \"shop-data\""];
    says(cluster, &["whois", "shop"], 1, &words).await;

    assert_warned(&guarded.kubectl("create -f -", &bare("shop")).await, &["volume \"shop-data\"", WAY_BACK]);
    cluster.await_problem("shop", "NameCameBack", &["1000060000/10000", WAY_BACK]).await;
    says(cluster, &["whois", "shop"], 0, &["1000060000/10000", "with 1000050000/10000"]).await;
    cluster.kubeconfig().nsalloc(&["reassign", "shop", "--to", &old.range, "--yes"]).await.success();
    assert_eq!(cluster.values("shop").await, old);

    cluster.delete("shop").await;
    assert_eq!(guarded.kubectl("create -f -", &manifest("shop", &old)).await.stderr, "");
}

#[tokio::test]
async fn without_the_webhooks_it_gets_the_event_and_a_conflict_with_files_stops_no_repair() {
    let (cluster, replica) = running(DEFAULT_CONFIG, &[]).await;
    let old = cluster.allocate("shop").await;
    bind(&cluster, "shop-data", "shop", "/shop").await;
    await_mark(&cluster, "shop-data", &old.range).await;
    cluster.delete("shop").await;
    cluster.create("shop").await;
    cluster.await_problem("shop", "NameCameBack", &[WAY_BACK]).await;

    cluster.create_with("other", &old).await;
    replica.await_metric("nsalloc_conflicts", 1).await;
    cluster.strip("other").await;
    cluster.await_values("other", &old).await;
    cluster.kubectl("annotate pv shop-data nsalloc.dev/uid-range-", "").await;
    replica.await_metric("nsalloc_conflicts", 0).await;
}

#[tokio::test]
async fn a_replace_that_drops_the_values_keeps_what_goes_with_them() {
    let guarded = Guarded::start(1).await;
    let cluster = &guarded.cluster;
    let shop = cluster.allocate("shop").await;
    let mut person = manifest("ann", &Values::new("20417/1", "500/1,7000/1", "s0:c900,c1"));
    person["metadata"]["annotations"]["nsalloc.dev/group"] = "7000".into();
    let editor = guarded.editor("alice", &[]).await;
    for (name, whole) in [("twin", shared(manifest("twin", &shop))), ("ann", person)] {
        guarded.kubectl("create -f -", &whole).await.success();
        editor.kubectl(&["replace", "-f", "-"], &bare(name).to_string()).await.success();
        let annotations = async || -> Value { json!(cluster.get(name).await.metadata.annotations) };
        eventually_eq("the annotations", whole["metadata"]["annotations"].clone(), annotations).await;
    }
    cluster.kubectl("annotate namespace ann nsalloc.dev/group-", "").await;
    assert_eq!(cluster.get("ann").await.metadata.annotations.unwrap().len(), 3);
}
