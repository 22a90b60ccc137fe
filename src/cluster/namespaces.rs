//! Reads and writes namespaces, by their metadata alone.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, Client,
    api::{ListParams, PartialObjectMeta, Patch, PatchParams},
};
use serde_json::json;

use super::{
    FIELD_MANAGER,
    api::{ApiError, call},
};
use crate::model::{namespace::Namespace, values::Written};

pub const PAGE_SIZE: u32 = 500;

#[derive(Clone)]
pub struct Namespaces(Api<PartialObjectMeta<core::Namespace>>);

impl Namespaces {
    pub fn new(client: &Client) -> Self {
        Self(Api::all(client.clone()))
    }

    pub fn api(&self) -> Api<PartialObjectMeta<core::Namespace>> {
        self.0.clone()
    }

    pub async fn get(&self, name: &str) -> Result<Option<Namespace>, ApiError> {
        let found = call("read the namespace", self.0.get_opt(name)).await?;
        Ok(found.map(|found| Namespace::from(&found.metadata)))
    }

    /// A consistent list: it shows every write that finished before it began.
    pub async fn for_each(&self, mut visit: impl FnMut(Namespace)) -> Result<(), ApiError> {
        let mut params = ListParams::default().limit(PAGE_SIZE);
        loop {
            let page = call("list namespaces", self.0.list(&params)).await?;
            page.items.iter().for_each(|item| visit(Namespace::from(&item.metadata)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    /// Sets annotations, if the namespace is still exactly as it was read. So the write lands at most once.
    pub async fn annotate(&self, namespace: &Namespace, values: &Written) -> Result<Namespace, ApiError> {
        let annotations: BTreeMap<_, _> = values.annotations().collect();
        let patch = Patch::Merge(json!({
            "metadata": { "resourceVersion": namespace.version, "annotations": annotations }
        }));
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let patched = call("annotate the namespace", self.0.patch(&namespace.name, &params, &patch)).await?;
        Ok(Namespace::from(&patched.metadata))
    }
}
