//! This replica's view of the namespaces and the volumes.
//!
//! It may lag, so it can keep a block from being used, but proves one unheld only after a barrier.
//!
//! Invariant: all that the watches feed is under one lock, so nobody sees one part of it ahead of another.

use std::collections::HashSet;

use parking_lot::{Mutex, MutexGuard};
use tokio::{
    sync::{broadcast, watch},
    time::Instant,
};

use super::unconfirmed::UnconfirmedWrites;
use crate::{
    k8s::{
        VolumeEvent,
        namespace_watch::{Event, LONGEST_GAP},
        watch::Change,
    },
    model::{
        allocation::{Holder, Holdings, NeverHeld, Ticket},
        values::{Geometry, Name, Namespace, is_newer},
    },
};

#[derive(Debug, Clone)]
pub enum IndexChange {
    /// What was known under this name, and what is now. Nothing where no namespace has the name.
    One { name: Name, before: Option<Box<Holder>>, after: Option<Box<Holder>> },
    /// Anything may have changed.
    Relisted,
}

/// What the watches have shown.
#[derive(Default)]
pub struct Known {
    pub holdings: Holdings,
    pub never_held: NeverHeld,
    pub unconfirmed: UnconfirmedWrites,
    /// During a list, the known names that it has yet to show.
    unlisted: HashSet<Name>,
    /// None until the first list has ended.
    heard_at: Option<Instant>,
}

/// Its channels are written only under the lock.
pub struct Index {
    known: Mutex<Known>,
    synced: watch::Sender<bool>,
    /// The watch has shown every change up to this version.
    position: watch::Sender<Box<str>>,
    changes: broadcast::Sender<IndexChange>,
    has_volumes: watch::Sender<bool>,
    volume_changes: broadcast::Sender<Option<Name>>,
}

impl Default for Index {
    fn default() -> Self {
        Self {
            known: Mutex::default(),
            synced: watch::Sender::new(false),
            position: watch::Sender::default(),
            changes: broadcast::Sender::new(1024),
            has_volumes: watch::Sender::new(false),
            volume_changes: broadcast::Sender::new(1024),
        }
    }
}

impl Index {
    pub fn lock(&self) -> MutexGuard<'_, Known> {
        self.known.lock()
    }

    /// False while the namespaces are being listed.
    pub fn is_synced(&self) -> bool {
        *self.synced.borrow()
    }

    /// Whether it has been complete once, and still hears from the API server. A new list does not end this.
    pub fn is_following(&self) -> bool {
        self.lock().heard_at.is_some_and(|at| at.elapsed() < LONGEST_GAP)
    }

    pub async fn until_synced_is(&self, wanted: bool) {
        // The sender is ours, so the wait cannot fail.
        let _ = self.synced.subscribe().wait_for(|&synced| synced == wanted).await;
    }

    /// Waits until the watch, or a new list, has shown all up to `version`.
    pub async fn until_seen(&self, version: &str) {
        let _ = self.position.subscribe().wait_for(|position| !is_newer(version, position)).await;
    }

    /// A subscriber that lags must act as on `Relisted`.
    pub fn changes(&self) -> broadcast::Receiver<IndexChange> {
        self.changes.subscribe()
    }

    /// Each with the volume's name, or with none if any may have changed.
    pub fn volume_changes(&self) -> broadcast::Receiver<Option<Name>> {
        self.volume_changes.subscribe()
    }

    pub async fn until_volumes_are_listed(&self) {
        let _ = self.has_volumes.subscribe().wait_for(|&has_volumes| has_volumes).await;
    }

    /// Takes in a namespace from a reply, ahead of the watch. Creations and deletions are left to the
    /// watch, which alone has them in order.
    pub fn refresh(&self, namespace: Namespace) {
        let holdings = &mut self.lock().holdings;
        if holdings.get(&namespace.name).is_some_and(|known| known.namespace.uid == namespace.uid) {
            self.insert(holdings, namespace);
        }
    }

    /// Returns the tickets of the writes that the event shows to have landed. `geometry` is the ledger's.
    pub fn apply(&self, event: Event, geometry: Option<&Geometry>) -> Vec<Ticket> {
        let known = &mut *self.lock();
        match (&event, known.heard_at) {
            (Event::ListBegan, _) | (Event::Listed(_), None) => {}
            _ => known.heard_at = Some(Instant::now()),
        }
        let mut landed = Vec::new();
        match event {
            Event::ListBegan => {
                self.synced.send_replace(false);
                known.unlisted = known.holdings.names_after("").cloned().collect();
                // A block may have been used unseen, and must not pass for unused.
                known.never_held.forget();
                known.unconfirmed = UnconfirmedWrites::default();
            }
            Event::Listed(namespace) => {
                known.unlisted.remove(&namespace.name);
                landed = known.unconfirmed.observe(&namespace, geometry);
                self.insert(&mut known.holdings, namespace);
            }
            Event::ListEnded { version } => {
                for gone in std::mem::take(&mut known.unlisted) {
                    known.holdings.remove(&gone);
                }
                self.synced.send_replace(true);
                self.position.send_replace(version);
                self.announce(IndexChange::Relisted);
            }
            Event::Applied(namespace) => {
                known.never_held.note_holder(&namespace.written.values());
                landed = known.unconfirmed.observe(&namespace, geometry);
                self.position.send_replace(namespace.version.clone());
                self.insert(&mut known.holdings, namespace);
            }
            Event::Deleted(Namespace { name, .. }) => {
                let before = known.holdings.remove(&name).map(Box::new);
                self.announce(IndexChange::One { name, before, after: None });
            }
            Event::Quiet => {}
        }
        landed
    }

    pub fn apply_to_volumes(&self, event: VolumeEvent) {
        let known = &mut *self.lock();
        let name = match event {
            Change::Listed(all) => {
                known.never_held.forget();
                known.holdings.set_volumes(all);
                self.has_volumes.send_replace(true);
                None
            }
            Change::Applied(volume) => {
                let name = volume.name.clone();
                volume.values().iter().for_each(|values| known.never_held.note_holder(values));
                known.holdings.insert_volume(volume);
                Some(name)
            }
            Change::Deleted(name) => {
                known.holdings.remove_volume(&name);
                Some(name.into())
            }
        };
        // Only a leader listens.
        let _ = self.volume_changes.send(name);
    }

    fn insert(&self, holdings: &mut Holdings, namespace: Namespace) {
        let name = namespace.name.clone();
        let before = holdings.get(&name).map(Box::new);
        let is_old_news = before.as_deref().is_some_and(|Holder { namespace: known, .. }| {
            known.uid == namespace.uid && !is_newer(&namespace.version, &known.version)
        });
        if !is_old_news {
            let after = Some(Box::new(holdings.insert(namespace)));
            self.announce(IndexChange::One { name, before, after });
        }
    }

    fn announce(&self, change: IndexChange) {
        if self.is_synced() {
            // Only a leader listens.
            let _ = self.changes.send(change);
        }
    }
}
