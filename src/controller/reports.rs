//! Which namespaces wait, and which have a problem. The gauges read this, and it keeps an Event from being repeated.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    model::{namespace::Name, problem::Problem},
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
    reports: HashMap<Name, Report>,
}

#[derive(Default)]
pub struct ProblemReports(Mutex<Entries>);

impl ProblemReports {
    pub fn start_waiting(&self, name: &Name) {
        self.0.lock().waiting_since.entry(name.clone()).or_insert_with(Instant::now);
    }

    pub fn waiting_since(&self, name: &str) -> Option<Instant> {
        self.0.lock().waiting_since.get(name).copied()
    }

    pub fn stop_waiting(&self, name: &str) {
        self.0.lock().waiting_since.remove(name);
    }

    /// Returns whether the problem is news, or due for a reminder.
    pub fn record(&self, name: &Name, problem: &Problem) -> bool {
        let reports = &mut self.0.lock().reports;
        if reports.get(name).is_some_and(|last| last.problem.is_like(problem) && last.at.elapsed() < REMINDER)
        {
            return false;
        }
        reports.insert(name.clone(), Report { problem: problem.clone(), at: Instant::now() });
        true
    }

    pub fn forget(&self, name: &str) {
        let mut entries = self.0.lock();
        entries.waiting_since.remove(name);
        entries.reports.remove(name);
    }

    pub fn clear(&self) {
        *self.0.lock() = Entries::default();
    }

    pub fn names(&self) -> Vec<Name> {
        let entries = self.0.lock();
        entries.waiting_since.keys().chain(entries.reports.keys()).cloned().collect()
    }

    pub fn names_with(&self, is_wanted: impl Fn(&Problem) -> bool) -> Vec<Name> {
        let entries = self.0.lock();
        let wanted = entries.reports.iter().filter(|(_, report)| is_wanted(&report.problem));
        wanted.map(|(name, _)| name.clone()).collect()
    }

    pub fn counts(&self) -> NamespaceCounts {
        let entries = self.0.lock();
        let mut counts = NamespaceCounts {
            waiting: entries.waiting_since.len(),
            longest_wait: entries.waiting_since.values().min().map(Instant::elapsed).unwrap_or_default(),
            ..NamespaceCounts::default()
        };
        for report in entries.reports.values() {
            *counts.problems.entry(report.problem.reason()).or_default() += 1;
        }
        counts
    }
}
