//! The ledger: where writers agree before they write. The namespaces are the truth; this can be rebuilt.
//!
//! ```text
//!            reserve                  sweep: unheld                 sweep: rested
//!   free ───────────────▶ taken ─────────────────────▶ resting ─────────────────────▶ free
//!        ◀── roll back, ──      ◀── held or registered ──
//!            or never held
//! ```
//!
//! Invariant: while a write may still give a block to a namespace, the block is taken and a pending
//! entry names it. So a taken block with no such entry is either held, which a consistent list shows,
//! or safe to register.

mod budget;
mod codec;
mod never_held;
#[cfg(test)]
mod protocol;
mod reconfigure;
mod register;
mod reserve;
mod sweep;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc, time::SystemTime};

pub use budget::{Share, Ticket};
pub use codec::{DecodeError, Encoded};
pub use never_held::NeverHeld;
pub use reconfigure::UnsafeChange;
pub use register::Registration;
pub use sweep::{Leftovers, SweepMark};

use super::volume_holds::VolumeHolds;
use crate::model::{
    config::Config,
    text::joined,
    values::{Block, Blocks, Geometry, Name, NoPool, Pool, Section, Values},
};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    NoPool(#[from] NoPool),
    #[error(
        "pool {pool:?} is full; {}extend its uidRange, or set the label nsalloc.dev/pool to another pool{}",
        next_free.map_or(String::new(), |at| format!("resting blocks come free from {}, or ", humantime::format_rfc3339_seconds(at))),
        if volumes.is_empty() { String::new() } else {
            format!("; volumes such as {} hold blocks that no namespace has, and `nsalloc audit` lists them", joined(volumes, ", "))
        }
    )]
    Full { pool: String, next_free: Option<SystemTime>, volumes: Vec<Name> },
    #[error("the ledger is being rebuilt, which takes about a minute")]
    Rebuilding,
    #[error("too many namespaces are being written at once")]
    Crowded(Share),
    #[error(
        "too many of the free blocks of pool {pool:?} are promised to requests that have yet to be stored"
    )]
    OverBudget { pool: String },
    #[error("it takes {needed} blocks, and a request may take {most}")]
    TooWide { needed: u64, most: u64 },
    #[error("another namespace is being given the same block at this moment")]
    Contended,
}

impl Refusal {
    /// The ledger does not know why a block is taken, so a full pool learns of its volumes here.
    pub fn naming(mut self, holds: &VolumeHolds, geometry: &Geometry) -> Self {
        const MOST_NAMED: usize = 3;
        if let Self::Full { pool, volumes, .. } = &mut self {
            *volumes = holds.in_pool(pool, geometry).flatten().take(MOST_NAMED).cloned().collect();
            volumes.dedup();
        }
        self
    }

    /// Whether other writes are in the way, which are usually over within moments.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Crowded(_) | Self::OverBudget { .. } | Self::Contended)
    }
}

/// A write that may still land.
#[derive(Debug, Clone, PartialEq)]
struct Pending {
    /// Empty while the API server has yet to generate it.
    name: Name,
    blocks: Blocks,
    /// It was there when the current sweep began, and has not been renewed.
    suspect: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Ledger {
    config: Arc<Config>,
    taken: Blocks,
    /// Taken when the current sweep began, and not reserved or registered since.
    suspect: Blocks,
    /// Taken from the free blocks for a request to a webhook, and not seen on a namespace since.
    unconfirmed: Blocks,
    /// Resting blocks that wait for the older generation to leave.
    young: Blocks,
    /// Resting blocks that come free one quarantine after `rotated_at`.
    old: Blocks,
    rotated_at: SystemTime,
    /// By pool: the offset at which the search for a free block starts.
    cursors: BTreeMap<String, u32>,
    pending: BTreeMap<Ticket, Pending>,
    /// Names the current sweep.
    epoch: Option<u64>,
    /// The record of pending writes was lost. Nothing is handed out until a sweep has outwaited them.
    rebuilding: bool,
    /// How often it has been stored. Only a restore from a backup makes this fall.
    writes: u32,
    /// A random number from its first write, which tells it from the ledger of an earlier installation.
    lineage: Option<u32>,
}

/// One pool's blocks by state. The first four add up to the pool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Usage {
    pub taken: u64,
    pub resting: u64,
    pub free: u64,
    /// Unused, but below `firstOffset` or in a closed pool.
    pub set_aside: u64,
    /// Those of the taken blocks that a webhook has promised, and no namespace has shown yet.
    pub unconfirmed: u64,
    pub next_free: Option<SystemTime>,
}

impl Ledger {
    /// A first ledger. Picking starts past the highest held block, since a gap below it may be a deleted
    /// tenant's.
    pub fn new(config: Arc<Config>, held: &Blocks) -> Self {
        let mut ledger = Self {
            config,
            taken: held.clone(),
            suspect: Blocks::new(),
            unconfirmed: Blocks::new(),
            young: Blocks::new(),
            old: Blocks::new(),
            rotated_at: SystemTime::UNIX_EPOCH,
            cursors: BTreeMap::new(),
            pending: BTreeMap::new(),
            epoch: None,
            rebuilding: false,
            writes: 0,
            lineage: None,
        };
        ledger.skip_past(held);
        ledger
    }

    /// What replaces a lost ledger, from a copy of any age. Its resting blocks count as taken, so that they rest
    /// afresh. `held` is from a consistent list: a namespace may be deleted before the sweep that ends the wait.
    pub fn rebuilt(&self, held: &Blocks) -> Self {
        let ledger = Self::new(self.config.clone(), &(self.in_use() | held));
        Self { rebuilding: true, writes: self.writes, lineage: self.lineage, ..ledger }
    }

