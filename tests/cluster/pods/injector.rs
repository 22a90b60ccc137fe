//! Another party's webhook, which injects a proxy as a service mesh does.

use axum::{Json, Router, routing::post};
use axum_server::tls_rustls::RustlsConfig;
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use testbed::{Cluster, Port};

/// Injects into pods labelled `inject=NAME`, as the UID in their label `uid`. The API server calls webhooks in
/// the order of their configurations' names.
pub async fn start(cluster: &Cluster, names: &[&str]) -> Port {
    let (port, issued) =
        (Port::reserve(), rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let certificate = issued.cert.pem().into_bytes();
    let tls =
        RustlsConfig::from_pem(certificate.clone(), issued.signing_key.serialize_pem().into()).await.unwrap();
    let routes = Router::new().route("/", post(inject));
    tokio::spawn(axum_server::bind_rustls(port.address(), tls).serve(routes.into_make_service()));
    for name in names {
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": name},
            "webhooks": [{
                "name": "mesh.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
                "clientConfig": {"url": format!("https://{}/", port.address()), "caBundle": ByteString(certificate.clone())},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
                "objectSelector": {"matchLabels": {"inject": name}},
            }],
        });
        cluster.kubectl("create -f -", &configuration.to_string()).await;
    }
    port
}

async fn inject(Json(review): Json<Value>) -> Json<Value> {
    let uid: u32 =
        review["request"]["object"]["metadata"]["labels"]["uid"].as_str().unwrap().parse().unwrap();
    let proxy = json!({"name": "proxy", "image": "mesh/proxy:v2", "securityContext": {"runAsUser": uid, "seLinuxOptions": {}}});
    let patch =
        ByteString(json!([{"op": "add", "path": "/spec/containers/-", "value": proxy}]).to_string().into());
    let response =
        json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}
