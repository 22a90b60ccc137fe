//! The one way to a block, for the reconciler and the webhooks alike: agree in the ledger, then write.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use kube::{Api, Client};
use tokio::time::{Instant, timeout};

use super::{
    index::Index,
    lock,
    namespaces::Namespaces,
    offers::{Offers, Recipient},
    store::{Store, StoreError},
    survey::Survey,
};
use crate::{
    model::{
        geometry::Block,
        holdings::{Holder, Holdings, Overlap},
        ledger::{Ledger, Refusal, Ticket},
        namespace::Namespace,
        values::Values,
    },
    telemetry::metrics::Metrics,
};

/// How long a create waits for the watch. Two webhooks may each wait, well within their timeouts.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(3);

/// W: how long after its ledger write a namespace write may land. Sweeps outwait it.
#[derive(Debug, Clone, Copy)]
pub struct Window(pub Duration);

impl Window {
    pub const STANDARD: Self = Self(Duration::from_mins(1));

    /// The last moment to send a write agreed from now on. The rest of the window covers the 34 seconds
    /// that the API server may spend on it.
    pub fn send_by(self) -> Instant {
        Instant::now() + self.0 / 3
    }
}

#[derive(Debug, thiserror::Error)]
pub enum AllocationError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A block that is taken for one namespace.
#[must_use = "a reservation must be committed or rolled back"]
pub struct Reservation {
    block: Block,
    ticket: Ticket,
    is_retry: bool,
}

impl Reservation {
    pub fn block(&self) -> &Block {
        &self.block
    }

    /// A write has landed or may yet, so the block stays taken. A retry gets it again.
    pub fn commit(self) -> Block {
        self.block
    }
}

pub struct Allocator {
    pub index: Arc<Index>,
    pub store: Store,
    pub namespaces: Namespaces,
    pub metrics: Metrics,
    pub window: Window,
    home: String,
    offers: Mutex<Offers>,
    survey: Survey,
}

