//! Reports problems in the log and as Warning Events, without ever holding up the caller.

use std::time::Duration;

use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use kube::{Api, Client, ResourceExt};
use tokio::sync::mpsc;

use super::api::create;
use crate::{
    model::{values::Namespace, volumes::Volume},
    telemetry::{Category, Metrics},
};

/// Events past this backlog are dropped; the log and the metrics still show their problems.
const BACKLOG: usize = 512;
const PAUSE: Duration = Duration::from_millis(20);
const LONGEST_NOTE: usize = 1024;

#[derive(Clone)]
pub struct Events {
    queue: mpsc::Sender<Event>,
    home: String,
    instance: String,
}

impl Events {
    pub fn start(client: Client, home: &str, instance: &str, metrics: Metrics) -> Self {
        let (queue, mut backlog) = mpsc::channel::<Event>(BACKLOG);
        tokio::spawn(async move {
            while let Some(event) = backlog.recv().await {
                let api = Api::namespaced(client.clone(), &event.namespace().unwrap_or_default());
                if let Err(error) = create("create an Event", &api, &event).await {
                    metrics.error(Category::Event, error);
                }
                tokio::time::sleep(PAUSE).await;
            }
        });
        Self { queue, home: home.into(), instance: instance.into() }
    }

    pub fn about_namespace(&self, namespace: &Namespace, reason: &str, message: impl std::fmt::Display) {
        let regarding = ObjectReference {
            // One that is being created has none yet.
            uid: Some(namespace.uid.to_string()).filter(|uid| !uid.is_empty()),
            ..reference("Namespace", &namespace.name)
        };
        self.publish(regarding, reason, format!("namespace {:?}: {message}", namespace.name));
    }

    pub fn about_volume(&self, volume: &Volume, reason: &str, message: String) {
        let regarding = ObjectReference {
            uid: Some(volume.uid.to_string()),
            ..reference("PersistentVolume", &volume.name)
        };
        self.publish(regarding, reason, message);
    }

    /// For an object in nsalloc's own namespace.
    pub fn about_own(&self, kind: &str, name: &str, reason: &str, message: String) {
        let regarding = ObjectReference { namespace: Some(self.home.clone()), ..reference(kind, name) };
        self.publish(regarding, reason, message);
    }

    pub fn publish(&self, regarding: ObjectReference, reason: &str, mut note: String) {
        tracing::warn!(reason, "{note}");
        note.truncate(note.floor_char_boundary(LONGEST_NOTE));
        let metadata = ObjectMeta {
            generate_name: Some("nsalloc-".into()),
            // Kubernetes files events about cluster-wide objects there.
            namespace: regarding.namespace.clone().or(Some("default".into())),
            ..ObjectMeta::default()
        };
        // With a full backlog the Event is lost, and the log above stands in for it.
        let _ = self.queue.try_send(Event {
            metadata,
            action: Some("Allocate".into()),
            event_time: Some(MicroTime(Timestamp::now())),
            note: Some(note),
            reason: Some(reason.into()),
            regarding: Some(regarding),
            reporting_controller: Some("nsalloc.dev/nsalloc".into()),
            reporting_instance: Some(self.instance.clone()),
            type_: Some("Warning".into()),
            ..Event::default()
        });
    }
}

fn reference(kind: &str, name: &str) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some(kind.into()),
        name: Some(name.into()),
        ..Default::default()
    }
}
