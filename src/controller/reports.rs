//! Which namespaces wait, and which have a problem. The gauges read this, and it keeps an Event from being repeated.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    model::{
        allocation::{ledger::Room, problem::Problem},
        values::namespace::Name,
    },
    telemetry::metrics::NamespaceCounts,
};

/// Events expire after an hour, so a problem that lasts is reported again.
pub const REMINDER: Duration = Duration::from_mins(30);

struct Report {
    problem: Problem,
    at: Instant,
}

#[derive(Default)]
struct Entries {
    waiting_since: HashMap<Name, Instant>,
    reports: HashMap<Name, Box<Report>>,
    waiting_for_room: HashMap<Room, BTreeSet<Name>>,
}

pub struct ProblemReports {
    /// Namespaces that the platform may not let nsalloc patch.
    exempt: HashSet<Name>,
    entries: Mutex<Entries>,
}

impl ProblemReports {
    pub fn new(exempt: HashSet<Name>) -> Self {
        Self { exempt, entries: Mutex::default() }
    }

    pub fn start_waiting(&self, name: &Name) {
        self.entries.lock().waiting_since.entry(name.clone()).or_insert_with(Instant::now);
    }

    pub fn waiting_since(&self, name: &str) -> Option<Instant> {
        self.entries.lock().waiting_since.get(name).copied()
    }

    pub fn stop_waiting(&self, name: &str) {
        self.entries.lock().waiting_since.remove(name);
    }

    /// An exempt namespace that cannot be written to is reported once, and counts in no gauge.
    pub fn is_excused(&self, name: &str, problem: &Problem) -> bool {
        matches!(problem, Problem::WriteFailed { .. }) && self.exempt.contains(name)
    }

    /// Whether the problem is no news, and not yet due for a reminder.
    pub fn has_reported(&self, name: &str, problem: &Problem) -> bool {
        let entries = self.entries.lock();
        let Some(last) = entries.reports.get(name) else { return false };
        last.problem.is_like(problem) && (last.at.elapsed() < REMINDER || self.is_excused(name, problem))
    }

    /// Returns whether an Event is due.
    pub fn record(&self, name: &Name, problem: &Problem) -> bool {
        let is_due = !self.has_reported(name, problem);
        if is_due {
            self.entries
                .lock()
                .reports
                .insert(name.clone(), Box::new(Report { problem: problem.clone(), at: Instant::now() }));
        }
        is_due
    }

    pub fn wait_for_room(&self, name: &Name, room: Room) {
        self.entries.lock().waiting_for_room.entry(room).or_default().insert(name.clone());
    }

    /// Up to `most` of those who wait for `room`. Each waits again if it still finds none.
    pub fn take_waiting_for_room(&self, room: &Room, most: u64) -> Vec<Name> {
        let mut entries = self.entries.lock();
        let Some(waiting) = entries.waiting_for_room.get_mut(room) else { return Vec::new() };
        (0..most).map_while(|_| waiting.pop_first()).collect()
    }

    pub fn forget(&self, name: &str) {
        let mut entries = self.entries.lock();
        entries.waiting_since.remove(name);
        entries.reports.remove(name);
        for waiting in entries.waiting_for_room.values_mut() {
            waiting.remove(name);
        }
    }

    pub fn retain(&self, exists: impl Fn(&Name) -> bool) {
        let mut entries = self.entries.lock();
        entries.waiting_since.retain(|name, _| exists(name));
        entries.waiting_since.shrink_to_fit();
        entries.reports.retain(|name, _| exists(name));
        entries.waiting_for_room.values_mut().for_each(|waiting| waiting.retain(&exists));
    }

    pub fn clear(&self) {
        *self.entries.lock() = Entries::default();
    }

    pub fn counts(&self) -> NamespaceCounts {
        let entries = self.entries.lock();
        let mut counts = NamespaceCounts::default();
        let mut excused = HashSet::new();
        for (name, report) in &entries.reports {
            if self.is_excused(name, &report.problem) {
                excused.insert(name);
            } else {
                *counts.problems.entry(report.problem.reason()).or_default() += 1;
            }
        }
        let waiting = entries.waiting_since.iter().filter(|(name, _)| !excused.contains(name));
        counts.waiting = waiting.clone().count();
        counts.longest_wait = waiting.map(|(_, since)| since).min().map(Instant::elapsed).unwrap_or_default();
        counts
    }
}
