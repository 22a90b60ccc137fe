//! The ordered supply of levels: every set of `k` categories, in co-lexicographic order.

use std::{fmt, num::NonZeroU32, str::FromStr};

use super::{
    ids::parse_number,
    level::{CATEGORY_COUNT, Level, spell_categories},
};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum McsError {
    #[error("expected PREFIX/CATEGORIES_PER_LEVEL[,CATEGORY_COUNT], such as s0:/2")]
    Shape,
    #[error("the prefix must end in a sensitivity, such as s0:")]
    Prefix,
    #[error("the category count must be from 1 to {CATEGORY_COUNT}")]
    Count,
    #[error("the categories per level must be from 1 to the category count, {0}")]
    PerLevel(u16),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct McsRange {
    /// Without its closing colon.
    prefix: String,
    sensitivity: u16,
    per_level: u16,
    count: u16,
}

/// How blocks map to levels. All pools share it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mcs {
    pub range: McsRange,
    pub labels_per_block: NonZeroU32,
}

/// Saturates, which puts a result past every rank that a pool can have.
fn binomial(n: u16, k: u16) -> u64 {
    if k > n {
        return 0;
    }
    (0..k.min(n - k))
        .try_fold(1, |product: u64, i| {
            u64::try_from(u128::from(product) * u128::from(n - i) / u128::from(i + 1)).ok()
        })
        .unwrap_or(u64::MAX)
}

impl McsRange {
    pub fn per_level(&self) -> u16 {
        self.per_level
    }

    pub fn capacity(&self) -> u64 {
        binomial(self.count, self.per_level)
    }

    pub fn rank(&self, level: &Level) -> Option<u64> {
        let categories = level.categories();
        if categories.len() != usize::from(self.per_level) || categories[0] >= self.count {
            return None;
        }
        let terms = categories.iter().zip((1..=self.per_level).rev());
        Some(terms.fold(0, |rank: u64, (&category, k)| rank.saturating_add(binomial(category, k))))
    }

    /// `rank` must be below the capacity, which `Geometry` checks once for every block.
    pub fn unrank(&self, mut rank: u64) -> Level {
        let categories = (1..=self.per_level).rev().map(|k| {
            let (mut fits, mut too_high) = (k - 1, self.count);
            while too_high - fits > 1 {
                let middle = fits.midpoint(too_high);
                if binomial(middle, k) <= rank { fits = middle } else { too_high = middle }
            }
            rank -= binomial(fits, k);
            fits
        });
        Level::new(self.sensitivity, categories.collect())
    }

    /// The annotation's text, which keeps the prefix as configured.
    pub fn spell(&self, level: &Level) -> String {
        format!("{}:{}", self.prefix, spell_categories(level.categories()))
    }
}

impl FromStr for McsRange {
    type Err = McsError;

    fn from_str(text: &str) -> Result<Self, McsError> {
        let (prefix, sizes) = text.split_once('/').ok_or(McsError::Shape)?;
        let prefix = prefix.trim();
        let prefix = prefix.strip_suffix(':').unwrap_or(prefix);
        let probe: Level = format!("{prefix}:c0").parse().map_err(|_| McsError::Prefix)?;

        let number = |text| parse_number(text).map(u16::try_from).map_err(|_| McsError::Shape);
        let (per_level, count) = match sizes.split_once(',') {
            Some((per_level, count)) => (number(per_level)?, number(count)?),
            None => (number(sizes)?, Ok(CATEGORY_COUNT)),
        };
        let count = count.ok().filter(|n| (1..=CATEGORY_COUNT).contains(n)).ok_or(McsError::Count)?;
        let per_level =
            per_level.ok().filter(|k| (1..=count).contains(k)).ok_or(McsError::PerLevel(count))?;
        Ok(Self { prefix: prefix.to_owned(), sensitivity: probe.sensitivity(), per_level, count })
    }
}

impl fmt::Display for McsRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:/{},{}", self.prefix, self.per_level, self.count)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::fixtures::seeded;

    #[test]
    fn a_bad_mcs_range_names_its_cause() {
        for (text, cause) in [
            ("s0", McsError::Shape),
            ("s0:/two", McsError::Shape),
            ("/2", McsError::Prefix),
            ("s0:c1/2", McsError::Prefix),
            ("s0:/2,1025", McsError::Count),
            ("s0:/0", McsError::PerLevel(1024)),
            ("s0:/3,2", McsError::PerLevel(2)),
        ] {
            assert_eq!(text.parse::<McsRange>(), Err(cause), "{text:?}");
        }
    }

    #[test]
    fn a_level_of_another_shape_has_no_rank() {
        let range: McsRange = "s0:/2,10".parse().unwrap();
        for text in ["s0", "s0:c1", "s0:c1,c2,c3", "s0:c10,c0"] {
            assert_eq!(range.rank(&text.parse().unwrap()), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn rank_undoes_unrank(per_level in 1..12_u16, spare in 0..1012_u16, rank: u64) {
            let range: McsRange = format!("s0:/{per_level},{}", per_level + spare).parse().unwrap();
            let rank = rank % range.capacity();
            let level = range.unrank(rank);
            prop_assert_eq!(range.rank(&level), Some(rank));
            prop_assert_eq!(range.spell(&level).parse(), Ok(level));
            prop_assert_eq!(range.to_string().parse(), Ok(range));
        }
    }
}
