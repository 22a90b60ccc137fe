//! What follows from the volumes' marks and the namespaces' values together.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use super::{
    holdings::Holdings,
    volumes::{State, Volume, VolumeMark, ranges_to_mark},
};
use crate::model::{
    text::joined,
    values::{Geometry, IdRange, Name, Section, Values},
};

impl Volume {
    /// The mark that it should have, if that is not the one that it has.
    pub fn due_mark(&self, holdings: &Holdings, geometry: &Geometry) -> Option<VolumeMark> {
        let State::Bound(namespace) = &self.state else { return None };
        let values = holdings.get(namespace).filter(|holder| holder.values.range.is_some())?.values;
        let due = VolumeMark {
            namespace: namespace.to_string(),
            ranges: with_items(&self.mark.ranges, ",", ranges_to_mark(&values, geometry)),
            levels: with_items(self.written_levels(), ";", Vec::from_iter(values.level)),
        };
        if due == self.mark { None } else { Some(due) }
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
        let own = holdings.volumes.iter().filter(|volume| *volume.mark.namespace == **name);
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
        for volume in holdings.volumes.iter() {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{
        config::Config,
        fixtures::{namespace, values, volume},
    };

    fn due(state: State, ranges: &str) -> Option<String> {
        let holdings: Holdings = [namespace("shop", ["5000/100", "", ""])].into_iter().collect();
        let mark = VolumeMark { namespace: "shop".into(), ranges: ranges.into(), levels: String::new() };
        Volume { name: "data".into(), version: "1".into(), state, mark }
            .due_mark(&holdings, &Config::openshift_defaults().geometry)
            .map(|mark| mark.ranges)
    }

    #[test]
    fn a_bound_volume_gains_its_namespaces_range_and_loses_nothing() {
        let bound = || State::Bound("shop".into());
        assert_eq!(due(bound(), "").as_deref(), Some("5000/100"));
        assert_eq!(due(bound(), "70/10,typo").as_deref(), Some("70/10,typo,5000/100"));
        assert_eq!(due(bound(), "70/10, 5000-5099"), None);
        assert_eq!(due(State::Bound("gone".into()), ""), None);
        assert_eq!(due(State::Released("shop".into()), ""), None);
    }

    #[test]
    fn levels_are_gained_like_ranges_and_count_only_beside_them() {
        let geometry = Config::openshift_defaults().geometry;
        let mut holdings: Holdings = [namespace("shop", ["5000/100", "", "c2,c3"])].into_iter().collect();
        for (ranges, levels, held, due) in [
            ("5000/100", "", vec![], Some("s0:c3,c2")),
            ("5000/100", "s0:c2,c3", vec![1], None),
            ("5000/100", "s0:c1,c0;typo", vec![0], Some("s0:c1,c0;typo;s0:c3,c2")),
            ("", "s0:c1,c0", vec![], Some("s0:c3,c2")),
        ] {
            let volume = volume("data", "shop", ranges, levels);
            assert_eq!(volume.due_mark(&holdings, &geometry).map(|mark| mark.levels).as_deref(), due);
            assert_eq!(Vec::from_iter(volume.blocks(&geometry)), held);
            holdings.volumes.insert(volume);
            assert_eq!(Vec::from_iter(holdings.volumes.held(&geometry)), held);
            assert_eq!(holdings.is_held(&geometry.block(0).unwrap()), held == [0]);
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
