//! Whether two clusters can hand out the same values.

use crate::model::values::{Geometry, IdRange, Level};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Meeting {
    #[error("both can hand out the UIDs and groups {}-{}", .0.first(), .0.last())]
    Ids(IdRange),
    #[error("both can hand out levels such as {0}")]
    Level(Level),
    #[error("their levels have {0} and {1} categories, and one with more can dominate one with fewer")]
    Dominance(u16, u16),
}

/// Only blocks that can be picked count: one that is set aside comes only with a restore.
pub fn meetings(one: &Geometry, other: &Geometry) -> Vec<Meeting> {
    let pairs = one.sections().flat_map(|own| other.sections().map(move |theirs| (own, theirs)));
    let ids =
        pairs.filter_map(|(own, theirs)| own.pool.pickable_ids()?.intersection(theirs.pool.pickable_ids()?));
    ids.map(Meeting::Ids).chain(levels_meet(one, other)).collect()
}

fn levels_meet(one: &Geometry, other: &Geometry) -> Option<Meeting> {
    let (own, theirs) = (one.mcs()?.range.per_level(), other.mcs()?.range.per_level());
    if own != theirs {
        return Some(Meeting::Dominance(own, theirs));
    }
    let can_pick = |number| other.sections().any(|section| section.pickable().contains(&number));
    let blocks =
        one.sections().flat_map(|section| section.pickable().map(move |number| section.block(number)));
    let mut levels = blocks.filter_map(|block| block.level);
    levels.find(|level| other.number_with_level(level).is_some_and(can_pick)).map(Meeting::Level)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{fixtures::config, text::joined};

    #[test]
    fn only_slices_with_one_start_keep_both_ids_and_levels_apart() {
        let first = config("pools: [{name: p, uidRange: 100-199/10}]").geometry;
        for (other, expected) in [
            ("pools: [{name: p, uidRange: 100-299/10, firstOffset: 10}]", ""),
            ("pools: [{name: p, uidRange: 200-299/10, mcsOffset: 1}]", ""),
            ("pools: [{name: p, uidRange: 200-299/10}]\nmcs: null", ""),
            (
                "pools: [{name: p, uidRange: 100-199/10, closed: true}, {name: q, uidRange: 200-299/10, mcsOffset: 50}]",
                "",
            ),
            ("pools: [{name: p, uidRange: 200-299/10}]", "both can hand out levels such as s0:c1,c0"),
            (
                "pools: [{name: p, uidRange: 100-299/10, firstOffset: 9}]",
                "both can hand out the UIDs and groups 190-199; both can hand out levels such as s0:c10,c0",
            ),
            (
                "pools: [{name: p, uidRange: 200-299/10}]\nmcs: {range: 's0:/3'}",
                "their levels have 2 and 3 categories, and one with more can dominate one with fewer",
            ),
        ] {
            assert_eq!(joined(meetings(&first, &config(other).geometry), "; "), expected, "{other}");
        }
    }
}
