//! Whether restarted workloads are ready, may yet get so, or never will.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use crate::model::cluster::{Contents, Workload};

/// Without a readiness probe, a container is ready for a moment before each crash.
const STEADY: Duration = Duration::from_secs(10);
/// How long no pod may get ready, while all that are not have failed.
const PATIENCE: Duration = Duration::from_mins(1);

/// Each with the workloads that are not ready.
#[derive(Debug, PartialEq, Eq)]
pub enum Readiness {
    Steady,
    Awaited(Vec<String>),
    Failed(Vec<String>),
}

/// What has been seen since the restart. All times count from that.
#[derive(Default)]
pub struct Vigil {
    /// By uid.
    pods: HashMap<String, PodHistory>,
    /// When a pod last got steady for the first time.
    pub last_progress: Duration,
    last_unready: Duration,
    last_hope: Duration,
}

#[derive(Default)]
struct PodHistory {
    restarts: i64,
    restarts_at_last_progress: i64,
    ready_since: Option<Duration>,
    was_steady: bool,
}

impl PodHistory {
    fn is_steady(&self, now: Duration) -> bool {
        self.ready_since.is_some_and(|since| since + STEADY <= now)
    }
}

impl Vigil {
    pub fn observe(&mut self, now: Duration, contents: &Contents, awaited: &BTreeSet<String>) -> Readiness {
        let workloads: Vec<&Workload> =
            contents.stoppable().filter(|top| awaited.contains(&top.to_string())).collect();
        let mut unready = Vec::new();
        for &top in &workloads {
            let mut has_crashed = false;
            for pod in contents.pods_of(top) {
                has_crashed |= self.note(now, pod);
            }
            if has_crashed || !top.is_ready() || top.has_old_pods(contents.pods_of(top)) {
                unready.push(top);
            }
        }
        let is_holding_back = |top: &&Workload| now < self.last_progress + top.min_ready_time();
        let mut pods = workloads.iter().flat_map(|top| contents.pods_of(top));
        if unready.is_empty()
            || unready.iter().any(is_holding_back)
            || pods.any(|pod| self.gives_hope(now, pod))
        {
            self.last_hope = now;
        }
        if !unready.is_empty() {
            self.last_unready = now;
        }

        let names = unready.iter().map(ToString::to_string).collect();
        if unready.is_empty() && (self.pods.is_empty() || self.last_unready + STEADY <= now) {
            Readiness::Steady
        } else if self.last_progress + PATIENCE <= now && self.last_hope + STEADY <= now {
            Readiness::Failed(names)
        } else {
            Readiness::Awaited(names)
        }
    }

    /// Whether it has been restarted since it was last seen.
    fn note(&mut self, now: Duration, pod: &Workload) -> bool {
        // One that is ready from the start is from before the restart, and no progress.
        let was_steady = now.is_zero() && pod.is_ready();
        let first_seen = || PodHistory { restarts: pod.restarts(), was_steady, ..PodHistory::default() };
        let history = self.pods.entry(pod.uid().unwrap_or_default().into()).or_insert_with(first_seen);
        let has_restarted = history.restarts < pod.restarts();
        history.restarts = pod.restarts();
        history.ready_since =
            if pod.is_ready() && !has_restarted { history.ready_since.or(Some(now)) } else { None };
        if history.is_steady(now) && !history.was_steady {
            history.was_steady = true;
            // It may be what the others have crashed for want of.
            self.last_progress = now;
            self.pods.values_mut().for_each(|each| each.restarts_at_last_progress = each.restarts);
        }
        has_restarted
    }

    /// A steady pod gives none: a workload that has only such, and is not ready, cannot create the others.
    fn gives_hope(&self, now: Duration, pod: &Workload) -> bool {
        let history = &self.pods[pod.uid().unwrap_or_default()];
        let has_crashed_again = pod.is_down() && history.restarts > history.restarts_at_last_progress;
        pod.is_terminating() || !(history.is_steady(now) || has_crashed_again || pod.cannot_start())
    }
}