    /// Moves the start of each pool that has never been used, unless the configuration gives it. Clusters that all began
    /// at the first block would give their tenants each other's IDs. `draw` gives a random number below its argument.
    pub fn choose_starts(&mut self, mut draw: impl FnMut(u32) -> u32) {
        for section in self.config.random_starts.iter().filter_map(|pool| self.config.geometry.section(pool))
        {
            let is_unused = self.in_use().range_cardinality(section.numbers()) == 0;
            if is_unused && !self.cursors.contains_key(&section.pool.name) {
                self.cursors.insert(section.pool.name.clone(), draw(section.pool.uids.blocks()));
            }
        }
    }

    /// To be called once for each time that it is stored.
    pub fn count_write(&mut self) {
        self.writes = self.writes.wrapping_add(1);
    }

    pub fn begin_lineage(&mut self, draw: impl FnOnce() -> u32) {
        self.lineage.get_or_insert_with(draw);
    }

    /// Whether it lacks writes that `earlier`, which was stored before it, has.
    pub fn has_gone_back_from(&self, earlier: &Self) -> bool {
        // A leader that has no copy to rebuild from begins a new lineage.
        let is_foreign = earlier.lineage.is_some() && self.lineage != earlier.lineage && !self.rebuilding;
        self.writes < earlier.writes || is_foreign
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    pub fn geometry(&self) -> &Geometry {
        &self.config.geometry
    }

    pub fn is_rebuilding(&self) -> bool {
        self.rebuilding
    }

    pub fn state_of(&self, number: u32) -> &'static str {
        let states = [(&self.taken, "taken"), (&self.young, "resting"), (&self.old, "resting")];
        states.into_iter().find(|(blocks, _)| blocks.contains(number)).map_or("free", |(_, state)| state)
    }

    pub fn taken_blocks(&self) -> impl Iterator<Item = Block> {
        self.taken.iter().filter_map(|number| self.geometry().block(number))
    }

    pub fn has_taken(&self, blocks: &Blocks) -> bool {
        // Not `is_subset`, which walks all that is taken, however few `blocks` are.
        blocks.iter().all(|number| self.taken.contains(number))
    }

    /// Whether it has taken every block that a namespace with these values holds.
    pub fn has_recorded(&self, values: &Values) -> bool {
        self.has_taken(&self.geometry().held_by([values]))
    }

    pub fn has_taken_any(&self, blocks: &Blocks) -> bool {
        !blocks.is_disjoint(&self.taken)
    }

    /// Records blocks that namespaces hold.
    pub fn take(&mut self, blocks: &Blocks) {
        self.taken.extend(blocks);
        self.young -= blocks;
        self.old -= blocks;
    }

    /// The one write made under `ticket` has landed, so its entry guards nothing any more.
    pub fn confirm(&mut self, ticket: Ticket) {
        if let Some(ended) = self.pending.remove(&ticket) {
            self.unconfirmed -= ended.blocks;
        }
    }

    pub fn roomiest_pool(&self) -> Option<&str> {
        let open = self.usages().filter(|(pool, _)| !pool.is_closed);
        open.max_by_key(|(_, usage)| usage.free).map(|(pool, _)| pool.name.as_str())
    }

    pub fn usages(&self) -> impl Iterator<Item = (&Pool, Usage)> {
        self.geometry().sections().map(|section| (section.pool, self.usage(section)))
    }

    pub fn usage(&self, section: Section<'_>) -> Usage {
        let count = |blocks: &Blocks| blocks.range_cardinality(section.numbers());
        let (taken, young, old) = (count(&self.taken), count(&self.young), count(&self.old));
        let aside = section.numbers().start..section.pickable().start;
        let used_aside: u64 = [&self.taken, &self.young, &self.old]
            .iter()
            .map(|blocks| blocks.range_cardinality(aside.clone()))
            .sum();
        let set_aside = u64::from(section.pool.pickable().start) - used_aside;
        let quarantines = [(old, 1), (young, 2)].into_iter().find(|&(blocks, _)| blocks > 0);
        Usage {
            taken,
            resting: young + old,
            free: u64::from(section.pool.uids.blocks()) - taken - young - old - set_aside,
            set_aside,
            unconfirmed: count(&self.unconfirmed),
            next_free: quarantines
                .filter(|_| !section.pool.is_closed)
                .map(|(_, count)| self.rotated_at + self.config.quarantine * count),
        }
    }

    fn in_use(&self) -> Blocks {
        &self.taken | &self.young | &self.old
    }

    /// Takes `blocks` for a write that is about to be made.
    fn begin_write(&mut self, ticket: Ticket, name: &Name, blocks: Blocks) -> &mut Pending {
        if ticket.share() != Share::Reconciler {
            self.unconfirmed |= self.free_among(&blocks);
        }
        self.take(&blocks);
        self.suspect -= &blocks;
        self.pending
            .entry(ticket)
            .insert_entry(Pending { name: name.clone(), blocks, suspect: false })
            .into_mut()
    }

    fn skip_past(&mut self, blocks: &Blocks) {
        for section in self.config.geometry.sections() {
            if let Some(highest) = blocks.range(section.numbers()).next_back() {
                let cursor = self.cursors.entry(section.pool.name.clone()).or_default();
                *cursor = (*cursor).max(section.offset(highest) + 1);
            }
        }
    }
}