impl Allocator {
    /// Also starts the tasks that keep it current.
    pub fn start(client: &Client, home: &str, window: Window, metrics: Metrics) -> Arc<Self> {
        let (index, namespaces) = (Arc::new(Index::default()), Namespaces::new(client));
        let (store, owner) =
            Store::new(Api::namespaced(client.clone(), home), index.clone(), metrics.clone());
        let (survey, surveyor) = Survey::new(namespaces.clone());
        let (home, offers) = (home.to_owned(), Mutex::default());
        let allocator = Arc::new(Self { index, store, namespaces, metrics, window, home, offers, survey });
        tokio::spawn(owner);
        tokio::spawn(surveyor);
        let this = allocator.clone();
        tokio::spawn(async move {
            this.index.follow(&this.namespaces, &this.metrics, |seen| this.witness(seen)).await;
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
            drop(self.store.snapshots().wait_for(|snapshot| snapshot.ledger.is_ok()).await);
            if let Ok(ledger) = self.ready() {
                return ledger;
            }
        }
    }

    /// The block that `reserve` would give now, from a copy of the ledger.
    pub fn preview(&self, namespace: &Namespace, pool: &str) -> Result<Block, AllocationError> {
        let mut ledger = Ledger::clone(&*self.ready()?);
        Ok(ledger.reserve(Ticket(rand::random()), &namespace.name, pool, None, &self.index.holdings())?)
    }

    fn witness(&self, namespace: Option<&Namespace>) {
        let mut offers = lock(&self.offers);
        match (namespace, self.store.ledger()) {
            (Some(namespace), Ok(ledger)) => {
                offers
                    .witness(namespace, ledger.geometry())
                    .into_iter()
                    .for_each(|ticket| self.store.confirm(ticket));
            }
            // A block that was used unseen must not be offered again as unused.
            _ => *offers = Offers::default(),
        }
    }

    /// Lets the watch show all that has happened. No read can tell of a namespace that has come and gone, and a
    /// quiet watch looks like a stalled one, so this takes a write.
    async fn catch_up(&self) -> Result<(), StoreError> {
        let seen = async {
            self.index.until_seen(&self.namespaces.probe(&self.home).await?).await;
            Ok(())
        };
        timeout(CATCH_UP_LIMIT, seen).await.unwrap_or(Err(StoreError::Lagging))
    }

    pub async fn reserve(&self, namespace: &Namespace, pool: &str) -> Result<Reservation, AllocationError> {
        let recipient =
            Recipient { name: namespace.name.clone(), uid: namespace.uid.clone(), pool: Some(pool.into()) };
        if recipient.uid.is_empty() && lock(&self.offers).has_one_for(&recipient) {
            // A create is known only by its name. This is a retry unless the earlier one landed and was deleted.
            self.catch_up().await?;
        }
        let offer = lock(&self.offers).open(recipient);
        let (ticket, name, pool) = (offer.ticket, namespace.name.clone(), pool.to_owned());
        let outcome = self.store.edit(move |ledger, holdings| {
            let block = ledger.reserve(ticket, &name, &pool, offer.uids, holdings)?;
            Ok((block, ledger.config().clone()))
        });
        let (block, config) =
            outcome.await?.inspect_err(|_: &Refusal| drop(lock(&self.offers).close(ticket)))?;
        if let Some(number) = config.geometry.number_of(block.uids) {
            lock(&self.offers).bind(ticket, number, &config.geometry);
        }
        Ok(Reservation { block, ticket, is_retry: offer.is_retry })
    }

    /// Commits a reservation whose write may have landed, and rolls back one whose write was refused for
    /// certain, unless an earlier attempt left it in doubt.
    pub async fn settle(&self, reservation: Option<Reservation>, may_have_landed: bool) {
        let Some(Reservation { ticket, is_retry: false, .. }) = reservation.filter(|_| !may_have_landed)
        else {
            return;
        };
        lock(&self.offers).close(ticket);
        // If this write fails, a sweep releases the block instead.
        if self.store.update(move |ledger, holdings| ledger.roll_back(ticket, holdings)).await.is_ok() {
            self.metrics.rollbacks.inc();
        }
    }

    /// Takes the blocks that `wanted` has and `present` lacks. The caller must still look for conflicts, in the
    /// index and in what this returns: those holders of the blocks that the index may have yet to show.
    pub async fn claim(&self, wanted: &Holder, present: &Values) -> Result<Arc<Holdings>, AllocationError> {
        if self.ready()?.gained(present, &wanted.values).is_empty() {
            return Ok(Arc::default());
        }
        // Without a uid, as a retry is a claim of its own.
        let name = wanted.namespace.name.clone();
        let ticket =
            lock(&self.offers).open(Recipient { name: name.clone(), uid: "".into(), pool: None }).ticket;
        let (present, values) = (present.clone(), wanted.values.clone());
        let outcome = self.store.edit(move |ledger, holdings| {
            let claimed = ledger.claim(ticket, &name, &present, &values, holdings)?;
            Ok::<_, Refusal>((claimed, ledger.config().clone()))
        });
        let outcome = outcome.await;
        if let Ok(Ok((claimed, config))) = &outcome
            && let (false, Some(number)) = (claimed.contested, claimed.blocks.min())
        {
            lock(&self.offers).bind(ticket, number, &config.geometry);
            return Ok(Arc::default());
        }

        // A contested claim may guard earlier writes too, so only a sweep ends it.
        lock(&self.offers).close(ticket);
        let (claimed, config) = outcome??;
        let listed = self.survey.holders(claimed.blocks.clone(), config.clone()).await?;
        claimed.check_rivals(&listed, &config.geometry)?;
        Ok(listed)
    }

    /// A conflict that the index shows, or else `listed`.
    pub fn conflict(&self, wanted: &Holder, listed: &Holdings) -> Result<Option<Overlap>, StoreError> {
        let ledger = self.ready()?;
        let known = self.index.holdings().conflict(wanted, ledger.geometry());
        Ok(known.or_else(|| listed.conflict(wanted, ledger.geometry())))
    }
}
