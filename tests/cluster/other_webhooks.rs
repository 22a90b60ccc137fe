//! Other parties' webhooks: one injects a proxy as a service mesh does, and one drops annotations.

use axum::{Json, Router, routing::post};
use axum_server::tls_rustls::RustlsConfig;
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use testbed::{Cluster, Port, eventually_eq};

/// Injects into pods labelled `inject=NAME`, as the UID in their label `uid`. The API server calls webhooks in
/// the order of their configurations' names.
pub async fn start_injector(cluster: &Cluster, names: &[&str]) -> Port {
    let selected =
        names.iter().map(|&name| (name, json!({"objectSelector": {"matchLabels": {"inject": name}}})));
    serve(cluster, Router::new().route("/", post(inject)), selected.collect()).await
}

/// For pods labelled `late=true`. It asks for a second turn, and injects only once it sees an init container.
pub async fn start_late_injector(cluster: &Cluster, name: &str) -> Port {
    let settings =
        json!({"objectSelector": {"matchLabels": {"late": "true"}}, "reinvocationPolicy": "IfNeeded"});
    serve(cluster, Router::new().route("/", post(inject_late)), vec![(name, settings)]).await
}

/// Drops the annotations of a namespace whose keys contain its label `drop`.
pub async fn start_dropper(cluster: &Cluster) -> Port {
    let settings = json!({
        "objectSelector": {"matchExpressions": [{"key": "drop", "operator": "Exists"}]},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["namespaces"]}],
    });
    let port =
        serve(cluster, Router::new().route("/", post(drop_annotations)), vec![("tidy", settings)]).await;
    let metadata = json!({"name": "probe", "labels": {"drop": "a"}, "annotations": {"a": "doomed"}});
    let probe = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}).to_string();
    let is_kept =
        async || cluster.kubectl("create --dry-run=server -o json -f -", &probe).await.contains("doomed");
    eventually_eq("the annotation to be kept", false, is_kept).await;
    port
}

async fn drop_annotations(Json(review): Json<Value>) -> Json<Value> {
    let metadata = &review["request"]["object"]["metadata"];
    let mut kept = metadata["annotations"].as_object().cloned().unwrap_or_default();
    if let Some(word) = metadata["labels"]["drop"].as_str() {
        kept.retain(|key, _| !key.contains(word));
    }
    answer(&review, &json!([{"op": "add", "path": "/metadata/annotations", "value": kept}]))
}

async fn serve(cluster: &Cluster, routes: Router, configurations: Vec<(&str, Value)>) -> Port {
    let (port, issued) =
        (Port::reserve(), rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let certificate = issued.cert.pem().into_bytes();
    let tls =
        RustlsConfig::from_pem(certificate.clone(), issued.signing_key.serialize_pem().into()).await.unwrap();
    tokio::spawn(axum_server::bind_rustls(port.address(), tls).serve(routes.into_make_service()));
    for (name, settings) in configurations {
        let mut webhook = json!({
            "name": "mesh.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": format!("https://{}/", port.address()), "caBundle": ByteString(certificate.clone())},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        });
        json_patch::merge(&mut webhook, &settings);
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": name}, "webhooks": [webhook],
        });
        cluster.kubectl("create -f -", &configuration.to_string()).await;
    }
    port
}

/// With the label `list=initContainers` it injects as a backup tool does.
async fn inject(Json(review): Json<Value>) -> Json<Value> {
    let labels = &review["request"]["object"]["metadata"]["labels"];
    let uid: u32 = labels["uid"].as_str().unwrap().parse().unwrap();
    let proxy = json!({"name": "proxy", "image": "mesh/proxy:v2", "securityContext": {"runAsUser": uid, "seLinuxOptions": {}}});
    if labels["list"] == "initContainers" {
        answer(&review, &json!([{"op": "add", "path": "/spec/initContainers", "value": [proxy]}]))
    } else {
        answer(&review, &json!([{"op": "add", "path": "/spec/containers/-", "value": proxy}]))
    }
}

async fn inject_late(Json(review): Json<Value>) -> Json<Value> {
    if review["request"]["object"]["spec"]["initContainers"].is_null() {
        return answer(&review, &json!([]));
    }
    let late = json!({"name": "late", "image": "app", "securityContext": {"runAsUser": 1000}});
    answer(&review, &json!([{"op": "add", "path": "/spec/containers/-", "value": late}]))
}

fn answer(review: &Value, patch: &Value) -> Json<Value> {
    let patch = ByteString(patch.to_string().into());
    let response =
        json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}
