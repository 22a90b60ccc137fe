//! Keeps a controller with many pods to one Event every few minutes.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::ObjectReference;
use parking_lot::Mutex;

use crate::k8s::Events;

const PERIOD: Duration = Duration::from_mins(10);
const MOST_PER_PERIOD: usize = 1000;

struct Period {
    began: Instant,
    /// Hashes, since a requester chooses how long the names are.
    subjects: HashSet<u64>,
}

impl Period {
    fn new() -> Self {
        Self { began: Instant::now(), subjects: HashSet::new() }
    }
}

pub struct RecentEvents {
    events: Events,
    hasher: RandomState,
    period: Mutex<Period>,
}

impl RecentEvents {
    pub fn new(events: Events) -> Self {
        Self { events, hasher: RandomState::new(), period: Mutex::new(Period::new()) }
    }

    pub fn publish_unless_recent(&self, regarding: ObjectReference, reason: &str, note: String) {
        let mut period = self.period.lock();
        if period.began.elapsed() > PERIOD {
            *period = Period::new();
        }
        let subject = self.hasher.hash_one((&regarding.namespace, &regarding.kind, &regarding.name, reason));
        if period.subjects.len() < MOST_PER_PERIOD && period.subjects.insert(subject) {
            self.events.publish(regarding, reason, note);
        }
    }
}
