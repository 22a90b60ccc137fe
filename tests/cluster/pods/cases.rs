//! Pods as they come in the field, under `enforce`.

use serde_json::{Value, json};
use testbed::{DEFAULT_CONFIG, eventually_eq};

use super::{FIRST_UID, filled, pod, spec_in, with_context};
use crate::admission::{Guarded, assert_refused, with_label};

#[tokio::test]
async fn only_what_is_unset_is_filled_and_all_faults_come_in_one_message() {
    let guarded = Guarded::start(1).await;
    guarded.open_shop("enforce").await;
    let context_of = async |pod: &Value| spec_in(guarded.try_pod(pod).await)["securityContext"].take();

    // The second is a field that nsalloc does not read.
    for (key, value) in
        [("supplementalGroups", json!([6000])), ("fsGroupChangePolicy", json!("OnRootMismatch"))]
    {
        let mut expected = filled();
        expected[key] = value.clone();
        assert_eq!(context_of(&with_context(&json!({key: value}))).await, expected);
    }
    let stock = with_context(&json!({"runAsUser": 1001, "fsGroup": 1001, "seLinuxOptions": {}}));
    let refusal = guarded.try_pod(&stock).await;
    assert_refused(&refusal, &["container \"app\": runAsUser 1001", "fsGroup 1001", "1000980000/10000"]);
    assert!(!refusal.stderr.contains("level"), "{refusal:?}");
    assert_refused(
        &guarded.try_pod(&with_context(&json!({"supplementalGroups": [1_000_010_000]}))).await,
        &["1000010000"],
    );
    let root_init =
        json!({"initContainers": [{"name": "setup", "image": "app", "securityContext": {"runAsUser": 0}}]});
    assert_refused(&guarded.try_pod(&pod("app", &root_init)).await, &["container \"setup\": runAsUser 0"]);

    assert_eq!(context_of(&pod("app", &json!({"os": {"name": "windows"}}))).await, json!({}));
    let mut mirror = pod("static", &json!({"nodeName": "one", "securityContext": {"runAsUser": 0}}));
    mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "hash"});
    assert_refused(&guarded.try_pod(&mirror).await, &["runAsUser 0"]);
    guarded
        .kubectl("create -n shop --validate=false --as=system:node:one --as-group=system:nodes -f -", &mirror)
        .await
        .success();
}

#[tokio::test]
async fn a_user_namespace_keeps_its_low_ids_only_where_the_server_supports_it() {
    let guarded = Guarded::start(1).await;
    guarded.open_shop("enforce").await;
    let isolated = |context: &Value| pod("app", &json!({"hostUsers": false, "securityContext": context}));
    let probe =
        guarded.kubectl("create -n default --dry-run=server -o json -f -", &isolated(&json!({}))).await;
    let is_supported = spec_in(probe)["hostUsers"] == false;

    for mut context in [json!({}), json!({"runAsUser": 1000})] {
        let answer = guarded.try_pod(&isolated(&context)).await;
        if is_supported {
            context["seLinuxOptions"] = filled()["seLinuxOptions"].take();
            assert_eq!(spec_in(answer)["securityContext"], context);
        } else {
            // The field is dropped between filling and checking, so the pod would run with the host's IDs.
            assert_refused(&answer, &["runAsUser", "1000980000/10000"]);
        }
    }
}

#[tokio::test]
async fn an_injected_proxy_keeps_its_uid_and_needs_an_exemption_for_a_foreign_one() {
    let guarded = Guarded::start(1).await;
    guarded.open_shop("enforce").await;
    let orders = ["before-nsalloc", "then-after-nsalloc"];
    let _injector = crate::other_webhooks::start_injector(&guarded.cluster, &orders).await;
    let meshed = |order, uid: u32| {
        with_label(with_label(pod("app", &json!({})), "inject", order), "uid", &uid.to_string())
    };

    for order in orders {
        let is_injected =
            async || guarded.try_pod(&meshed(order, 1_000_989_999)).await.stdout.contains("mesh/proxy");
        eventually_eq("the injector", true, is_injected).await;
        let spec = spec_in(guarded.try_pod(&meshed(order, 1_000_989_999)).await);
        assert_eq!(spec["securityContext"]["runAsUser"], FIRST_UID);
        assert_eq!(spec["containers"][0]["securityContext"], Value::Null);
        let own = json!({"runAsUser": 1_000_989_999, "seLinuxOptions": filled()["seLinuxOptions"]});
        assert_eq!(spec["containers"][1]["securityContext"], own, "{order}");
        assert_refused(
            &guarded.try_pod(&meshed(order, 2102)).await,
            &["container \"proxy\": runAsUser 2102"],
        );
    }

    let settings = "pods:\n  fill: {fsGroup: false}\n  exemptions: [{image: mesh/proxy, uids: [2102]}]\n";
    guarded.cluster.set_config(&format!("{DEFAULT_CONFIG}{settings}")).await;
    guarded.replicas[0].await_log("a new configuration is in force").await;
    for order in orders {
        let spec = spec_in(guarded.try_pod(&meshed(order, 2102)).await);
        assert_eq!(spec["containers"][1]["securityContext"]["runAsUser"], 2102);
        assert_eq!(spec["securityContext"]["fsGroup"], Value::Null);
    }
    assert_refused(&guarded.try_pod(&with_context(&json!({"runAsUser": 2102}))).await, &["runAsUser 2102"]);
}

#[tokio::test]
async fn a_pod_from_before_enforce_can_be_updated_and_debugged() {
    let guarded = Guarded::start(1).await;
    guarded.open_shop("off").await;
    let mut old = pod("old", &json!({}));
    old["spec"]["containers"][0]["securityContext"] = json!({"runAsUser": 1001});
    old["metadata"]["finalizers"] = json!(["example.com/hold"]);
    guarded.kubectl("create -n shop -f -", &old).await.success();
    guarded.set_mode("enforce").await;

    let patch = async |flags: &str, patch: Value| {
        guarded
            .kubectl(&format!("patch -n shop pod old -o json --patch-file=/dev/stdin {flags}"), &patch)
            .await
    };
    patch("--type=merge", json!({"metadata": {"finalizers": null, "labels": {"a": "b"}}})).await.success();

    let debug = async |container: Value| {
        let mut pod =
            serde_json::from_str::<Value>(&guarded.cluster.kubectl("get -n shop pod old -o json", "").await)
                .unwrap();
        pod["spec"]["ephemeralContainers"] = json!([container]);
        guarded.kubectl("replace --raw /api/v1/namespaces/shop/pods/old/ephemeralcontainers -f -", &pod).await
    };
    let as_root = json!({"name": "debug", "image": "app", "securityContext": {"runAsUser": 0}});
    assert_refused(&debug(as_root).await, &["container \"debug\": runAsUser 0"]);
    let spec = spec_in(debug(json!({"name": "debug", "image": "app"})).await);
    let own = json!({"runAsUser": FIRST_UID, "seLinuxOptions": filled()["seLinuxOptions"]});
    assert_eq!(
        (&spec["ephemeralContainers"][0]["securityContext"], &spec["securityContext"]),
        (&own, &json!({}))
    );
}
