//! Calls the webhooks of a replica that the test has started, without going through the API server.

use std::net::SocketAddr;

use kube::{Client, Config};
use serde_json::{Value, json};

pub struct Caller(Client);

impl Caller {
    pub fn new(address: SocketAddr) -> Self {
        assert!(address.ip().is_loopback());
        let mut config = Config::new(format!("https://{address}").parse().unwrap());
        (config.accept_invalid_certs, config.default_retry) = (true, false);
        Self(Client::try_from(config).unwrap())
    }

    /// The status and the text. The status is 0 if there was no answer.
    pub async fn post(&self, path: &str, body: Vec<u8>) -> (u16, String) {
        let request = axum::http::Request::post(path).body(body).unwrap();
        match self.0.request_text(request).await {
            Ok(text) => (200, text),
            Err(kube::Error::Api(status)) => (status.code, status.message),
            Err(other) => (0, other.to_string()),
        }
    }

    /// Asks about a namespace that nobody is creating, in the name of an administrator.
    pub async fn pretend_to_create(&self, path: &str, metadata: Value) -> (u16, String) {
        let review = json!({
            "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
            "request": {
                "uid": "1", "kind": {"kind": "Namespace"}, "object": {"metadata": metadata},
                "userInfo": {"username": "admin", "groups": ["system:masters"]},
            },
        });
        self.post(path, review.to_string().into()).await
    }
}
