//! The task that owns the ledger's ConfigMap. It serves all waiting edits with one compare-and-swap.

use std::{sync::Arc, time::Duration};

use futures::{
    StreamExt,
    channel::mpsc::{UnboundedReceiver, unbounded},
};
use k8s_openapi::{
    api::core::v1::ConfigMap,
    apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta},
};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::json;
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, sleep_until, timeout_at},
};

use super::{Message, NoLedger, PendingEdit, StoreError, StoredLedger, decode, turns::Turns};
use crate::{
    allocator::index::Index,
    k8s::{self, ApiError, LEDGER_NAME, call},
    model::{
        allocation::{DecodeError, Encoded, Ledger, Ticket},
        values::is_newer,
    },
    telemetry::{Category, Metrics},
};

/// How long confirmations wait for a write to ride on, before they get their own.
const CONFIRMATION_DELAY: Duration = Duration::from_millis(500);
/// After a lost race. The watch normally has the winning write by then.
const WATCH_PATIENCE: Duration = Duration::from_millis(250);
/// The annotation that holds a replica's request for its turn.
const NEXT_TURN: &str = "nsalloc.dev/next-turn";

pub struct LedgerWriter {
    api: Api<ConfigMap>,
    states: UnboundedReceiver<Option<ConfigMap>>,
    index: Arc<Index>,
    metrics: Metrics,
    publish: watch::Sender<StoredLedger>,
    /// Of the ConfigMap as last seen: its version to swap against, and labels and annotations to keep.
    metadata: Option<ObjectMeta>,
    edits: Vec<Box<dyn PendingEdit>>,
    confirmed: Vec<Ticket>,
    /// When the confirmations get a write of their own, and who waits for that.
    flush_at: Instant,
    flushes: Vec<oneshot::Sender<()>>,
    turns: Turns,
}

impl LedgerWriter {
    pub fn new(
        api: Api<ConfigMap>,
        index: Arc<Index>,
        metrics: Metrics,
        publish: watch::Sender<StoredLedger>,
    ) -> Self {
        // A task of its own reads on during a write. Otherwise each retry would start from an ever older version.
        let (seen, states) = unbounded();
        tokio::spawn(k8s::watch::one(api.clone(), LEDGER_NAME, metrics.clone()).map(Ok).forward(seen));
        Self {
            api,
            states,
            index,
            metrics,
            publish,
            metadata: None,
            edits: Vec::new(),
            confirmed: Vec::new(),
            flush_at: Instant::now(),
            flushes: Vec::new(),
            turns: Turns::new(Instant::now()),
        }
    }

    pub async fn serve(mut self, mut inbox: mpsc::UnboundedReceiver<Message>) {
        loop {
            let write_at = self.next_write();
            tokio::select! {
                // A write comes last, so that it starts from the newest version and serves all who wait.
                biased;
                Some(state) = self.states.next() => self.on_watch_event(state).await,
                message = inbox.recv() => match message {
                    Some(message) => self.on_message(message).await,
                    None => return,
                },
                () = until(write_at) => self.try_to_commit().await,
            }
        }
    }

    fn next_write(&self) -> Option<Instant> {
        if !self.edits.is_empty() || !self.flushes.is_empty() {
            Some(self.turns.not_before())
        } else if !self.confirmed.is_empty() {
            Some(self.turns.not_before().max(self.flush_at))
        } else {
            None
        }
    }

    async fn on_message(&mut self, message: Message) {
        match message {
            Message::Edit(edit) => self.edits.push(edit),
            Message::Confirm(ticket) => {
                if self.confirmed.is_empty() {
                    self.flush_at = Instant::now() + CONFIRMATION_DELAY;
                }
                self.confirmed.push(ticket);
            }
            Message::Flush(reply) => {
                self.flush_at = Instant::now();
                self.flushes.push(reply);
            }
            Message::ReplaceLost(ledger, reply) => {
                // This fails only if nobody waits for it any more.
                let _ = reply.send(self.replace_lost(*ledger).await);
            }
        }
    }

    /// One attempt. After a lost race the edits stay, and the next attempt applies them to the winner's ledger.
    async fn try_to_commit(&mut self) {
        let written = match self.edited_ledger() {
            Ok(Some(ledger)) => self.write(ledger).await,
            Ok(None) => return self.finish(&Ok(())),
            Err(error) => {
                self.confirmed.clear();
                return self.finish(&Err(error));
            }
        };
        let outcome = match written {
            Err(StoreError::Api(error)) if error.is_outdated() => match self.after_lost_race().await {
                Ok(()) => return,
                Err(error) => Err(error.into()),
            },
            // Turned away unread, by an API server that is too busy.
            Err(StoreError::Api(error)) if error.code() == Some(429) => {
                return self.turns.found_api_server_busy(Instant::now());
            }
            outcome => outcome,
        };
        if let Err(error) = &outcome {
            self.metrics.error(Category::Ledger, error);
        }
        if outcome.is_ok() || self.flush_at <= Instant::now() {
            self.confirmed.clear();
        }
        self.finish(&outcome);
    }

