//! What each mode does.

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::PostParams};
use serde_json::{Value, json};
use testbed::{DEFAULT_CONFIG, HOME, eventually, eventually_eq};

use super::{MODE, filled, pod, spec_in, with_context};
use crate::{
    FLOOD,
    admission::{Guarded, assert_refused, assert_warned},
};

fn workloads(context: &Value) -> Vec<Value> {
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": with_context(context)["spec"]});
    let mut once = json!({"template": template});
    once["template"]["spec"]["restartPolicy"] = "Never".into();
    let kept = json!({"selector": {"matchLabels": {"a": "b"}}, "template": template});
    let kinds = [
        ("apps/v1", "Deployment", &kept),
        ("apps/v1", "StatefulSet", &kept),
        ("apps/v1", "DaemonSet", &kept),
        ("batch/v1", "Job", &once),
        ("batch/v1", "CronJob", &json!({"schedule": "@daily", "jobTemplate": {"spec": once}})),
    ];
    kinds.map(|(version, kind, spec)| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "app"}, "spec": spec})).into()
}

#[tokio::test]
async fn off_ignores_warn_tells_fill_sets_and_enforce_refuses() {
    let mut guarded = Guarded::start(1).await;
    let (plain, stock) = (with_context(&json!({})), with_context(&json!({"runAsUser": 1001})));
    guarded.open_shop("off").await;
    let ignored = guarded.try_pod(&stock).await;
    assert_eq!(ignored.stderr, "");
    assert_eq!(spec_in(ignored)["securityContext"], json!({"runAsUser": 1001}));

    guarded.set_mode("warn").await;
    assert_eq!(guarded.try_pod(&plain).await.stderr, "");
    let warned = guarded.kubectl("create -n shop -o json -f -", &stock).await;
    assert_warned(&warned, &["would refuse the pod under enforce", "runAsUser 1001"]);
    assert_eq!(spec_in(warned)["securityContext"], json!({"runAsUser": 1001}));
    let reasons =
        async || guarded.cluster.events("shop").await.into_iter().map(|(reason, _)| reason).collect();
    eventually_eq("the Event", vec!["PodWouldBeRefused".to_owned()], reasons).await;
    guarded.cluster.kubectl("delete -n shop pod app --wait=false", "").await;

    guarded.set_mode("fill").await;
    assert_eq!(spec_in(guarded.try_pod(&plain).await)["securityContext"], filled());
    assert_eq!(spec_in(guarded.try_pod(&stock).await)["securityContext"]["runAsUser"], 1001);

    guarded.set_mode("enforce").await;
    assert_eq!(spec_in(guarded.try_pod(&plain).await)["securityContext"], filled());
    assert_refused(&guarded.try_pod(&stock).await, &["namespace \"shop\"", "runAsUser 1001"]);
    for (bad, good) in workloads(&json!({"runAsUser": 1001})).iter().zip(workloads(&json!({}))) {
        assert_warned(&guarded.try_pod(bad).await, &["would refuse the pod under enforce", "runAsUser 1001"]);
        assert_eq!(guarded.try_pod(&good).await.stderr, "");
    }
    for series in [
        "mode=warn,result=warned",
        "mode=fill,result=filled",
        "mode=enforce,result=passed",
        "mode=enforce,result=refused",
    ] {
        guarded.replicas[0].await_metric_above(&format!("nsalloc_pods_total{{{series}}}"), 0.0).await;
    }

    guarded.stop_replicas().await;
    assert_refused(&guarded.try_pod(&plain).await, &["fill-pods.nsalloc.dev"]);
    guarded.try_pod(&workloads(&json!({"runAsUser": 1001}))[0]).await.success();
    guarded.cluster.patch("shop", json!({"labels": {MODE: "warn"}})).await;
    eventually_eq("pods to be admitted", Some(0), async || guarded.try_pod(&plain).await.code).await;
}

#[tokio::test]
async fn under_a_default_mode_every_pod_of_a_new_namespace_is_filled() {
    let _alone = FLOOD.lock().await;
    let values = ["pods.defaultMode=enforce", "pods.offNamespaces={kube-public}"];
    let config = format!(
        "{DEFAULT_CONFIG}    default: true\n  - {{name: one, uidRange: 5000-5009/10, mcsOffset: 500000}}\n"
    );
    let guarded = Guarded::with(&config, &values, &["--default-pod-mode=enforce"], 2).await;
    let (cluster, plain) = (&guarded.cluster, pod("app", &json!({})));
    let run_in = async |name: &str| {
        let pods = Api::<Pod>::namespaced(cluster.client(), name);
        let created =
            pods.create(&PostParams::default(), &serde_json::from_value(plain.clone()).unwrap()).await;
        created.map(|pod| pod.spec.unwrap().security_context.unwrap().run_as_user)
    };
    let back_to_back = async |index| {
        let name = format!("n-{index}");
        cluster.create(&name).await;
        let uid = run_in(&name).await.unwrap().unwrap();
        assert_eq!(cluster.values(&name).await.range, format!("{uid}/10000"));
    };
    stream::iter(0..200).for_each_concurrent(None, back_to_back).await;

    for always_off in ["kube-system", HOME, "kube-public"] {
        assert_eq!(run_in(always_off).await.unwrap(), None);
    }
    cluster.create_in_pool("served", "one").await;
    cluster.create_in_pool("waiting", "one").await;
    assert!(run_in("waiting").await.unwrap_err().to_string().contains("has no usable UID range"));
}

#[tokio::test]
async fn the_usual_pod_needs_no_request_and_a_replica_that_lags_reads_the_namespace() {
    let (guarded, proxy) = Guarded::proxied().await;
    guarded.open_shop("fill").await;
    guarded.set_mode("enforce").await;

    let reads = || proxy.count(|request| request.path == "/api/v1/namespaces/shop");
    let plain = with_context(&json!({}));
    eventually("a pod to pass without a read", async || {
        let before = reads();
        assert_eq!(spec_in(guarded.try_pod(&plain).await)["securityContext"], filled());
        if reads() == before { Ok(()) } else { Err("it read the namespace") }
    })
    .await;

    // From here on the index learns nothing.
    guarded.set_mode("warn").await;
    proxy.freeze_watches(true);
    guarded.set_mode("enforce").await;
    guarded.cluster.create_from(json!({"name": "new", "labels": {MODE: "fill"}})).await;
    let spec = spec_in(guarded.kubectl("create -n new -o json -f -", &plain).await);
    assert_eq!(
        format!("{}/10000", spec["securityContext"]["runAsUser"]),
        guarded.cluster.values("new").await.range
    );
}
