//! Faults that befall single requests of a replica.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use testbed::{Action, Proxy, Request};

use super::{WINDOW, tally::Tally};

pub const DROPPED_COMMIT: &str = "fault: reply dropped after commit";
const LATE_REQUEST: &str = "fault: request delayed";
const LATE_REPLY: &str = "fault: reply delayed";
const THROTTLED: &str = "fault: 429";
const FAILED: &str = "fault: 5xx";
pub const REQUIRED: [&str; 5] = [DROPPED_COMMIT, LATE_REQUEST, LATE_REPLY, THROTTLED, FAILED];

#[derive(Default)]
pub struct Noise {
    pub is_on: AtomicBool,
    /// Cleared once a namespace watch has been answered with 410.
    pub expires_watch: AtomicBool,
}

impl Noise {
    pub fn attach(proxy: &Proxy, seed: u64, tally: Tally) -> Arc<Self> {
        let (noise, rng) = (Arc::new(Self::default()), Mutex::new(StdRng::seed_from_u64(seed)));
        let this = noise.clone();
        proxy.hook(move |request| {
            let (delay, action) = this.fate(&request, &mut rng.lock().unwrap(), &tally);
            async move {
                tokio::time::sleep(delay).await;
                action
            }
        });
        noise
    }

    fn fate(&self, request: &Request, rng: &mut StdRng, tally: &Tally) -> (Duration, Action) {
        if request.watches_namespaces() && self.expires_watch.swap(false, Relaxed) {
            return (Duration::ZERO, Action::Expire);
        }
        if !self.is_on.load(Relaxed) {
            return (Duration::ZERO, Action::Pass);
        }
        // The protocol assumes that a write lands within the window.
        let delay = (WINDOW / 10).mul_f64(rng.random());
        let (what, delay, action) = match rng.random_range(0..100) {
            // The proxy counts these, as only it learns whether they committed.
            0..4 => return (Duration::ZERO, Action::DropReply),
            4..8 => (LATE_REQUEST, delay, Action::Pass),
            8..12 => (LATE_REPLY, Duration::ZERO, Action::DelayReply(delay)),
            12..15 => (THROTTLED, Duration::ZERO, Action::Answer(429)),
            15..18 => (FAILED, Duration::ZERO, Action::Answer([500, 502, 503, 504][rng.random_range(0..4)])),
            _ => return (Duration::ZERO, Action::Pass),
        };
        tally.add(what);
        (delay, action)
    }
}
