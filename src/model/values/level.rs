//! SELinux MCS levels.

use std::{fmt, str::FromStr};

use roaring::RoaringBitmap;

use super::ids::parse_number;
use crate::model::text::{joined, quoted};

/// SELinux policies define `c0` to `c1023`.
pub const CATEGORY_COUNT: u16 = 1024;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LevelError {
    #[error("it is empty")]
    Empty,
    #[error("{} is not a sensitivity such as s0", quoted(.0))]
    Sensitivity(String),
    #[error("{} is not a category from c0 to c1023", quoted(.0))]
    Category(String),
    #[error("the categories {} end before they start", quoted(.0))]
    Backwards(String),
}

/// A sensitivity and a set of categories.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Level {
    sensitivity: u16,
    categories: Box<[u16]>,
}

impl Level {
    pub fn new(sensitivity: u16, mut categories: Vec<u16>) -> Self {
        categories.sort_unstable_by(|a, b| b.cmp(a));
        categories.dedup();
        Self { sensitivity, categories: categories.into() }
    }

    pub fn sensitivity(&self) -> u16 {
        self.sensitivity
    }

    /// Highest first. These alone tell levels apart: of two with the same categories, one dominates.
    pub fn categories(&self) -> &[u16] {
        &self.categories
    }
}

fn numbered(text: &str, letter: char) -> Option<u16> {
    let digits = text.trim().strip_prefix(letter)?;
    u16::try_from(parse_number(digits).ok()?).ok()
}

fn parse_sensitivity(text: &str) -> Result<u16, LevelError> {
    numbered(text, 's').ok_or_else(|| LevelError::Sensitivity(text.to_owned()))
}

fn parse_category(text: &str) -> Result<u16, LevelError> {
    numbered(text, 'c')
        .filter(|&category| category < CATEGORY_COUNT)
        .ok_or_else(|| LevelError::Category(text.to_owned()))
}

/// `c3,c2` or `c0.c5,c9`.
fn parse_categories(text: &str) -> Result<Vec<u16>, LevelError> {
    // A set keeps a long list of repeated runs from growing without bound.
    let mut present = RoaringBitmap::new();
    for item in text.split(',') {
        let (first, last) = item.split_once('.').unwrap_or((item, item));
        let (first, last) = (parse_category(first)?, parse_category(last)?);
        if first > last {
            return Err(LevelError::Backwards(item.to_owned()));
        }
        present.insert_range(u32::from(first)..=u32::from(last));
    }
    Ok(present.iter().filter_map(|category| category.try_into().ok()).collect())
}

fn parse_single(text: &str) -> Result<Level, LevelError> {
    Ok(match text.split_once(':') {
        Some((sensitivity, list)) => Level::new(parse_sensitivity(sensitivity)?, parse_categories(list)?),
        // OpenShift's oldest spelling has no sensitivity.
        None if text.starts_with('c') => Level::new(0, parse_categories(text)?),
        None => Level::new(parse_sensitivity(text)?, Vec::new()),
    })
}

impl FromStr for Level {
    type Err = LevelError;

    /// Also reads a whole context (`user:role:type:s0:c1,c0`), and a range, which counts as its top.
    fn from_str(text: &str) -> Result<Self, LevelError> {
        let text = text.trim();
        if text.is_empty() {
            return Err(LevelError::Empty);
        }
        let parts: Vec<&str> = text.splitn(4, ':').collect();
        let text = match parts[..] {
            [user, _role, _type, level] if numbered(user, 's').is_none() => level,
            _ => text,
        };
        match text.split_once('-') {
            Some((low, high)) => parse_single(low).and(parse_single(high)),
            None => parse_single(text),
        }
    }
}

/// `c3,c2`.
pub fn spell_categories(categories: &[u16]) -> String {
    joined(categories.iter().map(|category| format!("c{category}")), ",")
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.categories.is_empty() { "" } else { ":" };
        write!(f, "s{}{separator}{}", self.sensitivity, spell_categories(&self.categories))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::fixtures::seeded;

    #[test]
    fn every_spelling_of_a_level_is_the_same_level() {
        for text in [
            "s0:c3,c2",
            "s0:c2,c3",
            "c3,c2",
            " s0:c2, c3 ",
            "s0:c2.c3",
            "s0:c2,c3,c2",
            "s0-s0:c2,c3",
            "system_u:system_r:container_t:s0:c3,c2",
        ] {
            assert_eq!(text.parse(), Ok(Level::new(0, vec![2, 3])), "{text:?}");
        }
    }

    #[test]
    fn a_bad_level_names_its_cause() {
        for (text, cause) in [
            (" ", LevelError::Empty),
            ("high", LevelError::Sensitivity("high".into())),
            ("s0:", LevelError::Category(String::new())),
            ("s0:c1024", LevelError::Category("c1024".into())),
            ("s0:c5.c2", LevelError::Backwards("c5.c2".into())),
        ] {
            assert_eq!(text.parse::<Level>(), Err(cause), "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_level_reads_back_as_printed(
            sensitivity in 0..16_u16,
            categories in prop::collection::vec(0..CATEGORY_COUNT, 0..6),
        ) {
            let level = Level::new(sensitivity, categories);
            prop_assert_eq!(level.to_string().parse(), Ok(level));
        }
    }
}
