//! The one way to a block, for the reconciler, the webhooks and `reassign` alike.
//!
//! ```text
//! namespace watch ──▶ index ──┐   ┌─▶ transaction: register, reserve, write, commit or roll back
//!                             ├───┤
//! ledger ConfigMap ◀─▶ store ─┘   └─▶ upkeep: the sweep's two edits, the configuration, a lost ledger
//! ```
//!
//! Invariant: the store is private to this module, so nothing else can change the ledger.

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
use parking_lot::{Mutex, MutexGuard};
use store::Store;
pub use store::{NoLedger, StoreError, StoredLedger};
use tokio::sync::{broadcast, watch};
pub use transaction::{AgreeError, Grant, Permit, ReserveError, TransactionError, WriteError};
pub use upkeep::ReconfigureError;

use crate::{
    k8s::{
        Namespaces, Transport, Volumes,
        namespace_watch::{Event, NamespaceWatch},
    },
    model::{
        allocation::{Holdings, Ledger, VolumeHolds},
        config::Config,
        values::{Modes, Name, Namespace},
    },
    telemetry::Metrics,
};

/// How long after its entry in the ledger a write of a namespace may still land. A sweep waits this long.
pub const STANDARD_WINDOW: Duration = Duration::from_mins(1);

pub struct Allocator {
    index: Arc<Index>,
    store: Store,
    barrier: Barrier,
    namespaces: Namespaces,
    /// None if nothing needs them.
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
        if let Some(volumes) = &allocator.volumes {
            let this = allocator.clone();
            volumes.follow(this.metrics.clone(), move |event| this.index.apply_to_volumes(event));
        }
        let this = allocator.clone();
        tokio::spawn(async move {
            // Nothing is decided until the namespaces are listed, and by then the volumes must be known too.
            this.until_volumes_are_listed().await;
            watch.run().await;
        });
        allocator
    }

    pub fn set_modes(&self, modes: Option<Modes>) {
        self.index.lock().holdings.set_modes(modes);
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

    pub async fn until_volumes_are_listed(&self) {
        if self.volumes.is_some() {
            self.index.until_volumes_are_listed().await;
        }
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

    pub fn ledger_snapshots(&self) -> watch::Receiver<StoredLedger> {
        self.store.snapshots()
    }

    /// This replica's view of the namespaces and the volumes, which may lag.
    pub fn holdings(&self) -> impl std::ops::Deref<Target = Holdings> {
        MutexGuard::map(self.index.lock(), |known| &mut known.holdings)
    }

    /// A subscriber that lags must act as on `IndexChange::Relisted`.
    pub fn namespace_changes(&self) -> broadcast::Receiver<IndexChange> {
        self.index.changes()
    }

    /// Each with the volume's name, or with none if any may have changed.
    pub fn volume_changes(&self) -> broadcast::Receiver<Option<Name>> {
        self.index.volume_changes()
    }

    /// Ends at the first change of a namespace, a volume or the ledger that comes after this call.
    pub fn next_change(&self) -> impl Future<Output = ()> + use<> {
        let (mut namespaces, mut volumes) = (self.index.changes(), self.index.volume_changes());
        let mut ledger = self.store.snapshots();
        ledger.mark_unchanged();
        async move {
            tokio::select! {
                _ = namespaces.recv() => {}
                _ = volumes.recv() => {}
                _ = ledger.changed() => {}
            }
        }
    }

    /// Takes in a namespace from a reply, ahead of the watch.
    pub fn refresh(&self, namespace: Namespace) {
        self.index.refresh(namespace);
    }

    /// Writes the confirmations that are waiting, which would otherwise be left to a sweep.
    pub async fn flush(&self) {
        self.store.flush().await;
    }

    fn on_event(&self, event: Event) {
        let ledger = self.store.ledger().ok();
        for ticket in self.index.apply(event, ledger.as_deref().map(Ledger::geometry)) {
            self.store.confirm(ticket);
        }
    }
}
