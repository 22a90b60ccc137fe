//! The one transaction: claim, check for conflicts, reserve, write, and commit or roll back.
//!
//! `model::transaction` decides which step is next; this module takes it. A caller brings an `Intent` and gets values
//! only once every step before the write has been taken. Reservations never leave this module, so none is forgotten.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use super::{Allocator, StoreError, unconfirmed::Recipient};
use crate::{
    k8s::api::ApiError,
    model::{
        geometry::{Block, NoPool},
        holdings::{Holdings, Overlap},
        ledger::{Claimed, Ledger, Refusal, Ticket},
        namespace::Namespace,
        transaction::{Intent, Obstacle, Plan, Progress, Settlement, Step, WriteOutcome},
        values::Written,
    },
};

/// A rival's write usually lands or is confirmed within this, and then there is a real answer to give.
const CLAIM_PATIENCE: Duration = Duration::from_secs(3);
const CLAIM_PAUSE: Duration = Duration::from_millis(100);
/// How long a create waits for the watch. Two webhooks may each wait, well within their timeouts.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum TransactionError {
    #[error(transparent)]
    Agree(#[from] AgreeError),
    #[error(transparent)]
    Reserve(#[from] ReserveError),
    #[error(transparent)]
    Write(#[from] WriteError),
}

#[derive(Debug, thiserror::Error)]
pub enum AgreeError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Claim(Refusal),
    #[error("{} overlaps {:?}", .0.value, .0.other)]
    Overlap(Overlap),
    #[error(transparent)]
    ChoosePool(NoPool),
}

#[derive(Debug, thiserror::Error)]
pub enum ReserveError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("the API server was too slow for this to be safe, and nothing is changed; try again")]
    TooLate,
    #[error("the namespace has changed meanwhile")]
    Superseded,
    #[error(transparent)]
    Api(ApiError),
}

impl From<Obstacle> for AgreeError {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::Overlap(overlap) => Self::Overlap(overlap),
            Obstacle::NoPool(no_pool) => Self::ChoosePool(no_pool),
            Obstacle::Claim(refusal) => Self::Claim(refusal),
        }
    }
}

impl<T> From<ApiError> for WriteOutcome<T, WriteError> {
    fn from(error: ApiError) -> Self {
        if error.is_refusal() {
            Self::Refused(WriteError::Api(error))
        } else {
            Self::Unknown(WriteError::Api(error))
        }
    }
}

/// The values for a write that the API server makes, or for a dry run.
pub struct Grant {
    /// The wanted values, and the keys that were filled in.
    pub values: Written,
    /// A conflict that `OnConflict::Warn` lets through.
    pub overlap: Option<Overlap>,
    /// Whether some of the values come from a new block.
    pub has_new_block: bool,
    /// Why keys are still missing. The reconciler fills them in later.
    pub shortfall: Option<ReserveError>,
}

/// Leave to write values, for a limited time.
pub struct Permit {
    values: Written,
    block: Option<Block>,
    send_by: Instant,
}

impl Permit {
    /// To be asked just before each attempt. A write that is sent later could land after a sweep.
    pub fn values(&self) -> Result<&Written, WriteError> {
        if Instant::now() < self.send_by { Ok(&self.values) } else { Err(WriteError::TooLate) }
    }

    /// The block that was reserved for the write, if it needed one.
    pub fn block(&self) -> Option<&Block> {
        self.block.as_ref()
    }
}

/// A block that is taken for one namespace.
#[must_use = "a reservation must be settled"]
struct Reservation {
    block: Block,
    ticket: Ticket,
    /// The block was reserved for an earlier write too.
    is_retry: bool,
}

impl Allocator {
    /// Gives a namespace values through `write`, which must patch it at the version that `intent` was made from,
    /// or at a later one that needs the same.
    pub async fn write<T, F>(
        &self,
        intent: &Intent,
        write: impl FnOnce(Permit) -> F,
    ) -> Result<T, TransactionError>
    where
        F: Future<Output = WriteOutcome<T, WriteError>>,
    {
        // The rest of the window covers the 34 seconds that the API server may spend on the write.
        let send_by = Instant::now() + self.window / 3;
        let plan = self.agree(intent).await?;
        let reservation = self.reserve(intent, &plan).await?;

        let block = reservation.as_ref().map(|reservation| reservation.block.clone());
        let outcome =
            write(Permit { values: all_values(intent, &plan, block.as_ref()), block, send_by }).await;
        if let Some(reservation) = reservation {
            self.settle(reservation, &outcome).await;
        }
        match outcome {
            WriteOutcome::Landed(written) => Ok(written),
            WriteOutcome::Refused(error) | WriteOutcome::Unknown(error) => {
                Err(TransactionError::Write(error))
            }
        }
    }

    /// Agrees on values for a write that the API server is making, and has asked a webhook about.
    ///
    /// Its 34 seconds began before this call, so the write lands within the window or never. Nobody says which, so
    /// a block stays taken until the watch shows it or a sweep ends it.
    pub async fn admit(&self, intent: &Intent) -> Result<Grant, AgreeError> {
        let plan = self.agree(intent).await?;
        let reservation = self.reserve(intent, &plan).await;
        Ok(grant(intent, plan, reservation.map(|reserved| reserved.map(|reservation| reservation.block))))
    }

    /// What `admit` would give now. It changes nothing.
    pub fn preview(&self, intent: &Intent) -> Result<Grant, AgreeError> {
        let ledger = self.ready()?;
        let holdings = self.index.holdings();
        let plan = intent.plan(&[&holdings], ledger.geometry())?;
        let block = plan.fill.pool.as_ref().map(|pool| {
            let name = &intent.wanted.namespace.name;
            Ledger::clone(&ledger).reserve(Ticket(rand::random()), name, pool, None, &holdings)
        });
        Ok(grant(intent, plan, block.transpose().map_err(ReserveError::Refused)))
    }

