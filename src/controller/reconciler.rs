//! The kube-runtime reconciler: gives one namespace what it lacks, or reports why it cannot.
//!
//! `model::decision` says what is due, and `Allocator::write` makes it safe. This module only sends the patch.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::{FutureExt, StreamExt, channel::mpsc};
use kube::{
    ResourceExt,
    runtime::{
        applier,
        controller::{self, Action},
    },
};
use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    reports::{ProblemReports, REMINDER},
    triggers::Triggers,
    work_queue::{HIGH_MARK, NamespaceKey, WorkQueue},
};
use crate::{
    allocator::{AgreeError, Allocator, Permit, ReserveError, StoreError, TransactionError, WriteError},
    k8s::{events::Events, namespaces::Namespaces},
    model::{
        allocation::{
            decision::{Decision, decide},
            holdings::Holder,
            ledger::{Refusal, Room},
            problem::Problem,
            transaction::{Intent, WriteOutcome},
            volumes::NameCameBack,
        },
        values::namespace::{Name, Namespace},
    },
    telemetry::metrics::{Category, Metrics},
};

/// Each needs a connection of its own. With fewer, etcd shares its disk writes among fewer patches.
const CONCURRENT_PATCHES: usize = 64;
/// After this many lost races in a row, the namespace is retried with backoff.
const MOST_RACES: usize = 8;
const LONGEST_BACKOFF: Duration = Duration::from_mins(1);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(500))
    .with_max_delay(LONGEST_BACKOFF)
    .without_max_times();
/// Blocks whose writes are cut off would wait for a sweep, so a deposed leader lets them finish.
const DRAIN: Duration = Duration::from_secs(5);

