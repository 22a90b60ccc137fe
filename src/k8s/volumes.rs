//! Lists, follows and marks PersistentVolumes.

use std::{collections::BTreeMap, pin::pin};

use futures::StreamExt;
use k8s_openapi::api::core::v1::PersistentVolume;
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams},
    runtime::watcher::{self, Event},
};
use serde_json::json;
use tokio::sync::watch;

use super::{
    FIELD_MANAGER,
    api::{ApiError, call, for_each_listed, root_cause},
    watch::RETRY_PAUSE,
};
use crate::{
    model::{
        namespace::Name,
        volumes::{Mark, NAMESPACE_ANNOTATION, RANGES_ANNOTATION, Volume},
    },
    telemetry::metrics::{Category, Metrics},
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
    pub async fn mark(&self, name: &str, version: Option<&str>, mark: &Mark) -> Result<(), ApiError> {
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
        let (known, receiver) = watch::channel(BTreeMap::new());
        let events = watcher::watcher(self.0.clone(), watcher::Config::default());
        tokio::spawn(async move {
            let (mut events, mut listed) = (pin!(events), BTreeMap::new());
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::Init) => listed.clear(),
                    Ok(Event::InitApply(volume)) => keep(&mut listed, &volume),
                    Ok(Event::InitDone) => drop(known.send_replace(std::mem::take(&mut listed))),
                    Ok(Event::Apply(volume)) => known.send_modify(|known| keep(known, &volume)),
                    Ok(Event::Delete(volume)) => {
                        known.send_modify(|known| drop(known.remove(&*volume.name_any())));
                    }
                    Err(error) => {
                        metrics.error(
                            Category::Watch,
                            format_args!("cannot watch volumes: {}", root_cause(&error)),
                        );
                        tokio::time::sleep(RETRY_PAUSE).await;
                    }
                }
            }
        });
        receiver
    }
}

fn keep(volumes: &mut BTreeMap<Name, Volume>, volume: &PersistentVolume) {
    let volume = Volume::from(volume);
    volumes.insert(volume.name.clone(), volume);
}
