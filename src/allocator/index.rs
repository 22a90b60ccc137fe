//! This replica's view of the namespaces and the volumes.
//!
//! It may lag, so it can keep a block from being used, but proves one unheld only after a barrier.

use std::collections::HashSet;

use parking_lot::{Mutex, MutexGuard};
use tokio::{
    sync::{broadcast, watch},
    time::Instant,
};

use crate::{
    k8s::{
        namespace_watch::{Event, LONGEST_GAP},
        volumes::VolumeEvent,
        watch::Change,
    },
    model::{
        allocation::{
            holdings::{Holder, Holdings},
            volumes::Volume,
        },
        values::namespace::{Name, Namespace, is_newer},
    },
};

#[derive(Debug, Clone)]
pub enum IndexChange {
    /// `before` is what was known under this name until now, if the namespace itself has changed.
    One { name: Name, before: Option<Box<Holder>> },
    /// Anything may have changed.
    Relisted,
}

pub struct Index {
    holdings: Mutex<Holdings>,
    /// During a list, the known names that it has yet to show.
    unlisted: Mutex<HashSet<Name>>,
    synced: watch::Sender<bool>,
    /// The watch has shown every change up to this version.
    position: watch::Sender<Box<str>>,
    /// None until the first list has ended.
    heard_at: Mutex<Option<Instant>>,
    changes: broadcast::Sender<IndexChange>,
    volume_changes: watch::Sender<()>,
}

impl Default for Index {
    fn default() -> Self {
        Self {
            holdings: Mutex::default(),
            unlisted: Mutex::default(),
            synced: watch::Sender::new(false),
            position: watch::Sender::default(),
            heard_at: Mutex::default(),
            changes: broadcast::Sender::new(1024),
            volume_changes: watch::Sender::default(),
        }
    }
}

impl Index {
    pub fn holdings(&self) -> MutexGuard<'_, Holdings> {
        self.holdings.lock()
    }

    /// False while the namespaces are being listed.
    pub fn is_synced(&self) -> bool {
        *self.synced.borrow()
    }

    /// Whether it has been complete once, and still hears from the API server. A new list does not end this.
    pub fn is_following(&self) -> bool {
        self.heard_at.lock().is_some_and(|at| at.elapsed() < LONGEST_GAP)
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

    /// The first is the end of their first list.
    pub fn volume_changes(&self) -> watch::Receiver<()> {
        self.volume_changes.subscribe()
    }

    /// Takes in a namespace from a reply, ahead of the watch. Creations and deletions are left to the
    /// watch, which alone has them in order.
    pub fn refresh(&self, namespace: Namespace) {
        let is_known =
            self.holdings().get(&namespace.name).is_some_and(|known| known.namespace.uid == namespace.uid);
        if is_known {
            self.insert(namespace);
        }
    }

    pub fn apply(&self, event: Event) {
        let mut heard_at = self.heard_at.lock();
        match (&event, *heard_at) {
            (Event::ListBegan, _) | (Event::Listed(_), None) => {}
            _ => *heard_at = Some(Instant::now()),
        }
        match event {
            Event::ListBegan => {
                self.synced.send_replace(false);
                *self.unlisted.lock() = self.holdings().names_after("").cloned().collect();
            }
            Event::Listed(namespace) => {
                self.unlisted.lock().remove(&namespace.name);
                self.insert(namespace);
            }
            Event::ListEnded { version } => {
                for gone in std::mem::take(&mut *self.unlisted.lock()) {
                    self.holdings().remove(&gone);
                }
                self.synced.send_replace(true);
                self.position.send_replace(version);
                self.announce(IndexChange::Relisted);
            }
            Event::Applied(namespace) => {
                let version = namespace.version.clone();
                self.insert(namespace);
                self.position.send_replace(version);
            }
            Event::Deleted(Namespace { name, .. }) => {
                let before = self.holdings().remove(&name).map(Box::new);
                self.announce(IndexChange::One { name, before });
            }
            Event::Quiet => {}
        }
    }

    pub fn apply_to_volumes(&self, event: VolumeEvent) {
        let mut holdings = self.holdings();
        let states = match event {
            Change::Listed(all) => {
                holdings.volumes = all;
                self.announce(IndexChange::Relisted);
                [None, None]
            }
            Change::Applied(volume) => {
                let volume = Volume::from(&*volume);
                [holdings.volumes.insert(volume.clone()), Some(volume)]
            }
            Change::Deleted(name) => [holdings.volumes.remove(&name), None],
        };
        // A conflict with its files may begin or end.
        for ids in states.iter().flatten().flat_map(Volume::ranges) {
            for name in holdings.with_uids(ids).chain(holdings.with_groups(ids)) {
                self.announce(IndexChange::One { name: name.clone(), before: None });
            }
        }
        self.volume_changes.send_replace(());
    }

    fn insert(&self, namespace: Namespace) {
        let mut holdings = self.holdings();
        let is_old_news = holdings.get(&namespace.name).is_some_and(|Holder { namespace: known, .. }| {
            known.uid == namespace.uid && !is_newer(&namespace.version, &known.version)
        });
        if !is_old_news {
            let name = namespace.name.clone();
            self.announce(IndexChange::One { name, before: holdings.insert(namespace).map(Box::new) });
        }
    }

    fn announce(&self, change: IndexChange) {
        if self.is_synced() {
            // Only a leader listens.
            let _ = self.changes.send(change);
        }
    }
}
