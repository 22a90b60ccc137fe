//! The one way to a block, for the reconciler, the webhooks and `reassign` alike.
//!
//! ```text
//! namespace watch ──▶ index ──┐   ┌─▶ transaction: claim, reserve, write, commit or roll back
//!                             ├───┤
//! ledger ConfigMap ◀─▶ store ─┘   └─▶ upkeep: the sweep's two edits, the configuration, a lost ledger
//! ```
//!
//! Invariant: the store is private to this module, so nothing else can change the ledger.
//!
//! It relies on running on one thread, which `cli::main` gives it. Its parts have a lock each, and code without an
//! `await` takes several in a row as if they were one: see `on_event`, and each place that reads both the ledger and
//! the index.

mod barrier;
mod index;
mod store;
mod transaction;
mod unconfirmed;
mod upkeep;
mod volumes;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use barrier::Barrier;
use index::Index;
pub use index::IndexChange;
use kube::Api;
use parking_lot::Mutex;
use store::Store;
pub use store::{NoLedger, Snapshot, StoreError, read_ledger};
use tokio::sync::{broadcast, watch};
pub use transaction::{AgreeError, Grant, Permit, ReserveError, TransactionError, WriteError};
use unconfirmed::UnconfirmedWrites;
pub use upkeep::ReconfigureError;

use crate::{
    k8s::{
        namespace_watch::{Event, NamespaceWatch},
        namespaces::Namespaces,
        transport::Transport,
        volumes::Volumes,
    },
    model::{
        allocation::{
            holdings::Holdings,
            ledger::{Ledger, NeverHeld},
            volumes::VolumeHolds,
        },
        config::Config,
        values::namespace::Namespace,
    },
    telemetry::metrics::Metrics,
};

/// How long after its entry in the ledger a write of a namespace may still land. A sweep waits this long.
pub const STANDARD_WINDOW: Duration = Duration::from_mins(1);

pub struct Allocator {
    index: Arc<Index>,
    store: Store,
    unconfirmed: Mutex<UnconfirmedWrites>,
    never_held: Arc<Mutex<NeverHeld>>,
    barrier: Barrier,
    namespaces: Namespaces,
    /// None if volumes hold no blocks.
    volumes: Option<Volumes>,
    recent_holds: Mutex<Option<(Instant, VolumeHolds)>>,
    metrics: Metrics,
    window: Duration,
}

impl Allocator {
    /// `home` is nsalloc's own namespace. This also starts the tasks that keep the allocator current.
    pub fn start(
        transport: &Transport,
        home: &str,
        window: Duration,
        volumes: Option<Volumes>,
        metrics: Metrics,
    ) -> Arc<Self> {
        let client = transport.client();
        let index = Arc::new(Index::default());
        let namespaces = Namespaces::new(client);
        let allocator = Arc::new(Self {
            store: Store::start(Api::namespaced(client.clone(), home), index.clone(), metrics.clone()),
            barrier: Barrier::start(namespaces.clone(), home.into(), index.clone()),
            unconfirmed: Mutex::default(),
            never_held: Arc::default(),
            index,
            namespaces,
            volumes,
            recent_holds: Mutex::default(),
            metrics,
            window,
        });
        let this = allocator.clone();
        let watch =
            NamespaceWatch::new(transport.clone(), this.metrics.clone(), move |event| this.on_event(event));
        let mut volume_changes = allocator.volume_changes();
        let has_volumes = allocator.volumes.is_some();
        if let Some(volumes) = &allocator.volumes {
            let this = allocator.clone();
            volumes.follow(this.metrics.clone(), move |event| this.on_volume_event(event));
        }
        tokio::spawn(async move {
            // Nothing is decided until the namespaces are listed, and by then the volumes must be known too.
            if has_volumes {
                let _ = volume_changes.changed().await;
            }
            watch.run().await;
        });
        allocator
    }