    /// Takes the steps up to the reservation, and starts over for a while if another write is in the way.
    async fn agree(&self, intent: &Intent) -> Result<Plan, AgreeError> {
        let give_up_at = Instant::now() + CLAIM_PATIENCE;
        loop {
            match self.try_to_agree(intent).await {
                Err(AgreeError::Claim(Refusal::Contended)) if Instant::now() < give_up_at => {
                    sleep(CLAIM_PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn try_to_agree(&self, intent: &Intent) -> Result<Plan, AgreeError> {
        let mut progress = Progress::Begun;
        let mut listed = Arc::<Holdings>::default();
        loop {
            let ledger = self.ready()?;
            let step = intent.next_step(&progress, &[&self.index.holdings(), &listed], ledger.geometry())?;
            progress = match (step, progress) {
                (Step::Write(plan), _) => return Ok(plan),
                (Step::CatchUp, Progress::Claimed(claimed)) => {
                    listed =
                        self.shared_list.holders_of(&intent.wanted.values, ledger.config().clone()).await?;
                    Progress::CaughtUp(claimed)
                }
                (Step::Claim | Step::CatchUp, _) => Progress::Claimed(self.claim(intent).await?),
            };
        }
    }

    async fn claim(&self, intent: &Intent) -> Result<Claimed, AgreeError> {
        let name = intent.wanted.namespace.name.clone();
        let ticket = self.unconfirmed.lock().open(Recipient::of_claim(name.clone())).ticket;
        let (present, wanted) = (intent.present.clone(), intent.wanted.values.clone());
        let claim = self.store.edit(move |ledger, holdings| {
            let claimed =
                ledger.claim(ticket, &name, &present, &wanted, holdings).map_err(AgreeError::Claim)?;
            Ok::<_, AgreeError>((claimed, ledger.config().clone()))
        });
        let (claimed, config) = claim.await.inspect_err(|_| self.unconfirmed.lock().forget(ticket))?;
        match claimed.blocks.min() {
            Some(number) if !claimed.contested => {
                self.unconfirmed.lock().bind(ticket, number, &config.geometry);
            }
            // A contested claim may guard earlier writes too, so only a sweep ends it.
            _ => self.unconfirmed.lock().forget(ticket),
        }
        Ok(claimed)
    }

    /// Nothing if the plan needs no block.
    async fn reserve(&self, intent: &Intent, plan: &Plan) -> Result<Option<Reservation>, ReserveError> {
        let Some(pool) = plan.fill.pool.clone() else { return Ok(None) };
        let Namespace { name, uid, .. } = intent.wanted.namespace.clone();
        let recipient = Recipient { name: name.clone(), uid, pool: Some(pool.clone()) };
        if recipient.uid.is_empty() && self.unconfirmed.lock().has_one_for(&recipient) {
            // A create is known only by its name. This is a retry unless the earlier one landed and was deleted.
            self.catch_up_with_watch().await?;
        }

        let write = self.unconfirmed.lock().open(recipient);
        let (ticket, unused) = (write.ticket, write.uids);
        let reserve = self.store.edit(move |ledger, holdings| {
            let block = ledger.reserve(ticket, &name, &pool, unused, holdings)?;
            Ok((block, ledger.config().clone()))
        });
        let (block, config) = reserve.await.inspect_err(|error| {
            // After any other error the ledger may have the entry, and a retry should find it.
            if matches!(error, ReserveError::Refused(_)) {
                self.unconfirmed.lock().forget(ticket);
            }
        })?;
        if let Some(number) = config.geometry.number_of(block.uids) {
            self.unconfirmed.lock().bind(ticket, number, &config.geometry);
        }
        Ok(Some(Reservation { block, ticket, is_retry: write.is_retry }))
    }

    async fn settle<T>(&self, reservation: Reservation, outcome: &WriteOutcome<T, WriteError>) {
        match outcome.settlement(reservation.is_retry) {
            // The ledger has it as taken already.
            Settlement::Commit => {}
            Settlement::RollBack => self.roll_back(reservation.ticket).await,
        }
    }

    async fn roll_back(&self, ticket: Ticket) {
        self.unconfirmed.lock().forget(ticket);
        // If this write fails, a sweep releases the block instead.
        if self.store.update(move |ledger, holdings| ledger.roll_back(ticket, holdings)).await.is_ok() {
            self.metrics.rollbacks.inc();
        }
    }

    /// Lets the watch show all that has happened. No read can tell of a namespace that has come and gone, and a
    /// quiet watch looks like a stalled one, so this takes a write.
    async fn catch_up_with_watch(&self) -> Result<(), StoreError> {
        let seen = async {
            self.index.until_seen(&self.namespaces.touch(&self.home).await?).await;
            Ok(())
        };
        timeout(CATCH_UP_LIMIT, seen).await.unwrap_or(Err(StoreError::Lagging))
    }
}

fn all_values(intent: &Intent, plan: &Plan, block: Option<&Block>) -> Written {
    let wanted = &intent.wanted.namespace.written;
    wanted.or(&plan.fill.additions(wanted, block))
}

fn grant(intent: &Intent, plan: Plan, block: Result<Option<Block>, ReserveError>) -> Grant {
    let (block, shortfall) = match block {
        Ok(block) => (block, None),
        Err(error) => (None, Some(error)),
    };
    let values = all_values(intent, &plan, block.as_ref());
    Grant { values, overlap: plan.overlap, has_new_block: block.is_some(), shortfall }
}
