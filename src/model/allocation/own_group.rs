//! The group that a namespace has to itself, which its pods run with under `isolate`.

use crate::model::{
    text::joined,
    values::{BadOwnGroup, Geometry, IdRange, Namespace, PodMode, Values},
};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NoOwnGroup {
    #[error(
        "none of the namespace's groups {groups} is in its range or in a pool, so others may have them too; \
         add {range} to its annotation openshift.io/sa.scc.supplemental-groups, or name one in nsalloc.dev/group"
    )]
    AllShared { groups: String, range: IdRange },
    #[error(transparent)]
    BadlyNamed(#[from] BadOwnGroup),
}

/// `values` are the namespace's, and `range` is among them.
pub fn own_group(
    namespace: &Namespace,
    range: IdRange,
    values: &Values,
    geometry: &Geometry,
) -> Result<u32, NoOwnGroup> {
    if let Some(named) = namespace.named_group(values)? {
        return Ok(named);
    }
    let groups = || values.group_ranges().iter().copied();
    let in_range = groups().find_map(|ids| ids.intersection(range));
    let pooled = || groups().flat_map(|ids| geometry.pooled(ids)).next();
    in_range
        .or_else(pooled)
        .map(IdRange::first)
        .ok_or_else(|| NoOwnGroup::AllShared { groups: joined(groups(), ","), range })
}

/// Why it gets no pods under `isolate`, if that is its mode. `default` is the mode of a namespace without the label.
pub fn check_for_isolate(
    namespace: &Namespace,
    values: &Values,
    default: PodMode,
    geometry: &Geometry,
) -> Result<(), NoOwnGroup> {
    let (Some(range), Ok(PodMode::Isolate)) = (values.range, namespace.mode(default)) else { return Ok(()) };
    match own_group(namespace, range, values, geometry) {
        // A badly named group is a fault under every mode, and is reported as that.
        Ok(_) | Err(NoOwnGroup::BadlyNamed(_)) => Ok(()),
        Err(all_shared) => Err(all_shared),
    }
}
