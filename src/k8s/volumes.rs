//! Lists, follows and marks PersistentVolumes.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PersistentVolume;
use kube::{
    Api, Client,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;
use tokio::sync::watch;

use super::{
    FIELD_MANAGER,
    api::{ApiError, call, for_each_listed},
    watch::Digest,
};
use crate::{
    model::{
        allocation::volumes::{NAMESPACE_ANNOTATION, RANGES_ANNOTATION, Volume, VolumeMark},
        values::namespace::Name,
    },
    telemetry::metrics::Metrics,
};

/// The volumes as a watch shows them, which may lag.
pub type KnownVolumes = watch::Receiver<BTreeMap<Name, Volume>>;

#[derive(Clone)]
pub struct Volumes(Api<PersistentVolume>);

impl Volumes {
    pub fn new(client: &Client) -> Self {
        Self(Api::all(client.clone()))
    }

    /// A consistent list.
    pub async fn list(&self) -> Result<Vec<Volume>, ApiError> {
        let mut volumes = Vec::new();
        for_each_listed("list volumes", &self.0, ListParams::default(), |volume| volumes.push(volume.into()))
            .await?;
        Ok(volumes)
    }

    /// With a `version`, only if the volume is still at it.
    pub async fn mark(&self, name: &str, version: Option<&str>, mark: &VolumeMark) -> Result<(), ApiError> {
        let annotations = json!({NAMESPACE_ANNOTATION: mark.namespace, RANGES_ANNOTATION: mark.ranges});
        let mut metadata = json!({"annotations": annotations});
        if let Some(version) = version {
            metadata["resourceVersion"] = version.into();
        }
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        call("mark the volume", self.0.patch(name, &params, &Patch::Merge(json!({"metadata": metadata}))))
            .await?;
        Ok(())
    }

    pub fn follow(&self, metrics: Metrics) -> KnownVolumes {
        super::watch::all(self.0.clone(), metrics)
    }
}

impl Digest<PersistentVolume> for BTreeMap<Name, Volume> {
    fn put(&mut self, volume: &PersistentVolume) {
        let volume = Volume::from(volume);
        self.insert(volume.name.clone(), volume);
    }

    fn forget(&mut self, name: &str) {
        self.remove(name);
    }
}
