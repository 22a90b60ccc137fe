//! Taking the blocks of values that a namespace brings, or gets back.

use super::{Ledger, MOST_PENDING, Refusal, Ticket};
use crate::model::{
    geometry::{Blocks, Geometry},
    holdings::Holdings,
    namespace::Name,
    values::Values,
};

/// A claim that the ledger has recorded. No other namespace can be given its blocks from now on.
#[derive(Debug, Clone, PartialEq)]
pub struct Claimed {
    pub blocks: Blocks,
    /// A block was taken already, perhaps by a namespace that the index has yet to show. The claim stands
    /// only if a consistent list, begun after it was recorded, shows no conflict.
    pub contested: bool,
    /// Other namespaces that have pending writes on these blocks.
    pub(super) rivals: Vec<Name>,
}

impl Claimed {
    /// A rival's write is harmless only if it has landed, where the check for conflicts can see it.
    pub fn check_rivals(&self, holdings: &Holdings, geometry: &Geometry) -> Result<(), Refusal> {
        let has_landed = |rival: &Name| holdings.holds_any(rival, &self.blocks, geometry);
        if self.rivals.iter().all(has_landed) { Ok(()) } else { Err(Refusal::Contended) }
    }
}

impl Ledger {
    /// Takes the blocks that `name` gains. Its own earlier entries do not stand in the way, so that a retry,
    /// or a restore straight after a delete, works at once.
    pub fn claim(
        &mut self,
        ticket: Ticket,
        name: &Name,
        present: &Values,
        wanted: &Values,
        holdings: &Holdings,
    ) -> Result<Claimed, Refusal> {
        if self.rebuilding {
            return Err(Refusal::Rebuilding);
        }
        let blocks = self.geometry().gained(present, wanted);
        let (own, others): (Vec<_>, Vec<_>) = self
            .pending
            .iter()
            .filter(|(_, pending)| !pending.blocks.is_disjoint(&blocks))
            .partition(|(_, pending)| !name.is_empty() && pending.name == *name);
        let claimed = Claimed {
            contested: !blocks.is_disjoint(&self.taken) || !others.is_empty(),
            rivals: others.iter().map(|(_, pending)| pending.name.clone()).collect(),
            blocks,
        };
        claimed.check_rivals(holdings, self.geometry())?;
        if self.pending.len() - own.len() >= MOST_PENDING / 2 {
            return Err(Refusal::Crowded);
        }

        // The new entry takes over from the old ones, whose owners can then no longer roll back or confirm.
        let inherited = own.iter().fold(Blocks::new(), |all, (_, pending)| all | &pending.blocks);
        for ticket in own.iter().map(|&(&ticket, _)| ticket).collect::<Vec<_>>() {
            self.pending.remove(&ticket);
        }
        // Guarded, but not taken: a stored entry may be wider than what it was written for.
        self.begin_write(ticket, name, claimed.blocks.clone()).blocks |= inherited;
        Ok(claimed)
    }
}
