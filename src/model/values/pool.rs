//! A pool: a span of UIDs cut into equal blocks.

use std::{
    fmt,
    ops::{Range, RangeInclusive},
    str::FromStr,
};

use super::ids::{HIGHEST_POD_ID, IdError, IdRange, parse_number};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum UidRangeError {
    #[error("expected START-END/BLOCK_SIZE, such as 1000000000-1999999999/10000")]
    Shape,
    #[error(transparent)]
    Ids(#[from] IdError),
    #[error("it must lie within 1-{HIGHEST_POD_ID}")]
    OutOfBounds,
    #[error("the block size must be from 1 to the size of the range, {0}")]
    BlockSize(u64),
}

/// `START-END/BLOCK_SIZE`. A remainder too small for a block is dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UidRange {
    start: u32,
    block_size: u32,
    blocks: u32,
}

impl UidRange {
    pub fn blocks(self) -> u32 {
        self.blocks
    }

    pub fn span(self) -> IdRange {
        IdRange::between(self.start, self.block(self.blocks - 1).last())
    }

    pub fn block(self, offset: u32) -> IdRange {
        let first = self.start + offset * self.block_size;
        IdRange::between(first, first + (self.block_size - 1))
    }

    pub fn offsets_touched_by(self, ids: IdRange) -> Option<RangeInclusive<u32>> {
        let inside = ids.intersection(self.span())?;
        let offset = |id| (id - self.start) / self.block_size;
        Some(offset(inside.first())..=offset(inside.last()))
    }
}

impl FromStr for UidRange {
    type Err = UidRangeError;

    fn from_str(text: &str) -> Result<Self, UidRangeError> {
        let text = text.replace('_', "");
        let (span, block_size) =
            text.split_once('/').filter(|(span, _)| span.contains('-')).ok_or(UidRangeError::Shape)?;
        let span: IdRange = span.parse()?;
        if span.first() == 0 || span.last() > HIGHEST_POD_ID {
            return Err(UidRangeError::OutOfBounds);
        }
        let size = span.last() - span.first() + 1;
        let block_size = u32::try_from(parse_number(block_size)?)
            .ok()
            .filter(|block_size| (1..=size).contains(block_size))
            .ok_or(UidRangeError::BlockSize(span.size()))?;
        Ok(Self { start: span.first(), block_size, blocks: size / block_size })
    }
}

impl fmt::Display for UidRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}/{}", self.start, self.span().last(), self.block_size)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pool {
    pub name: String,
    pub uids: UidRange,
    pub is_default: bool,
    /// Its blocks can be claimed but are never picked.
    pub is_closed: bool,
    /// Lower blocks can be claimed but are never picked.
    pub first_offset: u32,
    /// The rank of the first block's level.
    pub mcs_offset: u64,
}

impl Pool {
    /// The offsets of the blocks that may be picked. The others are set aside.
    pub fn pickable(&self) -> Range<u32> {
        let end = self.uids.blocks();
        if self.is_closed { end..end } else { self.first_offset..end }
    }

    /// The IDs of those blocks.
    pub fn pickable_ids(&self) -> Option<IdRange> {
        let first = self.uids.block(self.pickable().next()?).first();
        Some(IdRange::between(first, self.uids.span().last()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::{fixtures::seeded, values::mcs::McsRange};

    #[test]
    fn every_value_of_openshift_is_reproduced() {
        let rows: Vec<&str> =
            include_str!("../../../tests/data/openshift-values.tsv").lines().skip(1).collect();
        assert_eq!(rows.len(), 39);
        for row in rows {
            let [uids, mcs, labels, offset, block, level] = row.split('\t').collect::<Vec<_>>()[..] else {
                panic!("not six columns: {row}");
            };
            let offset: u32 = offset.parse().unwrap();
            let mcs: McsRange = mcs.parse().unwrap();
            let rank = u64::from(offset) * labels.parse::<u64>().unwrap();
            assert_eq!(uids.parse::<UidRange>().unwrap().block(offset).to_string(), block, "{row}");
            assert_eq!(mcs.spell(&mcs.unrank(rank)), level, "{row}");
        }
    }

    #[test]
    fn a_bad_uid_range_names_its_cause() {
        for (text, cause) in [
            ("1000/10", UidRangeError::Shape),
            ("0-99/10", UidRangeError::OutOfBounds),
            ("1-2147483648/10", UidRangeError::OutOfBounds),
            ("100-199/0", UidRangeError::BlockSize(100)),
            ("100-199/101", UidRangeError::BlockSize(100)),
            ("199-100/1", IdError::Backwards.into()),
        ] {
            assert_eq!(text.parse::<UidRange>(), Err(cause), "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_block_touches_its_own_offset_alone(a in 1..=HIGHEST_POD_ID, b in 1..=HIGHEST_POD_ID, n: u32, m: u32) {
            let block_size = n % (a.abs_diff(b) + 1) / (m % 1000 + 1) + 1;
            let uids: UidRange = format!("{}-{}/{block_size}", a.min(b), a.max(b)).parse().unwrap();
            let offset = m % uids.blocks();
            prop_assert_eq!(uids.offsets_touched_by(uids.block(offset)), Some(offset..=offset));
            prop_assert!(uids.span().last() <= a.max(b));
            prop_assert_eq!(uids.to_string().parse(), Ok(uids));
        }
    }
}
