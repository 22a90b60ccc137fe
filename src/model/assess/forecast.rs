//! What a configuration would do to a cluster's pools.

use std::sync::Arc;

use serde::Serialize;

use crate::model::{
    allocation::{Holdings, Ledger, UnsafeChange},
    config::Config,
    text::{counted, first_few},
    values::{Blocks, Geometry, Name, Section, Values, ranks, roomiest_mcs_offset},
};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolForecast {
    pub free: u64,
    /// The tenants whose IDs, or whose volumes' IDs, lie in blocks that the pool does not have today.
    pub newly_covered: Vec<Name>,
    /// How many blocks that could be picked are held only because somebody has their level.
    pub held_by_levels: u64,
    /// Under this one, none would be.
    pub clear_mcs_offset: Option<u64>,
    /// Its `mcsOffset` can no longer change.
    #[serde(skip)]
    is_in_use: bool,
}

/// One for each pool of `config`. There is no `ledger` before the install.
pub fn forecast(
    config: &Arc<Config>,
    ledger: Option<&Ledger>,
    holdings: &Holdings,
) -> Result<Vec<PoolForecast>, UnsafeChange> {
    let geometry = &config.geometry;
    let mut after = ledger.cloned().unwrap_or_else(|| Ledger::new(config.clone(), &Blocks::new()));
    after.reconfigure(config)?;
    let recorded = after.clone();
    let held = holdings.held(geometry);
    after.take(&held);

    let of_namespaces = holdings.iter().map(|holder| (holder.namespace.name, vec![holder.values]));
    let of_volumes = holdings.volumes().iter().map(|volume| (volume.tenant().into(), volume.values()));
    let tenants: Vec<(Name, Vec<Values>)> = of_namespaces.chain(of_volumes).collect();
    let by_ids = |values: &[Values]| {
        let ids: Vec<_> = values.iter().map(|values| Values { level: None, ..values.clone() }).collect();
        geometry.held_by(&ids)
    };
    let held_by_ids: Vec<(&Name, Blocks)> =
        tenants.iter().map(|(name, values)| (name, by_ids(values))).collect();
    let by_levels_alone = held_by_ids.iter().fold(held, |rest, (_, blocks)| rest - blocks);

    let forecasts = geometry.sections().map(|section| {
        let new_blocks = section.number(blocks_kept(section, ledger))..section.numbers().end;
        let covered =
            held_by_ids.iter().filter(|(_, blocks)| blocks.range_cardinality(new_blocks.clone()) > 0);
        let mut newly_covered: Vec<Name> = covered.map(|&(name, _)| name.clone()).collect();
        newly_covered.sort_unstable();
        newly_covered.dedup();

        let (usage, held_by_levels) =
            (recorded.usage(section), by_levels_alone.range_cardinality(section.pickable()));
        let is_in_use = usage.taken + usage.resting > 0;
        let all_values = tenants.iter().flat_map(|(_, values)| values);
        PoolForecast {
            free: after.usage(section).free,
            newly_covered,
            held_by_levels,
            clear_mcs_offset: if held_by_levels > 0 {
                clear_mcs_offset(section, is_in_use, all_values, geometry)
            } else {
                None
            },
            is_in_use,
        }
    });
    Ok(forecasts.collect())
}

/// How many of its blocks the pool has today as well.
fn blocks_kept(section: Section<'_>, ledger: Option<&Ledger>) -> u32 {
    let new = section.pool.uids;
    match ledger.and_then(|ledger| ledger.geometry().section(&section.pool.name)) {
        Some(old) if old.pool.uids.block(0) == new.block(0) => old.pool.uids.blocks().min(new.blocks()),
        _ => 0,
    }
}

