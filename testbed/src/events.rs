//! Reading nsalloc's Events.

use k8s_openapi::api::events::v1::Event;
use kube::{Api, api::ListParams};

use crate::{Admin, HOME, eventually};

impl Admin {
    /// The reason and note of each of nsalloc's Events that is filed in `namespace`.
    pub async fn events(&self, namespace: &str) -> Vec<(String, String)> {
        let events = Api::<Event>::namespaced(self.client(), namespace).list(&ListParams::default()).await;
        let is_ours =
            |event: &Event| event.reporting_controller.as_ref().is_some_and(|by| by.contains("nsalloc"));
        let read = |event: Event| {
            assert_eq!(event.type_.as_deref(), Some("Warning"), "{event:?}");
            (event.reason.unwrap_or_default(), event.note.unwrap_or_default())
        };
        events.unwrap().into_iter().filter(is_ours).map(read).collect()
    }

    /// Waits for an Event about the namespace `name` whose note has all of `words`.
    pub async fn await_problem(&self, name: &str, reason: &str, words: &[&str]) {
        let subject = format!("namespace {name:?}: ");
        self.await_event("default", reason, &[&[subject.as_str()], words].concat()).await;
    }

    /// Waits for an Event about one of nsalloc's ConfigMaps.
    pub async fn await_warning(&self, reason: &str, words: &[&str]) {
        self.await_event(HOME, reason, words).await;
    }

    pub async fn await_event(&self, namespace: &str, reason: &str, words: &[&str]) {
        eventually(&format!("a {reason} Event with {words:?}"), async || {
            let events = self.events(namespace).await;
            let is_it = |(why, note): &(String, String)| {
                why == reason && words.iter().all(|word| note.contains(word))
            };
            if events.iter().any(is_it) { Ok(()) } else { Err(events) }
        })
        .await;
    }
}
