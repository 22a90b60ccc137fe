//! From UIDs, groups and levels to the namespaces that have them. The usual values are stored in the least room.

use super::{Holder, Slot, intervals::Intervals, levels::Levels};
use crate::model::values::{Blocks, Geometry, IdRange, Level};

#[derive(Debug, Clone, Default)]
pub struct ValueIndex {
    /// The usual range, which is both a namespace's UIDs and its groups.
    uids_and_groups: Intervals,
    uids_only: Intervals,
    groups_only: Intervals,
    named_groups: Intervals,
    levels: Levels,
}

impl ValueIndex {
    pub fn insert(&mut self, holder: &Holder, slot: Slot) {
        self.for_each_range(holder, |intervals, range| intervals.insert(range, slot));
        if let Some(level) = &holder.values.level {
            self.levels.insert(level, slot);
        }
    }

    pub fn remove(&mut self, holder: &Holder, slot: Slot) {
        self.for_each_range(holder, |intervals, range| intervals.remove(range, slot));
        if let Some(level) = &holder.values.level {
            self.levels.remove(level, slot);
        }
    }

    /// Shows `visit` each range of `holder`, with the intervals that it belongs in.
    fn for_each_range(&mut self, holder: &Holder, mut visit: impl FnMut(&mut Intervals, IdRange)) {
        let (values, groups) = (&holder.values, holder.values.group_ranges());
        if let Some(named) = holder.named_group() {
            visit(&mut self.named_groups, named);
        }
        match values.range {
            Some(range) if groups.contains(&range) => visit(&mut self.uids_and_groups, range),
            Some(range) => visit(&mut self.uids_only, range),
            None => {}
        }
        for &range in groups.iter().filter(|&&range| Some(range) != values.range) {
            visit(&mut self.groups_only, range);
        }
    }

    pub fn with_uids(&self, ids: IdRange) -> impl Iterator<Item = Slot> {
        self.uids_and_groups.meeting(ids).chain(self.uids_only.meeting(ids))
    }

    pub fn with_groups(&self, ids: IdRange) -> impl Iterator<Item = Slot> {
        self.uids_and_groups.meeting(ids).chain(self.groups_only.meeting(ids))
    }

    pub fn with_named_group(&self, ids: IdRange) -> impl Iterator<Item = Slot> {
        self.named_groups.meeting(ids)
    }

    pub fn with_level(&self, level: &Level) -> Box<dyn Iterator<Item = Slot> + '_> {
        self.levels.owners(level)
    }

    /// The blocks that any of the values touch.
    pub fn held(&self, geometry: &Geometry) -> Blocks {
        let mut held = Blocks::new();
        for intervals in [&self.uids_and_groups, &self.uids_only, &self.groups_only] {
            intervals.ranges().for_each(|range| geometry.add_touched(range, &mut held));
        }
        held.extend(self.levels.numbers(geometry));
        held
    }
}
