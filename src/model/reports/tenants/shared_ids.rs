//! What other namespaces have of a tenant's IDs.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{
    allocation::holdings::Holdings,
    text::{first_few, joined},
    values::{
        geometry::Geometry,
        ids::IdRange,
        namespace::{Name, Namespace},
    },
};

/// For each tenant, those that have values of its own, or IDs of its files, and are not marked as shared.
pub fn rivals(holdings: &Holdings, geometry: &Geometry) -> BTreeMap<Name, BTreeSet<Name>> {
    let mut rivals = BTreeMap::<Name, BTreeSet<Name>>::new();
    for holder in holdings.iter() {
        for overlap in
            holdings.conflicts(&holder, geometry).chain(holdings.volume_conflicts(&holder, geometry))
        {
            rivals.entry(overlap.other).or_default().insert(holder.namespace.name.clone());
        }
    }
    rivals
}

/// Granted groups, and a shared block.
pub fn exceptions_of(namespace: &Namespace, holdings: &Holdings, rivals: &BTreeSet<Name>) -> Vec<String> {
    let (values, mut exceptions) = (namespace.written.values(), Vec::new());
    let is_own =
        |groups: &IdRange| values.range.and_then(|range| range.intersection(*groups)) == Some(*groups);
    let granted: Vec<&IdRange> = values.group_ranges().iter().filter(|groups| !is_own(groups)).collect();
    if !granted.is_empty() {
        exceptions.push(format!("it is granted the groups {}", joined(granted, ", ")));
    }
    let with_uids = values.range.iter().flat_map(|&range| holdings.with_uids(range));
    let with_level = values.level.iter().flat_map(|level| holdings.with_level(level));
    let partners: BTreeSet<&Name> = with_uids
        .chain(with_level)
        .filter(|&other| *other != namespace.name && !rivals.contains(other))
        .collect();
    if !partners.is_empty() {
        exceptions.push(format!("it shares its block with {}", first_few(&Vec::from_iter(partners))));
    }
    exceptions
}
