//! Keeps the record of a tenant's move in nsalloc's namespace, where no tenant can edit it.

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{
    Api, Client, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
};

use super::{
    FIELD_MANAGER,
    api::{ApiError, call_with_retries, delete},
};
use crate::model::{moves::MoveRecord, values::Namespace};

const PREFIX: &str = "nsalloc-move-";
/// A later format gets another key.
const KEY: &str = "move.v1.json";

/// The metadata of the record, and of the Lease that a run holds. Both go when the namespace does.
pub(super) fn metadata_for(namespace: &Namespace) -> ObjectMeta {
    let owner = OwnerReference {
        api_version: "v1".into(),
        kind: "Namespace".into(),
        name: namespace.name.to_string(),
        uid: namespace.uid.to_string(),
        ..OwnerReference::default()
    };
    ObjectMeta {
        name: Some(format!("{PREFIX}{}", namespace.name)),
        owner_references: Some(vec![owner]),
        ..ObjectMeta::default()
    }
}

/// Its namespace's uid and its JSON, if `stored` is a record. That of an earlier namespace of the same name has another uid.
pub(super) fn record_in(stored: &ConfigMap) -> Option<(Box<str>, String)> {
    let is_its_own = |owner: &&OwnerReference| stored.name_any() == format!("{PREFIX}{}", owner.name);
    let owner = stored.owner_references().first().filter(is_its_own)?;
    let json = stored.data.as_ref().and_then(|data| data.get(KEY)).cloned().unwrap_or_default();
    Some((owner.uid.as_str().into(), json))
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

    /// None removes it.
    pub async fn write(&self, record: Option<&MoveRecord>) -> Result<(), ApiError> {
        const ACTION: &str = "write the record of the move";
        let name = self.empty.name_any();
        let Some(record) = record else { return delete(ACTION, &self.api, &name).await };
        let data = [(KEY.into(), format!("{:#}", serde_json::json!(record)))];
        let patch = Patch::Apply(ConfigMap { data: Some(data.into()), ..self.empty.clone() });
        let params = PatchParams::apply(FIELD_MANAGER).force();
        call_with_retries(ACTION, || self.api.patch(&name, &params, &patch)).await?;
        Ok(())
    }
}
