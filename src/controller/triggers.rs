//! Turns changes of the namespaces and of the ledger into the names that need a reconcile.
//!
//! A namespace with nothing to do is never queued, since idle entries would thin out the waves.

use std::{collections::HashSet, sync::Arc};

use tokio::sync::{broadcast, watch};

use super::{reports::ProblemReports, work_queue::WorkQueue};
use crate::{
    allocator::{Allocator, Change, Snapshot},
    model::{
        decision::{Decision, decide},
        holdings::{Holder, Holdings},
        ledger::Ledger,
        namespace::Name,
        problem::Problem,
    },
};

pub enum Trigger {
    Namespaces(Change),
    Ledger,
}

pub struct Triggers {
    allocator: Arc<Allocator>,
    reports: Arc<ProblemReports>,
    changes: broadcast::Receiver<Change>,
    snapshots: watch::Receiver<Snapshot>,
    /// As of the last `Trigger::Ledger`.
    ledger: Option<Arc<Ledger>>,
}

impl Triggers {
    pub fn new(allocator: Arc<Allocator>, reports: Arc<ProblemReports>) -> Self {
        let mut snapshots = allocator.ledger_snapshots();
        // So that a new leader starts by looking at every namespace.
        snapshots.mark_changed();
        Self { changes: allocator.namespace_changes(), snapshots, ledger: None, allocator, reports }
    }

    pub async fn next(&mut self) -> Trigger {
        tokio::select! {
            biased;
            Ok(()) = self.snapshots.changed() => Trigger::Ledger,
            change = self.changes.recv() => Trigger::Namespaces(change.unwrap_or(Change::Relisted)),
        }
    }

    pub fn enqueue(&mut self, trigger: Trigger, queue: &mut WorkQueue) {
        match trigger {
            Trigger::Namespaces(Change::One { name, before }) => {
                self.on_namespace(&name, before.as_deref(), queue);
            }
            Trigger::Namespaces(Change::Relisted) => self.examine_all(queue),
            Trigger::Ledger => self.on_ledger(queue),
        }
    }

    /// While the replica is not ready, it may have.
    pub fn has_work(&self, name: &Name) -> bool {
        let Ok(ledger) = self.allocator.ready() else { return true };
        self.examine(name, &self.allocator.holdings(), &ledger)
    }

    fn on_ledger(&mut self, queue: &mut WorkQueue) {
        let before = std::mem::replace(&mut self.ledger, self.allocator.ledger().ok());
        let Some(now) = &self.ledger else { return };
        let has_same_rules = |before: &Arc<Ledger>| {
            before.config() == now.config() && before.is_rebuilding() == now.is_rebuilding()
        };
        let Some(before) = before.filter(has_same_rules) else { return self.examine_all(queue) };

        // A full pool has room again, or a new time at which it will.
        let has_news = |problem: &Problem| {
            let section = problem.full_pool().and_then(|pool| now.geometry().section(pool));
            section.is_some_and(|section| {
                let usage = now.usage(section);
                usage.free > 0 || usage.next_free != before.usage(section).next_free
            })
        };
        for name in self.reports.names_with(has_news) {
            queue.push(name);
        }
    }

    fn on_namespace(&self, name: &Name, before: Option<&Holder>, queue: &mut WorkQueue) {
        let Ok(ledger) = self.allocator.ready() else { return };
        let holdings = self.allocator.holdings();
        let now = holdings.get(name);
        if before.zip(now).is_some_and(|(before, now)| before.namespace.uid != now.namespace.uid) {
            self.reports.forget(name);
        }

        let mut affected = HashSet::from([name.clone()]);
        // A conflict begins and ends for both sides at once.
        let stance = |holder: &Holder| (holder.values.clone(), holder.namespace.shared);
        if before.map(stance) != now.map(stance) {
            for holder in before.into_iter().chain(now).filter(|holder| !holder.namespace.shared) {
                affected.extend(holdings.overlaps(holder, ledger.geometry()).map(|overlap| overlap.other));
            }
        }
        for name in affected {
            if self.examine(&name, &holdings, &ledger) {
                queue.push(name);
            }
        }
    }

    fn examine_all(&self, queue: &mut WorkQueue) {
        let Ok(ledger) = self.allocator.ready() else { return };
        let holdings = self.allocator.holdings();
        for gone in self.reports.names().iter().filter(|name| holdings.get(name).is_none()) {
            self.reports.forget(gone);
        }
        for Holder { namespace, .. } in holdings.iter() {
            if self.examine(&namespace.name, &holdings, &ledger) {
                queue.push(namespace.name.clone());
            }
        }
    }

    /// Notes whether the namespace waits for values, and returns whether it needs a reconcile.
    fn examine(&self, name: &Name, holdings: &Holdings, ledger: &Ledger) -> bool {
        let Some(holder) = holdings.get(name) else {
            self.reports.forget(name);
            return false;
        };
        match decide(holder, holdings, ledger.geometry()) {
            Decision::Nothing => {
                self.reports.forget(name);
                return !ledger.has_taken(&ledger.geometry().held_by([&holder.values]));
            }
            Decision::Fill(_) | Decision::Report(Problem::NoPool(_)) => self.reports.start_waiting(name),
            Decision::Report(_) => self.reports.stop_waiting(name),
        }
        true
    }
}