    /// Nothing if no edit needs a write, no confirmation is due, and no other replica waits for one.
    fn edited_ledger(&mut self) -> Result<Option<Ledger>, StoreError> {
        let known = &mut *self.index.lock();
        if !self.index.is_synced() {
            return Err(StoreError::Unsynced);
        }
        let mut ledger = Ledger::clone(&*self.publish.borrow().ledger.clone()?);
        self.confirmed.iter().for_each(|&ticket| ledger.confirm(ticket));
        let mut must_write =
            self.turns.is_mine() || (!self.confirmed.is_empty() && self.flush_at <= Instant::now());
        self.edits.retain(|edit| edit.is_awaited());
        for edit in &mut self.edits {
            must_write |= edit.apply(&mut ledger, known);
        }
        Ok(if must_write { Some(ledger) } else { None })
    }

    fn finish(&mut self, written: &Result<(), StoreError>) {
        for edit in self.edits.drain(..) {
            edit.finish(written.clone());
        }
        // Their senders are dropped, which ends the waits.
        self.flushes.clear();
    }

    /// The watch lags behind this task's own writes.
    async fn on_watch_event(&mut self, state: Option<ConfigMap>) {
        match (state, &self.metadata) {
            (Some(stored), Some(known)) if !is_newer(version(&stored.metadata), version(known)) => {}
            (None, Some(_)) => {
                if self.read().await.is_err() {
                    self.adopt(None);
                }
            }
            (state, _) => self.adopt(state),
        }
    }

    async fn after_lost_race(&mut self) -> Result<(), ApiError> {
        if let Some(request) = self.turns.lost(rand::random()) {
            match ask_for_turn(&self.api, request).await {
                Ok(asked) => {
                    let is_before = |known: &ObjectMeta| is_newer(version(&asked), version(known));
                    return self.catch_up_while(|known| known.is_some_and(is_before)).await;
                }
                // The next race may be won without it.
                Err(error) => self.metrics.error(Category::Ledger, error),
            }
        }
        let outdated = self.metadata.clone();
        self.catch_up_while(|known| known == outdated.as_ref()).await
    }

    /// Through the watch if it can: a read could pass over a write and the restore that undid it, and so see neither.
    async fn catch_up_while(
        &mut self,
        is_behind: impl Fn(Option<&ObjectMeta>) -> bool,
    ) -> Result<(), ApiError> {
        let give_up_at = Instant::now() + WATCH_PATIENCE;
        while is_behind(self.metadata.as_ref()) {
            let Ok(Some(state)) = timeout_at(give_up_at, self.states.next()).await else {
                return self.read().await;
            };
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
        let request = state.as_ref().and_then(|stored| stored.annotations().get(NEXT_TURN)?.parse().ok());
        self.turns.saw(request, Instant::now());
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
        metadata.annotations.get_or_insert_default().remove(NEXT_TURN);
        let object =
            ConfigMap { metadata, data: Some(data), binary_data: Some(binary_data), immutable: None };
        let (params, sent) = (PostParams::default(), Instant::now());
        let stored = match self.metadata {
            Some(_) => call("write the ledger", self.api.replace(LEDGER_NAME, &params, &object)).await?,
            None => call("create the ledger", self.api.create(&params, &object)).await?,
        };
        self.turns.won(sent, Instant::now(), self.edits.len());
        self.metrics.ledger_writes.inc();
        self.set(Ok(ledger), Some(stored.metadata));
        Ok(())
    }
}

/// A patch names no version, so it cannot lose a race.
async fn ask_for_turn(api: &Api<ConfigMap>, request: u64) -> Result<ObjectMeta, ApiError> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {NEXT_TURN: request.to_string()}}}));
    let params = PatchParams::default();
    let asked =
        call("ask for a turn at the ledger", api.patch_metadata(LEDGER_NAME, &params, &patch)).await?;
    Ok(asked.metadata)
}

fn version(metadata: &ObjectMeta) -> &str {
    metadata.resource_version.as_deref().unwrap_or_default()
}

/// Never ends without a time. For one that has passed, a timer would still wait for its next tick.
async fn until(time: Option<Instant>) {
    match time {
        Some(time) if time <= Instant::now() => {}
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}
