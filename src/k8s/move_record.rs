//! Keeps the record of a tenant's move in nsalloc's namespace, where no tenant can edit it.

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ObjectMeta, Patch, PatchParams},
};

use super::{
    FIELD_MANAGER,
    api::{ApiError, call_with_retries, unless_gone},
};
use crate::model::{storage::adoption::MoveRecord, values::namespace::Namespace};

/// A later format gets another key.
const KEY: &str = "move.v1.json";

/// Of the record, and of the Lease that a run holds. They go when the namespace does.
pub(super) fn metadata_for(namespace: &Namespace) -> ObjectMeta {
    let owner = OwnerReference {
        api_version: "v1".into(),
        kind: "Namespace".into(),
        name: namespace.name.to_string(),
        uid: namespace.uid.to_string(),
        ..OwnerReference::default()
    };
    ObjectMeta {
        name: Some(format!("nsalloc-move-{}", namespace.name)),
        owner_references: Some(vec![owner]),
        ..ObjectMeta::default()
    }
}

pub struct MoveRecordStore {
    api: Api<ConfigMap>,
    empty: ConfigMap,
}

impl MoveRecordStore {
    pub fn new(client: &Client, home: &str, namespace: &Namespace) -> Self {
        let empty = ConfigMap { metadata: metadata_for(namespace), ..ConfigMap::default() };
        Self { api: Api::namespaced(client.clone(), home), empty }
    }

    /// That of an earlier namespace of the same name does not count.
    pub async fn read(&self) -> Result<Option<MoveRecord>, ApiError> {
        const ACTION: &str = "read the record of the move";
        let name = self.empty.name_any();
        let stored = call_with_retries(ACTION, || self.api.get_opt(&name)).await?;
        let Some(stored) = stored.filter(|stored| stored.owner_references() == self.empty.owner_references())
        else {
            return Ok(None);
        };
        let text = stored.data.and_then(|mut data| data.remove(KEY)).unwrap_or_default();
        let unreadable =
            |error| ApiError::unanswered(ACTION, format!("{KEY} in the ConfigMap {name}: {error}"));
        serde_json::from_str(&text).map(Some).map_err(unreadable)
    }

    /// None removes it.
    pub async fn write(&self, record: Option<&MoveRecord>) -> Result<(), ApiError> {
        const ACTION: &str = "write the record of the move";
        let name = self.empty.name_any();
        let Some(record) = record else {
            let params = DeleteParams::default();
            return unless_gone(call_with_retries(ACTION, || self.api.delete(&name, &params)).await);
        };
        let data = [(KEY.into(), format!("{:#}", serde_json::json!(record)))];
        let patch = Patch::Apply(ConfigMap { data: Some(data.into()), ..self.empty.clone() });
        let params = PatchParams::apply(FIELD_MANAGER).force();
        call_with_retries(ACTION, || self.api.patch(&name, &params, &patch)).await?;
        Ok(())
    }
}
