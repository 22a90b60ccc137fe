//! What a request to a webhook may do to the ledger.
//!
//! A webhook reserves before the API server stores, never learns the outcome, and often cannot tell the API server
//! from a pod that calls its port. Invariant: whatever such requests do, the reconciler, which sees only real
//! namespaces, keeps pending entries of its own and half of each pool's free blocks.

use super::{Ledger, Refusal};
use crate::model::values::Blocks;

/// Over all pools. It keeps the ledger within a ConfigMap.
pub(super) const MOST_UNCONFIRMED: u64 = 8192;

/// Whose pending entries a write counts among.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Share {
    /// nsalloc's own writes, those of `reassign` included.
    Reconciler = 0,
    /// New blocks that a webhook has promised.
    Births = 1,
    /// Values that requests to a webhook have brought.
    Registrations = 2,
}

impl Share {
    pub const ALL: [Self; 3] = [Self::Reconciler, Self::Births, Self::Registrations];

    /// Together they keep the ledger within a ConfigMap.
    pub fn most_entries(self) -> usize {
        match self {
            Self::Reconciler => 1024,
            Self::Births | Self::Registrations => 512,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Reconciler => "reconciler",
            Self::Births => "births",
            Self::Registrations => "claims",
        }
    }
}

/// Names one reservation or registration. Its top two bits are its share, so the ledger's format needs no field for that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub u64);

impl Ticket {
    const SHARE_SHIFT: u32 = 62;

    pub fn new(share: Share, random: u64) -> Self {
        Self((share as u64) << Self::SHARE_SHIFT | (random % (1 << Self::SHARE_SHIFT)))
    }

    pub fn share(self) -> Share {
        match self.0 >> Self::SHARE_SHIFT {
            0 => Share::Reconciler,
            1 => Share::Births,
            _ => Share::Registrations,
        }
    }
}

impl Ledger {
    pub fn pending_entries(&self, share: Share) -> usize {
        self.pending.keys().filter(|ticket| ticket.share() == share).count()
    }

    /// Whether `share` has room for one more pending entry.
    pub(super) fn check_entries(&self, share: Share) -> Result<(), Refusal> {
        if self.pending_entries(share) < share.most_entries() { Ok(()) } else { Err(Refusal::Crowded(share)) }
    }

    /// Whether a write of `share` may take `blocks`. Those that are taken, resting or set aside cost no free block.
    pub fn check_blocks(&self, share: Share, blocks: &Blocks) -> Result<(), Refusal> {
        if share == Share::Reconciler {
            return Ok(());
        }
        if blocks.len() > MOST_UNCONFIRMED {
            return Err(Refusal::TooWide { needed: blocks.len(), most: MOST_UNCONFIRMED });
        }
        let free = self.free_among(blocks);
        for section in self.geometry().sections() {
            let needed = free.range_cardinality(section.numbers());
            if needed == 0 {
                continue;
            }
            let usage = self.usage(section);
            let most = (usage.free + usage.unconfirmed).div_ceil(2);
            if needed > most {
                return Err(Refusal::TooWide { needed, most });
            }
            if usage.unconfirmed + needed > most || self.unconfirmed.len() + free.len() > MOST_UNCONFIRMED {
                return Err(Refusal::OverBudget { pool: section.pool.name.clone() });
            }
        }
        Ok(())
    }

    /// Those of `blocks` that could be picked now.
    pub(super) fn free_among(&self, blocks: &Blocks) -> Blocks {
        let mut free = blocks - &self.taken - &self.young - &self.old;
        for section in self.geometry().sections() {
            free.remove_range(section.numbers().start..section.pickable().start);
        }
        free
    }
}
