//! All pools together. Their blocks are numbered in one run, pool after pool, so that one bitmap can
//! describe them all. A number means something only under the geometry that gave it.

use std::ops::{Range, RangeInclusive};

use roaring::RoaringBitmap;

use super::{
    Values, Written,
    ids::IdRange,
    level::Level,
    mcs::{Mcs, McsRange},
    pool::Pool,
};
use crate::model::text::{joined, quoted};

/// Keeps the ledger within a ConfigMap.
pub const MOST_BLOCKS: u64 = 1 << 20;

pub type Blocks = RoaringBitmap;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum GeometryError {
    #[error("there must be at least one pool")]
    NoPools,
    #[error("two pools have the name {0:?}")]
    SameName(String),
    #[error("{0:?} and {1:?} both have default: true")]
    TwoDefaults(String, String),
    #[error("{0:?} is closed, and so cannot have default: true; move that to an open pool")]
    ClosedDefault(String),
    #[error("every pool is closed; add an open one for new namespaces")]
    AllClosed,
    #[error("the uidRange {} of {:?} overlaps {} of {:?}", .1.uids, .1.name, .0.uids, .0.name)]
    UidsOverlap(Pool, Pool),
    #[error(
        "the levels of {:?} (mcsOffset {}) overlap those of {other:?}; {}",
        pool.name, pool.mcs_offset,
        free.map_or("no mcsOffset has room for them, so give it fewer blocks".into(), |free| format!("use mcsOffset {free}"))
    )]
    LevelsOverlap { pool: Pool, other: String, free: Option<u64> },
    #[error(
        "{:?} (uidRange {}, mcsOffset {}) needs {needed} levels, but mcs.range {range} has {}; \
         lower labelsPerBlock, or use more categories per level",
        pool.name, pool.uids, pool.mcs_offset, range.capacity()
    )]
    TooFewLevels { pool: Pool, needed: u128, range: McsRange },
    #[error("the firstOffset {} of {:?} is past its last block, {}", .0.first_offset, .0.name, .0.uids.blocks() - 1)]
    FirstOffset(Pool),
    #[error("the uidRange values make {0} blocks, and the limit is {MOST_BLOCKS}; use larger blocks")]
    TooManyBlocks(u64),
}

/// A namespace's label does not lead to a pool.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}; set the label nsalloc.dev/pool to one of: {}", joined(choices, ", "))]
pub struct NoPool {
    cause: String,
    choices: Vec<String>,
}

/// One block, and the annotations that give it to a namespace.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Block {
    pub uids: IdRange,
    pub level: Option<Level>,
    pub written: Written,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Geometry {
    mcs: Option<Mcs>,
    pools: Vec<Pool>,
}

/// A pool and its place in the numbering.
#[derive(Debug, Clone, Copy)]
pub struct Section<'a> {
    pub pool: &'a Pool,
    mcs: Option<&'a Mcs>,
    base: u32,
}

impl Section<'_> {
    pub fn numbers(self) -> Range<u32> {
        self.base..self.base + self.pool.uids.blocks()
    }

    /// The numbers of the blocks that may be picked.
    pub fn pickable(self) -> Range<u32> {
        self.number(self.pool.pickable().start)..self.numbers().end
    }

    pub fn number(self, offset: u32) -> u32 {
        self.base + offset
    }

    pub fn offset(self, number: u32) -> u32 {
        number - self.base
    }

    pub fn block(self, number: u32) -> Block {
        let offset = self.offset(number);
        let uids = self.pool.uids.block(offset);
        let level = self.mcs.map(|mcs| {
            mcs.range.unrank(self.pool.mcs_offset + u64::from(offset) * u64::from(mcs.labels_per_block.get()))
        });
        let spelt = self.mcs.zip(level.as_ref()).map(|(mcs, level)| mcs.range.spell(level));
        Block { uids, level, written: Written::new(Some(uids.to_string()), Some(uids.to_string()), spelt) }
    }

    fn touched_by(self, ids: IdRange) -> Option<RangeInclusive<u32>> {
        let offsets = self.pool.uids.offsets_touched_by(ids)?;
        Some(self.number(*offsets.start())..=self.number(*offsets.end()))
    }

    fn with_level(self, level: &Level) -> Option<u32> {
        let mcs = self.mcs?;
        let step = u64::from(mcs.labels_per_block.get());
        let rank = mcs.range.rank(level)?.checked_sub(self.pool.mcs_offset)?;
        let offset = u32::try_from(rank / step).ok()?;
        (rank % step == 0 && offset < self.pool.uids.blocks()).then(|| self.number(offset))
    }
}

