//! Spaces out the patches of a namespace whose values do not stick. kube-runtime has no backoff for one object.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::model::values::namespace::Name;

const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// A namespace that has needed no patch for this long after its pause starts afresh.
const MEMORY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Backoff {
    pub pause: Duration,
    pub ends_at: Instant,
}

impl Backoff {
    pub fn forgotten_at(self) -> Instant {
        self.ends_at + MEMORY
    }
}

#[derive(Default)]
pub struct Backoffs(Mutex<HashMap<Name, Backoff>>);

impl Backoffs {
    pub fn get(&self, name: &str) -> Option<Backoff> {
        self.0.lock().get(name).copied().filter(|backoff| Instant::now() < backoff.forgotten_at())
    }

    /// Begins a pause that is twice as long as the last, and returns it.
    pub fn lengthen(&self, name: &Name, at_least: Duration) -> Duration {
        let doubled = self.get(name).map_or(Duration::ZERO, |last| last.pause * 2);
        let pause = doubled.min(LONGEST_PAUSE).max(at_least);
        self.0.lock().insert(name.clone(), Backoff { pause, ends_at: Instant::now() + pause });
        pause
    }

    pub fn forget(&self, name: &str) {
        self.0.lock().remove(name);
    }
}