pub struct Context {
    allocator: Arc<Allocator>,
    namespaces: Namespaces,
    reports: Arc<ProblemReports>,
    events: Events,
    metrics: Metrics,
    patch_slots: Semaphore,
    /// For each namespace whose last reconcile failed. kube-runtime has no backoff of its own for one object.
    backoffs: Mutex<HashMap<Name, ExponentialBackoff>>,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Prepare(#[from] StoreError),
    #[error(transparent)]
    Fill(#[from] TransactionError),
}

/// Reconciles namespaces until `deposed`, and then lets the running writes finish.
pub async fn run(context: Context, deposed: impl Future<Output = ()>) {
    let context = Arc::new(context);
    let mut triggers = Triggers::new(context.allocator.clone(), context.reports.clone());
    let (mut queue, store, requests) = WorkQueue::new();
    // A task each, as in kube's `Controller`: the applier polls all that it runs whenever one of them wakes.
    let spawn = |key, context| {
        let task = AbortOnDropHandle::new(tokio::spawn(reconcile(key, context)));
        task.map(|joined| joined.unwrap_or_else(|_| Err(StoreError::Stopped.into())))
    };
    let config = controller::Config::default().concurrency(HIGH_MARK);
    let applier = applier(spawn, error_policy, context.clone(), store, requests, config);
    // The applier has a task of its own too, so that it is not polled for every trigger.
    let (finished, mut results) = mpsc::unbounded();
    let _applier = AbortOnDropHandle::new(tokio::spawn(applier.map(Ok).forward(finished)));
    let mut deposed = pin!(deposed);
    loop {
        tokio::select! {
            () = &mut deposed => break,
            trigger = triggers.next() => triggers.enqueue(trigger, &mut queue),
            () = queue.until_wave_is_due() => queue.hand_over(),
            Some(result) = results.next() => {
                let (name, has_failed) = match result {
                    Ok((key, _)) => (key.name, false),
                    Err(controller::Error::ReconcilerFailed(_, key)) => (key.name, true),
                    // A retry that came due after the work was done.
                    Err(controller::Error::ObjectNotFound(key)) => (key.name, false),
                    Err(controller::Error::RunnerError(_)) => break,
                };
                let has_work = triggers.has_work(&name.as_str().into());
                if !has_failed || !has_work {
                    context.backoffs.lock().remove(name.as_str());
                }
                queue.finish(&name, has_work);
            }
        }
    }
    // The applier ends once its queue has ended and the running reconciles are done.
    drop(queue);
    if timeout(DRAIN, results.count()).await.is_err() {
        tracing::warn!("writes were still under way when this replica stopped leading");
    }
}

async fn reconcile(key: Arc<NamespaceKey>, context: Arc<Context>) -> Result<Action, Error> {
    let Some((holder, decision)) = context.look(&key.name_any())? else { return Ok(Action::await_change()) };
    let ledger = context.allocator.ready()?;
    if !ledger.has_taken(&ledger.geometry().held_by([&holder.values])) {
        context.allocator.record_held(holder.values.clone()).await?;
    }
    match &decision {
        Decision::Nothing => Ok(Action::await_change()),
        Decision::Report(problem) => {
            context.report(&holder.namespace.name, problem);
            Ok(Action::requeue(REMINDER))
        }
        Decision::Fill(_) => {
            let patch = |permit| context.patch(&holder.namespace, &decision, permit);
            context.allocator.write(&Intent::repair(&holder), patch).await?;
            Ok(Action::await_change())
        }
    }
}

#[expect(clippy::needless_pass_by_value, reason = "kube-runtime calls it with these types")]
fn error_policy(key: Arc<NamespaceKey>, error: &Error, context: Arc<Context>) -> Action {
    let name = Name::from(key.name_any());
    if let Error::Fill(error) = error
        && let Some(room) = error.refusal().and_then(Refusal::lacks)
    {
        context.wait_for_room(&name, room);
    }
    if let Error::Fill(error) = error
        && let Some(problem) = as_problem(error)
    {
        if matches!(problem, Problem::WriteFailed { .. }) {
            context.metrics.count_error(Category::Write);
        }
        context.report(&name, &problem);
        let is_lasting =
            matches!(error, TransactionError::Write(WriteError::Api(error)) if !error.is_transient());
        if is_lasting && context.reports.is_excused(&name, &problem) {
            return Action::requeue(REMINDER);
        }
    }
    let backoff = context.backoffs.lock().entry(name).or_insert_with(|| BACKOFF.build()).next();
    Action::requeue(backoff.unwrap_or(LONGEST_BACKOFF))
}

/// What to tell the namespace's people. Nothing for an error that passes by itself.
fn as_problem(error: &TransactionError) -> Option<Problem> {
    use TransactionError::{Agree, Reserve, Write};
    match error {
        Agree(AgreeError::Claim(refusal)) | Reserve(ReserveError::Refused(refusal)) => {
            if refusal.is_passing() { None } else { Some(refusal.clone().into()) }
        }
        Agree(AgreeError::Overlap(overlap)) => Some(Problem::Overlap(overlap.clone())),
        Agree(AgreeError::ChoosePool(no_pool)) => Some(no_pool.clone().into()),
        Write(WriteError::Api(error)) => Some(Problem::WriteFailed { answer: error.cause().into() }),
        Agree(AgreeError::Store(_))
        | Reserve(ReserveError::Store(_))
        | Write(WriteError::TooLate | WriteError::Superseded) => None,
    }
}

impl Context {
    pub fn new(
        allocator: Arc<Allocator>,
        namespaces: Namespaces,
        reports: Arc<ProblemReports>,
        events: Events,
        metrics: Metrics,
    ) -> Self {
        let patch_slots = Semaphore::new(CONCURRENT_PATCHES);
        Self { allocator, namespaces, reports, events, metrics, patch_slots, backoffs: Mutex::default() }
    }

    /// The namespace as the index has it, and what is due. Nothing if it is gone.
    fn look(&self, name: &str) -> Result<Option<(Holder, Decision)>, StoreError> {
        let ledger = self.allocator.ready()?;
        let holdings = self.allocator.holdings();
        Ok(holdings.get(name).map(|holder| {
            let decision = decide(&holder, &holdings, ledger.geometry());
            (holder, decision)
        }))
    }

    /// The namespace is queued again by the change of the ledger that makes room, whatever its backoff.
    fn wait_for_room(&self, name: &Name, room: Room) {
        // That change may have come since the refusal.
        if self.allocator.ledger().is_ok_and(|ledger| ledger.room(&room) > 0) {
            self.backoffs.lock().remove(name);
        }
        self.reports.wait_for_room(name, room);
    }

    fn report(&self, name: &Name, problem: &Problem) {
        // It may have been served or deleted meanwhile.
        let Ok(Some((holder, decision))) = self.look(name) else { return };
        if decision != Decision::Nothing && self.reports.record(name, problem) {
            self.events.about_namespace(&holder.namespace, problem.reason(), problem);
        }
    }

    fn tell_of_former_ids(&self, new: &Namespace) {
        if let Some(notice) = NameCameBack::find(&new.name, &new.written.values(), &self.allocator.holdings())
        {
            self.events.about_namespace(new, NameCameBack::REASON, notice);
        }
    }

    /// Adds the permitted values to `decided`, and tries again if something else changed it first.
    async fn patch(
        &self,
        decided: &Namespace,
        decision: &Decision,
        permit: Permit,
    ) -> WriteOutcome<(), WriteError> {
        let name = &decided.name;
        let since = self.reports.waiting_since(name).unwrap_or_else(Instant::now);
        let _slot = self.patch_slots.acquire().await;
        for _ in 0..MOST_RACES {
            let Some(namespace) = self.still_due(decided, decision, &permit) else { break };
            let additions = match permit.values() {
                Ok(values) => values.missing_from(&namespace.written),
                Err(too_late) => return WriteOutcome::Refused(too_late),
            };
            let error = match self.namespaces.assign(&namespace, &additions).await {
                Ok(patched) => {
                    tracing::info!(namespace = &**name, values = %patched.written.values(), "annotated");
                    self.metrics.allocation_duration.observe(since.elapsed().as_secs_f64());
                    if namespace.written.is_empty() && permit.block().is_some() {
                        self.tell_of_former_ids(&patched);
                    }
                    self.allocator.refresh(patched);
                    return WriteOutcome::Landed(());
                }
                Err(error) if error.is_outdated() => error,
                Err(error) => return error.into(),
            };

            let Ok(Some(now)) = self.namespaces.get(name).await else { break };
            if now.uid != namespace.uid {
                break;
            }
            if now.version == namespace.version && error.code() == Some(404) {
                // It is there and unchanged, so the status came from a policy and not from a race.
                return error.into();
            }
            self.allocator.refresh(now);
        }
        WriteOutcome::Refused(WriteError::Superseded)
    }

    /// The namespace as now known, if `decision` still stands and nobody has turned up with the reserved block.
    fn still_due(&self, decided: &Namespace, decision: &Decision, permit: &Permit) -> Option<Namespace> {
        let (now, now_due) = self.look(&decided.name).ok()??;
        if now.namespace.uid != decided.uid || now_due != *decision {
            return None;
        }
        if permit.block().is_some_and(|block| self.allocator.holdings().is_held(block)) {
            return None;
        }
        Some(now.namespace)
    }
}
