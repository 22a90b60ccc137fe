//! Who holds what: the namespaces and the volumes, searchable by their values.
//!
//! No change and no search for a conflict takes time in proportion to the number of namespaces. They are kept packed,
//! at about 250 bytes each with their indexes, and unpacked when asked for.

mod free_volumes;
mod intervals;
mod levels;
mod record;
mod value_index;
mod volumes;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
    ops::Bound,
};

use record::Record;
use slab::Slab;
use value_index::ValueIndex;
pub use volumes::VolumeIndex;

use crate::model::{
    values::{
        Block, Blocks, Geometry, IdRange, Level, ModeLabel, Modes, Name, Namespace, PodMode, Values, Written,
    },
    volumes::{FsGroupSupport, Volume, ranges_to_mark},
};

/// A namespace's place among the records. The indexes hold this, since it is a quarter the size of a `Name`.
type Slot = u32;

/// A namespace, and what it holds.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Holder {
    pub namespace: Namespace,
    /// Each key's last text that parsed. A stripped or garbled value is still held.
    pub kept: Written,
    /// `kept`, parsed.
    pub values: Values,
}

impl Holder {
    /// `before` is what was known under the same name, which may have been another namespace.
    pub fn new(namespace: Namespace, before: Option<&Self>) -> Self {
        let mut kept = namespace.written.well_formed();
        if let Some(before) = before.filter(|before| before.namespace.uid == namespace.uid) {
            kept = kept.or(&before.kept);
        }
        Self { values: kept.values(), kept, namespace }
    }

    /// As a range of one.
    pub fn named_group(&self) -> Option<IdRange> {
        let group = self.namespace.named_group(&self.values).ok()??;
        Some(IdRange::only(group))
    }

    /// The values that it had and now lacks.
    pub fn stripped(&self) -> Written {
        self.kept.missing_from(&self.namespace.written)
    }
}

