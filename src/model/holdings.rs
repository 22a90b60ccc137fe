//! Who holds what: the namespaces, searchable by their values.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use super::{
    geometry::{Block, Blocks, Geometry},
    ids::IdRange,
    intervals::Intervals,
    level::Level,
    namespace::{Name, Namespace},
    values::{Values, Written},
};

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
}

#[derive(Debug, Clone, Default)]
pub struct Holdings {
    /// Boxed, since a tree's nodes stay partly empty.
    holders: BTreeMap<Name, Box<Holder>>,
    uids: Intervals<Name>,
    groups: Intervals<Name>,
    levels: BTreeSet<(Box<[u16]>, Name)>,
}

impl Holdings {
    pub fn get(&self, name: &str) -> Option<&Holder> {
        self.holders.get(name).map(Box::as_ref)
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = &Holder> {
        self.holders.values().map(Box::as_ref)
    }

    /// Returns what was known under that name before.
    pub fn insert(&mut self, namespace: Namespace) -> Option<Holder> {
        let before = self.remove(&namespace.name);
        let holder = Holder::new(namespace, before.as_ref());
        let name = holder.namespace.name.clone();
        if let Some(range) = holder.values.range {
            self.uids.insert(range, name.clone());
        }
        for &range in holder.values.group_ranges() {
            self.groups.insert(range, name.clone());
        }
        if let Some(level) = &holder.values.level {
            self.levels.insert((level.categories().into(), name.clone()));
        }
        self.holders.insert(name, Box::new(holder));
        before
    }

    pub fn remove(&mut self, name: &str) -> Option<Holder> {
        let (name, holder) = self.holders.remove_entry(name)?;
        if let Some(range) = holder.values.range {
            self.uids.remove(range, name.clone());
        }
        for &range in holder.values.group_ranges() {
            self.groups.remove(range, name.clone());
        }
        if let Some(level) = &holder.values.level {
            self.levels.remove(&(level.categories().into(), name));
        }
        Some(*holder)
    }

    pub fn with_uids(&self, ids: IdRange) -> impl Iterator<Item = &Name> {
        self.uids.meeting(ids)
    }

    pub fn with_groups(&self, ids: IdRange) -> impl Iterator<Item = &Name> {
        self.groups.meeting(ids)
    }

    pub fn with_level<'a>(&'a self, level: &'a Level) -> impl Iterator<Item = &'a Name> {
        self.levels
            .range((level.categories().into(), Name::default())..)
            .take_while(|(categories, _)| **categories == *level.categories())
            .map(|(_, name)| name)
    }

    /// May name a holder more than once.
    pub fn holders_of<'a>(&'a self, block: &'a Block) -> impl Iterator<Item = &'a Name> {
        let by_level = block.level.iter().flat_map(|level| self.with_level(level));
        self.with_uids(block.uids).chain(self.with_groups(block.uids)).chain(by_level)
    }

    pub fn is_held(&self, block: &Block) -> bool {
        self.holders_of(block).next().is_some()
    }

    pub fn held(&self, geometry: &Geometry) -> Blocks {
        geometry.held_by(self.iter().map(|holder| &holder.values))
    }

    /// Whether the namespace `name` holds any of `blocks`.
    pub fn holds_any(&self, name: &str, blocks: &Blocks, geometry: &Geometry) -> bool {
        self.get(name).is_some_and(|holder| !geometry.held_by([&holder.values]).is_disjoint(blocks))
    }

    /// Where `holder` meets other namespaces, on purpose or not. Groups count only inside a pool.
    pub fn overlaps<'a>(
        &'a self,
        holder: &'a Holder,
        geometry: &'a Geometry,
    ) -> impl Iterator<Item = Overlap> {
        let values = &holder.values;
        let uids = values
            .range
            .iter()
            .flat_map(|&ids| self.with_uids(ids).map(move |name| (Value::Uids(ids), name)));
        let groups = values.group_ranges().iter().flat_map(move |&ids| {
            geometry
                .pooled(ids)
                .flat_map(|part| self.with_groups(part))
                .map(move |name| (Value::Groups(ids), name))
        });
        let levels = values
            .level
            .iter()
            .flat_map(|level| self.with_level(level).map(|name| (Value::Level(level.clone()), name)));
        uids.chain(groups)
            .chain(levels)
            .filter(|(_, other)| **other != holder.namespace.name)
            .map(|(value, other)| Overlap { value, other: other.clone() })
    }

    /// The first overlap that neither side has marked as shared.
    pub fn conflict(&self, holder: &Holder, geometry: &Geometry) -> Option<Overlap> {
        if holder.namespace.shared {
            return None;
        }
        self.overlaps(holder, geometry)
            .find(|overlap| self.get(&overlap.other).is_some_and(|other| !other.namespace.shared))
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
