//! The task that owns the ledger's ConfigMap. It serves all waiting edits with one compare-and-swap.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, stream::BoxStream};
use k8s_openapi::{
    api::core::v1::ConfigMap,
    apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta},
};
use kube::{Api, api::PostParams};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{Message, NoLedger, PendingEdit, Snapshot, StoreError, decode};
use crate::{
    allocator::index::Index,
    k8s::{
        self, LEDGER_NAME,
        api::{ApiError, call},
    },
    model::{
        allocation::ledger::{DecodeError, Encoded, Ledger, Ticket},
        values::namespace::is_newer,
    },
    telemetry::metrics::{Category, Metrics},
};

/// How long confirmations wait for a write to ride on, before they get their own.
const CONFIRMATION_DELAY: Duration = Duration::from_millis(500);
const BUSY_PAUSE: Duration = Duration::from_millis(100);
/// After a lost race. The watch normally has the winning write by then.
const WATCH_PATIENCE: Duration = Duration::from_millis(250);
const MOST_ATTEMPTS: u32 = 30;
/// A write that served this many edits shows a burst, and the next one waits a moment so as to serve more.
const BURST: usize = 8;
const BURST_PAUSE: Duration = Duration::from_millis(25);

pub struct LedgerWriter {
    api: Api<ConfigMap>,
    states: BoxStream<'static, Option<ConfigMap>>,
    index: Arc<Index>,
    metrics: Metrics,
    publish: watch::Sender<Snapshot>,
    /// Of the ConfigMap as last seen: its version to swap against, and labels and annotations to keep.
    metadata: Option<ObjectMeta>,
    confirmed: Vec<Ticket>,
}

impl LedgerWriter {
    pub fn new(
        api: Api<ConfigMap>,
        index: Arc<Index>,
        metrics: Metrics,
        publish: watch::Sender<Snapshot>,
    ) -> Self {
        let states = k8s::watch::one(api.clone(), LEDGER_NAME, metrics.clone()).boxed();
        Self { api, states, index, metrics, publish, metadata: None, confirmed: Vec::new() }
    }

    pub async fn serve(mut self, mut inbox: mpsc::UnboundedReceiver<Message>) {
        let mut flush_at = Instant::now();
        loop {
            let mut messages = Vec::new();
            tokio::select! {
                Some(state) = self.states.next() => self.on_watch_event(state).await,
                count = inbox.recv_many(&mut messages, usize::MAX) => if count == 0 { return },
                () = sleep_until(flush_at), if !self.confirmed.is_empty() => self.flush().await,
            }

            // A reply fails only if nobody waits for it any more.
            let mut edits = Vec::new();
            for message in messages {
                match message {
                    Message::Edit(edit) => edits.push(edit),
                    Message::ReplaceLost(ledger, reply) => {
                        let _ = reply.send(self.replace_lost(*ledger).await);
                    }
                    Message::Flush(reply) => {
                        self.flush().await;
                        let _ = reply.send(());
                    }
                    Message::Confirm(ticket) => {
                        if self.confirmed.is_empty() {
                            flush_at = Instant::now() + CONFIRMATION_DELAY;
                        }
                        self.confirmed.push(ticket);
                    }
                }
            }
            if !edits.is_empty() {
                let written = self.commit(&mut edits, false).await;
                let is_burst = edits.len() >= BURST;
                for edit in edits {
                    edit.finish(written.clone());
                }
                if is_burst {
                    sleep(BURST_PAUSE).await;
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
    async fn on_watch_event(&mut self, state: Option<ConfigMap>) {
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

    /// Through the watch if it can: a read could pass over a write and the restore that undid it, and so see neither.
    async fn catch_up(&mut self) -> Result<(), ApiError> {
        let outdated = self.metadata.clone();
        while self.metadata == outdated {
            let Ok(Some(state)) = timeout(WATCH_PATIENCE, self.states.next()).await else {
                return self.read().await;
            };
            self.on_watch_event(state).await;
        }
        while let Some(Some(state)) = self.states.next().now_or_never() {
            self.on_watch_event(state).await;
        }
        Ok(())
    }

    async fn read(&mut self) -> Result<(), ApiError> {
        let state = call("read the ledger", self.api.get_opt(LEDGER_NAME)).await?;
        self.adopt(state);
        Ok(())
    }

    fn adopt(&mut self, state: Option<ConfigMap>) {
        let previous = self.publish.borrow().last_copy.clone();
        let (ledger, metadata) = state.map(|stored| decode(stored, previous.as_deref())).unzip();
        let had_gone_back = matches!(self.publish.borrow().ledger, Err(NoLedger::WentBack));
        let ledger = match ledger {
            None => Err(NoLedger::Missing),
            // Somebody who has not noticed has written on top of the old one.
            Some(Ok(ledger)) if had_gone_back && !ledger.is_rebuilding() => Err(NoLedger::WentBack),
            Some(decoded) => decoded,
        };
        self.set(ledger, metadata);
    }

    fn set(&mut self, ledger: Result<Ledger, NoLedger>, metadata: Option<ObjectMeta>) {
        self.metadata = metadata;
        self.publish.send_modify(|snapshot| {
            snapshot.ledger = ledger.map(Arc::new);
            snapshot.last_copy = snapshot.ledger.clone().ok().or(snapshot.last_copy.take());
        });
    }

    async fn commit(&mut self, edits: &mut [Box<dyn PendingEdit>], is_flush: bool) -> Result<(), StoreError> {
        let mut attempts = 0;
        loop {
            if !self.index.is_synced() {
                return Err(StoreError::Unsynced);
            }
            let mut ledger = Ledger::clone(&*self.publish.borrow().ledger.clone()?);
            self.confirmed.iter().for_each(|&ticket| ledger.confirm(ticket));
            let mut must_write = is_flush;
            for edit in &mut *edits {
                must_write |= edit.apply(&mut ledger, &self.index.holdings());
            }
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
                    self.catch_up().await?;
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

    async fn replace_lost(&mut self, ledger: Ledger) -> Result<(), StoreError> {
        let is_lost = matches!(
            self.publish.borrow().ledger,
            Err(NoLedger::Missing | NoLedger::WentBack | NoLedger::Undecodable(DecodeError::Damaged { .. }))
        );
        if !is_lost {
            return Ok(());
        }
        match self.write(ledger).await {
            // A create that finds no namespace is no race.
            Err(StoreError::Api(error))
                if error.code() == Some(409) || (error.is_outdated() && self.metadata.is_some()) =>
            {
                Ok(self.read().await?)
            }
            outcome => outcome,
        }
    }

    async fn write(&mut self, mut ledger: Ledger) -> Result<(), StoreError> {
        ledger.count_write();
        ledger.begin_lineage(rand::random);
        let Encoded { data, binary_data } =
            ledger.encode().map_err(|error| StoreError::Encode(error.into()))?;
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
