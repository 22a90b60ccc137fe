//! The HTTPS server and its certificates.

use std::{cell::Cell, collections::HashSet, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, api::PostParams};
use serde_json::{Value, json};
use testbed::{Caller, Cluster, DEFAULT_CONFIG, HOME, Proxy, Values, eventually, eventually_eq};

use super::{Guarded, assert_says, manifest};

async fn secret(cluster: &Cluster) -> Option<Secret> {
    Api::namespaced(cluster.client(), HOME).get_opt("nsalloc-tls").await.unwrap()
}

async fn post(address: std::net::SocketAddr, path: &str, body: Vec<u8>) -> (u16, String) {
    Caller::new(address).post(path, body).await
}

fn review(kind: &str, object: &Value) -> Value {
    json!({
        "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
        "request": {"uid": "1", "kind": {"kind": kind}, "userInfo": {}, "dryRun": true, "object": object},
    })
}

#[tokio::test]
async fn a_bad_review_gets_a_clear_error_and_an_unsynced_replica_decides_nothing() {
    let cluster = Cluster::installed(DEFAULT_CONFIG).await;
    let service = cluster.enable_webhooks(&[]).await;
    let proxy = Proxy::start(&cluster).await;
    let withhold = |request: testbed::Request| async move {
        if request.path == "/api/v1/namespaces" {
            testbed::Action::Answer(500)
        } else {
            testbed::Action::Pass
        }
    };
    proxy.hook(withhold);
    let replica = proxy.spawn(&[&format!("--webhook-addr={}", service.address())]);
    let good = review("Namespace", &json!({"metadata": {"name": "shop"}}));
    let send = async |path, body: &Value| post(service.address(), path, body.to_string().into()).await;
    eventually_eq("a refusal to decide", 503, async || send("/namespaces/birth", &good).await.0).await;
    proxy.hook(|_| async { testbed::Action::Pass });
    let replica = replica.ready().await;

    let mut old_version = good.clone();
    old_version["apiVersion"] = "admission.k8s.io/v1beta1".into();
    for (body, cause) in [
        (json!("text"), "malformed AdmissionReview"),
        (json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}), "missing field `request`"),
        (old_version, "v1beta1"),
        (review("Secret", &json!({})), "reviews a Namespace"),
        (review("Namespace", &Value::Null), "has no object"),
        (review("Namespace", &json!({"metadata": {"annotations": 5}})), "invalid type"),
    ] {
        let (status, text) = send("/namespaces/birth", &body).await;
        assert_eq!(status, 400, "{text}");
        assert_says(&text, &[cause]);
    }
    assert_eq!(send("/other", &good).await.0, 404);
    assert_eq!(post(service.address(), "/config", "[".repeat(100_000).into()).await.0, 400);
    // The server may close the connection while the rest is still being sent.
    assert!(matches!(post(service.address(), "/config", vec![b' '; 33 << 20]).await.0, 413 | 0));
    replica.await_log("length limit exceeded").await;

    let (status, text) = send("/namespaces/birth", &good).await;
    assert_eq!(status, 200);
    assert_says(&text, &["\"allowed\":true", "JSONPatch"]);
}

#[tokio::test]
async fn no_request_fails_while_certificates_rotate_and_replicas_are_replaced() {
    let args = ["--certificate-period=4s", "--shutdown-delay=3s"];
    let Guarded { mut replicas, mut service, cluster } = Guarded::with(DEFAULT_CONFIG, &[], &args, 2).await;
    let is_done = Cell::new(false);
    // Claims fail closed, so any call that goes wrong shows.
    let claim = serde_json::from_value(manifest("restored", &Values::block(70))).unwrap();
    let traffic = async {
        while !is_done.get() {
            cluster
                .namespaces()
                .create(&PostParams { dry_run: true, ..PostParams::default() }, &claim)
                .await
                .unwrap();
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let changes = async {
        let mut served = HashSet::new();
        eventually_eq("three rotations", true, async || {
            served.insert(secret(&cluster).await.unwrap().data.unwrap()["tls.crt"].0.clone());
            served.len() > 3
        })
        .await;
        cluster.kubectl("delete secret nsalloc-tls -n nsalloc-system --wait=false", "").await;
        eventually("the Secret to return", async || secret(&cluster).await.ok_or("absent")).await;
        for old in std::mem::take(&mut replicas) {
            replicas.push(service.run(&cluster, &args).await);
            let _port = service.drop_oldest();
            old.stop().await;
        }
        is_done.set(true);
    };
    tokio::join!(traffic, changes);

    let wipe = json!([{"op": "remove", "path": "/webhooks/1/clientConfig/caBundle"}]);
    cluster.kubectl(&format!("patch mutatingwebhookconfiguration nsalloc --type=json -p {wipe}"), "").await;
    let bundle = "get mutatingwebhookconfiguration nsalloc -o jsonpath={.webhooks[1].clientConfig.caBundle}";
    eventually_eq("the bundle to return", false, async || cluster.kubectl(bundle, "").await.is_empty()).await;
    cluster.await_webhooks().await;
}
