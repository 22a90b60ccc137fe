//! Ranges of user and group IDs, as the annotations spell them.

use std::{fmt, str::FromStr};

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::model::text::{joined, quoted};

/// The highest ID that a pod may ask for.
pub const HIGHEST_POD_ID: u32 = i32::MAX.unsigned_abs();

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum IdError {
    #[error("it is empty")]
    Empty,
    #[error("expected START/SIZE or START-END")]
    Shape,
    #[error("{} is not a whole number", quoted(.0))]
    NotANumber(String),
    #[error("its size is 0")]
    ZeroSize,
    #[error("it ends before it starts")]
    Backwards,
    #[error("it goes past the highest ID, {}", u32::MAX)]
    TooHigh,
    #[error("it has a comma, but must be one range written in plain digits")]
    Comma,
}

/// A non-empty run of IDs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct IdRange {
    first: u32,
    last: u32,
}

impl IdRange {
    pub fn between(a: u32, b: u32) -> Self {
        Self { first: a.min(b), last: a.max(b) }
    }

    pub fn only(id: u32) -> Self {
        Self { first: id, last: id }
    }

    pub fn first(self) -> u32 {
        self.first
    }

    pub fn last(self) -> u32 {
        self.last
    }

    pub fn size(self) -> u64 {
        u64::from(self.last - self.first) + 1
    }

    pub fn contains(self, id: u32) -> bool {
        (self.first..=self.last).contains(&id)
    }

    pub fn intersection(self, other: Self) -> Option<Self> {
        let (first, last) = (self.first.max(other.first), self.last.min(other.last));
        (first <= last).then_some(Self { first, last })
    }
}

/// Any set of IDs, as ranges that are sorted and do not touch.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct IdSet(Vec<IdRange>);

impl IdSet {
    pub fn ranges(&self) -> &[IdRange] {
        &self.0
    }

    pub fn contains(&self, id: u32) -> bool {
        self.covers(IdRange::only(id))
    }

    pub fn covers(&self, ids: IdRange) -> bool {
        let candidate = self.0.get(self.0.partition_point(|range| range.last < ids.last));
        candidate.is_some_and(|range| range.first <= ids.first)
    }
}

impl FromIterator<IdRange> for IdSet {
    fn from_iter<I: IntoIterator<Item = IdRange>>(ranges: I) -> Self {
        let mut ranges: Vec<IdRange> = ranges.into_iter().collect();
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.first <= kept.last.saturating_add(1);
            if touches {
                kept.last = kept.last.max(next.last);
            }
            touches
        });
        Self(ranges)
    }
}

/// Digits only: `str::parse` would also take a sign.
pub fn parse_number(text: &str) -> Result<u64, IdError> {
    let text = text.trim();
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(IdError::NotANumber(text.to_owned()));
    }
    text.parse().map_err(|_| IdError::TooHigh)
}

impl FromStr for IdRange {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        if text.trim().is_empty() {
            return Err(IdError::Empty);
        }
        if text.contains(',') {
            return Err(IdError::Comma);
        }
        let (first, last) = if let Some((start, size)) = text.split_once('/') {
            let first = parse_number(start)?;
            let rest = parse_number(size)?.checked_sub(1).ok_or(IdError::ZeroSize)?;
            (first, first.saturating_add(rest))
        } else {
            let (start, end) = text.split_once('-').ok_or(IdError::Shape)?;
            (parse_number(start)?, parse_number(end)?)
        };
        match (u32::try_from(first), u32::try_from(last)) {
            (Ok(first), Ok(last)) if first <= last => Ok(Self { first, last }),
            (Ok(_), Ok(_)) => Err(IdError::Backwards),
            _ => Err(IdError::TooHigh),
        }
    }
}

impl fmt::Display for IdRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.first, self.size())
    }
}

/// A non-empty list of group ranges.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Groups(Box<[IdRange]>);

impl Groups {
    pub fn ranges(&self) -> &[IdRange] {
        &self.0
    }
}

impl FromStr for Groups {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        text.split(',').map(str::parse).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Groups {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&joined(&self.0, ","))
    }
}

/// A user and a group, written as `UID:GID`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct Ids {
    pub uid: u32,
    pub gid: u32,
}

impl FromStr for Ids {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // To the kernel, the highest number means "leave it as it is".
        let id = |text| u32::try_from(parse_number(text).ok()?).ok().filter(|&id| id != u32::MAX);
        let ids = text.split_once(':').and_then(|(uid, gid)| Some(Self { uid: id(uid)?, gid: id(gid)? }));
        ids.ok_or("expected UID:GID, such as 999:999")
    }
}

impl fmt::Display for Ids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.uid, self.gid)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::fixtures::seeded;

    #[test]
    fn a_bad_range_names_its_cause() {
        for (text, cause) in [
            ("", IdError::Empty),
            ("1000", IdError::Shape),
            ("0/0", IdError::ZeroSize),
            ("2000-1000", IdError::Backwards),
            ("4294967295/2", IdError::TooHigh),
            ("1/99999999999999999999", IdError::TooHigh),
            ("1000/1,2000/1", IdError::Comma),
            ("1,000/10", IdError::Comma),
            ("+5/1", IdError::NotANumber("+5".into())),
            ("1 000/1", IdError::NotANumber("1 000".into())),
        ] {
            assert_eq!(text.parse::<IdRange>(), Err(cause), "{text:?}");
        }
    }

    #[test]
    fn spaces_around_a_range_are_ignored() {
        for text in [" 1000/1", "1000/1 ", "1000 - 1000\n"] {
            assert_eq!(text.parse(), Ok(IdRange::only(1000)), "{text:?}");
        }
        assert_eq!("10/5, 20/5".parse::<Groups>().unwrap().to_string(), "10/5,20/5");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn both_spellings_give_the_same_range(a: u32, b: u32) {
            let range = IdRange::between(a, b);
            prop_assert_eq!(range.to_string().parse(), Ok(range));
            prop_assert_eq!(format!("{}-{}", a.min(b), a.max(b)).parse(), Ok(range));
        }

        #[test]
        fn groups_that_parse_print_as_the_same_groups(text in "( ?[0-9]{0,11}[-/,][0-9]{0,11},?){0,2}") {
            if let Ok(groups) = text.parse::<Groups>() {
                prop_assert_eq!(groups.to_string().parse(), Ok(groups));
            }
        }
    }
}
