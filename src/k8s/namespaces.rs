//! Reads and writes namespaces, by their metadata alone.

use std::collections::BTreeMap;

use kube::{
    Api, Client,
    api::{ListParams, Patch, PatchParams, ValidationDirective},
};
use serde_json::{Value, json};

use super::{
    FIELD_MANAGER,
    api::{ApiError, call, call_with_retries, for_each_listed},
    namespace_metadata::NamespaceMetadata,
};
use crate::model::{
    namespace::{Namespace, SHARED_ANNOTATION},
    values::Written,
};

const PROBE_ANNOTATION: &str = "nsalloc.dev/watch-probe";

#[derive(Clone)]
pub struct Namespaces(Api<NamespaceMetadata>);

impl Namespaces {
    pub fn new(client: &Client) -> Self {
        Self(Api::all(client.clone()))
    }

    pub(super) fn api(&self) -> Api<NamespaceMetadata> {
        self.0.clone()
    }

    pub async fn get(&self, name: &str) -> Result<Option<Namespace>, ApiError> {
        let found = call_with_retries("read the namespace", || self.0.get_opt(name)).await?;
        Ok(found.map(|found| Namespace::from(&found.metadata)))
    }

    /// A consistent list: it shows every write that finished before it began. Returns its version.
    pub async fn for_each(&self, mut visit: impl FnMut(Namespace)) -> Result<String, ApiError> {
        for_each_listed("list namespaces", &self.0, ListParams::default(), |item| {
            visit(Namespace::from(&item.metadata));
        })
        .await
    }

    /// Sets values, and the shared mark if `shared` is given, provided that the namespace is still exactly as
    /// it was read. So the write lands at most once.
    pub async fn assign(
        &self,
        namespace: &Namespace,
        values: &Written,
        shared: Option<bool>,
    ) -> Result<Namespace, ApiError> {
        let mark = shared.map(|shared| (SHARED_ANNOTATION, shared.then_some("true")));
        let annotations: BTreeMap<_, _> =
            values.annotations().map(|(key, text)| (key, Some(text))).chain(mark).collect();
        let metadata = json!({ "resourceVersion": namespace.version, "annotations": annotations });
        let patched = call("annotate the namespace", self.patch(&namespace.name, metadata)).await?;
        Ok(Namespace::from(&patched.metadata))
    }

    pub async fn annotation(&self, name: &str, key: &str) -> Result<Option<String>, ApiError> {
        let found = call_with_retries("read the namespace", || self.0.get(name)).await?;
        Ok(found.metadata.annotations.and_then(|mut all| all.remove(key)))
    }

    /// For labels and annotations other than the values, which only `assign` sets.
    pub async fn change(&self, name: &str, metadata: Value) -> Result<(), ApiError> {
        call_with_retries("change the namespace", || self.patch(name, metadata.clone())).await?;
        Ok(())
    }

    /// Makes an event that every watch must show, and returns its version.
    pub async fn touch(&self, name: &str) -> Result<String, ApiError> {
        let touch = || {
            self.patch(
                name,
                json!({ "annotations": { PROBE_ANNOTATION: rand::random::<u64>().to_string() } }),
            )
        };
        let touched = call_with_retries("annotate nsalloc's own namespace", touch).await?;
        Ok(touched.metadata.resource_version.unwrap_or_default())
    }

    async fn patch(&self, name: &str, metadata: Value) -> kube::Result<NamespaceMetadata> {
        let params = PatchParams {
            field_manager: Some(FIELD_MANAGER.into()),
            // These patches have no unknown field, and looking for one costs the API server a second parse.
            field_validation: Some(ValidationDirective::Ignore),
            ..PatchParams::default()
        };
        self.0.patch(name, &params, &Patch::Merge(json!({ "metadata": metadata }))).await
    }
}
