//! Groups of namespaces whose UIDs, groups or levels meet.
//!
//! They are those that `Holdings::conflicts` gives one namespace at a time, as a property test shows.

use std::collections::{BTreeMap, BTreeSet};

use super::{Finding, Listed};
use crate::model::{
    text::counted,
    values::{Geometry, IdRange},
};

const REMEDY: &str = "keep the one with the most data, and run `nsalloc reassign NAME` for each other; \
                       if it is meant, annotate those with nsalloc.dev/shared=true";
const MOST_VALUES_NAMED: usize = 4;

pub fn find(all: &[Listed<'_>], geometry: &Geometry) -> Vec<Finding> {
    // By its members, so that namespaces that share a whole block make one finding and not three.
    let mut groups: BTreeMap<Vec<usize>, Vec<String>> = BTreeMap::new();
    let mut add = |mut members: Vec<usize>, what: &dyn Fn() -> String| {
        members.sort_unstable();
        members.dedup();
        let name = |member: usize| &all[member].namespace.name;
        if members.iter().any(|&member| name(member) != name(members[0])) {
            groups.entry(members).or_default().push(what());
        }
    };

    let numbered = || all.iter().map(|listed| &listed.values).enumerate();
    let uids = numbered().filter_map(|(member, values)| Some((values.range?, member)));
    let named: BTreeSet<u32> =
        all.iter().filter_map(|listed| listed.namespace.named_group(&listed.values).ok()?).collect();
    // Any other group may be shared.
    let exclusive_parts = |&ids: &IdRange| {
        let named_parts = named.range(ids.first()..=ids.last()).map(|&group| IdRange::only(group));
        geometry.pooled(ids).chain(named_parts)
    };
    let exclusive_groups = numbered().flat_map(|(member, values)| {
        values.group_ranges().iter().flat_map(exclusive_parts).map(move |ids| (ids, member))
    });
    for (what, ranges) in [("UIDs", uids.collect()), ("groups", exclusive_groups.collect())] {
        for chain in chains(ranges) {
            add(chain.members, &|| format!("{what} {}-{}", chain.doubled.first(), chain.doubled.last()));
        }
    }
    let mut levels: BTreeMap<_, (_, Vec<usize>)> = BTreeMap::new();
    for (member, level) in numbered().filter_map(|(member, values)| Some((member, values.level.as_ref()?))) {
        levels.entry(level.categories()).or_insert((level, Vec::new())).1.push(member);
    }
    for (level, members) in levels.into_values() {
        add(members, &|| format!("level {level}"));
    }

    let report = |(members, mut shared): (Vec<usize>, Vec<String>)| {
        if shared.len() > MOST_VALUES_NAMED {
            let rest = shared.split_off(MOST_VALUES_NAMED);
            shared.push(counted(rest.len(), "more value"));
        }
        let message = format!("they overlap in {}", shared.join(", "));
        Finding::fault("overlap", message).of_all(members.iter().map(|&member| &all[member])).remedy(REMEDY)
    };
    groups.into_iter().map(report).collect()
}

/// Ranges that each meet another of the chain.
struct Chain {
    members: Vec<usize>,
    /// From the first ID that two of them have to the last.
    doubled: IdRange,
}

fn chains(mut ranges: Vec<(IdRange, usize)>) -> Vec<Chain> {
    ranges.sort_unstable();
    let mut chains = Vec::new();
    let mut ranges = ranges.into_iter().peekable();
    while let Some((first, member)) = ranges.next() {
        let (mut reach, mut members, mut doubled) = (first.last(), vec![member], None::<IdRange>);
        while let Some((next, member)) = ranges.next_if(|(next, _)| next.first() <= reach) {
            let both = IdRange::between(next.first(), next.last().min(reach));
            doubled = Some(
                doubled.map_or(both, |known| IdRange::between(known.first(), known.last().max(both.last()))),
            );
            reach = reach.max(next.last());
            members.push(member);
        }
        chains.extend(doubled.map(|doubled| Chain { members, doubled }));
    }
    chains
}
