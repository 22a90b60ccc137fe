//! The volumes, searchable by the ranges in their marks.

use std::collections::BTreeMap;

use slab::Slab;

use super::{Slot, intervals::Intervals};
use crate::model::{
    allocation::volumes::Volume,
    values::{
        geometry::{Blocks, Geometry},
        ids::IdRange,
        namespace::Name,
    },
};

#[derive(Debug, Clone, Default)]
pub struct VolumeIndex {
    volumes: Slab<Volume>,
    slots: BTreeMap<Name, Slot>,
    ranges: Intervals,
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
        self.slots.insert(volume.name.clone(), slot);
        self.volumes.insert(volume);
    }

    pub fn remove(&mut self, name: &str) {
        let Some(slot) = self.slots.remove(name) else { return };
        let volume = self.volumes.remove(slot as usize);
        volume.ranges().for_each(|range| self.ranges.remove(range, slot));
    }

    /// Those whose files may have any of `ids`.
    pub fn with_ids(&self, ids: IdRange) -> impl Iterator<Item = &Volume> {
        self.ranges.meeting(ids).map(|slot| &self.volumes[slot as usize])
    }

    pub fn held(&self, geometry: &Geometry) -> Blocks {
        let mut blocks = Blocks::new();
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
