//! Keeps the ledger in its ConfigMap. One task owns it, and serves all waiting edits with one
//! compare-and-swap (group commit).

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::{
    api::core::v1::ConfigMap,
    apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta},
};
use kube::{Api, api::PostParams};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, sleep, sleep_until},
};

use super::{
    LEDGER_NAME,
    api::{ApiError, call},
    index::Index,
};
use crate::{
    model::{
        holdings::Holdings,
        ledger::{DecodeError, Encoded, Ledger, Ticket},
        namespace::is_newer,
    },
    telemetry::metrics::{Category, Metrics},
};

/// How long confirmations wait for a write to ride on, before they get their own.
const CONFIRMATION_DELAY: Duration = Duration::from_millis(500);
const BUSY_PAUSE: Duration = Duration::from_millis(100);
const MOST_ATTEMPTS: u32 = 30;

/// Why there is no ledger to work with.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the ledger has not been read yet")]
    Unread,
    #[error("the ConfigMap {LEDGER_NAME} does not exist")]
    Missing,
    #[error("the ConfigMap {LEDGER_NAME} cannot be read: {0}")]
    Undecodable(DecodeError),
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error("the namespaces have not been listed yet")]
    Unsynced,
    #[error("nsalloc's view of the namespaces is lagging")]
    Lagging,
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("cannot encode the ledger: {0}")]
    Encode(String),
    #[error("nsalloc is shutting down")]
    Stopped,
}

#[derive(Debug, Clone)]
pub struct Snapshot {
    pub ledger: Result<Arc<Ledger>, Fault>,
    /// The last ledger that could be read, to rebuild from.
    pub last_copy: Option<Arc<Ledger>>,
}

/// An edit with its types erased. It is applied again after each lost race.
trait Job: Send {
    /// Whether the ledger must be written for the outcome to hold.
    fn apply(&mut self, ledger: &mut Ledger, holdings: &Holdings) -> bool;
    fn finish(self: Box<Self>, written: Result<(), StoreError>);
}

struct Edit<F, T, E> {
    change: F,
    outcome: Option<Result<T, E>>,
    reply: oneshot::Sender<Result<Result<T, E>, StoreError>>,
}

impl<F, T: Send, E: Send> Job for Edit<F, T, E>
where
    F: FnMut(&mut Ledger, &Holdings) -> Result<T, E> + Send,
{
    fn apply(&mut self, ledger: &mut Ledger, holdings: &Holdings) -> bool {
        !self.reply.is_closed() && self.outcome.insert((self.change)(ledger, holdings)).is_ok()
    }

    fn finish(self: Box<Self>, written: Result<(), StoreError>) {
        drop(self.reply.send(written.and(self.outcome.ok_or(StoreError::Stopped))));
    }
}

enum Message {
    Edit(Box<dyn Job>),
    Confirm(Ticket),
    Flush(oneshot::Sender<()>),
    Install(Box<Ledger>, oneshot::Sender<Result<(), StoreError>>),
}

#[derive(Clone)]
pub struct Store {
    messages: mpsc::UnboundedSender<Message>,
    snapshots: watch::Receiver<Snapshot>,
}

impl Store {
    /// Returns the handle, and the task that serves it.
    pub fn new(api: Api<ConfigMap>, index: Arc<Index>, metrics: Metrics) -> (Self, impl Future<Output = ()>) {
        let (messages, inbox) = mpsc::unbounded_channel();
        let (publish, snapshots) = watch::channel(Snapshot { ledger: Err(Fault::Unread), last_copy: None });
        let owner = Owner { api, index, metrics, publish, metadata: None, confirmed: Vec::new() };
        (Self { messages, snapshots }, owner.serve(inbox))
    }

    pub fn ledger(&self) -> Result<Arc<Ledger>, Fault> {
        self.snapshots.borrow().ledger.clone()
    }

    pub fn snapshots(&self) -> watch::Receiver<Snapshot> {
        self.snapshots.clone()
    }

