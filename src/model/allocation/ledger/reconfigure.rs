//! Changing the configuration under blocks that are in use.

use std::sync::Arc;

use super::Ledger;
use crate::model::{
    config::Config,
    text::counted,
    values::{Blocks, Geometry, Mcs, Section},
};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum UnsafeChange {
    #[error(
        "pool {pool:?} has {} taken or resting, so {change}; add another pool instead",
        counted(in_use, "block")
    )]
    MovesBlocks { pool: String, in_use: u64, change: String },
    #[error(
        "pool {0:?} serves the namespaces that name no pool only while it is the sole one; \
         give it, or another, default: true"
    )]
    LosesDefault(String),
}

impl Ledger {
    /// Refuses any change that would give a block in use another meaning, or end the default pool by accident.
    pub fn check_change(&self, new: &Geometry) -> Result<(), UnsafeChange> {
        let in_use = self.in_use();
        for section in self.geometry().sections() {
            let Some(highest) = in_use.range(section.numbers()).next_back() else { continue };
            if let Some(change) = forbidden_change(self.geometry(), new, section, section.offset(highest)) {
                let in_use = in_use.range_cardinality(section.numbers());
                return Err(UnsafeChange::MovesBlocks { pool: section.pool.name.clone(), in_use, change });
            }
        }
        match self.geometry().choose(None) {
            Ok(sole) if !sole.pool.is_default && new.choose(None).is_err() => {
                Err(UnsafeChange::LosesDefault(sole.pool.name.clone()))
            }
            _ => Ok(()),
        }
    }

    pub fn reconfigure(&mut self, config: &Arc<Config>) -> Result<(), UnsafeChange> {
        self.check_change(&config.geometry)?;
        let before = std::mem::replace(&mut self.config, config.clone());
        let (old, new) = (&before.geometry, &config.geometry);
        if old == new {
            return Ok(());
        }
        let pending = self.pending.values_mut().map(|pending| &mut pending.blocks);
        for blocks in [&mut self.taken, &mut self.unconfirmed, &mut self.young, &mut self.old]
            .into_iter()
            .chain(pending)
        {
            *blocks = renumbered(blocks, old, new);
        }
        self.cursors.retain(|pool, _| {
            old.section(pool)
                .zip(new.section(pool))
                .is_some_and(|(old, new)| old.pool.uids.block(0) == new.pool.uids.block(0))
        });
        // A sweep under way counts in the old numbers.
        self.suspect.clear();
        self.epoch = None;
        Ok(())
    }
}

fn forbidden_change(old: &Geometry, new: &Geometry, section: Section<'_>, highest: u32) -> Option<String> {
    let was = section.pool;
    let Some(now) = new.section(&was.name).map(|section| section.pool) else {
        return Some("it cannot be removed or renamed".into());
    };
    let spell = |mcs: Option<&Mcs>| {
        mcs.map_or("null".into(), |mcs| format!("{} with labelsPerBlock {}", mcs.range, mcs.labels_per_block))
    };
    if was.uids.block(0) != now.uids.block(0) {
        Some(format!("its uidRange cannot change its start or block size, from {} to {}", was.uids, now.uids))
    } else if highest >= now.uids.blocks() {
        Some(format!("its uidRange cannot shrink to {}, which drops {}", now.uids, was.uids.block(highest)))
    } else if old.mcs() != new.mcs() {
        Some(format!("mcs cannot change from {} to {}", spell(old.mcs()), spell(new.mcs())))
    } else if old.mcs().is_some() && was.mcs_offset != now.mcs_offset {
        Some(format!("its mcsOffset cannot change from {} to {}", was.mcs_offset, now.mcs_offset))
    } else {
        None
    }
}

fn renumbered(blocks: &Blocks, old: &Geometry, new: &Geometry) -> Blocks {
    let pairs = old.sections().filter_map(|from| Some((from, new.section(&from.pool.name)?)));
    pairs
        .flat_map(|(from, to)| {
            let moved = blocks.range(from.numbers()).map(move |number| to.number(from.offset(number)));
            moved.filter(move |number| to.numbers().contains(number))
        })
        .collect()
}