impl Geometry {
    pub fn new(mcs: Option<Mcs>, pools: Vec<Pool>) -> Result<Self, Box<GeometryError>> {
        match pools.iter().map(|pool| u64::from(pool.uids.blocks())).sum() {
            0 => return Err(GeometryError::NoPools.into()),
            total if total > MOST_BLOCKS => return Err(GeometryError::TooManyBlocks(total).into()),
            _ => {}
        }
        for (index, pool) in pools.iter().enumerate() {
            check_alone(pool, mcs.as_ref())?;
            check_against(pool, &pools[..index], mcs.as_ref())?;
        }
        if pools.iter().all(|pool| pool.is_closed) {
            return Err(GeometryError::AllClosed.into());
        }
        Ok(Self { mcs, pools })
    }

    pub fn mcs(&self) -> Option<&Mcs> {
        self.mcs.as_ref()
    }

    pub fn sections(&self) -> impl Iterator<Item = Section<'_>> {
        self.pools.iter().scan(0, |next, pool| {
            let base = std::mem::replace(next, *next + pool.uids.blocks());
            Some(Section { pool, mcs: self.mcs.as_ref(), base })
        })
    }

    pub fn section(&self, name: &str) -> Option<Section<'_>> {
        self.sections().find(|section| section.pool.name == name)
    }

    /// The values of a block that no chart has written in, for judging pods whose namespace has none yet.
    pub fn sample_values(&self) -> Written {
        let last = self.sections().next().map(|section| section.block(section.numbers().end - 1));
        last.map(|block| block.written).unwrap_or_default()
    }

    pub fn block_count(&self) -> u32 {
        self.pools.iter().map(|pool| pool.uids.blocks()).sum()
    }

    /// The pool for a namespace whose `nsalloc.dev/pool` label is `label`.
    pub fn choose(&self, label: Option<&str>) -> Result<Section<'_>, NoPool> {
        let open = || self.sections().filter(|section| !section.pool.is_closed);
        let chosen = match label {
            Some(name) => open().find(|section| section.pool.name == name),
            None => open().find(|section| section.pool.is_default || open().count() == 1),
        };
        chosen.ok_or_else(|| NoPool {
            cause: match label {
                Some(name) if self.section(name).is_some() => format!("pool {} is closed", quoted(name)),
                Some(name) => format!("there is no pool {}", quoted(name)),
                None => "it names no pool and none is the default".into(),
            },
            choices: open().map(|section| section.pool.name.clone()).collect(),
        })
    }

    pub fn block(&self, number: u32) -> Option<Block> {
        self.section_of(number).map(|section| section.block(number))
    }

    pub fn block_uids(&self, number: u32) -> Option<IdRange> {
        self.section_of(number).map(|section| section.pool.uids.block(section.offset(number)))
    }

    pub fn section_of(&self, number: u32) -> Option<Section<'_>> {
        self.sections().find(|section| section.numbers().contains(&number))
    }

    /// The number of the block that is exactly `ids`.
    pub fn number_of(&self, ids: IdRange) -> Option<u32> {
        self.number_at(ids.first()).filter(|&number| self.block_uids(number) == Some(ids))
    }

    /// The number of the block that contains `id`.
    pub fn number_at(&self, id: u32) -> Option<u32> {
        self.sections().find_map(|section| Some(*section.touched_by(IdRange::only(id))?.start()))
    }

    pub fn number_with_level(&self, level: &Level) -> Option<u32> {
        self.sections().find_map(|section| section.with_level(level))
    }

    /// The parts of `ids` that lie in a pool.
    pub fn pooled(&self, ids: IdRange) -> impl Iterator<Item = IdRange> {
        self.pools.iter().filter_map(move |pool| pool.uids.span().intersection(ids))
    }

    /// The blocks that namespaces with these values hold.
    pub fn held_by<'a>(&self, values: impl IntoIterator<Item = &'a Values>) -> Blocks {
        let mut held = Blocks::new();
        for values in values {
            for &ids in values.range.iter().chain(values.group_ranges()) {
                self.add_touched(ids, &mut held);
            }
            held.extend(values.level.as_ref().and_then(|level| self.number_with_level(level)));
        }
        held
    }

    /// Adds the blocks that `ids` touch to `blocks`.
    pub fn add_touched(&self, ids: IdRange, blocks: &mut Blocks) {
        for numbers in self.sections().filter_map(|section| section.touched_by(ids)) {
            blocks.insert_range(numbers);
        }
    }

    /// The blocks that a namespace gains by going from `present` to `wanted`.
    pub fn gained(&self, present: &Values, wanted: &Values) -> Blocks {
        self.held_by([wanted]) - self.held_by([present])
    }
}

