//! The blocks that no namespace has held since they were last free. No file can carry their IDs, so they need no rest.
//!
//! Invariant: a block is here only if a stored ledger had it free, and one unbroken watch has shown no holder from
//! before that until now. To rely on "now", the caller lets the watch catch up first. When the watch lists again it
//! may have missed a holder, and the caller starts over with an empty record.

use std::sync::Arc;

use super::Ledger;
use crate::model::{
    config::Config,
    geometry::{Blocks, Geometry},
    values::Values,
};

/// Stands for one call of `note_free`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Noted(u64);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct NeverHeld {
    /// What the block numbers refer to.
    config: Option<Arc<Config>>,
    pub(super) blocks: Blocks,
    /// Free in a ledger that has yet to be stored, and may turn out to be made from a stale copy.
    candidates: Option<Blocks>,
    notes: u64,
    /// Whether a note has been accepted.
    is_started: bool,
}

impl NeverHeld {
    /// Whether it has been told of the free blocks of these pools.
    pub fn is_about(&self, geometry: &Geometry) -> bool {
        self.has_numbers_of(geometry) && self.is_started
    }

    /// `ledger` is about to be stored, and has taken all that the index shows to be held.
    pub fn note_free(&mut self, ledger: &Ledger) -> Noted {
        if !self.has_numbers_of(ledger.geometry()) {
            self.forget();
            self.config = Some(ledger.config.clone());
        }
        let mut free = Blocks::new();
        free.insert_range(0..ledger.geometry().block_count());
        self.candidates = Some(free - ledger.in_use());
        self.notes += 1;
        Noted(self.notes)
    }

    /// The ledger that was `noted` has been stored.
    pub fn accept(&mut self, noted: Noted) {
        if noted == Noted(self.notes)
            && let Some(free) = self.candidates.take()
        {
            self.blocks |= free;
            self.is_started = true;
        }
    }

    /// The watch has shown a namespace with these values.
    pub fn note_holder(&mut self, values: &Values) {
        let Some(config) = &self.config else { return };
        let held = config.geometry.held_by([values]);
        if let Some(candidates) = &mut self.candidates {
            *candidates -= &held;
        }
        self.blocks -= held;
    }

    /// The watch may have missed a holder.
    pub fn forget(&mut self) {
        *self = Self { notes: self.notes, ..Self::default() };
    }

    pub fn blocks(&self, geometry: &Geometry) -> Blocks {
        if self.has_numbers_of(geometry) { self.blocks.clone() } else { Blocks::new() }
    }

    fn has_numbers_of(&self, geometry: &Geometry) -> bool {
        self.config.as_ref().is_some_and(|config| config.geometry == *geometry)
    }
}
