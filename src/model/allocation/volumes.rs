//! Files outlive namespaces, so a PersistentVolume is marked with the ranges and levels that its files may carry.
//!
//! Invariant: a mark only gains values, until `adopt` has re-owned the files or an administrator removes it.

use k8s_openapi::api::core::v1::PersistentVolume;

use crate::model::{
    text::joined,
    values::{Blocks, Geometry, IdRange, Level, Name, Values},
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

/// The little of a PersistentVolume that nsalloc reads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Volume {
    pub name: Name,
    pub version: Box<str>,
    pub state: State,
    pub mark: VolumeMark,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum State {
    /// To a claim in this namespace.
    Bound(Name),
    /// Its claim in this namespace is gone, and its files are not.
    Released(Name),
    Unused,
}

impl From<&PersistentVolume> for Volume {
    fn from(volume: &PersistentVolume) -> Self {
        let metadata = &volume.metadata;
        let annotation =
            |key| metadata.annotations.as_ref().and_then(|all| all.get(key)).cloned().unwrap_or_default();
        let claimed_in = volume.spec.as_ref().and_then(|spec| spec.claim_ref.as_ref()?.namespace.as_deref());
        let phase = volume.status.as_ref().and_then(|status| status.phase.as_deref());
        Self {
            name: metadata.name.as_deref().unwrap_or_default().into(),
            version: metadata.resource_version.as_deref().unwrap_or_default().into(),
            state: match (phase, claimed_in) {
                (Some("Bound"), Some(namespace)) => State::Bound(namespace.into()),
                (Some("Released" | "Failed"), Some(namespace)) => State::Released(namespace.into()),
                _ => State::Unused,
            },
            mark: VolumeMark {
                namespace: annotation(NAMESPACE_ANNOTATION),
                ranges: annotation(RANGES_ANNOTATION),
                levels: annotation(LEVELS_ANNOTATION),
            },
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

    pub(super) fn written_levels(&self) -> &str {
        if self.mark.ranges.trim().is_empty() { "" } else { &self.mark.levels }
    }

    /// Each of its mark's ranges and levels by itself.
    pub fn values(&self) -> Vec<Values> {
        let ranges = self.ranges().map(|range| Values { range: Some(range), ..Values::default() });
        ranges.chain(self.levels().map(|level| Values { level: Some(level), ..Values::default() })).collect()
    }

    /// The namespace that it is for, or was for last. Empty if there is none.
    pub fn tenant(&self) -> &str {
        match &self.state {
            State::Bound(namespace) | State::Released(namespace) => namespace,
            State::Unused => &self.mark.namespace,
        }
    }

    pub fn blocks(&self, geometry: &Geometry) -> Blocks {
        geometry.held_by(&self.values())
    }
}
