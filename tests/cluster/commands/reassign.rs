//! Ending a conflict.

use serde_json::json;
use testbed::{Cluster, DEFAULT_CONFIG, Values};

use super::{assert_error, assert_prints, json_in, nsalloc};
use crate::{
    admission::{assert_says, manifest},
    running,
};

#[tokio::test]
async fn a_conflict_is_found_explained_and_ended() {
    let cluster = Cluster::installed(DEFAULT_CONFIG).await;
    let run = async |line: &str, input: &str| nsalloc(cluster.kubeconfig(), line, input).await;
    let with_export = |offset| Values {
        groups: format!("{},6000/1", Values::block(offset).range),
        ..Values::block(offset)
    };
    cluster.create_with("shop", &Values::block(0)).await;
    cluster
        .kubectl(
            "apply --server-side --field-manager=gitops -f -",
            &manifest("copy", &with_export(0)).to_string(),
        )
        .await;
    cluster.kubectl("run app -n copy --image=app", "").await;
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    cluster.kubectl("create -n copy -f -", &volume.to_string()).await;
    let mut service = cluster.enable_webhooks(&[]).await;
    let replica = service.run(&cluster, &[]).await;
    cluster.all_served().await;
    replica.await_metric("nsalloc_conflicts", 2).await;

    assert_prints(&run("status", "").await, 0, &["2 namespaces with a conflict", "nsalloc audit"]);
    assert_prints(&run("audit", "").await, 1, &["overlap copy, shop", "nsalloc reassign NAME"]);
    assert_prints(&run("doctor", "").await, 1, &["failed conflicts: copy, shop", "nsalloc reassign NAME"]);
    let words = [
        "old 1000000000/10000",
        "new 1000060000/10000 1000060000/10000,6000/1 s0:c8,c2",
        "1 running pod",
        "1 volume claim",
        "`nsalloc adopt copy --from 1000000000/10000`",
        "\"gitops\"",
    ];
    assert_prints(&run("reassign copy --dry-run", "").await, 0, &words);
    let declined = run("reassign copy", "n\n").await;
    assert_eq!(declined.code, Some(1));
    assert_says(&declined.stderr, &["1000060000/10000", "[y/N]"]);
    assert_error(&run("reassign copy", "").await, &["--yes"]);
    assert_error(
        &run("reassign copy --yes --to 1000000000/5", "").await,
        &["overlaps \"shop\"", "--share-with"],
    );
    assert_error(&run("reassign absent --yes", "").await, &["\"absent\" does not exist"]);
    assert_eq!(cluster.values("copy").await, with_export(0));
    replica.await_blocks("taken", 6).await;

    assert_prints(&run("reassign copy", "y\n").await, 0, &["is reassigned"]);
    assert_eq!(cluster.values("copy").await, with_export(6));
    assert_prints(&run("reassign copy --dry-run", "").await, 0, &["run `nsalloc adopt copy` next"]);
    assert_prints(&run("audit", "").await, 0, &["0 faults"]);
    replica.await_metric("nsalloc_conflicts", 0).await;
    assert_prints(&run("doctor", "").await, 1, &["passed conflicts: "]);
    assert_eq!(cluster.allocate("next").await, Values::block(7));

    let shared = json_in(&run("reassign next --share-with shop --yes -o json", "").await);
    assert_eq!((&shared["new"]["shared"], cluster.values("next").await), (&json!(true), Values::block(0)));
    assert_prints(&run("audit", "").await, 0, &["0 faults"]);
    let apart = json_in(&run("reassign next --to 1000700000/10000 --yes -o json", "").await);
    assert_eq!((&apart["new"]["shared"], cluster.values("next").await), (&json!(false), Values::block(70)));
}

#[tokio::test]
async fn where_only_the_levels_overlap_only_the_level_changes() {
    let (cluster, replica) = running(DEFAULT_CONFIG, &[]).await;
    let shop = cluster.allocate("shop").await;
    let own_ids = [("legacy", Values::new("5000/100", "5000/100,70/1", "")), ("pooled", Values::block(40))];
    for (name, ids) in own_ids {
        cluster.create_with(name, &Values { level: shop.level.clone(), ..ids.clone() }).await;
        replica.await_metric("nsalloc_conflicts", 2).await;
        cluster.kubeconfig().nsalloc(&["reassign", name, "--yes"]).await.success();
        let new = cluster.values(name).await;
        assert_eq!((new.range, new.groups), (ids.range, ids.groups));
        assert!(new.level.starts_with("s0:c") && new.level != shop.level, "{}", new.level);
        replica.await_metric("nsalloc_conflicts", 0).await;
    }
}
