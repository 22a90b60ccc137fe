//! Which namespaces wait, and which have a problem. The gauges read this, and it keeps an Event from being repeated.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    model::{
        allocation::{Holdings, Problem},
        values::Name,
    },
    telemetry::NamespaceCounts,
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

    pub fn set_waiting(&self, name: &Name, is_waiting: bool) {
        let waiting_since = &mut self.entries.lock().waiting_since;
        if is_waiting {
            waiting_since.entry(name.clone()).or_insert_with(Instant::now);
        } else {
            waiting_since.remove(name);
        }
    }

    pub fn waiting_since(&self, name: &str) -> Option<Instant> {
        self.entries.lock().waiting_since.get(name).copied()
    }

    pub fn is_exempt(&self, name: &str) -> bool {
        self.exempt.contains(name)
    }

    /// An exempt namespace that cannot be written to is reported once, and counts in no gauge.
    fn is_excused(&self, name: &str, problem: &Problem) -> bool {
        matches!(problem, Problem::WriteFailed { .. }) && self.is_exempt(name)
    }

    /// When the problem is to be told again. Nothing if it is news.
    pub fn reminder_of(&self, name: &str, problem: &Problem) -> Option<Instant> {
        let entries = self.entries.lock();
        entries.reports.get(name).filter(|last| last.problem.is_like(problem)).map(|last| last.at + REMINDER)
    }

    /// Returns whether an Event is due.
    pub fn record(&self, name: &Name, problem: &Problem) -> bool {
        let (reminder, at) = (self.reminder_of(name, problem), Instant::now());
        let is_due = reminder.is_none_or(|due| due <= at && !self.is_excused(name, problem));
        if is_due {
            self.entries
                .lock()
                .reports
                .insert(name.clone(), Box::new(Report { problem: problem.clone(), at }));
        }
        is_due
    }

    pub fn forget(&self, name: &str) {
        let mut entries = self.entries.lock();
        entries.waiting_since.remove(name);
        entries.reports.remove(name);
    }

    pub fn retain_existing(&self, holdings: &Holdings) {
        let mut entries = self.entries.lock();
        entries.waiting_since.retain(|name, _| holdings.contains(name));
        entries.waiting_since.shrink_to_fit();
        entries.reports.retain(|name, _| holdings.contains(name));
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
