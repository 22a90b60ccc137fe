//! The two inputs of kube-runtime's `applier`: a stream of requests, and a store to look them up in.
//!
//! The index has every namespace already, so the store holds only the names of those that have work.

use std::{collections::HashSet, convert::Infallible};

use futures::{Stream, StreamExt, channel::mpsc};
use k8s_openapi::{api::core::v1::Namespace, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{
    api::{PartialObjectMeta, PartialObjectMetaExt},
    runtime::{
        reflector::{ObjectRef, Store, store::Writer},
        watcher::Event,
    },
};

use crate::model::values::Name;

/// A namespace that has nothing but its name.
pub type NamespaceKey = PartialObjectMeta<Namespace>;

pub struct WorkQueue {
    /// Handed to the applier, and not yet back.
    running: HashSet<Name>,
    store: Writer<NamespaceKey>,
    requests: mpsc::UnboundedSender<ObjectRef<NamespaceKey>>,
}

impl WorkQueue {
    /// The stream ends when the queue is dropped.
    pub fn new()
    -> (Self, Store<NamespaceKey>, impl Stream<Item = Result<ObjectRef<NamespaceKey>, Infallible>>) {
        let mut store = Writer::default();
        // The applier starts nothing before its store has had a list.
        store.apply_watcher_event(&Event::InitDone);
        let reader = store.as_reader();
        let (requests, stream) = mpsc::unbounded();
        (Self { running: HashSet::new(), store, requests }, reader, stream.map(Ok))
    }

    pub fn running(&self) -> usize {
        self.running.len()
    }

    pub fn push(&mut self, name: Name) {
        self.store.apply_watcher_event(&Event::Apply(key(&name)));
        // This fails only if the applier has been dropped, and then no work is wanted.
        let _ = self.requests.unbounded_send(ObjectRef::new(&name));
        self.running.insert(name);
    }

    /// A reconcile has ended. A namespace that still `has_work` stays in the store, for its retry.
    pub fn finish(&mut self, name: &str, has_work: bool) {
        self.running.remove(name);
        if !has_work {
            self.store.apply_watcher_event(&Event::Delete(key(name)));
        }
    }
}

fn key(name: &str) -> NamespaceKey {
    ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }.into_response_partial()
}
