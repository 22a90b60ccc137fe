//! The only way that a taken block is released: mark, outwait every pending write, list, release.

use std::{collections::BTreeSet, time::SystemTime};

use super::{Ledger, Share, Ticket};
use crate::model::values::Blocks;

/// A sweep that has begun.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SweepMark {
    pub epoch: u64,
    /// Judged before the list, so that the list has the last word on what is freed.
    frees_old: bool,
}

/// What a sweep might end. A write under way looks the same, so one look is not enough.
#[derive(Debug, Clone, Default)]
pub struct Leftovers {
    unheld: Blocks,
    tickets: BTreeSet<Ticket>,
}

impl Leftovers {
    pub fn lingers_from(&self, earlier: &Self) -> bool {
        !self.unheld.is_disjoint(&earlier.unheld) || !self.tickets.is_disjoint(&earlier.tickets)
    }
}

impl Ledger {
    pub fn leftovers(&self, held: &Blocks) -> Leftovers {
        Leftovers { unheld: &self.taken - held, tickets: self.pending.keys().copied().collect() }
    }

    /// Whether a sweep has work whatever the namespaces hold.
    pub fn is_sweep_due(&self, now: SystemTime) -> bool {
        let is_young_next = self.old.is_empty() && !self.young.is_empty();
        // Dead leaders have left these entries, and only a sweep ends them.
        let is_jammed = self.check_entries(Share::Reconciler).is_err();
        self.rebuilding || is_jammed || is_young_next || (!self.old.is_empty() && self.has_old_rested(now))
    }

    fn has_old_rested(&self, now: SystemTime) -> bool {
        now >= self.rotated_at + self.config.quarantine
    }

    pub fn mark(&mut self, epoch: u64, now: SystemTime) -> SweepMark {
        self.suspect = self.taken.clone();
        self.pending.values_mut().for_each(|pending| pending.suspect = true);
        self.epoch = Some(epoch);
        SweepMark { epoch, frees_old: self.has_old_rested(now) }
    }

    /// `held` comes from a consistent list begun one window after the mark, and `now` is after that list.
    /// Blocks among `never_held` skip their rest.
    ///
    /// Returns how many blocks were released, or nothing if another sweep has begun since.
    pub fn release(
        &mut self,
        mark: SweepMark,
        held: &Blocks,
        never_held: &Blocks,
        now: SystemTime,
    ) -> Option<u64> {
        self.epoch.take_if(|epoch| *epoch == mark.epoch)?;
        self.take(held);
        self.pending.retain(|_, pending| !pending.suspect);
        if std::mem::take(&mut self.rebuilding) {
            self.skip_past(held);
        }

        self.unconfirmed -= &self.suspect | held;
        let unheld = std::mem::take(&mut self.suspect) - held;
        self.taken -= &unheld;
        self.young |= &unheld - never_held;
        if mark.frees_old || self.old.is_empty() {
            self.old = std::mem::take(&mut self.young);
            self.rotated_at = now;
        }
        Some(unheld.len())
    }
}
