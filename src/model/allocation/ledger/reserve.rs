//! Picking a block, and giving it back.

use super::{Ledger, Refusal, Ticket};
use crate::model::{
    allocation::holdings::Holdings,
    values::{Block, Blocks, IdRange, Name, Section},
};

impl Ledger {
    /// Takes a block of `pool` for the namespace `name`.
    ///
    /// A ticket that is still pending gets its block again. So does one that a sweep has ended, if the
    /// caller names that block as `unused`: reserved by it, and not seen on any namespace since. Either
    /// way, retries do not drain the pool.
    pub fn reserve(
        &mut self,
        ticket: Ticket,
        name: &Name,
        pool: &str,
        unused: Option<IdRange>,
        holdings: &Holdings,
    ) -> Result<Block, Refusal> {
        if self.rebuilding {
            return Err(Refusal::Rebuilding);
        }
        let config = self.config.clone();
        let section = config.geometry.choose(Some(pool))?;
        let is_unheld =
            |&number: &u32| section.numbers().contains(&number) && !holdings.is_held(&section.block(number));
        let number = if let Some(pending) = self.pending.get(&ticket) {
            pending.blocks.min().filter(is_unheld).ok_or(Refusal::Contended)?
        } else {
            self.check_entries(ticket.share())?;
            let unused = unused.and_then(|uids| config.geometry.number_of(uids));
            let reused = unused.filter(|&number| !self.taken.contains(number)).filter(is_unheld);
            let number = reused.map_or_else(|| self.next_free(section, is_unheld), Ok)?;
            self.check_blocks(ticket.share(), &Blocks::from([number]))?;
            if reused.is_none() {
                self.cursors.insert(pool.into(), section.offset(number) + 1);
            }
            number
        };
        self.begin_write(ticket, name, Blocks::from([number]));
        Ok(section.block(number))
    }

    /// Why `pool` cannot give a block at present, if it cannot.
    pub fn check_room(&self, pool: &str) -> Result<(), Refusal> {
        let section = self.geometry().choose(Some(pool))?;
        if self.rebuilding {
            return Err(Refusal::Rebuilding);
        }
        if self.usage(section).free == 0 { Err(self.full(section)) } else { Ok(()) }
    }

    fn full(&self, section: Section<'_>) -> Refusal {
        Refusal::Full {
            pool: section.pool.name.clone(),
            next_free: self.usage(section).next_free,
            volumes: Vec::new(),
        }
    }

    /// Next fit: the first free block from the cursor on, going round once.
    fn next_free(&self, section: Section<'_>, is_unheld: impl Fn(&u32) -> bool) -> Result<u32, Refusal> {
        let pool = section.pool;
        self.check_room(&pool.name)?;
        let (first, end) = (pool.first_offset, pool.uids.blocks());
        let cursor = self.cursors.get(&pool.name).map_or(first, |&cursor| cursor.clamp(first, end));
        (cursor..end)
            .chain(first..cursor)
            .map(|offset| section.number(offset))
            .filter(|&number| [&self.taken, &self.young, &self.old].iter().all(|used| !used.contains(number)))
            .find(is_unheld)
            .ok_or_else(|| self.full(section))
    }

    /// Frees a freshly picked block, once every write under `ticket` has been refused for certain.
    pub fn roll_back(&mut self, ticket: Ticket, holdings: &Holdings) {
        let Some(ended) = self.pending.remove(&ticket) else { return };
        let is_wanted = self.pending.values().any(|other| !other.blocks.is_disjoint(&ended.blocks));
        let is_held = ended
            .blocks
            .iter()
            .filter_map(|number| self.geometry().block(number))
            .any(|block| holdings.is_held(&block));
        if !is_wanted && !is_held {
            self.taken -= &ended.blocks;
            self.suspect -= &ended.blocks;
            self.unconfirmed -= &ended.blocks;
        }
    }
}
