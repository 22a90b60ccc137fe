//! When a replica may write the ledger again.
//!
//! The winner of a race knows the new version first, and cannot see who lost. So if it wrote again at once, it would
//! win every time. It pauses instead, while the loser tries again as soon as its watch shows the winning write. The
//! edits that arrive during a pause share the next write.

use std::time::Duration;

use tokio::time::Instant;

/// Many edits in one write show a burst, in which a longer pause saves many writes.
const PAUSE_PER_EDIT: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// After this long as the only writer, a replica leaves time for one that is far from the API server.
const LONGEST_TURN: Duration = Duration::from_secs(3);
const PAUSE_AFTER_TURN: Duration = Duration::from_millis(150);

#[derive(Default)]
pub struct Pace {
    /// Since when only this replica has written, and with no long gap.
    turn_began: Option<Instant>,
    last_write: Option<Instant>,
}

impl Pace {
    /// For a write that was sent at `sent`, and has just been stored with this many `edits`.
    pub fn pause_after_write(&mut self, sent: Instant, now: Instant, edits: usize) -> Duration {
        if self.last_write.replace(now).is_some_and(|last| sent - last >= PAUSE_AFTER_TURN) {
            self.end_turn();
        }
        let turn_began = *self.turn_began.get_or_insert(sent);
        if now - turn_began >= LONGEST_TURN {
            return PAUSE_AFTER_TURN;
        }
        // A write's own duration is about the time that another replica needs to learn of it.
        let for_burst = PAUSE_PER_EDIT.saturating_mul(edits.try_into().unwrap_or(u32::MAX));
        (now - sent).max(for_burst).min(LONGEST_PAUSE)
    }

    pub fn end_turn(&mut self) {
        self.turn_began = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_follows_the_write_and_the_burst_and_a_long_turn_ends_with_a_long_one() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        for (sent, took, edits, pause) in [
            (0, 5, 1, 5),
            (10, 5, 40, 40),
            (60, 2900, 1, 100),
            (3060, 5, 1, 150),
            (3215, 5, 1, 5),
            // An idle time has left room enough.
            (9000, 5, 1, 5),
        ] {
            let [sent, took, pause] = [sent, took, pause].map(Duration::from_millis);
            assert_eq!(
                pace.pause_after_write(start + sent, start + sent + took, edits),
                pause,
                "at {sent:?}"
            );
        }
    }
}
