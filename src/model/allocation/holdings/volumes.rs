//! The volumes, searchable by the ranges and levels in their marks.

use std::collections::BTreeMap;

use slab::Slab;

use super::{Slot, intervals::Intervals, levels::Levels};
use crate::model::{
    allocation::volumes::Volume,
    values::{Block, Blocks, Geometry, IdRange, Level, Name},
};

#[derive(Debug, Clone, Default)]
pub struct VolumeIndex {
    volumes: Slab<Volume>,
    slots: BTreeMap<Name, Slot>,
    ranges: Intervals,
    levels: Levels,
}

impl VolumeIndex {
    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = &Volume> {
        self.slots.values().map(|&slot| &self.volumes[slot as usize])
    }

    pub fn insert(&mut self, volume: Volume) {
        self.remove(&volume.name);
        #[expect(clippy::cast_possible_truncation, reason = "memory ends long before 2^32 volumes")]
        let slot = self.volumes.vacant_key() as Slot;
        volume.ranges().for_each(|range| self.ranges.insert(range, slot));
        volume.levels().for_each(|level| self.levels.insert(&level, slot));
        self.slots.insert(volume.name.clone(), slot);
        self.volumes.insert(volume);
    }

    pub fn remove(&mut self, name: &str) {
        let Some(slot) = self.slots.remove(name) else { return };
        let volume = self.volumes.remove(slot as usize);
        volume.ranges().for_each(|range| self.ranges.remove(range, slot));
        volume.levels().for_each(|level| self.levels.remove(&level, slot));
    }

    /// Those whose files may have any of `ids`.
    pub fn with_ids(&self, ids: IdRange) -> impl Iterator<Item = &Volume> {
        self.ranges.meeting(ids).map(|slot| &self.volumes[slot as usize])
    }

    pub fn with_level(&self, level: &Level) -> impl Iterator<Item = &Volume> + use<'_> {
        self.levels.owners(level).map(|slot| &self.volumes[slot as usize])
    }

    /// May give a volume more than once.
    pub fn holders_of<'a>(&'a self, block: &'a Block) -> impl Iterator<Item = &'a Volume> {
        self.with_ids(block.uids).chain(block.level.iter().flat_map(|level| self.with_level(level)))
    }

    pub fn held(&self, geometry: &Geometry) -> Blocks {
        let mut blocks: Blocks = self.levels.numbers(geometry).collect();
        self.ranges.ranges().for_each(|range| geometry.add_touched(range, &mut blocks));
        blocks
    }
}

impl FromIterator<Volume> for VolumeIndex {
    fn from_iter<I: IntoIterator<Item = Volume>>(volumes: I) -> Self {
        let mut index = Self::default();
        for volume in volumes {
            index.insert(volume);
        }
        index
    }
}
