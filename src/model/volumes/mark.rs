//! Files outlive namespaces, so a PersistentVolume is marked with the ranges and levels that its files may carry.
//!
//! Invariant: a mark only gains values, until `adopt` has re-owned the files or an administrator removes it. The mark
//! of a namespace that has only filled the volume for another is replaced.

use std::{fmt::Display, str::FromStr};

use super::Volume;
use crate::model::{
    text::joined,
    values::{Blocks, Geometry, IdRange, Level, Values},
};

pub const NAMESPACE_ANNOTATION: &str = "nsalloc.dev/namespace";
pub const RANGES_ANNOTATION: &str = "nsalloc.dev/uid-range";
pub const LEVELS_ANNOTATION: &str = "nsalloc.dev/mcs";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct VolumeMark {
    pub namespace: String,
    /// With commas between them, as written: what does not parse is kept all the same.
    pub ranges: String,
    /// With semicolons between them, since a level has commas.
    pub levels: String,
}

impl VolumeMark {
    /// For files that have only these values.
    pub fn new(namespace: &str, values: &Values, geometry: &Geometry) -> Self {
        Self {
            namespace: namespace.into(),
            ranges: joined(ranges_to_mark(values, geometry), ","),
            levels: joined(&values.level, ";"),
        }
    }
}

/// The ranges that a mark needs for files of a namespace: its UIDs, and those of its groups that hold other blocks.
pub fn ranges_to_mark(values: &Values, geometry: &Geometry) -> Vec<IdRange> {
    let Some(range) = values.range else { return Vec::new() };
    let pooled = values.group_ranges().iter().flat_map(|&groups| geometry.pooled(groups));
    std::iter::once(range)
        .chain(pooled.filter(|&groups| groups.intersection(range) != Some(groups)))
        .collect()
}

impl Volume {
    /// Those of its mark's ranges that parse.
    pub fn ranges(&self) -> impl Iterator<Item = IdRange> {
        self.mark.ranges.split(',').filter_map(|range| range.parse().ok())
    }

    /// Those of its mark's levels that parse. Removing the ranges ends the whole mark.
    pub fn levels(&self) -> impl Iterator<Item = Level> {
        self.written_levels().split(';').filter_map(|level| level.parse().ok())
    }

    /// A mark lists both in the order in which they came. That pairs them only if each range came with one level.
    pub fn level_of(&self, range: IdRange) -> Option<Level> {
        let place = self.ranges().position(|marked| marked == range)?;
        if self.ranges().count() == self.levels().count() { self.levels().nth(place) } else { None }
    }

    fn written_levels(&self) -> &str {
        if self.mark.ranges.trim().is_empty() { "" } else { &self.mark.levels }
    }

    /// Each of its mark's ranges and levels by itself.
    pub fn values(&self) -> Vec<Values> {
        let ranges = self.ranges().map(|range| Values { range: Some(range), ..Values::default() });
        ranges.chain(self.levels().map(|level| Values { level: Some(level), ..Values::default() })).collect()
    }

    pub fn blocks(&self, geometry: &Geometry) -> Blocks {
        geometry.held_by(&self.values())
    }

    /// Its mark, once it has files of its namespace, which has `values`.
    pub fn mark_with(&self, values: &Values, geometry: &Geometry) -> VolumeMark {
        VolumeMark {
            namespace: self.namespace.to_string(),
            ranges: with_items(&self.mark.ranges, ",", ranges_to_mark(values, geometry)),
            levels: with_items(self.written_levels(), ";", Vec::from_iter(values.level.clone())),
        }
    }
}

/// `list` as it is written, with those of `items` that it lacks at its end.
fn with_items<T: FromStr + Display + PartialEq>(list: &str, separator: &str, mut items: Vec<T>) -> String {
    items.retain(|item| list.split(separator).all(|part| part.parse().ok().as_ref() != Some(item)));
    if items.is_empty() {
        return list.into();
    }
    let kept = list.split(separator).filter(|part| !part.trim().is_empty()).map(String::from);
    joined(kept.chain(items.iter().map(T::to_string)), separator)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{
        config::Config,
        fixtures::{values, volume},
    };

    #[test]
    fn a_mark_gains_values_and_loses_none_and_its_levels_count_only_beside_ranges() {
        let (geometry, own) = (Config::openshift_defaults().geometry, values(["5000/100", "", "c2,c3"]));
        for (before, held, after) in [
            (["70/10,typo", ""], vec![], ["70/10,typo,5000/100", "s0:c3,c2"]),
            (["70/10, 5000-5099", "s0:c2,c3"], vec![1], ["70/10, 5000-5099", "s0:c2,c3"]),
            (["5000/100", "s0:c1,c0;typo"], vec![0], ["5000/100", "s0:c1,c0;typo;s0:c3,c2"]),
            (["", "s0:c1,c0"], vec![], ["5000/100", "s0:c3,c2"]),
        ] {
            let volume = volume("data", "shop", before[0], before[1]);
            let VolumeMark { ranges, levels, .. } = volume.mark_with(&own, &geometry);
            assert_eq!([ranges, levels], after);
            assert_eq!(Vec::from_iter(volume.blocks(&geometry)), held);
        }
    }

    #[test]
    fn groups_are_marked_only_where_they_hold_another_block() {
        let geometry = Config::openshift_defaults().geometry;
        let marked =
            |groups| joined(ranges_to_mark(&values(["1000050000/10000", groups, ""]), &geometry), ",");
        assert_eq!(marked("6000/1,1000050000/10000"), "1000050000/10000");
        assert_eq!(marked("6000/1,1000090000/10000"), "1000050000/10000,1000090000/10000");
    }
}
