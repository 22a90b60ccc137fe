//! Feeds kube-runtime's `applier`.
//!
//! The applier wants a store of objects, and takes in its whole queue at once. The index has every namespace
//! already, so the store here holds only a name for each one that has work, and only from when its turn comes.

use std::{
    collections::{HashSet, VecDeque},
    convert::Infallible,
    time::Duration,
};

use futures::{Stream, StreamExt, channel::mpsc};
use k8s_openapi::{api::core::v1::Namespace, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{
    api::{PartialObjectMeta, PartialObjectMetaExt},
    runtime::{
        reflector::{ObjectRef, Store, store::Writer},
        watcher::Event,
    },
};
use tokio::time::{Instant, sleep_until};

use crate::model::namespace::Name;

/// Work is handed over in waves, from the low mark up to the high one, so that one ledger write serves many.
const LOW_MARK: usize = 128;
pub const HIGH_MARK: u16 = 384;
/// The least time between two waves, so that a steady trickle of work shares its ledger writes too.
const WAVE_GAP: Duration = Duration::from_millis(40);

/// A namespace that has nothing but its name.
pub type NamespaceKey = PartialObjectMeta<Namespace>;

pub struct WorkQueue {
    /// Namespaces that have just changed. They go first, so that a new one does not wait behind a backlog.
    changed: VecDeque<Name>,
    /// Those that a scan of all namespaces has found.
    scanned: VecDeque<Name>,
    /// Handed to the applier, and not yet back.
    running: HashSet<Name>,
    next_wave_at: Instant,
    store: Writer<NamespaceKey>,
    requests: mpsc::UnboundedSender<ObjectRef<NamespaceKey>>,
}

impl WorkQueue {
    /// Also returns the applier's two inputs. The stream ends when the queue is dropped.
    pub fn new()
    -> (Self, Store<NamespaceKey>, impl Stream<Item = Result<ObjectRef<NamespaceKey>, Infallible>>) {
        let mut store = Writer::default();
        // The applier starts nothing before its store has had a list.
        store.apply_watcher_event(&Event::InitDone);
        let reader = store.as_reader();
        let (requests, stream) = mpsc::unbounded();
        (
            Self {
                changed: VecDeque::new(),
                scanned: VecDeque::new(),
                running: HashSet::new(),
                next_wave_at: Instant::now(),
                store,
                requests,
            },
            reader,
            stream.map(Ok),
        )
    }

    pub fn push_changed(&mut self, name: Name) {
        self.changed.push_back(name);
    }

    pub fn push_scanned(&mut self, name: Name) {
        self.scanned.push_back(name);
    }

    /// For when a new scan begins, which will find them again.
    pub fn clear_scanned(&mut self) {
        self.scanned = VecDeque::new();
    }

    /// Waits until there is work and the last wave has ebbed. Call it anew after each change to the queue.
    pub async fn until_wave_is_due(&self) {
        if self.running.len() > LOW_MARK || (self.changed.is_empty() && self.scanned.is_empty()) {
            std::future::pending::<()>().await;
        }
        sleep_until(self.next_wave_at).await;
    }

    /// Hands over the next wave.
    pub fn hand_over(&mut self) {
        self.next_wave_at = Instant::now() + WAVE_GAP;
        while self.running.len() < HIGH_MARK.into()
            && let Some(name) = self.changed.pop_front().or_else(|| self.scanned.pop_front())
        {
            self.store.apply_watcher_event(&Event::Apply(key(&name)));
            // This fails only if the applier has been dropped, and then no work is wanted.
            let _ = self.requests.unbounded_send(ObjectRef::new(&name));
            self.running.insert(name);
        }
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
