//! What a cluster's administrator does to namespaces.

use std::{collections::BTreeMap, sync::Arc};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use crate::{GROUPS, Kubeconfig, LEVEL, RANGE, Values, eventually, eventually_eq};

#[derive(Clone)]
pub struct Admin {
    client: Client,
    kubeconfig: Arc<Kubeconfig>,
}

impl Admin {
    pub async fn new(kubeconfig: Kubeconfig) -> Self {
        Self { client: kubeconfig.client().await, kubeconfig: Arc::new(kubeconfig) }
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn kubeconfig(&self) -> &Kubeconfig {
        &self.kubeconfig
    }

    /// Splits `line` at spaces, and expects success.
    pub async fn kubectl(&self, line: &str, input: &str) -> String {
        self.kubeconfig.kubectl(&line.split(' ').collect::<Vec<_>>(), input).await.success()
    }

    pub fn namespaces(&self) -> Api<Namespace> {
        Api::all(self.client())
    }

    pub async fn create_from(&self, metadata: Value) {
        let namespace = serde_json::from_value(json!({"metadata": metadata})).unwrap();
        self.namespaces().create(&PostParams::default(), &namespace).await.unwrap();
    }

    pub async fn create(&self, name: &str) {
        self.create_from(json!({"name": name})).await;
    }

    pub async fn create_with(&self, name: &str, values: &Values) {
        self.create_from(json!({"name": name, "annotations": values.annotations()})).await;
    }

    pub async fn create_in_pool(&self, name: &str, pool: &str) {
        self.create_from(json!({"name": name, "labels": {"nsalloc.dev/pool": pool}})).await;
    }

    /// Named `prefix-0` and so on.
    pub async fn create_many(&self, prefix: &str, count: usize) {
        let create = async |index| self.create(&format!("{prefix}-{index}")).await;
        futures::stream::iter(0..count).for_each_concurrent(16, create).await;
    }

    pub async fn get(&self, name: &str) -> Namespace {
        self.namespaces().get(name).await.unwrap()
    }

    /// A merge patch of the metadata.
    pub async fn patch(&self, name: &str, metadata: Value) {
        let patch = Patch::Merge(json!({"metadata": metadata}));
        self.namespaces().patch(name, &PatchParams::default(), &patch).await.unwrap();
    }

    pub async fn annotate(&self, name: &str, values: &Values) {
        self.patch(name, json!({"annotations": values.annotations()})).await;
    }

    pub async fn strip(&self, name: &str) {
        self.patch(name, json!({"annotations": {RANGE: null, GROUPS: null, LEVEL: null}})).await;
    }

    /// Leaves it Terminating.
    pub async fn begin_deleting(&self, name: &str) {
        self.namespaces().delete(name, &DeleteParams::default()).await.unwrap();
    }

    /// Does the namespace controller's last step.
    pub async fn finalize(&self, name: &str) {
        let mut namespace = self.get(name).await;
        namespace.spec = None;
        namespace.metadata.resource_version = None;
        let request = axum::http::Request::put(format!("/api/v1/namespaces/{name}/finalize"))
            .header("content-type", "application/json")
            .body(serde_json::to_vec(&namespace).unwrap());
        self.client.request_text(request.unwrap()).await.unwrap();
        assert!(self.namespaces().get_opt(name).await.unwrap().is_none(), "{name} is still there");
    }

    pub async fn delete(&self, name: &str) {
        self.begin_deleting(name).await;
        self.finalize(name).await;
    }

    pub async fn values(&self, name: &str) -> Values {
        Values::of(&self.get(name).await)
    }

    pub async fn all_values(&self) -> BTreeMap<String, Values> {
        let namespaces = self.namespaces().list(&ListParams::default()).await.unwrap();
        namespaces.iter().map(|namespace| (namespace.name_any(), Values::of(namespace))).collect()
    }

    /// Waits until it has all three values.
    pub async fn served(&self, name: &str) -> Values {
        eventually(&format!("{name} to be served"), async || {
            let values = self.values(name).await;
            if values.is_complete() { Ok(values) } else { Err(values) }
        })
        .await
    }

    pub async fn await_values(&self, name: &str, expected: &Values) {
        eventually_eq(name, expected.clone(), async || self.values(name).await).await;
    }

    /// Creates it, and waits for its values.
    pub async fn allocate(&self, name: &str) -> Values {
        self.create(name).await;
        self.served(name).await
    }

    /// Waits until every namespace has all three values.
    pub async fn all_served(&self) -> BTreeMap<String, Values> {
        eventually("every namespace to be served", async || {
            let all = self.all_values().await;
            let waiting: Vec<_> = all.keys().filter(|name| !all[*name].is_complete()).cloned().collect();
            if waiting.is_empty() { Ok(all) } else { Err(waiting) }
        })
        .await
    }
}