    /// Applies `change` and stores the result. A `change` that fails must leave the ledger as it was.
    pub async fn edit<T: Send + 'static, E: Send + 'static>(
        &self,
        change: impl FnMut(&mut Ledger, &Holdings) -> Result<T, E> + Send + 'static,
    ) -> Result<Result<T, E>, StoreError> {
        let (reply, outcome) = oneshot::channel();
        drop(self.messages.send(Message::Edit(Box::new(Edit { change, outcome: None, reply }))));
        outcome.await.map_err(|_| StoreError::Stopped)?
    }

    /// An edit that cannot fail.
    pub async fn update<T: Send + 'static>(
        &self,
        mut change: impl FnMut(&mut Ledger, &Holdings) -> T + Send + 'static,
    ) -> Result<T, StoreError> {
        let Ok(value) = self
            .edit(move |ledger, holdings| Ok::<_, std::convert::Infallible>(change(ledger, holdings)))
            .await?;
        Ok(value)
    }

    /// Nobody waits for this: a confirmation that is lost only leaves work for a sweep.
    pub fn confirm(&self, ticket: Ticket) {
        drop(self.messages.send(Message::Confirm(ticket)));
    }

    /// Writes the confirmations that are waiting.
    pub async fn flush(&self) {
        let (reply, done) = oneshot::channel();
        drop(self.messages.send(Message::Flush(reply)));
        done.await.unwrap_or_default();
    }

    /// Stores `ledger` if the ConfigMap is still missing or damaged.
    pub async fn install(&self, ledger: Ledger) -> Result<(), StoreError> {
        let (reply, outcome) = oneshot::channel();
        drop(self.messages.send(Message::Install(Box::new(ledger), reply)));
        outcome.await.map_err(|_| StoreError::Stopped)?
    }
}

/// The ledger in `stored`, and the ConfigMap's metadata.
pub fn decode(stored: ConfigMap, previous: Option<&Ledger>) -> (Result<Ledger, Fault>, ObjectMeta) {
    let encoded = Encoded {
        data: stored.data.unwrap_or_default(),
        binary_data: stored.binary_data.unwrap_or_default(),
    };
    (Ledger::decode(&encoded, previous.map(Ledger::config)).map_err(Fault::Undecodable), stored.metadata)
}

struct Owner {
    api: Api<ConfigMap>,
    index: Arc<Index>,
    metrics: Metrics,
    publish: watch::Sender<Snapshot>,
    /// Of the ConfigMap as last seen: its version to swap against, and labels and annotations to keep.
    metadata: Option<ObjectMeta>,
    confirmed: Vec<Ticket>,
}

impl Owner {
    async fn serve(mut self, mut inbox: mpsc::UnboundedReceiver<Message>) {
        let mut states = super::watch::one(self.api.clone(), LEDGER_NAME, self.metrics.clone());
        let mut flush_at = Instant::now();
        loop {
            let mut messages = Vec::new();
            tokio::select! {
                Some(state) = states.next() => self.notice(state).await,
                count = inbox.recv_many(&mut messages, usize::MAX) => if count == 0 { return },
                () = sleep_until(flush_at), if !self.confirmed.is_empty() => self.flush().await,
            }

            let mut jobs = Vec::new();
            for message in messages {
                match message {
                    Message::Edit(job) => jobs.push(job),
                    Message::Install(ledger, reply) => drop(reply.send(self.install(*ledger).await)),
                    Message::Flush(reply) => {
                        self.flush().await;
                        reply.send(()).unwrap_or_default();
                    }
                    Message::Confirm(ticket) => {
                        flush_at = Instant::now() + CONFIRMATION_DELAY;
                        self.confirmed.push(ticket);
                    }
                }
            }
            if !jobs.is_empty() {
                let written = self.commit(&mut jobs, false).await;
                for job in jobs {
                    job.finish(written.clone());
                }
            }
        }
    }

    async fn flush(&mut self) {
        if !self.confirmed.is_empty() && self.commit(&mut [], true).await.is_err() {
            self.confirmed.clear();
        }
    }

    /// The watch lags behind this task's own writes.
    async fn notice(&mut self, state: Option<ConfigMap>) {
        let version = |metadata: &ObjectMeta| metadata.resource_version.clone().unwrap_or_default();
        match (state, &self.metadata) {
            (Some(stored), Some(known)) if !is_newer(&version(&stored.metadata), &version(known)) => {}
            (None, Some(_)) => {
                if self.read().await.is_err() {
                    self.adopt(None);
                }
            }
            (state, _) => self.adopt(state),
        }
    }

