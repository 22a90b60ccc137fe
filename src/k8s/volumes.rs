//! Lists, follows and marks PersistentVolumes.

use k8s_openapi::api::core::v1::PersistentVolume;
use kube::{Api, Client};
use serde_json::json;

use super::{
    api::{ApiError, check_annotations, list, merge},
    watch::{self, Change, Digest},
};
use crate::{
    model::allocation::{
        LEVELS_ANNOTATION, NAMESPACE_ANNOTATION, RANGES_ANNOTATION, Volume, VolumeIndex, VolumeMark,
    },
    telemetry::Metrics,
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
        list("list volumes", &self.0, |volume| Volume::from(volume)).await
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
        let action = "mark the volume";
        let marked = merge(action, &self.0, name, &json!({"metadata": metadata})).await?;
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
