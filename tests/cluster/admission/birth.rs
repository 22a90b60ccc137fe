//! Creating a namespace without values.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use kube::{ResourceExt, api::PostParams};
use serde_json::json;
use testbed::{Action, HOME, NSALLOC, Request, Values, eventually_eq};

use super::{Guarded, assert_refused, assert_warned, bare, values_in, with_label};
use crate::{FLOOD, SHORT_WINDOW, assert_distinct};

#[tokio::test]
async fn five_hundred_parallel_creates_over_two_replicas_are_born_distinct() {
    let _alone = FLOOD.lock().await;
    let guarded = Guarded::start(2).await;
    let namespaces = guarded.cluster.namespaces();
    let create = async |index: usize| {
        let metadata = if index.is_multiple_of(2) {
            json!({"name": format!("n-{index}")})
        } else {
            json!({"generateName": "g-"})
        };
        let namespace = serde_json::from_value(json!({"metadata": metadata})).unwrap();
        let born = namespaces.create(&PostParams::default(), &namespace).await.unwrap();
        (born.name_any(), Values::of(&born))
    };
    let born: BTreeMap<_, _> = stream::iter(0..500).map(create).buffer_unordered(50).collect().await;
    assert_eq!(born.values().filter(|values| values.is_complete()).count(), 500);
    assert_distinct(&guarded.cluster.all_values().await);
    for replica in &guarded.replicas {
        replica.await_metric_above("nsalloc_admission_reviews_total{webhook=/namespaces/birth}", 10.0).await;
    }
}

#[tokio::test]
async fn dry_runs_existing_names_and_a_name_refused_again_and_again_take_no_more_blocks() {
    let guarded = Guarded::with(testbed::DEFAULT_CONFIG, &[], &[SHORT_WINDOW], 1).await;
    let replica = &guarded.replicas[0];
    for _ in 0..3 {
        assert_eq!(
            values_in(guarded.kubectl("create --dry-run=server -o json -f -", &bare("dry")).await),
            Values::block(5)
        );
        assert_refused(&guarded.kubectl("create -f -", &bare("default")).await, &["AlreadyExists"]);
    }
    let unfit = guarded.kubectl("create -f -", &bare(&"n".repeat(1_000_000))).await;
    assert_refused(&unfit, &["is not a namespace's name"]);
    replica.await_blocks("taken", 5).await;

    let other_webhook = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "policy"},
        "webhooks": [{
            "name": "policy.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["namespaces"]}],
        }],
    });
    guarded.kubectl("create -f -", &other_webhook).await.success();
    let dry_run = async || guarded.kubectl("create --dry-run=server -f -", &bare("unlucky")).await.code;
    eventually_eq("the other webhook to refuse", Some(1), dry_run).await;
    // The second round comes after a sweep has ended the reservation.
    for _ in 0..2 {
        for _ in 0..5 {
            assert_refused(&guarded.kubectl("create -f -", &bare("unlucky")).await, &["policy.example.com"]);
        }
        // No namespace had the block, so it needs no rest.
        replica.await_blocks("free", 99_995).await;
    }
    guarded.kubectl("delete -f -", &other_webhook).await.success();
    eventually_eq("the other webhook to go", Some(0), dry_run).await;
    assert_eq!(values_in(guarded.kubectl("create -o json -f -", &bare("unlucky")).await), Values::block(5));

    // Created again, it is a new namespace.
    guarded.cluster.delete("unlucky").await;
    assert_eq!(values_in(guarded.kubectl("create -o json -f -", &bare("unlucky")).await), Values::block(6));
}

#[tokio::test]
async fn no_pool_is_refused_with_the_choices_and_a_full_one_admits_with_a_warning() {
    let pools = "pools:\n- {name: main, uidRange: 1000-1999/10, firstOffset: 0, default: true}\n- {name: tiny, uidRange: 5000-5009/10, firstOffset: 0, mcsOffset: 500}\n";
    let guarded = Guarded::with(pools, &[], &[], 1).await;
    let create = async |name, pool| {
        guarded.kubectl("create -o json -f -", &with_label(bare(name), "nsalloc.dev/pool", pool)).await
    };
    assert_refused(&create("a", "typo").await, &["there is no pool \"typo\"", "one of: main, tiny"]);
    assert_eq!(values_in(create("a", "tiny").await), Values::new("5000/10", "5000/10", "s0:c32,c4"));
    let late = create("b", "tiny").await;
    assert_warned(&late, &["namespace \"b\" has to wait", "pool \"tiny\" is full"]);
    assert_eq!(values_in(late), Values::default());

    guarded.cluster.set_config(&pools.replace(", default: true", "").replace("5009", "5019")).await;
    guarded.cluster.await_values("b", &Values::new("5010/10", "5010/10", "s0:c32,c9")).await;
    assert_refused(
        &guarded.kubectl("create -f -", &bare("c")).await,
        &["none is the default", "one of: main, tiny"],
    );
}

#[tokio::test]
async fn the_ledger_has_seats_of_its_own_and_a_busy_api_server_leaves_no_namespace_bare() {
    let (guarded, proxy) = Guarded::proxied().await;
    let level = guarded
        .cluster
        .kubectl("get prioritylevelconfiguration nsalloc -o jsonpath={.metadata.uid}", "")
        .await;
    let account = guarded.cluster.kubeconfig_of(NSALLOC).client().await;
    eventually_eq("the ledger's priority level", level, async || {
        let read = axum::http::Request::get("/api/v1/namespaces/nsalloc-system/configmaps/nsalloc-ledger");
        let reply = account.send(read.body(kube::client::Body::empty()).unwrap()).await.unwrap();
        reply.headers()["x-kubernetes-pf-prioritylevel-uid"].to_str().unwrap().to_owned()
    })
    .await;

    let reserves = |request: &Request| {
        request.writes_ledger() && String::from_utf8_lossy(&request.body).contains("shop")
    };
    let turned_away = proxy.once(reserves, async { Action::Answer(429) });
    assert_eq!(values_in(guarded.kubectl("create -o json -f -", &bare("shop")).await), Values::block(5));
    turned_away.await;
}

#[tokio::test]
async fn a_name_created_again_is_no_retry_even_if_the_watch_has_yet_to_show_its_first_life() {
    let (guarded, proxy) = Guarded::proxied().await;
    let create = async |name| guarded.kubectl("create -o json -f -", &bare(name)).await;
    let live_unseen = async |name, block| {
        proxy.freeze_watches(true);
        assert_eq!(values_in(create(name).await), Values::block(block));
        guarded.cluster.delete(name).await;
    };

    live_unseen("stalled", 5).await;
    let unsure = create("stalled").await;
    assert_warned(&unsure, &["namespace \"stalled\" has to wait", "is lagging"]);
    assert_eq!(values_in(unsure), Values::default());
    proxy.freeze_watches(false);
    guarded.cluster.await_values("stalled", &Values::block(6)).await;

    live_unseen("slow", 7).await;
    let probed = proxy.once(|request| request.patched_namespace() == Some(HOME), async { Action::Pass });
    let (born, ()) = tokio::join!(create("slow"), async {
        probed.await;
        proxy.freeze_watches(false);
    });
    assert_eq!(values_in(born), Values::block(8));
}
