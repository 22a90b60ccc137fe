//! When a replica may write the ledger. Only speed rests on this; the compare-and-swap keeps the ledger right.
//!
//! The winner of a race knows the new version first, and cannot see who lost. So it pauses after each write, and the
//! edits that arrive meanwhile share the next one. No pause is long enough for every replica, since a watch can lag.
//! One that keeps losing therefore asks for its turn, and the others wait until it has written.

use std::time::Duration;

use tokio::time::Instant;

/// Many edits in one write show a burst, in which a longer pause saves many writes.
const PAUSE_PER_EDIT: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
const BUSY_PAUSE: Duration = Duration::from_millis(100);
const LOST_RACES_BEFORE_ASKING: u32 = 3;
/// For a replica that has asked, and then died.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// A request for a turn is a random number on the ledger. The next write removes it.
pub struct Turns {
    not_before: Instant,
    lost_races: u32,
    own_request: Option<u64>,
    seen_request: Option<u64>,
}

impl Turns {
    pub fn new(now: Instant) -> Self {
        Self { not_before: now, lost_races: 0, own_request: None, seen_request: None }
    }

    pub fn not_before(&self) -> Instant {
        self.not_before
    }

    /// Whether the other replicas are waiting for this one.
    pub fn is_mine(&self) -> bool {
        self.own_request.is_some() && self.own_request == self.seen_request
    }

    /// For a write that was sent at `sent`, and has just been stored with this many `edits`.
    pub fn won(&mut self, sent: Instant, now: Instant, edits: usize) {
        // A write's own duration is about the time that another replica needs to learn of it.
        let for_burst = PAUSE_PER_EDIT.saturating_mul(edits.try_into().unwrap_or(u32::MAX));
        *self = Self::new(now + (now - sent).max(for_burst).min(LONGEST_PAUSE));
    }

    /// Returns the request to put on the ledger, if it is time to ask.
    pub fn lost(&mut self, random: u64) -> Option<u64> {
        self.lost_races += 1;
        if self.lost_races < LOST_RACES_BEFORE_ASKING {
            return None;
        }
        self.lost_races = 0;
        self.own_request = Some(random);
        self.own_request
    }

    pub fn found_api_server_busy(&mut self, now: Instant) {
        self.not_before = now + BUSY_PAUSE;
    }

    /// For each version of the ledger that this replica did not write.
    pub fn saw(&mut self, request: Option<u64>, now: Instant) {
        if request == self.seen_request {
            return;
        }
        self.seen_request = request;
        self.not_before = if request.is_none() || self.is_mine() { now } else { now + LONGEST_WAIT };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_follows_the_write_and_the_burst() {
        for (took, edits, pause) in [(5, 1, 5), (5, 40, 40), (2900, 1, 100), (5, 4000, 100)] {
            let sent = Instant::now();
            let (mut turns, now) = (Turns::new(sent), sent + Duration::from_millis(took));
            turns.won(sent, now, edits);
            assert_eq!(turns.not_before() - now, Duration::from_millis(pause), "{took} ms, {edits} edits");
        }
    }

    #[test]
    fn the_third_lost_race_in_a_row_asks_and_the_turn_begins_when_the_request_shows() {
        let now = Instant::now();
        let mut turns = Turns::new(now);
        assert_eq!([turns.lost(1), turns.lost(2)], [None, None]);
        turns.won(now, now, 1);
        assert_eq!([turns.lost(3), turns.lost(4), turns.lost(5)], [None, None, Some(5)]);
        assert!(!turns.is_mine());
        turns.saw(Some(5), now);
        assert_eq!((turns.is_mine(), turns.not_before()), (true, now));
        // The later of two requests stands, and the first replica does not ask again at once.
        assert_eq!(turns.lost(6), None);
        turns.saw(Some(77), now);
        assert_eq!((turns.is_mine(), turns.not_before()), (false, now + LONGEST_WAIT));
    }

    #[test]
    fn anothers_request_is_waited_for_once_and_until_it_is_gone() {
        let (start, later) = (Instant::now(), Instant::now() + LONGEST_WAIT / 2);
        let mut turns = Turns::new(start);
        turns.saw(Some(77), start);
        turns.saw(Some(77), later);
        assert_eq!(turns.not_before(), start + LONGEST_WAIT);
        turns.saw(None, later);
        assert_eq!(turns.not_before(), later);
    }
}