    /// The ledger, if this replica knows enough to decide anything.
    pub fn ready(&self) -> Result<Arc<Ledger>, StoreError> {
        let ledger = self.store.ledger()?;
        if self.index.is_synced() { Ok(ledger) } else { Err(StoreError::Unsynced) }
    }

    /// Whether the replica should get requests. It should during a new list too, since pods need no synced index.
    pub fn health(&self) -> Result<(), StoreError> {
        self.store.ledger()?;
        match (self.index.is_following(), self.index.is_synced()) {
            (true, _) => Ok(()),
            (false, true) => Err(StoreError::Lagging),
            (false, false) => Err(StoreError::Unsynced),
        }
    }

    /// The configuration in force, also while the ledger is being replaced.
    pub fn config(&self) -> Result<Arc<Config>, NoLedger> {
        let snapshot = self.store.snapshots().borrow().clone();
        let ledger = snapshot.ledger.or_else(|loss| snapshot.last_copy.ok_or(loss))?;
        Ok(ledger.config().clone())
    }

    pub async fn until_ready(&self) -> Arc<Ledger> {
        loop {
            self.index.until_synced_is(true).await;
            // The store lives as long as `self`, so the wait cannot fail.
            let _ = self.ledger_snapshots().wait_for(|snapshot| snapshot.ledger.is_ok()).await;
            if let Ok(ledger) = self.ready() {
                return ledger;
            }
        }
    }

    pub async fn until_synced(&self) {
        self.index.until_synced_is(true).await;
    }

    pub async fn until_listing(&self) {
        self.index.until_synced_is(false).await;
    }

    pub fn window(&self) -> Duration {
        self.window
    }

    /// The ledger as last read, even while the namespaces are being listed.
    pub fn ledger(&self) -> Result<Arc<Ledger>, NoLedger> {
        self.store.ledger()
    }

    pub fn ledger_snapshots(&self) -> watch::Receiver<Snapshot> {
        self.store.snapshots()
    }

    /// This replica's view of the namespaces and the volumes, which may lag.
    pub fn holdings(&self) -> impl std::ops::Deref<Target = Holdings> {
        self.index.holdings()
    }

    /// A subscriber that lags must act as on `IndexChange::Relisted`.
    pub fn namespace_changes(&self) -> broadcast::Receiver<IndexChange> {
        self.index.changes()
    }

    pub fn volume_changes(&self) -> watch::Receiver<()> {
        self.index.volume_changes()
    }

    /// Takes in a namespace from a reply, ahead of the watch.
    pub fn refresh(&self, namespace: Namespace) {
        self.index.refresh(namespace);
    }

    /// Writes the confirmations that are waiting, which would otherwise be left to a sweep.
    pub async fn flush(&self) {
        self.store.flush().await;
    }

    /// Those who rely on having seen every holder are shown it first, before anything can act on it.
    ///
    /// Only one thread makes this safe. On a second, free blocks could be proposed after `never_held` is told of a
    /// holder and before the index has it, and that holder's block would count as never held.
    fn on_event(&self, event: Event) {
        match &event {
            Event::ListBegan => {
                self.never_held.lock().forget();
                self.confirm_writes(None);
            }
            Event::Applied(namespace) => {
                self.never_held.lock().note_holder(&namespace.written.values());
                self.confirm_writes(Some(namespace));
            }
            Event::Listed(namespace) => self.confirm_writes(Some(namespace)),
            Event::ListEnded { .. } | Event::Deleted(_) | Event::Quiet => {}
        }
        self.index.apply(event);
    }

    /// Ends the pending entries of the writes that `seen` shows to have landed. `None`: the watch has missed events.
    fn confirm_writes(&self, seen: Option<&Namespace>) {
        let mut unconfirmed = self.unconfirmed.lock();
        let (Some(namespace), Ok(ledger)) = (seen, self.store.ledger()) else {
            // A block that was used unseen must not be offered again as unused.
            *unconfirmed = UnconfirmedWrites::default();
            return;
        };
        for ticket in unconfirmed.observe(namespace, ledger.geometry()) {
            self.store.confirm(ticket);
        }
    }
}
