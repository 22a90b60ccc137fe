//! The one index of the volumes. A lookup goes only through those that have its key.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use slab::Slab;

use super::{Slot, intervals::Intervals, levels::Levels};
use crate::model::{
    values::{Block, Blocks, Geometry, IdRange, Level, Name},
    volumes::{Location, Sameness, Volume},
};

/// Two texts, by which a volume is found.
#[derive(Debug, Clone, Default)]
struct Keys(BTreeSet<(Name, Name, Slot)>);

impl Keys {
    fn starting_at(&self, first: &str, second: &str) -> impl Iterator<Item = &(Name, Name, Slot)> + use<'_> {
        self.0.range((first.into(), second.into(), 0)..)
    }

    /// Without `second`, whatever that is.
    fn find<'a>(&'a self, first: &'a str, second: Option<&'a str>) -> impl Iterator<Item = Slot> {
        let is_match = move |key: &&(Name, Name, Slot)| {
            *key.0 == *first && second.is_none_or(|second| *key.1 == *second)
        };
        self.starting_at(first, second.unwrap_or_default()).take_while(is_match).map(|key| key.2)
    }
}

#[derive(Debug, Clone, Default)]
pub struct VolumeIndex {
    volumes: Slab<Box<Volume>>,
    slots: BTreeMap<Name, Slot>,
    /// The address, and the node's host name or the empty text. Local disks have the same address on every node.
    by_place: Keys,
    /// The namespace, and the claim.
    by_claim: Keys,
    /// The namespace in the mark, and the volume's name.
    by_mark: Keys,
    ranges: Intervals,
    levels: Levels,
}

impl VolumeIndex {
    fn at(&self, slot: Slot) -> &Volume {
        &self.volumes[slot as usize]
    }

    pub fn get(&self, name: &str) -> Option<&Volume> {
        self.slots.get(name).map(|&slot| self.at(slot))
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = &Volume> {
        self.slots.values().map(|&slot| self.at(slot))
    }

    fn keys_of(&mut self, volume: &Volume, slot: Slot) -> [(&mut Keys, (Name, Name, Slot)); 3] {
        // Most volumes have no node, and are marked for their own namespace. They share those texts.
        let node = volume.location.node().map_or_else(Arc::default, Into::into);
        let is_own_mark = *volume.namespace == volume.mark.namespace;
        let marked =
            if is_own_mark { volume.namespace.clone() } else { volume.mark.namespace.as_str().into() };
        [
            (&mut self.by_place, (volume.location.address().clone(), node, slot)),
            (&mut self.by_claim, (volume.namespace.clone(), volume.claim.clone(), slot)),
            (&mut self.by_mark, (marked, volume.name.clone(), slot)),
        ]
    }

    pub fn insert(&mut self, volume: Volume) {
        self.remove(&volume.name);
        #[expect(clippy::cast_possible_truncation, reason = "memory ends long before 2^32 volumes")]
        let slot = self.volumes.vacant_key() as Slot;
        for (keys, key) in self.keys_of(&volume, slot) {
            keys.0.insert(key);
        }
        volume.ranges().for_each(|range| self.ranges.insert(range, slot));
        volume.levels().for_each(|level| self.levels.insert(&level, slot));
        self.slots.insert(volume.name.clone(), slot);
        self.volumes.insert(volume.into());
    }

    pub fn remove(&mut self, name: &str) -> Option<Box<Volume>> {
        let slot = self.slots.remove(name)?;
        let volume = self.volumes.remove(slot as usize);
        for (keys, key) in self.keys_of(&volume, slot) {
            keys.0.remove(&key);
        }
        volume.ranges().for_each(|range| self.ranges.remove(range, slot));
        volume.levels().for_each(|level| self.levels.remove(&level, slot));
        Some(volume)
    }

    /// Those that are known to have some of the files at `location`.
    pub fn meeting<'a>(&'a self, location: &'a Location) -> impl Iterator<Item = &'a Volume> {
        let address: &str = location.address();
        let nodes = location.node().map_or(vec![None], |node| vec![Some(node), Some("")]);
        let at_or_above = address.match_indices('/').flat_map(move |(slash, _)| {
            nodes.clone().into_iter().flat_map(move |node| self.by_place.find(&address[..=slash], node))
        });
        // No text comes between an address and the same with a zero after it.
        let after = self.by_place.starting_at(&format!("{address}\0"), "");
        let within = after.take_while(move |key| key.0.starts_with(address)).map(|key| key.2);
        let candidates = at_or_above.chain(within).map(|slot| self.at(slot));
        candidates.filter(move |other| other.location.compare(location) == Sameness::Same)
    }

    /// The other volumes that have some of its files.
    pub fn overlapping<'a>(&'a self, volume: &'a Volume) -> impl Iterator<Item = &'a Volume> {
        self.meeting(&volume.location).filter(|other| other.name != volume.name)
    }

    /// Those that are reserved, bound or released there. With the empty name, the free ones.
    pub fn in_namespace<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Volume> {
        self.by_claim.find(namespace, None).map(|slot| self.at(slot))
    }

    /// Those that are reserved for a claim, or bound to it.
    pub fn of_claim<'a>(&'a self, namespace: &'a str, claim: &'a str) -> impl Iterator<Item = &'a Volume> {
        self.by_claim
            .find(namespace, Some(claim))
            .map(|slot| self.at(slot))
            .filter(|volume| volume.is_reachable())
    }

    pub fn marked_for<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Volume> {
        self.by_mark.find(namespace, None).map(|slot| self.at(slot))
    }

    /// Those whose files may have any of `ids`.
    pub fn with_ids(&self, ids: IdRange) -> impl Iterator<Item = &Volume> {
        self.ranges.meeting(ids).map(|slot| self.at(slot))
    }

    pub fn with_level(&self, level: &Level) -> impl Iterator<Item = &Volume> + use<'_> {
        self.levels.owners(level).map(|slot| self.at(slot))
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

impl Extend<Volume> for VolumeIndex {
    fn extend<I: IntoIterator<Item = Volume>>(&mut self, volumes: I) {
        for volume in volumes {
            self.insert(volume);
        }
    }
}