    async fn read(&mut self) -> Result<(), ApiError> {
        let state = call("read the ledger", self.api.get_opt(LEDGER_NAME)).await?;
        self.adopt(state);
        Ok(())
    }

    fn adopt(&mut self, state: Option<ConfigMap>) {
        let previous = self.publish.borrow().last_copy.clone();
        let (ledger, metadata) = state.map(|stored| decode(stored, previous.as_deref())).unzip();
        self.set(ledger.unwrap_or(Err(Fault::Missing)), metadata);
    }

    fn set(&mut self, ledger: Result<Ledger, Fault>, metadata: Option<ObjectMeta>) {
        self.metadata = metadata;
        self.publish.send_modify(|snapshot| {
            snapshot.ledger = ledger.map(Arc::new);
            snapshot.last_copy = snapshot.ledger.clone().ok().or(snapshot.last_copy.take());
        });
    }

    async fn commit(&mut self, jobs: &mut [Box<dyn Job>], is_flush: bool) -> Result<(), StoreError> {
        let mut attempts = 0;
        loop {
            if !self.index.is_synced() {
                return Err(StoreError::Unsynced);
            }
            let mut ledger = Ledger::clone(&*self.publish.borrow().ledger.clone()?);
            self.confirmed.iter().for_each(|&ticket| ledger.confirm(ticket));
            let must_write = {
                let holdings = self.index.holdings();
                jobs.iter_mut()
                    .fold(is_flush, |must_write, job| job.apply(&mut ledger, &holdings) || must_write)
            };
            if !must_write {
                return Ok(());
            }
            match self.write(ledger).await {
                Ok(()) => {
                    self.confirmed.clear();
                    return Ok(());
                }
                Err(StoreError::Api(error)) if error.is_outdated() && attempts < MOST_ATTEMPTS => {
                    // Another replica won. A random pause keeps it from winning every time.
                    sleep(Duration::from_millis(rand::random_range(0..=attempts.into()))).await;
                    attempts += 1;
                    self.read().await?;
                }
                // Turned away unread, by an API server that is too busy.
                Err(StoreError::Api(error)) if error.code() == Some(429) && attempts < MOST_ATTEMPTS => {
                    attempts += 1;
                    sleep(BUSY_PAUSE).await;
                }
                Err(error) => {
                    self.metrics.error(Category::Ledger, &error);
                    return Err(error);
                }
            }
        }
    }

    async fn install(&mut self, ledger: Ledger) -> Result<(), StoreError> {
        let is_lost = matches!(
            self.publish.borrow().ledger,
            Err(Fault::Missing | Fault::Undecodable(DecodeError::Damaged { .. }))
        );
        if !is_lost {
            return Ok(());
        }
        match self.write(ledger).await {
            Err(StoreError::Api(error)) if error.code() == Some(409) => Ok(self.read().await?),
            outcome => outcome,
        }
    }

    async fn write(&mut self, ledger: Ledger) -> Result<(), StoreError> {
        let Encoded { data, binary_data } =
            ledger.encode().map_err(|error| StoreError::Encode(error.to_string()))?;
        let mut metadata = ObjectMeta {
            name: Some(LEDGER_NAME.into()),
            // One empty entry switches off the API server's field tracking, which only slows these writes.
            managed_fields: Some(vec![ManagedFieldsEntry::default()]),
            ..self.metadata.clone().unwrap_or_default()
        };
        metadata.labels.get_or_insert_default().insert("app.kubernetes.io/component".into(), "ledger".into());
        let object =
            ConfigMap { metadata, data: Some(data), binary_data: Some(binary_data), immutable: None };
        let params = PostParams::default();
        let stored = match self.metadata {
            Some(_) => call("write the ledger", self.api.replace(LEDGER_NAME, &params, &object)).await?,
            None => call("create the ledger", self.api.create(&params, &object)).await?,
        };
        self.metrics.ledger_writes.inc();
        self.set(Ok(ledger), Some(stored.metadata));
        Ok(())
    }
}
