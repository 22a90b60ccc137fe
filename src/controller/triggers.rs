//! Turns changes of the namespaces and of the ledger into the names that need a reconcile.
//!
//! Invariant: no event costs time in proportion to the number of namespaces. What does, a scan of them all, is done
//! in slices between the events. A namespace with nothing to do is never queued, as that would thin out the waves.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{broadcast, watch},
    task::yield_now,
    time::{Instant, sleep_until},
};

use super::{reports::ProblemReports, work_queue::WorkQueue};
use crate::{
    allocator::{Allocator, IndexChange, Snapshot},
    model::{
        allocation::{
            decision::{Decision, decide},
            holdings::{Holder, Holdings},
            ledger::{Ledger, Room, Share},
            problem::Problem,
        },
        values::namespace::Name,
    },
};

const SLICE: usize = 500;
/// Changes that come close together share one scan.
const SCAN_DELAY: Duration = Duration::from_secs(2);

pub enum Trigger {
    Namespaces(IndexChange),
    Ledger,
    ScanSlice,
}

/// What a namespace needs.
#[derive(PartialEq, Eq)]
enum Work {
    Nothing,
    /// Only a reminder of a problem that has been reported, for which a reconcile is scheduled already.
    Later,
    Now,
}

pub struct Triggers {
    allocator: Arc<Allocator>,
    reports: Arc<ProblemReports>,
    changes: broadcast::Receiver<IndexChange>,
    snapshots: watch::Receiver<Snapshot>,
    /// As of the last `Trigger::Ledger`.
    ledger: Option<Arc<Ledger>>,
    /// The last name that the running scan has looked at.
    scanned_to: Option<Name>,
    next_scan: Option<Instant>,
}

impl Triggers {
    pub fn new(allocator: Arc<Allocator>, reports: Arc<ProblemReports>) -> Self {
        let mut snapshots = allocator.ledger_snapshots();
        // So that a new leader starts by looking at every namespace.
        snapshots.mark_changed();
        let changes = allocator.namespace_changes();
        Self { allocator, reports, changes, snapshots, ledger: None, scanned_to: None, next_scan: None }
    }

    pub async fn next(&mut self) -> Trigger {
        let slice_is_due = async {
            match (&self.scanned_to, self.next_scan) {
                (Some(_), _) => yield_now().await,
                (None, Some(at)) => sleep_until(at).await,
                (None, None) => std::future::pending().await,
            }
        };
        tokio::select! {
            Ok(()) = self.snapshots.changed() => Trigger::Ledger,
            change = self.changes.recv() => Trigger::Namespaces(change.unwrap_or(IndexChange::Relisted)),
            () = slice_is_due => Trigger::ScanSlice,
        }
    }

    pub fn enqueue(&mut self, trigger: Trigger, queue: &mut WorkQueue) {
        match trigger {
            Trigger::Namespaces(IndexChange::One { name, before }) => {
                self.on_namespace(&name, before.as_deref(), queue);
            }
            Trigger::Namespaces(IndexChange::Relisted) => self.scan_after(Duration::ZERO),
            Trigger::Ledger => self.on_ledger(queue),
            Trigger::ScanSlice => self.scan_slice(queue),
        }
    }

    /// While the replica is not ready, it may have.
    pub fn has_work(&self, name: &Name) -> bool {
        let Ok(ledger) = self.allocator.ready() else { return true };
        self.examine(name, &self.allocator.holdings(), &ledger) != Work::Nothing
    }

    fn scan_after(&mut self, delay: Duration) {
        let at = Instant::now() + delay;
        self.next_scan = Some(self.next_scan.map_or(at, |planned| planned.min(at)));
    }

    fn on_ledger(&mut self, queue: &mut WorkQueue) {
        let before = std::mem::replace(&mut self.ledger, self.allocator.ledger().ok());
        let Some(now) = &self.ledger else { return };
        let has_same_rules = |before: &Arc<Ledger>| {
            before.config() == now.config() && before.is_rebuilding() == now.is_rebuilding()
        };
        let Some(before) = before.filter(has_same_rules) else { return self.scan_after(Duration::ZERO) };

        let wake = |room: Room, most: u64| self.reports.take_waiting_for_room(&room, most);
        let entries = Room::InShare(Share::Reconciler);
        let mut woken = wake(entries.clone(), now.room(&entries));
        for section in now.geometry().sections() {
            let usage = now.usage(section);
            // As many as there is room for. A new time at which there will be room is news to them all.
            let most = if usage.next_free == before.usage(section).next_free { usage.free } else { u64::MAX };
            woken.extend(wake(Room::InPool(section.pool.name.clone()), most));
        }
        for name in woken {
            queue.push_changed(name);
        }
    }

    fn on_namespace(&mut self, name: &Name, before: Option<&Holder>, queue: &mut WorkQueue) {
        let Ok(ledger) = self.allocator.ready() else { return self.reports.forget(name) };
        let allocator = self.allocator.clone();
        let holdings = allocator.holdings();
        let now = holdings.get(name);
        if before.zip(now.as_ref()).is_some_and(|(before, now)| before.namespace.uid != now.namespace.uid) {
            self.reports.forget(name);
        }

        // A conflict begins and ends for both sides at once, and the other side may meet only this one's volumes.
        let stance = |holder: &Holder| (holder.values.clone(), holder.namespace.shared, holder.named_group());
        if before.map(stance) != now.as_ref().map(stance) {
            self.scan_after(SCAN_DELAY);
        }
        if self.examine(name, &holdings, &ledger) == Work::Now {
            queue.push_changed(name.clone());
        }
    }

    fn scan_slice(&mut self, queue: &mut WorkQueue) {
        let holdings = self.allocator.holdings();
        let after = self.scanned_to.take().unwrap_or_else(|| {
            self.next_scan = None;
            queue.clear_scanned();
            self.reports.retain(|name| holdings.contains(name));
            Name::default()
        });
        // Becoming ready again starts another scan.
        let Ok(ledger) = self.allocator.ready() else { return };
        for name in holdings.names_after(&after).take(SLICE) {
            if self.examine(name, &holdings, &ledger) == Work::Now {
                queue.push_scanned(name.clone());
            }
            self.scanned_to = Some(name.clone());
        }
    }

    /// Also notes whether the namespace waits for values.
    fn examine(&self, name: &Name, holdings: &Holdings, ledger: &Ledger) -> Work {
        let Some(holder) = holdings.get(name) else {
            self.reports.forget(name);
            return Work::Nothing;
        };
        let decision = decide(&holder, holdings, ledger.geometry());
        match &decision {
            Decision::Nothing => self.reports.forget(name),
            Decision::Fill(_) | Decision::Report(Problem::NoPool(_)) => self.reports.start_waiting(name),
            Decision::Report(_) => self.reports.stop_waiting(name),
        }
        let is_recorded = ledger.has_taken(&ledger.geometry().held_by([&holder.values]));
        match decision {
            Decision::Nothing if is_recorded => Work::Nothing,
            Decision::Report(problem) if is_recorded && self.reports.has_reported(name, &problem) => {
                Work::Later
            }
            _ => Work::Now,
        }
    }
}
