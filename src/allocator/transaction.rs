//! The one transaction: register, check for conflicts, reserve, write, and commit or roll back.
//!
//! `model::transaction` decides which step is next; this module takes it. A caller brings an `Intent` and gets values
//! only once every step before the write has been taken. Reservations never leave this module, so none is forgotten.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Allocator, StoreError, index::Known, unconfirmed::Recipient};
use crate::{
    k8s::ApiError,
    model::{
        allocation::{
            CannotWrite, Intent, Ledger, Overlap, Progress, Refusal, Registration, Settlement, Share, Step,
            Ticket, WriteOutcome, WritePlan,
        },
        values::{Block, Namespace, NoPool, Written},
    },
    telemetry::Limit,
};

/// A rival's write usually lands or is confirmed within this, and then there is a real answer to give.
const REGISTRATION_PATIENCE: Duration = Duration::from_secs(4);
const REGISTRATION_PAUSE: Duration = Duration::from_millis(100);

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
    Register(Refusal),
    #[error("{0}")]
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

impl TransactionError {
    /// The ledger's, if that is why it failed.
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Agree(AgreeError::Register(refusal)) | Self::Reserve(ReserveError::Refused(refusal)) => {
                Some(refusal)
            }
            _ => None,
        }
    }
}

impl From<CannotWrite> for AgreeError {
    fn from(obstacle: CannotWrite) -> Self {
        match obstacle {
            CannotWrite::Overlap(overlap) => Self::Overlap(overlap),
            CannotWrite::NoPool(no_pool) => Self::ChoosePool(no_pool),
            CannotWrite::Register(refusal) => Self::Register(refusal),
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
        let plan = self.agree(intent, Share::Reconciler).await?;
        let reservation = self.reserve(intent, &plan, Share::Reconciler).await?;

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
        let plan = self.agree(intent, Share::Registrations).await?;
        let reservation = self.reserve(intent, &plan, Share::Births).await;
        Ok(grant(intent, plan, reservation.map(|reserved| reserved.map(|reservation| reservation.block))))
    }

    /// What `write` would permit now. It changes nothing.
    pub fn preview_write(&self, intent: &Intent) -> Result<Grant, AgreeError> {
        let (ledger, holdings) = (self.ready()?, self.holdings());
        let plan = intent.plan(&holdings, ledger.geometry())?;
        let block = plan.fill.pool.as_ref().map(|pool| {
            let (ticket, name) = (new_ticket(Share::Reconciler), &intent.wanted.namespace.name);
            Ledger::clone(&ledger).reserve(ticket, name, pool, None, &holdings)
        });
        Ok(grant(intent, plan, block.transpose().map_err(ReserveError::Refused)))
    }

    /// What `admit` would give with no other write under way. It changes nothing.
    pub fn preview_admission(&self, intent: &Intent) -> Result<Grant, AgreeError> {
        let (grant, ledger) = (self.preview_write(intent)?, self.ready()?);
        let gained = ledger.geometry().gained(&intent.present, &intent.wanted.values);
        match ledger.check_blocks(Share::Registrations, &gained) {
            Err(refusal) if !refusal.is_passing() => Err(AgreeError::Register(refusal)),
            _ => Ok(grant),
        }
    }

    /// Takes the steps up to the reservation, and starts over for a while if other writes are in the way.
    async fn agree(&self, intent: &Intent, share: Share) -> Result<WritePlan, AgreeError> {
        let give_up_at = Instant::now() + REGISTRATION_PATIENCE;
        loop {
            let outcome = self.try_to_agree(intent, share).await;
            let Err(AgreeError::Register(refusal)) = &outcome else { return outcome };
            if !refusal.is_passing() || Instant::now() >= give_up_at {
                self.count_refusal(refusal);
                return outcome;
            }
            sleep(REGISTRATION_PAUSE).await;
        }
    }

    async fn try_to_agree(&self, intent: &Intent, share: Share) -> Result<WritePlan, AgreeError> {
        let ticket = new_ticket(share);
        let (ledger, mut progress) = (self.ready()?, Progress::Begun);
        loop {
            let step = intent.next_step(&progress, &self.holdings(), ledger.geometry())?;
            progress = match step {
                Step::Register => Progress::Registered(self.register(ticket, intent).await?),
                Step::CatchUp => {
                    self.barrier.pass().await?;
                    progress.caught_up()
                }
                Step::Write(plan) => {
                    if let Some(registration) = progress.registration() {
                        self.expect_landing(ticket, &intent.wanted.namespace, registration, &ledger);
                    }
                    return Ok(plan);
                }
            };
            // The registration counts blocks by the pools as they were.
            if self.ready()?.geometry() != ledger.geometry() {
                return Err(AgreeError::Register(Refusal::Contended));
            }
        }
    }

    async fn register(&self, ticket: Ticket, intent: &Intent) -> Result<Registration, AgreeError> {
        let name = intent.wanted.namespace.name.clone();
        let (present, wanted) = (intent.present.clone(), intent.wanted.values.clone());
        let registration = self.store.edit(move |ledger, Known { holdings, .. }| {
            ledger.register(ticket, &name, &present, &wanted, holdings).map_err(AgreeError::Register)
        });
        registration.await
    }

    /// Arranges for a registration's pending entry to end when the watch shows its write, if that would prove anything.
    fn expect_landing(
        &self,
        ticket: Ticket,
        namespace: &Namespace,
        registration: &Registration,
        ledger: &Ledger,
    ) {
        let Known { holdings, unconfirmed, .. } = &mut *self.index.lock();
        if let Some(number) = registration.proof_of_landing(&namespace.name, holdings, ledger.geometry()) {
            unconfirmed.open(Recipient::of_registration(namespace.name.clone()), ticket);
            unconfirmed.bind(ticket, number, ledger.geometry());
        }
    }

    fn count_refusal(&self, refusal: &Refusal) {
        self.metrics.limit_reached(match refusal {
            Refusal::Crowded(Share::Reconciler) => Limit::PendingReconciler,
            Refusal::Crowded(Share::Births) => Limit::PendingBirths,
            Refusal::Crowded(Share::Registrations) => Limit::PendingRegistrations,
            Refusal::OverBudget { .. } => Limit::UnconfirmedBlocks,
            Refusal::TooWide { .. } => Limit::RegistrationWidth,
            Refusal::NoPool(_) | Refusal::Full { .. } | Refusal::Rebuilding | Refusal::Contended => return,
        });
    }

    /// Nothing if the plan needs no block.
    async fn reserve(
        &self,
        intent: &Intent,
        plan: &WritePlan,
        share: Share,
    ) -> Result<Option<Reservation>, ReserveError> {
        let Some(pool) = plan.fill.pool.clone() else { return Ok(None) };
        let Namespace { name, uid, .. } = intent.wanted.namespace.clone();
        let recipient = Recipient { name: name.clone(), uid, pool: Some(pool.clone()) };
        if recipient.uid.is_empty() && self.index.lock().unconfirmed.has_one_for(&recipient) {
            // A create is known only by its name. This is a retry unless the earlier one landed and was deleted.
            self.barrier.pass().await?;
        }

        let write = self.index.lock().unconfirmed.open(recipient, new_ticket(share));
        let (ticket, unused) = (write.ticket, write.uids);
        let reserve = self.store.edit(move |ledger, Known { holdings, .. }| {
            let block = ledger.reserve(ticket, &name, &pool, unused, holdings)?;
            Ok((block, ledger.config().clone()))
        });
        let (block, config) = reserve.await.map_err(|error| match error {
            ReserveError::Refused(refusal) => {
                self.count_refusal(&refusal);
                self.index.lock().unconfirmed.forget(ticket);
                self.name_volumes_in(refusal).into()
            }
            // The ledger may have the entry, and a retry should find it.
            ReserveError::Store(_) => error,
        })?;
        if let Some(number) = config.geometry.number_of(block.uids) {
            self.index.lock().unconfirmed.bind(ticket, number, &config.geometry);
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
        self.index.lock().unconfirmed.forget(ticket);
        // If this write fails, a sweep releases the block instead.
        if self.store.update(move |ledger, known| ledger.roll_back(ticket, &known.holdings)).await.is_ok() {
            self.metrics.rollbacks.inc();
        }
    }
}

fn new_ticket(share: Share) -> Ticket {
    Ticket::new(share, rand::random())
}

fn all_values(intent: &Intent, plan: &WritePlan, block: Option<&Block>) -> Written {
    let wanted = &intent.wanted.namespace.written;
    wanted.or(&plan.fill.additions(wanted, block))
}

fn grant(intent: &Intent, plan: WritePlan, block: Result<Option<Block>, ReserveError>) -> Grant {
    let (block, shortfall) = match block {
        Ok(block) => (block, None),
        Err(error) => (None, Some(error)),
    };
    let values = all_values(intent, &plan, block.as_ref());
    Grant { values, overlap: plan.overlap, has_new_block: block.is_some(), shortfall }
}
