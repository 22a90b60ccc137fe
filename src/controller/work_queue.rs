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

use crate::model::values::namespace::Name;

/// Work is handed over in waves, from the low mark up to the high one, so that one ledger write serves many.
const LOW_MARK: usize = 128;
pub const HIGH_MARK: u16 = 384;
/// A small wave is followed by a pause that grows with it. So a steady trickle of work gathers into waves too,
/// and a lone namespace hardly waits.
const PAUSE_PER_NAMESPACE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// A namespace that has nothing but its name.
pub type NamespaceKey = PartialObjectMeta<Namespace>;

pub struct WorkQueue {
    /// Namespaces that have just changed. They go first, so that a new one does not wait behind a backlog.
    changed: VecDeque<Name>,
    /// Those that a scan of all namespaces has found.
    scanned: VecDeque<Name>,
    /// Handed to the applier, and not yet back.
    running: HashSet<Name>,
    pause_ends_at: Instant,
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
                pause_ends_at: Instant::now(),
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
        let waiting = self.changed.len() + self.scanned.len();
        if waiting == 0 || self.running.len() > LOW_MARK {
            std::future::pending::<()>().await;
        }
        if waiting < LOW_MARK {
            sleep_until(self.pause_ends_at).await;
        }
    }

    /// Hands over the next wave.
    pub fn hand_over(&mut self) {
        let mut pause = Duration::ZERO;
        while self.running.len() < HIGH_MARK.into()
            && let Some(name) = self.changed.pop_front().or_else(|| self.scanned.pop_front())
        {
            self.store.apply_watcher_event(&Event::Apply(key(&name)));
            // This fails only if the applier has been dropped, and then no work is wanted.
            let _ = self.requests.unbounded_send(ObjectRef::new(&name));
            self.running.insert(name);
            pause += PAUSE_PER_NAMESPACE;
        }
        self.pause_ends_at = Instant::now() + pause.min(LONGEST_PAUSE);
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

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn push(queue: &mut WorkQueue, count: usize) {
        for index in 0..count {
            queue.push_changed(format!("n-{index}").into());
        }
    }

    #[tokio::test]
    async fn a_small_wave_waits_for_the_pause_and_a_large_one_does_not() {
        let (mut queue, _store, _requests) = WorkQueue::new();
        let began = Instant::now();
        push(&mut queue, 50);
        queue.hand_over();

        push(&mut queue, 1);
        queue.until_wave_is_due().await;
        assert!(began.elapsed() >= LONGEST_PAUSE);

        push(&mut queue, 50);
        queue.hand_over();
        push(&mut queue, LOW_MARK);
        assert!(queue.until_wave_is_due().now_or_never().is_some());
    }
}
