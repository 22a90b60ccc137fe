//! Reads and writes namespaces, by their metadata alone.

use k8s_openapi::{api::core::v1 as core, apimachinery::pkg::apis::meta::v1::FieldsV1};
use kube::{
    Api, Client,
    api::{ListParams, Patch, PatchParams, ValidationDirective},
};
use serde_json::{Value, json};

use super::{
    FIELD_MANAGER,
    api::{ApiError, call, call_with_retries, check_annotations, for_each_listed},
    namespace_metadata::NamespaceMetadata,
};
use crate::model::values::{GROUP_ANNOTATION, Key, Namespace, SHARED_ANNOTATION, Written};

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
        for_each_listed("list namespaces", &self.0, |item| visit(Namespace::from(&item.metadata))).await
    }

    /// The field managers that have set one of a namespace's values.
    pub async fn managers_of_values(&self, name: &str) -> Result<Vec<String>, ApiError> {
        let api = Api::<core::Namespace>::all(self.0.clone().into_client());
        let entries = call("read the field managers", api.get(name)).await?.metadata.managed_fields;
        let has_set_one = |fields: &FieldsV1| {
            let annotations = &fields.0["f:metadata"]["f:annotations"];
            Key::ALL.into_iter().any(|key| annotations.get(format!("f:{}", key.annotation())).is_some())
        };
        let entries =
            entries.into_iter().flatten().filter(|entry| entry.fields_v1.as_ref().is_some_and(has_set_one));
        Ok(entries.filter_map(|entry| entry.manager).collect())
    }

    pub async fn names_matching(&self, selector: &str) -> Result<Vec<String>, ApiError> {
        let params = ListParams::default().labels(selector);
        let matching = call_with_retries("list namespaces", || self.0.list(&params)).await?;
        Ok(matching.into_iter().filter_map(|item| item.metadata.name).collect())
    }

    /// Sets values, provided that the namespace is still exactly as it was read. So the write lands at most once.
    pub async fn assign(&self, namespace: &Namespace, values: &Written) -> Result<Namespace, ApiError> {
        self.annotate_once(namespace, values.annotations().collect()).await
    }

    /// Sets the values of `new` and the annotations that go with them, also at most once.
    pub async fn reassign(&self, new: &Namespace) -> Result<Namespace, ApiError> {
        let mut annotations: Value = new.written.annotations().collect();
        annotations[SHARED_ANNOTATION] = new.shared.then_some("true").into();
        annotations[GROUP_ANNOTATION] = new.group.as_deref().into();
        self.annotate_once(new, annotations).await
    }

    async fn annotate_once(&self, namespace: &Namespace, annotations: Value) -> Result<Namespace, ApiError> {
        let metadata = json!({ "resourceVersion": namespace.version, "annotations": annotations });
        let action = "annotate the namespace";
        let patched = call(action, self.patch(&namespace.name, metadata)).await?;
        check_annotations(action, &annotations, &patched.metadata)?;
        Ok(Namespace::from(&patched.metadata))
    }

    /// For labels and annotations other than the values, which only `assign` sets.
    pub async fn change(&self, name: &str, metadata: Value) -> Result<(), ApiError> {
        call_with_retries("change the namespace", || self.patch(name, metadata.clone())).await?;
        Ok(())
    }

    /// Makes an event that every watch must show, and returns its version.
    pub async fn touch(&self, name: &str) -> Result<String, ApiError> {
        let action = "annotate nsalloc's own namespace";
        let annotations = json!({ PROBE_ANNOTATION: rand::random::<u64>().to_string() });
        let touched =
            call_with_retries(action, || self.patch(name, json!({ "annotations": annotations }))).await?;
        check_annotations(action, &annotations, &touched.metadata)?;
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
