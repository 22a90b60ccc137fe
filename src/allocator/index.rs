//! This replica's view of the namespaces. It may lag, so it can keep a block from being used but never
//! proves one free: the ledger does that.

use std::collections::HashSet;

use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{broadcast, watch};

use crate::{
    k8s::{
        api::PAGE_SIZE,
        namespaces::Namespaces,
        watch::{RETRY_PAUSE, report},
    },
    model::{
        holdings::{Holder, Holdings},
        namespace::{Name, Namespace, is_newer},
    },
    telemetry::metrics::Metrics,
};

/// A watch that has died silently is noticed after this many seconds.
const WATCH_TIMEOUT: u32 = 45;

#[derive(Debug, Clone)]
pub enum Change {
    /// `before` is what was known under this name until now.
    One { name: Name, before: Option<Box<Holder>> },
    /// Anything may have changed.
    Relisted,
}

pub struct Index {
    holdings: Mutex<Holdings>,
    synced: watch::Sender<bool>,
    /// The version of the namespace that the watch brought last.
    position: watch::Sender<Box<str>>,
    changes: broadcast::Sender<Change>,
}

impl Default for Index {
    fn default() -> Self {
        Self {
            holdings: Mutex::default(),
            synced: watch::Sender::new(false),
            position: watch::Sender::default(),
            changes: broadcast::Sender::new(1024),
        }
    }
}

impl Index {
    pub fn holdings(&self) -> MutexGuard<'_, Holdings> {
        self.holdings.lock()
    }

    /// False until the first list is complete, and from a watch error until the next one is.
    pub fn is_synced(&self) -> bool {
        *self.synced.borrow()
    }

    pub async fn until_synced(&self) {
        // The sender is ours, so the wait cannot fail.
        let _ = self.synced.subscribe().wait_for(|&synced| synced).await;
    }

    /// Waits until `observe` has been shown every change up to `version`, or been told that it missed some.
    pub async fn until_seen(&self, version: &str) {
        let _ = self.position.subscribe().wait_for(|position| !is_newer(version, position)).await;
    }

    /// A subscriber that lags must act as on `Relisted`.
    pub fn changes(&self) -> broadcast::Receiver<Change> {
        self.changes.subscribe()
    }

    /// Takes in a namespace from a reply, ahead of the watch. Creations and deletions are left to the
    /// watch, which alone has them in order.
    pub fn refresh(&self, namespace: Namespace) {
        let is_known =
            self.holdings().get(&namespace.name).is_some_and(|known| known.namespace.uid == namespace.uid);
        if is_known {
            self.apply(namespace);
        }
    }

    fn apply(&self, namespace: Namespace) {
        let mut holdings = self.holdings();
        let is_old_news = holdings.get(&namespace.name).is_some_and(|Holder { namespace: known, .. }| {
            known.uid == namespace.uid && !is_newer(&namespace.version, &known.version)
        });
        if !is_old_news {
            self.announce(namespace.name.clone(), holdings.insert(namespace));
        }
    }

    fn announce(&self, name: Name, before: Option<Holder>) {
        if self.is_synced() {
            // Only a leader listens.
            let _ = self.changes.send(Change::One { name, before: before.map(Box::new) });
        }
    }

    /// Follows the namespaces for good. `observe` is shown each one before anything can act on it, and
    /// `None` when some may be missed.
    pub async fn follow(
        &self,
        namespaces: &Namespaces,
        metrics: &Metrics,
        observe: impl Fn(Option<&Namespace>),
    ) {
        let config = watcher::Config::default().page_size(PAGE_SIZE).timeout(WATCH_TIMEOUT);
        loop {
            // A watch that resumes does not say when it has caught up, but a new list does.
            let mut events = watcher::watcher(namespaces.api(), config.clone()).boxed();
            let mut unlisted = HashSet::new();
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::Init) => {
                        self.synced.send_replace(false);
                        observe(None);
                        unlisted =
                            self.holdings().iter().map(|holder| holder.namespace.name.clone()).collect();
                    }
                    Ok(Event::InitApply(object) | Event::Apply(object)) => {
                        let namespace = Namespace::from(&object.metadata);
                        unlisted.remove(&namespace.name);
                        observe(Some(&namespace));
                        let version = namespace.version.clone();
                        self.apply(namespace);
                        self.position.send_replace(version);
                    }
                    Ok(Event::InitDone) => {
                        for name in std::mem::take(&mut unlisted) {
                            self.holdings().remove(&name);
                        }
                        self.synced.send_replace(true);
                        let _ = self.changes.send(Change::Relisted);
                    }
                    Ok(Event::Delete(object)) => {
                        let name = Namespace::from(&object.metadata).name;
                        let before = self.holdings().remove(&name);
                        self.announce(name, before);
                    }
                    Err(error) => {
                        report(metrics, "namespaces", &error);
                        break;
                    }
                }
            }
            self.synced.send_replace(false);
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}