fn check_alone(pool: &Pool, mcs: Option<&Mcs>) -> Result<(), Box<GeometryError>> {
    if pool.is_closed && pool.is_default {
        return Err(GeometryError::ClosedDefault(pool.name.clone()).into());
    }
    if pool.first_offset >= pool.uids.blocks() {
        return Err(GeometryError::FirstOffset(pool.clone()).into());
    }
    let Some(mcs) = mcs else { return Ok(()) };
    let last_step = u128::from(pool.uids.blocks() - 1) * u128::from(mcs.labels_per_block.get());
    let needed = u128::from(pool.mcs_offset) + last_step + 1;
    if needed > u128::from(mcs.range.capacity()) {
        return Err(
            GeometryError::TooFewLevels { pool: pool.clone(), needed, range: mcs.range.clone() }.into()
        );
    }
    Ok(())
}

fn check_against(pool: &Pool, earlier: &[Pool], mcs: Option<&Mcs>) -> Result<(), Box<GeometryError>> {
    for other in earlier {
        let error = if other.name == pool.name {
            GeometryError::SameName(pool.name.clone())
        } else if other.is_default && pool.is_default {
            GeometryError::TwoDefaults(other.name.clone(), pool.name.clone())
        } else if other.uids.span().intersection(pool.uids.span()).is_some() {
            GeometryError::UidsOverlap(other.clone(), pool.clone())
        } else if let Some(mcs) = mcs
            && other.mcs_offset < ranks(pool, mcs).end
            && pool.mcs_offset < ranks(other, mcs).end
        {
            let free =
                roomiest_mcs_offset(pool, earlier.iter().map(|other| ranks(other, mcs)).collect(), mcs);
            GeometryError::LevelsOverlap { pool: pool.clone(), other: other.name.clone(), free }
        } else {
            continue;
        };
        return Err(error.into());
    }
    Ok(())
}

/// Those that the levels of `pool` lie among.
pub fn ranks(pool: &Pool, mcs: &Mcs) -> Range<u64> {
    let count = u64::from(pool.uids.blocks()) * u64::from(mcs.labels_per_block.get());
    pool.mcs_offset..pool.mcs_offset.saturating_add(count)
}

/// In the middle of the widest gap between the `used` ranks, so that both `pool` and the one before it can grow.
pub fn roomiest_mcs_offset(pool: &Pool, mut used: Vec<Range<u64>>, mcs: &Mcs) -> Option<u64> {
    used.sort_by_key(|ranks| ranks.start);
    // One may lie within another.
    let ends_so_far = used.iter().scan(0, |highest, ranks| {
        *highest = ranks.end.max(*highest);
        Some(*highest)
    });
    let starts = std::iter::once(0).chain(ends_so_far);
    let ends = used.iter().map(|ranks| ranks.start).chain([mcs.range.capacity()]);
    let gaps = starts.zip(ends).map(|(start, end)| (start, end.saturating_sub(start)));
    let (start, width) = gaps.max_by_key(|&(_, width)| width)?;
    let spare = width.checked_sub(ranks(pool, mcs).end - pool.mcs_offset)?;
    Some(start + spare / 2)
}
