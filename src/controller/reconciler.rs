//! The kube-runtime reconciler: gives one namespace what it lacks, or reports why it cannot.
//!
//! ```text
//! a namespace changes ──▶ its name ─────────────┐
//!                                               ├─▶ applier ─▶ reconcile, error_policy
//! anything changes ──▶ scan ──▶ those with work ┘
//! ```
//!
//! `model::decision` says what is due, and `Allocator::write` makes it safe. This module only sends the patch.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, channel::mpsc};
use kube::{
    ResourceExt,
    runtime::{
        applier,
        controller::{self, Action},
    },
};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    backoff::{Backoffs, Cause},
    reports::{ProblemReports, REMINDER},
    scan,
    work_queue::{NamespaceKey, WorkQueue},
};
use crate::{
    allocator::{
        AgreeError, Allocator, IndexChange, Permit, ReserveError, StoreError, TransactionError, WriteError,
    },
    k8s::{Events, Namespaces, watch::RETRY_PAUSE},
    model::{
        allocation::{Decision, Fill, Holder, Intent, NameCameBack, Problem, WriteOutcome, decide},
        values::{Name, Namespace},
    },
    telemetry::{Category, Metrics},
};

/// Enough that one write of the ledger serves many. A scan hands over no more, so no change waits behind a backlog.
const CONCURRENT_RECONCILES: u16 = 384;
/// Each needs a connection of its own. With fewer, etcd shares its disk writes among fewer patches.
const CONCURRENT_PATCHES: usize = 64;
/// After this many lost races in a row, the namespace gives up its block, and is tried again.
const MOST_RACES: usize = 8;
/// Repairs have grown this far apart only if each was undone at once.
const TELLING_PAUSE: Duration = Duration::from_millis(500);
/// Blocks whose writes are cut off would wait for a sweep, so a deposed leader lets them finish.
const DRAIN: Duration = Duration::from_secs(5);

pub struct Context {
    allocator: Arc<Allocator>,
    namespaces: Namespaces,
    reports: Arc<ProblemReports>,
    events: Events,
    metrics: Metrics,
    patch_slots: Semaphore,
    backoffs: Backoffs,
}

/// What a namespace needs.
enum Work {
    Nothing,
    /// Its problem has been told, and the applier will look again when the reminder is due.
    Reminder(Instant),
    /// Another look, when its backoff ends or is forgotten.
    Backoff(Instant),
    Now(Box<(Holder, Decision)>),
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
    let context = &Arc::new(context);
    let (mut queue, store, requests) = WorkQueue::new();
    // A task each, as in kube's `Controller`: the applier polls all that it runs whenever one of them wakes.
    let spawn = |key, context| {
        let task = AbortOnDropHandle::new(tokio::spawn(reconcile(key, context)));
        task.map(|joined| joined.unwrap_or_else(|_| Err(StoreError::Stopped.into())))
    };
    let config = controller::Config::default().concurrency(CONCURRENT_RECONCILES);
    let applier = applier(spawn, error_policy, context.clone(), store, requests, config);
    // The applier has a task of its own too, so that it is not polled for every change.
    let (finished, mut results) = mpsc::unbounded();
    let _applier = AbortOnDropHandle::new(tokio::spawn(applier.map(Ok).forward(finished)));

