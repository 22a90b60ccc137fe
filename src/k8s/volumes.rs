//! Lists, follows and marks PersistentVolumes.

use k8s_openapi::api::core::v1::PersistentVolume;
use kube::{
    Api, Client,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;

use super::{
    FIELD_MANAGER,
    api::{ApiError, call, check_annotations, for_each_listed},
    watch::{self, Change, Digest},
};
use crate::{
    model::allocation::{
        holdings::VolumeIndex,
        volumes::{LEVELS_ANNOTATION, NAMESPACE_ANNOTATION, RANGES_ANNOTATION, Volume, VolumeMark},
    },
    telemetry::metrics::Metrics,
};

pub type VolumeEvent = Change<PersistentVolume, VolumeIndex>;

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
        let annotations = json!({
            NAMESPACE_ANNOTATION: mark.namespace,
            RANGES_ANNOTATION: mark.ranges,
            LEVELS_ANNOTATION: Some(&mark.levels).filter(|levels| !levels.is_empty()),
        });
        let mut metadata = json!({"annotations": annotations});
        if let Some(version) = version {
            metadata["resourceVersion"] = version.into();
        }
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let (action, patch) = ("mark the volume", Patch::Merge(json!({"metadata": metadata})));
        let marked = call(action, self.0.patch(name, &params, &patch)).await?;
        check_annotations(action, &annotations, &marked.metadata)
    }

    pub fn follow(&self, metrics: Metrics, on_event: impl Fn(VolumeEvent) + Send + 'static) {
        watch::follow(self.0.clone(), metrics, on_event);
    }
}

impl Digest<PersistentVolume> for VolumeIndex {
    fn put(&mut self, volume: &PersistentVolume) {
        self.insert(volume.into());
    }

    fn forget(&mut self, name: &str) {
        self.remove(name);
    }
}
