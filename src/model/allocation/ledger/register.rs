//! Taking the blocks of values that a namespace brings, or gets back.

use super::{Ledger, Refusal, Ticket};
use crate::model::{
    allocation::holdings::Holdings,
    values::{Blocks, Geometry, Name, Values},
};

/// The ledger has recorded the blocks that a namespace brings. No other can be given them from now on.
#[derive(Debug, Clone, PartialEq)]
pub struct Registration {
    pub blocks: Blocks,
    /// A block was taken or resting, so the watch may have yet to show a holder: a present one, which is a conflict,
    /// or a former one, which could pass for this registration's write. The registration stands only once the index has caught up.
    pub contested: bool,
    /// It replaced an earlier entry of the same name, and so guards that entry's write too.
    pub(super) took_over: bool,
    /// Other namespaces that have pending writes on these blocks.
    pub(super) rivals: Vec<Name>,
}

impl Registration {
    /// A rival's write is harmless only if it has landed, where the check for conflicts can see it.
    pub fn check_rivals(&self, holdings: &Holdings, geometry: &Geometry) -> Result<(), Refusal> {
        let has_landed = |rival: &Name| holdings.holds_any(rival, &self.blocks, geometry);
        if self.rivals.iter().all(has_landed) { Ok(()) } else { Err(Refusal::Contended) }
    }

    /// The block whose appearance on `name` will prove that this registration's write has landed, so that its pending entry
    /// can end. Nothing if only a sweep can end it. For a contested registration, `holdings` must have caught up.
    pub fn proof_of_landing(&self, name: &str, holdings: &Holdings, geometry: &Geometry) -> Option<u32> {
        if self.took_over {
            // The write that is seen may be the earlier one.
            return None;
        }
        let number = self.blocks.min()?;
        if !self.contested {
            return Some(number);
        }
        // The block must not be on a namespace that could be taken for this one: an earlier one of the same name,
        // or any at all if the name is yet to be generated.
        let stored = holdings.get(name).map(|holder| holder.namespace.written.values());
        if name.is_empty() || geometry.held_by(&stored).contains(number) {
            return None;
        }
        Some(number)
    }
}

impl Ledger {
    /// Takes the blocks that `name` gains. Its own earlier entries do not stand in the way, so that a retry,
    /// or a restore straight after a delete, works at once.
    pub fn register(
        &mut self,
        ticket: Ticket,
        name: &Name,
        present: &Values,
        wanted: &Values,
        holdings: &Holdings,
    ) -> Result<Registration, Refusal> {
        if self.rebuilding {
            return Err(Refusal::Rebuilding);
        }
        let blocks = self.geometry().gained(present, wanted);
        let (own, others): (Vec<_>, Vec<_>) = self
            .pending
            .iter()
            .filter(|(_, pending)| !pending.blocks.is_disjoint(&blocks))
            .partition(|(_, pending)| !name.is_empty() && pending.name == *name);
        let was_in_use = [&self.taken, &self.young, &self.old].iter().any(|used| !used.is_disjoint(&blocks));
        let registration = Registration {
            contested: was_in_use || !others.is_empty(),
            took_over: !own.is_empty(),
            rivals: others.iter().map(|(_, pending)| pending.name.clone()).collect(),
            blocks,
        };
        registration.check_rivals(holdings, self.geometry())?;
        self.check_blocks(ticket.share(), &registration.blocks)?;
        if !own.iter().any(|(earlier, _)| earlier.share() == ticket.share()) {
            self.check_entries(ticket.share())?;
        }

        // The new entry takes over from the old ones, whose owners can then no longer roll back or confirm.
        let inherited = own.iter().fold(Blocks::new(), |all, (_, pending)| all | &pending.blocks);
        for ticket in own.iter().map(|&(&ticket, _)| ticket).collect::<Vec<_>>() {
            self.pending.remove(&ticket);
        }
        // Guarded, but not taken: a stored entry may be wider than what it was written for.
        self.begin_write(ticket, name, registration.blocks.clone()).blocks |= inherited;
        Ok(registration)
    }
}
