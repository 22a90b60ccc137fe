//! The three annotations: as written, and as parsed.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    ids::{Groups, IdRange},
    level::Level,
};
use crate::model::text::{joined, quoted};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Key {
    Range,
    Groups,
    Level,
}

impl Key {
    pub const ALL: [Self; 3] = [Self::Range, Self::Groups, Self::Level];

    pub fn annotation(self) -> &'static str {
        match self {
            Self::Range => "openshift.io/sa.scc.uid-range",
            Self::Groups => "openshift.io/sa.scc.supplemental-groups",
            Self::Level => "openshift.io/sa.scc.mcs",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{} {} does not parse: {cause}", key.annotation(), quoted(text))]
pub struct Malformed {
    pub key: Key,
    text: String,
    cause: String,
}

/// The annotations' text. Values are put back from this, so that they return byte for byte.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Written([Option<Box<str>>; 3]);

impl Written {
    pub fn new(range: Option<String>, groups: Option<String>, level: Option<String>) -> Self {
        Self([range, groups, level].map(|text| text.map(Into::into)))
    }

    pub fn from_fn<'a>(mut text: impl FnMut(Key) -> Option<&'a str>) -> Self {
        Self(Key::ALL.map(|key| text(key).map(Into::into)))
    }

    pub fn get(&self, key: Key) -> Option<&str> {
        self.0[key as usize].as_deref()
    }

    pub fn is_empty(&self) -> bool {
        self.annotations().next().is_none()
    }

    pub fn annotations(&self) -> impl Iterator<Item = (&'static str, &str)> {
        Key::ALL.into_iter().filter_map(|key| Some((key.annotation(), self.get(key)?)))
    }

    /// These, with each gap filled from `fallback`.
    pub fn or(&self, fallback: &Self) -> Self {
        Self::from_fn(|key| self.get(key).or(fallback.get(key)))
    }

    /// Those of these whose keys `present` lacks.
    pub fn missing_from(&self, present: &Self) -> Self {
        Self::from_fn(|key| self.get(key).filter(|_| present.get(key).is_none()))
    }

    pub fn well_formed(&self) -> Self {
        let (_, malformed) = self.parse();
        Self::from_fn(|key| self.get(key).filter(|_| malformed.iter().all(|bad| bad.key != key)))
    }

    pub fn values(&self) -> Values {
        self.parse().0
    }

    pub fn parse(&self) -> (Values, Vec<Malformed>) {
        let mut malformed = Vec::new();
        let values = Values {
            range: self.parse_key(Key::Range, &mut malformed),
            groups: self.parse_key(Key::Groups, &mut malformed),
            level: self.parse_key(Key::Level, &mut malformed),
        };
        (values, malformed)
    }

    fn parse_key<T>(&self, key: Key, malformed: &mut Vec<Malformed>) -> Option<T>
    where
        T: std::str::FromStr<Err: fmt::Display>,
    {
        let text = self.get(key)?;
        let report =
            |cause: T::Err| malformed.push(Malformed { key, text: text.into(), cause: cause.to_string() });
        text.parse().map_err(report).ok()
    }
}

/// What parsed of a namespace's annotations.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Values {
    pub range: Option<IdRange>,
    pub groups: Option<Groups>,
    pub level: Option<Level>,
}

impl Values {
    /// Without groups of its own a namespace uses its UID range, as on OpenShift.
    pub fn group_ranges(&self) -> &[IdRange] {
        self.groups.as_ref().map_or(self.range.as_slice(), Groups::ranges)
    }

    /// Whether `new` differs in a value that these have. One that is only filled in does not count.
    pub fn are_replaced_by(&self, new: &Self) -> bool {
        (self.range.is_some() && self.range != new.range)
            || (self.groups.is_some() && self.groups != new.groups)
            || (self.level.is_some() && self.level != new.level)
    }

    pub fn includes_root(&self) -> bool {
        self.range.is_some_and(|range| range.first() == 0)
    }
}

impl fmt::Display for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let own_groups = self.groups.as_ref().filter(|groups| groups.ranges() != self.range.as_slice());
        let parts = [
            self.range.map(|range| range.to_string()),
            own_groups.map(|groups| format!("groups {groups}")),
            self.level.as_ref().map(Level::to_string),
        ];
        f.write_str(&joined(parts.into_iter().flatten(), ", "))
    }
}
