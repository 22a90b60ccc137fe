//! Spaces out the patches of a namespace whose values do not stick. kube-runtime has no backoff for one object.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::reports::REMINDER;
use crate::model::values::Name;

const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// A namespace that has needed no patch for this long after its pause starts afresh.
const MEMORY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// Its values were stripped, and have been put back.
    Repair,
    Failure,
    /// The platform refuses the patch, and the namespace is listed as one where it may.
    Exemption,
}

impl Cause {
    fn first_pause(self) -> Duration {
        match self {
            // Values that are stripped only now and then come back at once.
            Self::Repair => Duration::from_millis(2),
            Self::Failure => Duration::from_millis(500),
            Self::Exemption => REMINDER,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Backoff {
    cause: Cause,
    pause: Duration,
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

    /// Begins a pause that is twice as long as the last for the same cause, and returns it.
    pub fn lengthen(&self, name: &Name, cause: Cause) -> Duration {
        let pause = match self.get(name) {
            Some(last) if last.cause == cause => (last.pause * 2).min(LONGEST_PAUSE).max(last.pause),
            _ => cause.first_pause(),
        };
        self.0.lock().insert(name.clone(), Backoff { cause, pause, ends_at: Instant::now() + pause });
        pause
    }

    pub fn forget(&self, name: &str) {
        self.0.lock().remove(name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_doubles_up_to_a_minute_and_starts_afresh_for_another_cause() {
        let (backoffs, name) = (Backoffs::default(), Name::from("shop"));
        let pauses = [Cause::Failure; 9].map(|cause| backoffs.lengthen(&name, cause).as_secs());
        assert_eq!(pauses, [0, 1, 2, 4, 8, 16, 32, 60, 60]);
        assert_eq!(backoffs.lengthen(&name, Cause::Repair), Duration::from_millis(2));
    }
}
