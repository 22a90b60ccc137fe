//! Pods as they come in the field, under `enforce`.

use serde_json::{Value, json};
use testbed::{DEFAULT_CONFIG, eventually_eq};

use super::{FIRST_UID, filled, pod, spec_in, with_context};
use crate::admission::{Guarded, assert_refused, with_label};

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
