//! Keeps the ledger in its ConfigMap.
//!
//! Invariant: an edit's result is returned only after the ledger that it made has been stored over the very version
//! that it was made from. So two replicas can never both take one block, whoever leads.

mod turns;
mod writer;

use std::{sync::Arc, time::Duration};

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::Api;
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::timeout,
};
use writer::LedgerWriter;

use super::index::{Index, Known};
use crate::{
    k8s::{ApiError, LEDGER_NAME},
    model::allocation::{DecodeError, Encoded, Ledger, Ticket},
    telemetry::Metrics,
};

/// An edit is tried for as long as somebody waits for it. A review stops waiting sooner, at its own deadline.
const PATIENCE: Duration = Duration::from_secs(40);

/// Why there is no ledger to work with.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NoLedger {
    #[error("the ledger has not been read yet")]
    Unread,
    #[error("the ConfigMap {LEDGER_NAME} does not exist")]
    Missing,
    #[error("the ConfigMap {LEDGER_NAME} cannot be read: {0}")]
    Undecodable(DecodeError),
    #[error("the ConfigMap {LEDGER_NAME} has gone back to an earlier state, as in a restore from a backup")]
    WentBack,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    NoLedger(#[from] NoLedger),
    #[error("the namespaces have not been listed yet")]
    Unsynced,
    #[error("nsalloc's view of the namespaces is lagging, since the API server or its watch is slow")]
    Lagging,
    #[error("the API server has taken no write of the ledger for {PATIENCE:?}")]
    Unwritable,
    #[error("another sweep has begun, or the pools have changed")]
    SweepOvertaken,
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("cannot encode the ledger: {0}")]
    Encode(Arc<std::io::Error>),
    #[error("nsalloc is shutting down")]
    Stopped,
}

#[derive(Debug, Clone)]
pub struct StoredLedger {
    pub ledger: Result<Arc<Ledger>, NoLedger>,
    /// The last ledger that could be read, to rebuild from.
    pub last_copy: Option<Arc<Ledger>>,
}

/// An edit with its types erased. It is applied again after each lost race.
trait PendingEdit: Send {
    fn is_awaited(&self) -> bool;
    /// Returns whether the ledger must be written for the outcome to hold.
    fn apply(&mut self, ledger: &mut Ledger, known: &mut Known) -> bool;
    fn finish(self: Box<Self>, written: Result<(), StoreError>);
}

struct Edit<F, T, E> {
    change: F,
    outcome: Option<Result<T, E>>,
    reply: oneshot::Sender<Result<T, E>>,
}

impl<F, T: Send, E: From<StoreError> + Send> PendingEdit for Edit<F, T, E>
where
    F: FnMut(&mut Ledger, &mut Known) -> Result<T, E> + Send,
{
    fn is_awaited(&self) -> bool {
        !self.reply.is_closed()
    }

    fn apply(&mut self, ledger: &mut Ledger, known: &mut Known) -> bool {
        self.outcome.insert((self.change)(ledger, known)).is_ok()
    }

    fn finish(self: Box<Self>, written: Result<(), StoreError>) {
        let outcome = match written {
            Ok(()) => self.outcome,
            Err(error) => Some(Err(error.into())),
        };
        if let Some(outcome) = outcome {
            // This fails only if the caller has given up.
            let _ = self.reply.send(outcome);
        }
    }
}

enum Message {
    Edit(Box<dyn PendingEdit>),
    Confirm(Ticket),
    Flush(oneshot::Sender<()>),
    ReplaceLost(Box<Ledger>, oneshot::Sender<Result<(), StoreError>>),
}

pub struct Store {
    messages: mpsc::UnboundedSender<Message>,
    snapshots: watch::Receiver<StoredLedger>,
}

impl Store {
    pub fn start(api: Api<ConfigMap>, index: Arc<Index>, metrics: Metrics) -> Self {
        let (messages, inbox) = mpsc::unbounded_channel();
        let (publish, snapshots) =
            watch::channel(StoredLedger { ledger: Err(NoLedger::Unread), last_copy: None });
        tokio::spawn(LedgerWriter::new(api, index, metrics, publish).serve(inbox));
        Self { messages, snapshots }
    }

    pub fn ledger(&self) -> Result<Arc<Ledger>, NoLedger> {
        self.snapshots.borrow().ledger.clone()
    }

    pub fn snapshots(&self) -> watch::Receiver<StoredLedger> {
        self.snapshots.clone()
    }

    /// Applies `change` and stores the result. A `change` that fails must leave the ledger as it was.
    pub async fn edit<T: Send + 'static, E: From<StoreError> + Send + 'static>(
        &self,
        change: impl FnMut(&mut Ledger, &mut Known) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let (reply, outcome) = oneshot::channel();
        self.send(Message::Edit(Box::new(Edit { change, outcome: None, reply })));
        timeout(PATIENCE, outcome)
            .await
            .map_err(|_| StoreError::Unwritable)?
            .map_err(|_| StoreError::Stopped)?
    }

    /// An edit that cannot be refused.
    pub async fn update<T: Send + 'static>(
        &self,
        mut change: impl FnMut(&mut Ledger, &mut Known) -> T + Send + 'static,
    ) -> Result<T, StoreError> {
        self.edit(move |ledger, known| Ok(change(ledger, known))).await
    }

    /// Nobody waits for this: a confirmation that is lost only leaves work for a sweep.
    pub fn confirm(&self, ticket: Ticket) {
        self.send(Message::Confirm(ticket));
    }

    /// Writes the confirmations that are waiting.
    pub async fn flush(&self) {
        let (reply, done) = oneshot::channel();
        self.send(Message::Flush(reply));
        // A confirmation that is lost only leaves work for a sweep.
        let _ = timeout(PATIENCE, done).await;
    }

    /// Stores `ledger` if the ConfigMap is still missing, damaged or gone back.
    pub async fn replace_lost(&self, ledger: Ledger) -> Result<(), StoreError> {
        let (reply, outcome) = oneshot::channel();
        self.send(Message::ReplaceLost(Box::new(ledger), reply));
        outcome.await.map_err(|_| StoreError::Stopped)?
    }

    fn send(&self, message: Message) {
        // If the writer has stopped, the message is dropped, and its closed reply channel says so.
        let _ = self.messages.send(message);
    }
}

/// The ledger in `stored`, and the ConfigMap's metadata.
fn decode(stored: ConfigMap, previous: Option<&Ledger>) -> (Result<Ledger, NoLedger>, ObjectMeta) {
    let encoded = Encoded {
        data: stored.data.unwrap_or_default(),
        binary_data: stored.binary_data.unwrap_or_default(),
    };
    let ledger = match Ledger::decode(&encoded, previous.map(Ledger::config)) {
        Ok(ledger) if previous.is_some_and(|previous| ledger.has_gone_back_from(previous)) => {
            Err(NoLedger::WentBack)
        }
        decoded => decoded.map_err(NoLedger::Undecodable),
    };
    (ledger, stored.metadata)
}
