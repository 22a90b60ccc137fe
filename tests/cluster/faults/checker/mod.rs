//! Judges a history of namespaces by the promises. It knows nothing of nsalloc but the annotations.
//!
//! All values here are whole blocks of one pool; anything else is a violation. Its memory is bounded by the pool
//! and the living namespaces.

mod tests;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    fmt,
    time::Duration,
};

use testbed::Values;

use super::tally::Tally;

const BORN: &str = "history: born with a picked block";
const RECONCILED: &str = "history: given a block later";
const MENDED: &str = "history: stripped values came back";
const REUSED: &str = "history: blocks reused by a pick";
const RESTORED_EARLY: &str = "history: blocks restored within their quarantine";
const LEFT_A_VOLUME: &str = "history: namespaces outlived by their volume";
pub const REQUIRED: [&str; 6] = [BORN, RECONCILED, MENDED, REUSED, RESTORED_EARLY, LEFT_A_VOLUME];

/// How many events of each block are kept for a report.
const TRAIL: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Added,
    Modified,
    Deleted,
}

#[derive(Debug, Clone)]
pub struct Event {
    pub change: Change,
    /// No earlier than it happened.
    pub seen_at: Duration,
    pub version: String,
    pub name: String,
    pub uid: String,
    pub values: Values,
    /// The range that a restore asked for.
    pub brought: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Breach {
    Duplicate,
    ChangedValue,
    EarlyReuse,
    /// Promise 10: a volume of the block's former holder still exists.
    FilesForgotten,
    NotOneBlock,
    /// The history itself cannot be right.
    Gap,
}

#[derive(Debug)]
pub struct Violation {
    pub breach: Breach,
    /// The last events of the blocks concerned, and then the offending one.
    trail: Vec<Event>,
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{:?}, in the last of these events:", self.breach)?;
        self.trail.iter().try_for_each(|Event { change, seen_at, version, name, uid, values, brought }| {
            let origin = if brought.is_some() { "restored" } else { "new" };
            let values: Vec<_> = values.annotations().into_values().collect();
            writeln!(out, "{seen_at:>8.2?} v{version} {change:?} {name} ({origin}, {uid}) {values:?}")
        })
    }
}

#[derive(Default)]
struct Block {
    values: Values,
    is_held: bool,
    /// No later than its last holder went. With `seen_at`, a slow machine can only make a rest look longer.
    released_at: Option<Duration>,
    trail: VecDeque<Event>,
}

#[derive(Default)]
struct Living {
    name: String,
    values: Values,
    /// Kept through a strip.
    block: Option<usize>,
}

struct Volume {
    namespace_uid: String,
    /// Set once the history has shown the end of that namespace.
    left_with: Option<usize>,
}

pub struct Checker {
    quarantine: Duration,
    blocks: Vec<Block>,
    living: HashMap<String, Living>,
    deletions: HashMap<String, Duration>,
    volumes: HashMap<String, Volume>,
    tally: Tally,
}

impl Checker {
    pub fn new(blocks: u32, quarantine: Duration, tally: Tally) -> Self {
        let blocks =
            (0..blocks).map(|offset| Block { values: Values::block(offset), ..Block::default() }).collect();
        Self {
            quarantine,
            blocks,
            living: HashMap::new(),
            deletions: HashMap::new(),
            volumes: HashMap::new(),
            tally,
        }
    }

    /// To be called before each request that may remove the namespace.
    pub fn expect_deletion(&mut self, uid: &str, now: Duration) {
        self.deletions.entry(uid.into()).or_insert(now);
    }

    /// To be called once the volume is marked, and before its namespace is deleted.
    pub fn note_volume(&mut self, name: &str, namespace_uid: &str) {
        self.volumes.insert(name.into(), Volume { namespace_uid: namespace_uid.into(), left_with: None });
    }

