//! Finds the stored ID ranges that meet a given one.
//!
//! Ranges are kept in order within classes of like size. In each class, those that can meet a query
//! start no further before it than the class's largest size, so a lookup is one short scan per class.

use std::collections::{BTreeMap, BTreeSet};

use super::ids::IdRange;

#[derive(Debug, Clone, Default)]
pub struct Intervals<T> {
    classes: BTreeMap<u32, BTreeSet<(IdRange, T)>>,
    /// Sorts before every other owner, so that a scan can start at a range alone.
    least: T,
}

fn class(range: IdRange) -> u32 {
    range.size().ilog2()
}

impl<T: Ord + Clone> Intervals<T> {
    pub fn insert(&mut self, range: IdRange, owner: T) {
        self.classes.entry(class(range)).or_default().insert((range, owner));
    }

    pub fn remove(&mut self, range: IdRange, owner: T) {
        if let Some(class) = self.classes.get_mut(&class(range)) {
            class.remove(&(range, owner));
        }
    }

    pub fn meeting(&self, query: IdRange) -> impl Iterator<Item = &T> {
        self.classes.iter().flat_map(move |(&class, ranges)| {
            let reach = 2_u32.saturating_pow(class + 1);
            let earliest = query.first().saturating_sub(reach);
            ranges
                .range((IdRange::between(earliest, earliest), self.least.clone())..)
                .take_while(move |(range, _)| range.first() <= query.last())
                .filter(move |(range, _)| range.last() >= query.first())
                .map(|(_, owner)| owner)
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
                intervals.insert(range, owner);
            }
            let found: BTreeSet<usize> = intervals.meeting(query).copied().collect();
            let expected = (0..ranges.len()).filter(|&owner| ranges[owner].intersection(query).is_some());
            prop_assert_eq!(found, expected.collect::<BTreeSet<_>>());
        }
    }
}
