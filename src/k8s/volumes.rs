//! Lists, follows and patches PersistentVolumes.

use k8s_openapi::api::core::v1::PersistentVolume;
use kube::{Api, Client};
use serde_json::json;

use super::{
    api::{ApiError, check_annotations, list, merge},
    watch::{self, Change},
};
use crate::{
    model::{
        allocation::VolumeIndex,
        storage::VolumeUpdate,
        values::FS_GROUP_LABEL,
        volumes::{
            GUARDED_LABEL, LEVELS_ANNOTATION, NAMESPACE_ANNOTATION, RANGES_ANNOTATION, Volume, VolumeMark,
        },
    },
    telemetry::Metrics,
};

pub type VolumeEvent = Change<Volume, VolumeIndex>;

#[derive(Clone)]
pub struct Volumes {
    api: Api<PersistentVolume>,
    /// Otherwise their marks are not read.
    pub hold_blocks: bool,
}

impl Volumes {
    pub fn new(client: &Client) -> Self {
        Self { api: Api::all(client.clone()), hold_blocks: true }
    }

    pub fn without_marks(self) -> Self {
        Self { hold_blocks: false, ..self }
    }

    /// A consistent list.
    pub async fn list(&self) -> Result<VolumeIndex, ApiError> {
        list("list volumes", &self.api, |volume| Volume::from(volume)).await
    }

    /// With a `version`, only if the volume is still at it.
    pub async fn update(
        &self,
        name: &str,
        version: Option<&str>,
        update: &VolumeUpdate,
    ) -> Result<(), ApiError> {
        let mut patch = json!({"metadata": {"annotations": {}}});
        if let Some(version) = version {
            patch["metadata"]["resourceVersion"] = version.into();
        }
        if let Some(mark) = &update.mark {
            patch["metadata"]["annotations"] = json!({
                NAMESPACE_ANNOTATION: mark.namespace,
                RANGES_ANNOTATION: mark.ranges,
                LEVELS_ANNOTATION: Some(&mark.levels).filter(|levels| !levels.is_empty()),
            });
        }
        if let Some(is_guarded) = update.is_guarded {
            patch["metadata"]["labels"] = json!({GUARDED_LABEL: is_guarded.then_some("true")});
        }
        if update.retain_for.is_some() {
            patch["spec"] = json!({"persistentVolumeReclaimPolicy": "Retain"});
        }
        let action = "mark the volume";
        let stored = merge(action, &self.api, name, &patch).await?;
        check_annotations(action, &patch["metadata"]["annotations"], &stored.metadata)
    }

    pub async fn set_declines_fs_group(&self, name: &str, declines: bool) -> Result<(), ApiError> {
        let patch = json!({"metadata": {"annotations": {FS_GROUP_LABEL: declines.then_some("off")}}});
        merge("annotate the volume", &self.api, name, &patch).await.map(drop)
    }

    pub fn follow(&self, metrics: Metrics, on_event: impl Fn(VolumeEvent) + Send + 'static) {
        let keeps_marks = self.hold_blocks;
        let keep = move |stored: &PersistentVolume| {
            let volume = Volume::from(stored);
            if keeps_marks { volume } else { Volume { mark: VolumeMark::default(), ..volume } }
        };
        watch::follow(self.api.clone(), metrics, keep, on_event);
    }
}