/// For a pool that `is_in_use`, it is the offset of another of the same size.
fn clear_mcs_offset<'a>(
    section: Section<'_>,
    is_in_use: bool,
    held: impl Iterator<Item = &'a Values>,
    geometry: &Geometry,
) -> Option<u64> {
    let mcs = geometry.mcs()?;
    let staying = geometry.sections().filter(|other| is_in_use || other.pool != section.pool);
    let of_holders =
        held.filter_map(|values| mcs.range.rank(values.level.as_ref()?)).map(|rank| rank..rank + 1);
    roomiest_mcs_offset(
        section.pool,
        staying.map(|other| ranks(other.pool, mcs)).chain(of_holders).collect(),
        mcs,
    )
}

impl PoolForecast {
    /// What whoever makes the change should know of `pool`.
    pub fn warnings(&self, pool: &str) -> Vec<String> {
        let mut warnings = Vec::new();
        if !self.newly_covered.is_empty() {
            warnings.push(format!(
                "pool {pool:?} would newly cover the IDs of {}, and cannot be shrunk past them again: {}",
                counted(self.newly_covered.len(), "namespace"),
                first_few(&self.newly_covered)
            ));
        }
        if self.held_by_levels > 0 {
            let way_out = match self.clear_mcs_offset {
                Some(offset) if self.is_in_use => format!("a new pool with mcsOffset {offset} avoids them"),
                Some(offset) => format!("mcsOffset {offset} avoids them"),
                None if self.is_in_use => "it is in use, so its mcsOffset cannot change".into(),
                None => "no mcsOffset has room to avoid them, unless the pool has fewer blocks".into(),
            };
            warnings.push(format!(
                "levels alone hold {} of pool {pool:?}, for tenants whose IDs lie elsewhere; {way_out}",
                counted(self.held_by_levels, "block")
            ));
        }
        warnings
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::{config, namespace, volume};

    /// Three tenants with the first values of OpenShift's defaults. Of the last, only a volume is left.
    fn migrated() -> Holdings {
        let mut holdings: Holdings = [
            namespace("a", ["1000000000/10000", "", "s0:c1,c0"]),
            namespace("b", ["1000010000/10000", "", "s0:c3,c2"]),
        ]
        .into_iter()
        .collect();
        holdings.insert_volume(volume("data", "gone", "1000020000/10000", "s0:c5,c0"));
        holdings
    }

    fn of_pool(pool: &str, ledger: Option<&Ledger>) -> PoolForecast {
        let config = config(&format!("pools: [{{name: p, {pool}}}]")).into();
        forecast(&config, ledger, &migrated()).unwrap().remove(0)
    }

    #[test]
    fn blocks_that_levels_alone_hold_are_counted_and_the_suggested_offset_avoids_them() {
        let crowded = of_pool("uidRange: 600000000-600099999/10000", None);
        assert_eq!((crowded.free, crowded.held_by_levels, crowded.newly_covered.len()), (7, 3, 0));
        let offset = crowded.clear_mcs_offset.unwrap();
        assert!(crowded.warnings("p")[0].ends_with(&format!("; mcsOffset {offset} avoids them")));
        let clear = of_pool(&format!("uidRange: 600000000-600099999/10000, mcsOffset: {offset}"), None);
        assert_eq!(clear, PoolForecast { free: 10, ..PoolForecast::default() });
    }

    #[test]
    fn only_tenants_in_the_blocks_that_a_pool_gains_are_newly_covered() {
        let pool = |end: u32| format!("uidRange: 999990000-{end}/10000, mcsOffset: 1000");
        let ledger = Ledger::new(
            config(&format!("pools: [{{name: p, {}}}]", pool(1_000_009_999))).into(),
            &Blocks::from([1]),
        );
        assert_eq!(of_pool(&pool(1_000_009_999), Some(&ledger)).warnings("p"), [] as [String; 0]);
        let wider = of_pool(&pool(1_000_099_999), Some(&ledger));
        assert_eq!((wider.free, wider.newly_covered), (8, vec!["b".into(), "gone".into()]));
        assert_eq!(of_pool(&pool(1_000_099_999), None).newly_covered.len(), 3);
    }
}