/// One of a namespace's values, as the subject of an overlap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    Uids(IdRange),
    Groups(IdRange),
    Level(Level),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uids(range) => write!(f, "{range}"),
            Self::Groups(range) => write!(f, "group range {range}"),
            Self::Level(level) => write!(f, "level {level}"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Overlap {
    pub value: Value,
    pub other: Name,
    /// The volume of `other` whose files have the value, if `other` itself no longer does.
    pub volume: Option<Name>,
}

impl fmt::Display for Overlap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { value, other, volume } = self;
        match volume {
            Some(volume) => write!(f, "{value} overlaps the files of {other:?} on volume {volume:?}"),
            None => write!(f, "{value} overlaps {other:?}"),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Holdings {
    records: Slab<Record>,
    slots: BTreeMap<Name, Slot>,
    /// The values of the namespaces that are not marked shared. Only these can be in conflict.
    exclusive: ValueIndex,
    shared: ValueIndex,
    /// How many namespaces have each label `nsalloc.dev/pods`. Those whose label is no mode are left out.
    labelled: HashMap<Option<PodMode>, usize>,
    /// None without the webhooks, since no namespace is under a mode then.
    modes: Option<Modes>,
    volumes: VolumeIndex,
    free_with_files: BTreeMap<FsGroupSupport, BTreeSet<Name>>,
}

impl Holdings {
    pub fn get(&self, name: &str) -> Option<Holder> {
        self.slots.get(name).map(|&slot| self.record(slot).unpack())
    }

    pub fn contains(&self, name: &str) -> bool {
        self.slots.contains_key(name)
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = Holder> {
        self.slots.values().map(|&slot| self.record(slot).unpack())
    }

    /// In order. The empty name comes before all others.
    pub fn names_after(&self, name: &str) -> impl Iterator<Item = &Name> + use<'_> {
        self.slots.range::<str, _>((Bound::Excluded(name), Bound::Unbounded)).map(|(name, _)| name)
    }

    /// Returns the namespace with all that it now holds.
    pub fn insert(&mut self, mut namespace: Namespace) -> Holder {
        let before = self.take(&namespace.name);
        if let Some(before) = &before {
            // So that all who refer to the name go on sharing one copy of it.
            namespace.name = before.namespace.name.clone();
        }
        let holder = Holder::new(namespace, before.as_ref());
        #[expect(clippy::cast_possible_truncation, reason = "memory ends long before 2^32 namespaces")]
        let slot = self.records.insert(Record::pack(&holder)) as Slot;
        self.index_of(&holder).insert(&holder, slot);
        if let Ok(label) = holder.namespace.pods.clone().transpose() {
            *self.labelled.entry(label).or_default() += 1;
        }
        self.slots.insert(holder.namespace.name.clone(), slot);
        let former = before.map(|before| (before.values.range, before.namespace.pods));
        if former != Some((holder.values.range, holder.namespace.pods.clone())) {
            let ranges = former.and_then(|(range, _)| range).into_iter().chain(holder.values.range);
            ranges.for_each(|range| self.look_again_for(range));
        }
        holder
    }

    pub fn remove(&mut self, name: &str) -> Option<Holder> {
        let holder = self.take(name)?;
        if let Some(range) = holder.values.range {
            self.look_again_for(range);
        }
        Some(holder)
    }

    fn take(&mut self, name: &str) -> Option<Holder> {
        let slot = self.slots.remove(name)?;
        let holder = self.records.remove(slot as usize).unpack();
        self.index_of(&holder).remove(&holder, slot);
        if let Ok(label) = holder.namespace.pods.clone().transpose() {
            *self.labelled.entry(label).or_default() -= 1;
        }
        Some(holder)
    }

    /// None without the webhooks.
    pub fn mode_of(&self, namespace: &Namespace) -> Option<ModeLabel> {
        Some(self.modes.as_ref()?.of(namespace))
    }

    /// How many namespaces have `mode`, where `default` is that of one without the label.
    pub fn count_under(&self, mode: PodMode, default: PodMode) -> usize {
        self.labelled
            .iter()
            .filter(|(label, _)| label.unwrap_or(default) == mode)
            .map(|(_, count)| count)
            .sum()
    }

    fn index_of(&mut self, holder: &Holder) -> &mut ValueIndex {
        if holder.namespace.shared { &mut self.shared } else { &mut self.exclusive }
    }

    fn record(&self, slot: Slot) -> &Record {
        &self.records[slot as usize]
    }

    fn names(&self, slots: impl Iterator<Item = Slot>) -> impl Iterator<Item = &Name> {
        slots.map(|slot| &self.record(slot).name)
    }

    pub fn with_uids(&self, ids: IdRange) -> impl Iterator<Item = &Name> {
        self.names(self.exclusive.with_uids(ids).chain(self.shared.with_uids(ids)))
    }

    pub fn with_groups(&self, ids: IdRange) -> impl Iterator<Item = &Name> {
        self.names(self.exclusive.with_groups(ids).chain(self.shared.with_groups(ids)))
    }

    pub fn with_level<'a>(&'a self, level: &'a Level) -> impl Iterator<Item = &'a Name> {
        self.names(self.exclusive.with_level(level).chain(self.shared.with_level(level)))
    }

    /// May name a holder more than once.
    pub fn holders_of<'a>(&'a self, block: &'a Block) -> impl Iterator<Item = &'a Name> {
        let by_level = block.level.iter().flat_map(|level| self.with_level(level));
        self.with_uids(block.uids).chain(self.with_groups(block.uids)).chain(by_level)
    }

    /// By a namespace or by a volume.
    pub fn is_held(&self, block: &Block) -> bool {
        self.holders_of(block).next().is_some() || self.volumes.holders_of(block).next().is_some()
    }

    /// Whether the namespace `name`, with `range`, may have `level`: no other has it, and no other tenant's files do.
    pub fn is_level_free_for(&self, name: &str, range: IdRange, level: &Level) -> bool {
        let is_own = |volume: &Volume| volume.tenant() == name || volume.ranges().any(|own| own == range);
        self.with_level(level).all(|holder| **holder == *name) && self.volumes.with_level(level).all(is_own)
    }

    /// By namespaces or by volumes.
    pub fn held(&self, geometry: &Geometry) -> Blocks {
        self.held_by_namespaces(geometry) | self.volumes.held(geometry)
    }

    pub fn held_by_namespaces(&self, geometry: &Geometry) -> Blocks {
        self.exclusive.held(geometry) | self.shared.held(geometry)
    }

    /// Whether the namespace `name` holds any of `blocks`.
    pub fn holds_any(&self, name: &str, blocks: &Blocks, geometry: &Geometry) -> bool {
        self.get(name).is_some_and(|holder| !geometry.held_by([&holder.values]).is_disjoint(blocks))
    }

    /// Where `holder` meets other namespaces and neither side is marked shared. Groups count only inside a pool,
    /// or if one side has named one as its own.
    pub fn conflicts<'a>(
        &'a self,
        holder: &'a Holder,
        geometry: &'a Geometry,
    ) -> impl Iterator<Item = Overlap> {
        let index = &self.exclusive;
        let exclusive_values = if holder.namespace.shared { None } else { Some(&holder.values) };
        let meetings = exclusive_values.into_iter().flat_map(move |values| {
            let uids = values
                .range
                .iter()
                .flat_map(move |&ids| index.with_uids(ids).map(move |slot| (Value::Uids(ids), slot)));
            let groups = values.group_ranges().iter().flat_map(move |&ids| {
                let pooled = geometry.pooled(ids).flat_map(|part| index.with_groups(part));
                pooled.chain(index.with_named_group(ids)).map(move |slot| (Value::Groups(ids), slot))
            });
            let named = (holder.named_group().into_iter())
                .flat_map(move |ids| index.with_groups(ids).map(move |slot| (Value::Groups(ids), slot)));
            let levels = values
                .level
                .iter()
                .flat_map(|level| index.with_level(level).map(|slot| (Value::Level(level.clone()), slot)));
            uids.chain(groups).chain(named).chain(levels)
        });
        meetings
            .map(|(value, slot)| Overlap { value, other: self.record(slot).name.clone(), volume: None })
            .filter(|overlap| overlap.other != holder.namespace.name)
    }

    pub fn conflict(&self, holder: &Holder, geometry: &Geometry) -> Option<Overlap> {
        self.conflicts(holder, geometry).next()
    }

    /// Each volume of another tenant whose files may have IDs of `holder`, with those IDs. None if either is shared.
    pub fn foreign_volumes<'a>(
        &'a self,
        holder: &'a Holder,
        geometry: &Geometry,
    ) -> impl Iterator<Item = (IdRange, &'a Volume)> {
        let is_shared = |name| self.get(name).is_some_and(|other| other.namespace.shared);
        let is_foreign = move |volume: &&'a Volume| {
            *volume.tenant() != *holder.namespace.name
                && !holder.namespace.shared
                && !is_shared(volume.tenant())
        };
        ranges_to_mark(&holder.values, geometry).into_iter().flat_map(move |ids| {
            self.volumes.with_ids(ids).filter(is_foreign).map(move |volume| (ids, volume))
        })
    }

    /// Where `holder` meets the files on a volume of another namespace that exists. Any other volume may be its own,
    /// from under a former name.
    pub fn volume_conflicts<'a>(
        &'a self,
        holder: &'a Holder,
        geometry: &Geometry,
    ) -> impl Iterator<Item = Overlap> {
        self.foreign_volumes(holder, geometry).filter(|(_, volume)| self.has_living_tenant(volume)).map(
            |(ids, volume)| {
                let value =
                    if holder.values.range == Some(ids) { Value::Uids(ids) } else { Value::Groups(ids) };
                Overlap { value, other: volume.tenant().into(), volume: Some(volume.name.clone()) }
            },
        )
    }

    pub fn has_living_tenant(&self, volume: &Volume) -> bool {
        volume.is_used() && self.contains(&volume.namespace)
    }
}

