//! What follows from the volumes' marks and the namespaces' values together.

use std::collections::BTreeMap;

use super::holdings::Holdings;
use crate::model::values::{Geometry, IdRange, Name, Section, Values};

/// A new namespace has got other IDs than the files that an earlier one of its name has left.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "it is a new tenant with {new}, and volume {volume:?} has files of a former one of this name, with {former}; \
     if they are the same tenant, run `nsalloc reassign {name} --to {former}` before its pods start"
)]
pub struct NameCameBack {
    name: Name,
    new: IdRange,
    former: IdRange,
    volume: Name,
}

impl NameCameBack {
    pub const REASON: &str = "NameCameBack";

    /// `new` are the values that `name` has just been given.
    pub fn find(name: &Name, new: &Values, holdings: &Holdings) -> Option<Self> {
        let new = new.range.filter(|_| !name.is_empty())?;
        let own = holdings.volumes().marked_for(name);
        own.filter(|volume| volume.ranges().all(|marked| marked != new)).find_map(|volume| {
            // A mark's first range stays its files' until `adopt` re-owns them, which starts the mark afresh.
            let former = volume.ranges().next()?;
            Some(Self { name: name.clone(), new, former, volume: volume.name.clone() })
        })
    }
}

/// The blocks that only volumes hold, each with those volumes.
#[derive(Debug, Default)]
pub struct VolumeHolds(BTreeMap<u32, Vec<Name>>);

impl VolumeHolds {
    pub fn new(holdings: &Holdings, geometry: &Geometry) -> Self {
        let is_unheld = |&number: &u32| {
            geometry.block(number).is_some_and(|block| holdings.holders_of(&block).next().is_none())
        };
        let mut holds = BTreeMap::<u32, Vec<Name>>::new();
        for volume in holdings.volumes().iter() {
            for number in volume.blocks(geometry).iter().filter(is_unheld) {
                holds.entry(number).or_default().push(volume.name.clone());
            }
        }
        Self(holds)
    }

    /// For each such block of `pool`, its volumes.
    pub fn in_pool(&self, pool: &str, geometry: &Geometry) -> impl Iterator<Item = &Vec<Name>> + use<'_> {
        let numbers = geometry.section(pool).map_or(0..0, Section::numbers);
        self.0.range(numbers).map(|(_, volumes)| volumes)
    }
}