    let is_due = |name: &Name| matches!(context.examine(name), Ok(Work::Now(_) | Work::Backoff(_)));
    let mut changes = context.allocator.namespace_changes();
    let (mut scanned, mut deposed) = (pin!(scan::names(&context.allocator, is_due)), pin!(deposed));
    loop {
        tokio::select! {
            () = &mut deposed => break,
            change = changes.recv() => match change {
                Ok(IndexChange::One { name, before, after }) => {
                    if before.map(|old| old.namespace.uid) != after.map(|new| new.namespace.uid) {
                        context.forget(&name);
                    }
                    if is_due(&name) {
                        queue.push(name);
                    }
                }
                // Changes were missed. The scan finds their work, but not the namespaces that went.
                _ => context.reports.retain_existing(&context.allocator.holdings()),
            },
            Some(name) = scanned.next(), if queue.running() < CONCURRENT_RECONCILES.into() => queue.push(name),
            Some(result) = results.next() => {
                let name = match result {
                    Ok((key, _)) => key.name,
                    // The second is for a retry that came due after the work was done.
                    Err(controller::Error::ReconcilerFailed(_, key) | controller::Error::ObjectNotFound(key)) => key.name,
                    Err(controller::Error::RunnerError(_)) => break,
                };
                queue.finish(&name, !matches!(context.examine(&name.as_str().into()), Ok(Work::Nothing)));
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
    let (holder, decision) = match context.examine(&key.name_any().into())? {
        Work::Nothing => return Ok(Action::await_change()),
        Work::Reminder(time) | Work::Backoff(time) => return Ok(Action::requeue(time - Instant::now())),
        Work::Now(work) => *work,
    };
    let name = &holder.namespace.name;
    if !context.allocator.ready()?.has_recorded(&holder.values) {
        context.allocator.record_held(holder.values.clone()).await?;
    }
    match &decision {
        Decision::Nothing => Ok(Action::await_change()),
        Decision::Report(problem) => {
            context.report(name, problem);
            Ok(Action::requeue(REMINDER))
        }
        Decision::Fill(_) => {
            let patch = |permit| context.patch(&holder.namespace, &decision, permit);
            context.allocator.write(&Intent::repair(&holder), patch).await?;
            if holder.stripped().is_empty() {
                context.forget(name);
                return Ok(Action::await_change());
            }
            let pause = context.backoffs.lengthen(name, Cause::Repair);
            if pause > TELLING_PAUSE {
                context.tell(&holder.namespace, &Problem::StrippedAgain);
            }
            Ok(Action::requeue(pause))
        }
    }
}

#[expect(clippy::needless_pass_by_value, reason = "kube-runtime calls it with these types")]
fn error_policy(key: Arc<NamespaceKey>, error: &Error, context: Arc<Context>) -> Action {
    let name = Name::from(key.name_any());
    let Error::Fill(error) = error else { return Action::requeue(RETRY_PAUSE) };
    if let Some(problem) = as_problem(error) {
        context.report(&name, &problem);
    }
    match error {
        TransactionError::Write(error) => {
            let mut cause = Cause::Failure;
            if let WriteError::Api(error) = error {
                context.metrics.count_error(Category::Write);
                if error.is_refusal() && !error.is_transient() && context.reports.is_exempt(&name) {
                    cause = Cause::Exemption;
                }
            }
            Action::requeue(context.backoffs.lengthen(&name, cause))
        }
        // Only a change can end a refusal, and each brings a scan.
        _ if error.refusal().is_some() => Action::requeue(REMINDER),
        _ => Action::requeue(RETRY_PAUSE),
    }
}

/// What to tell the namespace's people. Nothing for an error that passes by itself.
fn as_problem(error: &TransactionError) -> Option<Problem> {
    use TransactionError::{Agree, Reserve, Write};
    match error {
        Agree(AgreeError::Register(refusal)) | Reserve(ReserveError::Refused(refusal)) => {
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
        Self { allocator, namespaces, reports, events, metrics, patch_slots, backoffs: Backoffs::default() }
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

    /// Brings the gauges' notes on the namespace up to date, and says what it needs.
    fn examine(&self, name: &Name) -> Result<Work, StoreError> {
        let Some((holder, decision)) = self.look(name)? else {
            self.forget(name);
            return Ok(Work::Nothing);
        };
        let is_waiting = matches!(decision, Decision::Fill(_) | Decision::Report(Problem::NoPool(_)));
        self.reports.set_waiting(name, is_waiting);
        let (backoff, now) = (self.backoffs.get(name), Instant::now());
        let reminder_of =
            |problem: &Problem| self.reports.reminder_of(name, problem).filter(|&time| time > now);
        let ledger = self.allocator.ready()?;
        Ok(match (&decision, backoff) {
            _ if !ledger.has_recorded(&holder.values) => Work::Now(Box::new((holder, decision))),
            // That problem is over only once the values have stayed for a while.
            (Decision::Nothing, Some(backoff)) if reminder_of(&Problem::StrippedAgain).is_some() => {
                Work::Backoff(backoff.forgotten_at())
            }
            (Decision::Nothing, _) => {
                self.reports.forget(name);
                Work::Nothing
            }
            (Decision::Report(problem), _) if let Some(time) = reminder_of(problem) => Work::Reminder(time),
            (Decision::Fill(Fill { pool: Some(pool), .. }), _)
                if let Err(refusal) = ledger.check_room(pool)
                    && let Some(time) = reminder_of(&refusal.into()) =>
            {
                Work::Reminder(time)
            }
            (Decision::Fill(_), Some(backoff)) if backoff.ends_at > now => Work::Backoff(backoff.ends_at),
            _ => Work::Now(Box::new((holder, decision))),
        })
    }

    fn forget(&self, name: &str) {
        self.reports.forget(name);
        self.backoffs.forget(name);
    }

    fn report(&self, name: &Name, problem: &Problem) {
        // It may have been served or deleted meanwhile.
        if let Ok(Some((holder, Decision::Fill(_) | Decision::Report(_)))) = self.look(name) {
            self.tell(&holder.namespace, problem);
        }
    }

    fn tell(&self, namespace: &Namespace, problem: &Problem) {
        if self.reports.record(&namespace.name, problem) {
            self.events.about_namespace(namespace, problem.reason(), problem);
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
            if now.version == namespace.version {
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