impl FromIterator<Namespace> for Holdings {
    fn from_iter<I: IntoIterator<Item = Namespace>>(namespaces: I) -> Self {
        let mut holdings = Self::default();
        for namespace in namespaces {
            holdings.insert(namespace);
        }
        holdings
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::fixtures::{config, namespace, seeded};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn after_any_changes_the_indexes_agree_with_the_namespaces(
            steps in prop::collection::vec((0..6_u8, 90..160_u32, 0..3_usize, 0..4_usize, any::<bool>()), 0..30),
        ) {
            let geometry = config("pools: [{name: p, uidRange: 100-149/10}]").geometry;
            let mut holdings = Holdings::default();
            for (name, start, groups, level, shared) in steps {
                let (name, range) = (name.to_string(), format!("{start}/7"));
                let groups = ["", &range, "120/1,7/1"][groups];
                let level = ["", "s0:c3,c2", "s0:c5,c0", "s0:c1,c2,c3"][level];
                if start % 5 == 0 {
                    holdings.remove(&name);
                    continue;
                }
                let namespace = Namespace { shared, ..namespace(&name, [&range, groups, level]) };
                holdings.insert(namespace.clone());
                prop_assert_eq!(holdings.get(&name).unwrap().namespace, namespace);
            }
            let values: Vec<Values> = holdings.iter().map(|holder| holder.values).collect();
            let held = geometry.held_by(&values);
            prop_assert_eq!(&holdings.held(&geometry), &held);
            for number in 0..geometry.block_count() {
                prop_assert_eq!(holdings.is_held(&geometry.block(number).unwrap()), held.contains(number));
            }
        }
    }
}
