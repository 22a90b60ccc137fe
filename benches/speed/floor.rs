//! The least that any webhook could cost: a server that decides nothing.
//!
//! It asks nsalloc once for each path and namespace, and from then on repeats that answer. So the API server gets the
//! same configurations and a patch of the same size.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{Uri, header::CONTENT_TYPE},
    response::IntoResponse,
};
use axum_server::{
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};
use testbed::{Caller, Cluster, eventually_eq};

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
struct Request {
    uid: String,
    #[serde(default)]
    namespace: String,
}

struct Parrot {
    nsalloc: SocketAddr,
    /// By path and namespace: the uid of the request that nsalloc answered, and its answer.
    answers: Mutex<HashMap<(String, String), (String, String)>>,
}

async fn answer(State(parrot): State<Arc<Parrot>>, uri: Uri, body: Bytes) -> impl IntoResponse {
    let Review { request } = serde_json::from_slice(&body).unwrap();
    let is_about_a_namespace = uri.path().starts_with("/namespaces/");
    let key = (uri.path().to_owned(), if is_about_a_namespace { String::new() } else { request.namespace });
    let known =
        parrot.answers.lock().unwrap().get(&key).map(|(uid, answer)| answer.replace(uid, &request.uid));
    let answer = if let Some(answer) = known {
        answer
    } else {
        let (status, answer) = Caller::new(parrot.nsalloc).post(uri.path(), body.into()).await;
        assert_eq!(status, 200, "{answer}");
        parrot.answers.lock().unwrap().insert(key, (request.uid, answer.clone()));
        answer
    };
    ([(CONTENT_TYPE, "application/json")], answer)
}

/// Serves the webhooks of `cluster` on `address`, on a thread of its own as nsalloc has.
pub async fn start(cluster: &Cluster, address: SocketAddr, nsalloc: SocketAddr) {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let names = rcgen::CertificateParams::new(["nsalloc.nsalloc-system.svc".to_owned()]).unwrap();
    let certificate = names.self_signed(&key).unwrap().pem().into_bytes();
    let tls = RustlsConfig::from_pem(certificate.clone(), key.serialize_pem().into()).await.unwrap();
    std::thread::spawn(move || {
        let routes = Router::new()
            .fallback(answer)
            .with_state(Arc::new(Parrot { nsalloc, answers: Mutex::default() }));
        let server =
            axum_server::bind(address).acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor::new()));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(server.serve(routes.into_make_service())).unwrap();
    });

    for kind in ["mutatingwebhookconfiguration", "validatingwebhookconfiguration"] {
        let mut configuration: Value =
            serde_json::from_str(&cluster.kubectl(&format!("get {kind} nsalloc -o json"), "").await).unwrap();
        for webhook in configuration["webhooks"].as_array_mut().unwrap() {
            webhook["clientConfig"]["caBundle"] = json!(ByteString(certificate.clone()));
        }
        cluster.kubectl("replace -f -", &configuration.to_string()).await;
    }
    let probe = async || {
        cluster.kubectl("create namespace probe --dry-run=server -o yaml", "").await.contains("uid-range")
    };
    eventually_eq("the floor to answer", true, probe).await;
}
