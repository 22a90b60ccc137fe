//! Decides which namespaces to reconcile, and when.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, channel::mpsc, stream::FuturesUnordered};
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use tokio::time::{Instant, timeout};

use super::{
    Controller,
    board::REMINDER,
    reconcile::{Next, Reconciler},
};
use crate::{
    cluster::index::Change,
    model::{
        decision::{Decision, decide},
        holdings::{Holder, Holdings},
        ledger::Ledger,
        namespace::Name,
        problem::Problem,
    },
};

/// Work starts in waves, from the low mark up to the high one, so that one ledger write serves many.
const LOW_MARK: usize = 128;
const HIGH_MARK: usize = 384;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_mins(1);
/// Blocks whose writes are cut off would rest for a quarantine, so a deposed leader lets them finish.
const DRAIN: Duration = Duration::from_secs(5);

pub async fn serve(controller: &Controller, deposed: impl Future<Output = ()>) {
    let allocator = &controller.allocator;
    let (mut changes, mut snapshots) = (allocator.index.changes(), allocator.store.snapshots());
    snapshots.mark_changed();
    let (requests, scheduled) = mpsc::unbounded();
    let mut queue =
        Queue { controller, requests, ledger: None, running: HashMap::new(), failures: HashMap::new() };
    let reconciler = Reconciler::new(controller);
    let (mut due, mut deposed) = (pin!(scheduler(scheduled)), pin!(deposed));
    let mut tasks = FuturesUnordered::new();
    let mut is_filling = true;
    loop {
        is_filling = tasks.len() <= LOW_MARK || (is_filling && tasks.len() < HIGH_MARK);
        tokio::select! {
            biased;
            () = &mut deposed => break,
            Ok(()) = snapshots.changed() => queue.on_ledger(allocator.store.ledger().ok()),
            change = changes.recv() => queue.on_change(change.unwrap_or(Change::Relisted)),
            Some(name) = due.next(), if is_filling => {
                if queue.start(&name) {
                    let reconciler = &reconciler;
                    tasks.push(async move { (reconciler.reconcile(&name).await, name) });
                }
            }
            Some((next, name)) = tasks.next() => queue.finish(name, next),
        }
    }
    drop(timeout(DRAIN, tasks.count()).await);
}

struct Queue<'a> {
    controller: &'a Controller,
    requests: mpsc::UnboundedSender<ScheduleRequest<Name>>,
    /// As of the last `on_ledger`.
    ledger: Option<Arc<Ledger>>,
    /// For each running namespace, whether it must run again.
    running: HashMap<Name, bool>,
    failures: HashMap<Name, u32>,
}

impl Queue<'_> {
    fn schedule(&self, name: Name, delay: Duration) {
        drop(self.requests.unbounded_send(ScheduleRequest { message: name, run_at: Instant::now() + delay }));
    }

    fn start(&mut self, name: &Name) -> bool {
        !*self.running.entry(name.clone()).and_modify(|again| *again = true).or_default()
    }

    fn finish(&mut self, name: Name, next: Next) {
        let again = self.running.remove(&name) == Some(true);
        let failures = self.failures.remove(&name).unwrap_or(0);
        let delay = match next {
            Next::Retry => {
                self.failures.insert(name.clone(), failures.saturating_add(1));
                Some(FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(failures)).min(LONGEST_BACKOFF))
            }
            _ if again => Some(Duration::ZERO),
            Next::Remind => Some(REMINDER),
            Next::Done => None,
        };
        if let Some(delay) = delay {
            self.schedule(name, delay);
        }
    }

    fn on_ledger(&mut self, ledger: Option<Arc<Ledger>>) {
        let before = std::mem::replace(&mut self.ledger, ledger.clone());
        let Some(ledger) = ledger else { return };
        let is_same_world = |before: &Arc<Ledger>| {
            before.config() == ledger.config() && before.is_rebuilding() == ledger.is_rebuilding()
        };
        let Some(before) = before.filter(is_same_world) else { return self.on_change(Change::Relisted) };

        // A full pool has room again, or a new time at which it will.
        let has_room = |problem: &Problem| {
            let section = problem.full_pool().and_then(|pool| ledger.geometry().section(pool));
            section.is_some_and(|section| {
                let (then, now) = (before.usage(section), ledger.usage(section));
                now.free > 0 || now.next_free != then.next_free
            })
        };
        for name in self.controller.board.names_with(has_room) {
            self.schedule(name, Duration::ZERO);
        }
    }

    fn on_change(&self, change: Change) {
        let Ok(ledger) = self.controller.allocator.ready() else { return };
        let holdings = self.controller.allocator.index.holdings();
        let examine = |name: &Name| self.examine(name, &holdings, &ledger);
        match change {
            Change::Relisted => {
                self.controller
                    .board
                    .names()
                    .iter()
                    .filter(|name| holdings.get(name).is_none())
                    .for_each(examine);
                holdings.iter().for_each(|holder| examine(&holder.namespace.name));
            }
            Change::One { name, before } => {
                let (before, now) = (before.as_deref(), holdings.get(&name));
                if before.zip(now).is_some_and(|(before, now)| before.namespace.uid != now.namespace.uid) {
                    self.controller.board.forget(&name);
                }
                examine(&name);
                // A conflict begins and ends for both sides at once.
                let stance = |holder: &Holder| (holder.values.clone(), holder.namespace.shared);
                if before.map(stance) != now.map(stance) {
                    let unshared = before.into_iter().chain(now).filter(|holder| !holder.namespace.shared);
                    let overlaps = unshared.flat_map(|holder| holdings.overlaps(holder, ledger.geometry()));
                    overlaps.map(|overlap| overlap.other).collect::<HashSet<_>>().iter().for_each(examine);
                }
            }
        }
    }

    /// Schedules a namespace only if there is something to do, as idle entries would thin out the waves.
    fn examine(&self, name: &Name, holdings: &Holdings, ledger: &Ledger) {
        let board = &self.controller.board;
        let Some(holder) = holdings.get(name) else { return board.forget(name) };
        match decide(holder, holdings, ledger.geometry()) {
            Decision::Nothing => {
                board.forget(name);
                if ledger.has_taken(&ledger.geometry().held_by([&holder.values])) {
                    return;
                }
            }
            Decision::Fill(_) | Decision::Report(Problem::NoPool(_)) => board.start_waiting(name),
            Decision::Report(_) => board.stop_waiting(name),
        }
        self.schedule(name.clone(), Duration::ZERO);
    }
}