    /// To be called before each request that may remove the volume.
    pub fn forget_volume(&mut self, name: &str) {
        self.volumes.remove(name);
    }

    /// What a list must show, once the history has been read to its end.
    pub fn values(&self) -> BTreeMap<String, Values> {
        self.living.values().map(|living| (living.name.clone(), living.values.clone())).collect()
    }

    pub fn check(&mut self, event: &Event) -> Result<(), Violation> {
        let had = self.living.get(&event.uid).and_then(|living| living.block);
        let shown = self.block_with(&event.values);
        let concerned = had.into_iter().chain(shown.filter(|_| shown != had));
        if let Err(breach) = self.apply(event, had, shown) {
            let earlier = concerned.flat_map(|block| &self.blocks[block].trail);
            return Err(Violation { breach, trail: earlier.chain([event]).cloned().collect() });
        }
        for block in concerned {
            let trail = &mut self.blocks[block].trail;
            if trail.len() == TRAIL {
                trail.pop_front();
            }
            trail.push_back(event.clone());
        }
        Ok(())
    }

    /// The block that all present values belong to.
    fn block_with(&self, values: &Values) -> Option<usize> {
        let present = values.annotations();
        self.blocks.iter().position(|block| {
            let own = block.values.annotations();
            !present.is_empty() && present.iter().all(|(key, value)| own[key] == *value)
        })
    }

    fn apply(&mut self, event: &Event, had: Option<usize>, shown: Option<usize>) -> Result<(), Breach> {
        let is_new = event.change == Change::Added;
        let is_name_used = self.living.values().any(|living| living.name == event.name);
        if is_new == self.living.contains_key(&event.uid) || (is_new && is_name_used) {
            return Err(Breach::Gap);
        }
        if is_new && event.brought.as_ref().is_some_and(|range| *range != event.values.range) {
            return Err(Breach::ChangedValue);
        }
        let is_bare = event.values == Values::default();
        match (had, shown) {
            (Some(_), _) if !is_bare && shown != had => return Err(Breach::ChangedValue),
            (None, None) if !is_bare => return Err(Breach::NotOneBlock),
            (None, Some(block)) => self.acquire(block, event)?,
            _ => {}
        }

        let living = self.living.entry(event.uid.clone()).or_default();
        if had.is_some() && !living.values.is_complete() && event.values.is_complete() {
            self.tally.add(MENDED);
        }
        *living = Living { name: event.name.clone(), values: event.values.clone(), block: had.or(shown) };
        if event.change == Change::Deleted {
            let asked_at = self.deletions.remove(&event.uid).ok_or(Breach::Gap)?;
            if let Some(block) = self.living.remove(&event.uid).and_then(|living| living.block) {
                self.blocks[block].is_held = false;
                self.blocks[block].released_at = Some(asked_at);
                for volume in self.volumes.values_mut().filter(|volume| volume.namespace_uid == event.uid) {
                    volume.left_with = Some(block);
                    self.tally.add(LEFT_A_VOLUME);
                }
            }
        }
        Ok(())
    }

    fn acquire(&mut self, block: usize, event: &Event) -> Result<(), Breach> {
        if event.brought.is_none() && self.volumes.values().any(|volume| volume.left_with == Some(block)) {
            return Err(Breach::FilesForgotten);
        }
        let block = &mut self.blocks[block];
        if block.is_held {
            return Err(Breach::Duplicate);
        }
        let is_resting = block.released_at.map(|at| event.seen_at < at + self.quarantine);
        match (event.brought.is_some(), is_resting) {
            (false, Some(true)) => return Err(Breach::EarlyReuse),
            (false, Some(false)) => self.tally.add(REUSED),
            (true, Some(true)) => self.tally.add(RESTORED_EARLY),
            _ => {}
        }
        if event.brought.is_none() {
            self.tally.add(if event.change == Change::Added { BORN } else { RECONCILED });
        }
        block.is_held = true;
        Ok(())
    }
}
