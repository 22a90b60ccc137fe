//! The blocks that no namespace has held since they were last free. No file can carry their IDs, so they need no rest.
//!
//! ```text
//!               propose_free             accept
//! free blocks ───────────────▶ proposed ────────▶ never held
//!                                 │                   │
//!                                 └─── note_holder ───┴──▶ gone, until a later ledger has them free
//! ```
//!
//! It takes two steps, because a ledger may be made from a stale copy, and only storing it proves that it was not.
//! Holders that turn up while it is being stored must count too, so the blocks are proposed first.
//!
//! Invariant: a block is here only if a stored ledger had it free, and one unbroken watch has shown no holder from
//! before that until now. To rely on "now", the caller lets the watch catch up first. When the watch lists again it
//! may have missed a holder, and the caller starts over with an empty record.

use std::sync::Arc;

use super::Ledger;
use crate::model::{
    config::Config,
    values::{Blocks, Geometry, Values},
};

/// Names one call of `propose_free`. A later call, or `forget`, makes it void.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Proposal(u64);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct NeverHeld {
    /// What the block numbers refer to.
    config: Option<Arc<Config>>,
    /// None until a proposal has been accepted.
    accepted: Option<Blocks>,
    proposed: Option<Blocks>,
    latest: Proposal,
}

impl NeverHeld {
    /// Whether a proposal has been accepted for these pools.
    pub fn is_kept_for(&self, geometry: &Geometry) -> bool {
        self.has_numbers_of(geometry) && self.accepted.is_some()
    }

    /// `ledger` is about to be stored, and has taken all that the index shows to be held.
    pub fn propose_free(&mut self, ledger: &Ledger) -> Proposal {
        if !self.has_numbers_of(ledger.geometry()) {
            self.forget();
            self.config = Some(ledger.config.clone());
        }
        let mut all = Blocks::new();
        all.insert_range(0..ledger.geometry().block_count());
        self.proposed = Some(all - ledger.in_use());
        self.latest.0 += 1;
        self.latest
    }

    /// The ledger of `proposal` has been stored.
    pub fn accept(&mut self, proposal: Proposal) {
        if proposal == self.latest
            && let Some(free) = self.proposed.take()
        {
            *self.accepted.get_or_insert_default() |= free;
        }
    }

    /// The watch has shown a namespace with these values.
    pub fn note_holder(&mut self, values: &Values) {
        let Some(config) = &self.config else { return };
        let held = config.geometry.held_by([values]);
        for blocks in [&mut self.proposed, &mut self.accepted].into_iter().flatten() {
            *blocks -= &held;
        }
    }

    /// The watch may have missed a holder.
    pub fn forget(&mut self) {
        // The count goes on, so that no earlier proposal passes for a new one.
        *self = Self { latest: self.latest, ..Self::default() };
    }

    pub fn blocks(&self, geometry: &Geometry) -> Blocks {
        self.accepted.clone().filter(|_| self.has_numbers_of(geometry)).unwrap_or_default()
    }

    fn has_numbers_of(&self, geometry: &Geometry) -> bool {
        self.config.as_ref().is_some_and(|config| config.geometry == *geometry)
    }
}
