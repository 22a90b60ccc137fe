//! Finds the owners of a level, by its categories. The usual level is stored in the least room.

use std::collections::BTreeSet;

use super::Slot;
use crate::model::values::{Geometry, Level};

#[derive(Debug, Clone, Default)]
pub struct Levels {
    /// The usual level, of two categories.
    pairs: BTreeSet<([u16; 2], Slot)>,
    others: BTreeSet<(Box<[u16]>, Slot)>,
}

impl Levels {
    pub fn insert(&mut self, level: &Level, owner: Slot) {
        match *level.categories() {
            [high, low] => self.pairs.insert(([high, low], owner)),
            ref categories => self.others.insert((categories.into(), owner)),
        };
    }

    pub fn remove(&mut self, level: &Level, owner: Slot) {
        match *level.categories() {
            [high, low] => self.pairs.remove(&([high, low], owner)),
            ref categories => self.others.remove(&(categories.into(), owner)),
        };
    }

    pub fn owners(&self, level: &Level) -> Box<dyn Iterator<Item = Slot> + '_> {
        match *level.categories() {
            [high, low] => {
                Box::new(self.pairs.range(([high, low], 0)..=([high, low], Slot::MAX)).map(|&(_, slot)| slot))
            }
            ref categories => {
                let same = (categories.into(), 0)..=(categories.into(), Slot::MAX);
                Box::new(self.others.range(same).map(|&(_, slot)| slot))
            }
        }
    }

    /// The numbers of the blocks that have these levels.
    pub fn numbers(&self, geometry: &Geometry) -> impl Iterator<Item = u32> {
        let pairs = self.pairs.iter().map(|(categories, _)| categories.to_vec());
        let others = self.others.iter().map(|(categories, _)| categories.to_vec());
        pairs.chain(others).filter_map(|categories| geometry.number_with_level(&Level::new(0, categories)))
    }
}
