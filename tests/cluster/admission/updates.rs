//! Updating a namespace.

use serde_json::{Value, json};
use testbed::{LEVEL, RANGE, USERS, Values};

use super::{Guarded, assert_refused, bare, kubectl, manifest, shared, values_in, with_label};

const PUTS: [&str; 3] = ["", "/status", "/finalize"];

#[tokio::test]
async fn without_assign_no_verb_or_subresource_changes_the_values() {
    let guarded = Guarded::start(1).await;
    let (cluster, tenant) = (&guarded.cluster, guarded.editor(USERS[0], &[]).await);
    cluster.create_from(json!({"name": "shop", "labels": {"nsalloc.dev/pods": "enforce"}})).await;
    // Everything within its own namespace, which must not amount to `assign`.
    cluster
        .kubectl(
            &format!("create rolebinding owner -n shop --clusterrole=cluster-admin --user={}", USERS[0]),
            "",
        )
        .await;
    let own = cluster.values("shop").await;
    let strict = |manifest| with_label(manifest, "nsalloc.dev/pods", "enforce");

    let theft = strict(manifest("shop", &Values::block(70)));
    for (change, words) in [
        (&theft, &[RANGE, "from \"1000050000/10000\" to \"1000700000/10000\""][..]),
        (&strict(manifest("shop", &Values { level: "s0:c0.c1023".into(), ..own.clone() })), &[LEVEL]),
        (&strict(shared(manifest("shop", &own))), &["nsalloc.dev/shared"]),
        (&with_label(manifest("shop", &own), "nsalloc.dev/pods", "fill"), &["from enforce to fill"]),
    ] {
        let puts =
            PUTS.map(|part| format!("replace --validate=false --raw /api/v1/namespaces/shop{part} -f -"));
        let others = [
            "apply -f -",
            "apply --server-side --force-conflicts -f -",
            "patch namespace shop --type=merge --patch-file=/dev/stdin",
            "patch namespace shop --subresource=status --patch-file=/dev/stdin",
        ];
        for line in puts.iter().map(String::as_str).chain(others) {
            assert_refused(&kubectl(&tenant, line, change).await, &[words, &["assign"]].concat());
        }
    }
    for part in PUTS {
        let line = format!("replace --raw /api/v1/namespaces/shop{part} -f -");
        assert_eq!(values_in(kubectl(&tenant, &line, &strict(bare("shop"))).await), own, "{line}");
    }
    assert_eq!(
        values_in(kubectl(&tenant, &format!("annotate namespace shop {RANGE}- -o json"), &Value::Null).await),
        own
    );
    assert_refused(
        &kubectl(&tenant, "label namespace shop nsalloc.dev/pods-", &Value::Null).await,
        &["from enforce to off"],
    );
    assert_eq!(cluster.values("shop").await, own);

    // With it, a change is checked as a claim.
    let holder = guarded.editor(USERS[1], &["nsalloc-assign"]).await;
    let neighbours = strict(manifest("shop", &cluster.values("default").await));
    assert_refused(&kubectl(&holder, "replace -f -", &neighbours).await, &["overlaps \"default\""]);
    assert_eq!(values_in(kubectl(&holder, "replace -o json -f -", &theft).await), Values::block(70));
    kubectl(&holder, "label namespace shop nsalloc.dev/pods-", &Value::Null).await.success();
}

#[tokio::test]
async fn a_manifest_applied_again_and_again_keeps_its_values_and_shows_no_diff() {
    let guarded = Guarded::start(1).await;
    let ways =
        [("apply", "diff"), ("apply --server-side", "diff --server-side"), ("replace --save-config", "diff")];
    for ((apply, diff), offset) in ways.into_iter().zip(100..) {
        for (name, pinned) in [
            (format!("pinned-{offset}"), Values::block(offset)),
            (format!("bare-{offset}"), Values::default()),
        ] {
            let manifest = manifest(&name, &pinned);
            let first = if apply.starts_with("replace") { "apply" } else { apply };
            let born = values_in(guarded.kubectl(&format!("{first} -o json -f -"), &manifest).await);
            assert!(born.is_complete() && (born == pinned || !pinned.is_complete()), "{born:?}");
            for _ in 0..3 {
                assert_eq!(
                    values_in(guarded.kubectl(&format!("{apply} -o json -f -"), &manifest).await),
                    born,
                    "{apply}"
                );
            }
            assert_eq!(
                guarded.kubectl(&format!("{diff} -f -"), &manifest).await.success(),
                "",
                "{apply} {name}"
            );
        }
    }
    guarded.replicas[0].await_blocks("taken", 11).await;
}

#[tokio::test]
async fn values_stay_through_a_thousand_strips() {
    let guarded = Guarded::start(2).await;
    let values = guarded.cluster.allocate("synced").await;
    for _ in 0..1000 {
        guarded.cluster.strip("synced").await;
        assert_eq!(guarded.cluster.values("synced").await, values);
    }
}
