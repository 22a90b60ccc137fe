//! Creating a namespace that brings values.

use futures::future::join_all;
use kube::api::PostParams;
use serde_json::{Value, json};
use testbed::{DEFAULT_CONFIG, USERS, Values, eventually_eq};

use super::{Guarded, assert_refused, assert_warned, bare, kubectl, manifest, shared, values_in};

use crate::assert_distinct;

const CREATE: &str = "create -o json -f -";

#[tokio::test]
async fn a_claim_needs_assign_must_parse_and_must_not_overlap() {
    let guarded = Guarded::start(1).await;
    let (tenant, restorer) =
        (guarded.editor(USERS[0], &[]).await, guarded.editor(USERS[1], &["nsalloc-assign"]).await);
    let range_only = manifest("shop", &Values::new("1000670000/10000", "", ""));
    let mut disguised = range_only.clone();
    disguised["metadata"] = json!({
        "generateName": "x-", "annotations": range_only["metadata"]["annotations"],
        "labels": {"kubernetes.io/metadata.name": "kube-system"},
    });
    for brought in [&range_only, &disguised] {
        assert_refused(
            &kubectl(&tenant, CREATE, brought).await,
            &["\"1000670000/10000\"", "assign", "nsalloc-assign"],
        );
    }
    assert_refused(&kubectl(&tenant, CREATE, &shared(bare("shop"))).await, &["nsalloc.dev/shared", "assign"]);

    let malformed = manifest("shop", &Values::new("0/0", "", ""));
    assert_refused(&kubectl(&restorer, CREATE, &malformed).await, &["\"0/0\" does not parse: its size is 0"]);
    assert_eq!(values_in(kubectl(&restorer, CREATE, &range_only).await), Values::block(67));
    assert_refused(&kubectl(&restorer, CREATE, &range_only).await, &["AlreadyExists"]);
    let low = values_in(
        kubectl(&restorer, CREATE, &manifest("low", &Values::new("1000/1000", "3000/1000", ""))).await,
    );
    assert_eq!(low, Values::new("1000/1000", "3000/1000", &Values::block(5).level));

    let copy = manifest("shop-copy", &Values::new("1000675000/10000", "", ""));
    let way_out = "remove the annotations for a new block, or set nsalloc.dev/shared=true";
    assert_refused(
        &kubectl(&restorer, CREATE, &copy).await,
        &["1000675000/10000 overlaps \"shop\"", way_out],
    );
    assert!(values_in(kubectl(&restorer, CREATE, &shared(copy)).await).is_complete());

    // This one may create namespaces but not read them.
    guarded.cluster.kubectl("create clusterrole creator --verb=create --resource=namespaces", "").await;
    for role in ["nsalloc-assign", "creator"] {
        guarded
            .cluster
            .kubectl(
                &format!("create clusterrolebinding {role} --clusterrole={role} --user={}", USERS[2]),
                "",
            )
            .await;
    }
    let (blind, twin) = (guarded.cluster.kubeconfig_of(USERS[2]), manifest("twin", &Values::block(67)));
    let is_told_no_name =
        async || kubectl(&blind, CREATE, &twin).await.stderr.contains("overlaps another namespace");
    eventually_eq("a refusal without the name", true, is_told_no_name).await;

    guarded.cluster.set_config(&format!("{DEFAULT_CONFIG}onConflict: warn")).await;
    guarded.replicas[0].await_log("a new configuration is in force").await;
    assert_warned(&kubectl(&restorer, CREATE, &twin).await, &["overlaps \"shop\"", "nsalloc reassign"]);
}

#[tokio::test]
async fn of_a_dozen_claims_on_one_block_one_is_admitted_and_a_restore_works_at_once() {
    let guarded = Guarded::start(2).await;
    let (cluster, namespaces) = (&guarded.cluster, guarded.cluster.namespaces());
    let create = async |manifest: Value| {
        namespaces.create(&PostParams::default(), &serde_json::from_value(manifest).unwrap()).await
    };
    // Free blocks, and then the block of a namespace that has just been deleted.
    let leaver = cluster.allocate("leaver").await;
    for (round, values) in [Values::block(100), Values::block(101), leaver].iter().enumerate() {
        if round == 2 {
            cluster.delete("leaver").await;
            // No replica's index may still refuse for the sake of the deleted one.
            cluster.create_many("later", 20).await;
        }
        let outcomes =
            join_all((0..12).map(|rival| create(manifest(&format!("r{round}-{rival}"), values)))).await;
        let refusals: Vec<String> =
            outcomes.into_iter().filter_map(|outcome| Some(outcome.err()?.to_string())).collect();
        assert_eq!(refusals.len(), 11, "{refusals:#?}");
        assert!(
            refusals.iter().all(|why| why.contains("overlaps") || why.contains("try again")),
            "{refusals:#?}"
        );
    }

    // Each brings another part of one block, and must not be given the other's.
    for offset in 200..210 {
        let Values { range, level, .. } = Values::block(offset);
        let foreign = format!("s0:c{offset},c1,c0");
        let parts = [("uids", Values::new(&range, "", &foreign)), ("level", Values::new("", "", &level))];
        let outcomes =
            join_all(parts.map(|(part, values)| create(manifest(&format!("{part}-{offset}"), &values))))
                .await;
        assert!(outcomes.iter().any(Result::is_ok));
    }
    assert_distinct(&cluster.all_values().await);

    let values = cluster.allocate("shop").await;
    for _ in 0..6 {
        cluster.delete("shop").await;
        assert_eq!(Values::of(&create(manifest("shop", &values)).await.unwrap()), values);
    }
}
