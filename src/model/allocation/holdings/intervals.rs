//! Finds the stored ID ranges that meet a given one, in time that follows the matches and not the ranges stored.
//!
//! Ranges are kept in classes of like size: from `least` IDs to under twice that. A range of a class meets a query if
//! it starts less than `least` before it or within it. One that starts earlier meets it only if it ends within
//! `least` of the query's start. So each class is kept in both orders, and a lookup is two scans that skip nothing.

use std::collections::{BTreeMap, BTreeSet};

use super::Slot;
use crate::model::values::IdRange;

#[derive(Debug, Clone, Default)]
struct Class {
    /// First, last, owner.
    by_first: BTreeSet<(u32, u32, Slot)>,
    /// Last, first, owner.
    by_last: BTreeSet<(u32, u32, Slot)>,
}

#[derive(Debug, Clone, Default)]
pub struct Intervals {
    /// By the logarithm of their least size.
    classes: BTreeMap<u32, Class>,
}

impl Intervals {
    pub fn insert(&mut self, range: IdRange, owner: Slot) {
        let class = self.classes.entry(range.size().ilog2()).or_default();
        class.by_first.insert((range.first(), range.last(), owner));
        class.by_last.insert((range.last(), range.first(), owner));
    }

    pub fn remove(&mut self, range: IdRange, owner: Slot) {
        if let Some(class) = self.classes.get_mut(&range.size().ilog2()) {
            class.by_first.remove(&(range.first(), range.last(), owner));
            class.by_last.remove(&(range.last(), range.first(), owner));
        }
    }

    pub fn ranges(&self) -> impl Iterator<Item = IdRange> {
        let entries = self.classes.values().flat_map(|class| &class.by_first);
        entries.map(|&(first, last, _)| IdRange::between(first, last))
    }

    pub fn meeting(&self, query: IdRange) -> impl Iterator<Item = Slot> {
        let between = |low: u32, high: u32| (low, 0, 0)..=(high, u32::MAX, Slot::MAX);
        self.classes.iter().flat_map(move |(&logarithm, class)| {
            let reach = 1_u32.checked_shl(logarithm).map_or(u32::MAX, |least| least - 1);
            let earliest = query.first().saturating_sub(reach);
            let starting_near = class.by_first.range(between(earliest, query.last()));
            let ending_near =
                class.by_last.range(between(query.first(), query.first().saturating_add(reach)));
            let starting_earlier = ending_near.filter(move |&&(_, first, _)| first < earliest);
            starting_near.chain(starting_earlier).map(|&(_, _, owner)| owner)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::fixtures::seeded;

    fn range() -> impl Strategy<Value = IdRange> {
        let id = || prop_oneof![0..50_u32, any::<u32>(), Just(u32::MAX)];
        (id(), id()).prop_map(|(a, b)| IdRange::between(a, b))
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_lookup_finds_what_a_full_scan_finds(ranges in prop::collection::vec(range(), 0..30), query in range()) {
            let mut intervals = Intervals::default();
            for (owner, &range) in ranges.iter().enumerate() {
                intervals.insert(range, owner.try_into().unwrap());
            }
            let found: BTreeSet<usize> = intervals.meeting(query).map(|owner| owner as usize).collect();
            let expected = (0..ranges.len()).filter(|&owner| ranges[owner].intersection(query).is_some());
            prop_assert_eq!(found, expected.collect::<BTreeSet<_>>());
        }
    }
}
