//! Which namespaces wait, and which have a problem.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Mutex,
    time::Duration,
};

use tokio::time::Instant;

use crate::{
    cluster::lock,
    model::{namespace::Name, problem::Problem},
};

/// Events expire after an hour, so a problem that lasts is reported again.
pub const REMINDER: Duration = Duration::from_mins(30);

#[derive(Default)]
struct Entries {
    waiting: HashMap<Name, Instant>,
    problems: HashMap<Name, (Problem, Instant)>,
}

#[derive(Default)]
pub struct Board(Mutex<Entries>);

#[derive(Default)]
pub struct Summary {
    pub waiting: usize,
    pub longest_wait: Duration,
    pub problems: BTreeMap<&'static str, usize>,
}

impl Board {
    pub fn start_waiting(&self, name: &Name) {
        lock(&self.0).waiting.entry(name.clone()).or_insert_with(Instant::now);
    }

    pub fn waiting_since(&self, name: &str) -> Option<Instant> {
        lock(&self.0).waiting.get(name).copied()
    }

    pub fn stop_waiting(&self, name: &str) {
        lock(&self.0).waiting.remove(name);
    }

    /// Returns whether the problem is news, or due for a reminder.
    pub fn post(&self, name: &Name, problem: &Problem) -> bool {
        let problems = &mut lock(&self.0).problems;
        let is_known =
            problems.get(name).is_some_and(|(known, at)| known.is_like(problem) && at.elapsed() < REMINDER);
        if !is_known {
            problems.insert(name.clone(), (problem.clone(), Instant::now()));
        }
        !is_known
    }

    pub fn forget(&self, name: &str) {
        let mut entries = lock(&self.0);
        entries.waiting.remove(name);
        entries.problems.remove(name);
    }

    pub fn clear(&self) {
        *lock(&self.0) = Entries::default();
    }

    pub fn names(&self) -> Vec<Name> {
        let entries = lock(&self.0);
        entries.waiting.keys().chain(entries.problems.keys()).cloned().collect()
    }

    pub fn names_with(&self, is_wanted: impl Fn(&Problem) -> bool) -> Vec<Name> {
        let entries = lock(&self.0);
        entries
            .problems
            .iter()
            .filter(|(_, (problem, _))| is_wanted(problem))
            .map(|(name, _)| name.clone())
            .collect()
    }

    pub fn summary(&self) -> Summary {
        let entries = lock(&self.0);
        let mut problems = BTreeMap::new();
        for (problem, _) in entries.problems.values() {
            *problems.entry(problem.reason()).or_default() += 1;
        }
        let longest_wait = entries.waiting.values().min().map(Instant::elapsed).unwrap_or_default();
        Summary { waiting: entries.waiting.len(), longest_wait, problems }
    }
}
