//! A namespace as nsalloc asks the API server for it.

use std::{borrow::Cow, collections::BTreeMap};

use k8s_openapi::{
    ClusterResourceScope,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::Resource;
use serde::Deserialize;

/// Like kube's `PartialObjectMeta`, but it skips `managedFields`, which are most of the text and slow to parse.
#[derive(Debug, Clone, Deserialize)]
#[serde(from = "Object")]
pub struct NamespaceMetadata {
    pub metadata: ObjectMeta,
}

#[derive(Deserialize)]
struct Object {
    metadata: FieldsInUse,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FieldsInUse {
    name: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
}

impl From<Object> for NamespaceMetadata {
    fn from(Object { metadata: read }: Object) -> Self {
        let metadata = ObjectMeta {
            name: read.name,
            uid: read.uid,
            resource_version: read.resource_version,
            labels: read.labels,
            annotations: read.annotations,
            creation_timestamp: read.creation_timestamp,
            deletion_timestamp: read.deletion_timestamp,
            ..ObjectMeta::default()
        };
        Self { metadata }
    }
}

impl Resource for NamespaceMetadata {
    type DynamicType = ();
    type Scope = ClusterResourceScope;

    fn metadata_api() -> bool {
        true
    }

    fn kind((): &()) -> Cow<'_, str> {
        "Namespace".into()
    }

    fn group((): &()) -> Cow<'_, str> {
        "".into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        "namespaces".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
