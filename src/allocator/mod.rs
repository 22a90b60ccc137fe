//! The one way to a block, for the reconciler, the webhooks and `reassign` alike.
//!
//! ```text
//! namespace watch ──▶ index ──┐   ┌─▶ transaction: claim, reserve, write, commit or roll back
//!                             ├───┤
//! ledger ConfigMap ◀─▶ store ─┘   └─▶ upkeep: the sweep's two edits, the configuration, a lost ledger
//! ```
//!
//! Invariant: the store is private to this module, so nothing else can change the ledger.

mod index;
mod shared_list;
mod store;
mod transaction;
mod unconfirmed;
mod upkeep;

use std::{sync::Arc, time::Duration};

pub use index::Change;
use index::Index;
use kube::{Api, Client};
use parking_lot::Mutex;
use shared_list::SharedList;
use store::Store;
pub use store::{NoLedger, Snapshot, StoreError, read_ledger};
use tokio::sync::{broadcast, watch};
pub use transaction::{AgreeError, Grant, Permit, ReserveError, TransactionError, WriteError};
use unconfirmed::UnconfirmedWrites;
pub use upkeep::ReconfigureError;

use crate::{
    k8s::namespaces::Namespaces,
    model::{holdings::Holdings, ledger::Ledger, namespace::Namespace},
    telemetry::metrics::Metrics,
};

/// How long after its entry in the ledger a write of a namespace may still land. A sweep waits this long.
pub const STANDARD_WINDOW: Duration = Duration::from_mins(1);

pub struct Allocator {
    index: Arc<Index>,
    store: Store,
    unconfirmed: Mutex<UnconfirmedWrites>,
    shared_list: SharedList,
    namespaces: Namespaces,
    metrics: Metrics,
    window: Duration,
    /// nsalloc's own namespace.
    home: String,
}

impl Allocator {
    /// Also starts the tasks that keep it current.
    pub fn start(client: &Client, home: &str, window: Duration, metrics: Metrics) -> Arc<Self> {
        let index = Arc::new(Index::default());
        let namespaces = Namespaces::new(client);
        let allocator = Arc::new(Self {
            store: Store::start(Api::namespaced(client.clone(), home), index.clone(), metrics.clone()),
            shared_list: SharedList::start(namespaces.clone()),
            unconfirmed: Mutex::default(),
            home: home.to_owned(),
            index,
            namespaces,
            metrics,
            window,
        });
        let this = allocator.clone();
        tokio::spawn(async move {
            this.index.follow(&this.namespaces, &this.metrics, |seen| this.confirm_writes(seen)).await;
        });
        allocator
    }

    /// The ledger, if this replica knows enough to decide anything.
    pub fn ready(&self) -> Result<Arc<Ledger>, StoreError> {
        let ledger = self.store.ledger()?;
        if self.index.is_synced() { Ok(ledger) } else { Err(StoreError::Unsynced) }
    }

    pub async fn until_ready(&self) -> Arc<Ledger> {
        loop {
            self.index.until_synced().await;
            // The store lives as long as `self`, so the wait cannot fail.
            let _ = self.ledger_snapshots().wait_for(|snapshot| snapshot.ledger.is_ok()).await;
            if let Ok(ledger) = self.ready() {
                return ledger;
            }
        }
    }

    pub async fn until_synced(&self) {
        self.index.until_synced().await;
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

    /// This replica's view of the namespaces, which may lag.
    pub fn holdings(&self) -> impl std::ops::Deref<Target = Holdings> {
        self.index.holdings()
    }

    /// A subscriber that lags must act as on `Change::Relisted`.
    pub fn namespace_changes(&self) -> broadcast::Receiver<Change> {
        self.index.changes()
    }

    /// Takes in a namespace from a reply, ahead of the watch.
    pub fn refresh(&self, namespace: Namespace) {
        self.index.refresh(namespace);
    }

    /// Writes the confirmations that are waiting, which would otherwise be left to a sweep.
    pub async fn flush(&self) {
        self.store.flush().await;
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
