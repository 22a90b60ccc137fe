//! What one namespace should get.

use super::{
    holdings::{Holder, Holdings},
    own_group::check_for_isolate,
    problem::Problem,
};
use crate::model::values::{Block, Geometry, Key, Name, NoPool, PodMode, Values, Written};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    Nothing,
    /// Leave it alone, and say why.
    Report(Problem),
    Fill(Fill),
}

/// The keys to add to a namespace.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Fill {
    /// Those that follow from what it has or had.
    pub known: Written,
    /// The pool that must give a block for the rest.
    pub pool: Option<String>,
}

impl Fill {
    /// All that is added to `present`, once the pool has given `block`.
    pub fn additions(&self, present: &Written, block: Option<&Block>) -> Written {
        match block {
            Some(block) => self.known.or(&block.written).missing_from(present),
            None => self.known.missing_from(present),
        }
    }
}

pub fn decide(holder: &Holder, holdings: &Holdings, geometry: &Geometry) -> Decision {
    let namespace = &holder.namespace;
    let (_, malformed) = namespace.written.parse();
    if !malformed.is_empty() {
        return Decision::Report(Problem::Malformed(malformed));
    }
    if let Some(overlap) = holdings.conflict(holder, geometry) {
        return Decision::Report(Problem::Overlap(overlap));
    }
    let stripped = holder.stripped();
    if !stripped.is_empty() {
        return Decision::Fill(Fill { known: stripped, pool: None });
    }
    if !namespace.terminating && !is_complete(&namespace.written, geometry) {
        return match complete(holder, holdings, geometry) {
            Ok(fill) => Decision::Fill(fill),
            Err(no_pool) => Decision::Report(no_pool.into()),
        };
    }
    // Only now: it must get its values back, and the keys that it lacks, whatever a volume says.
    if let Some(overlap) = holdings.volume_conflicts(holder, geometry).next() {
        return Decision::Report(Problem::Overlap(overlap));
    }
    if let Err(bad_group) = namespace.named_group(&holder.values) {
        return Decision::Report(bad_group.into());
    }
    if let Err(no_group) = check_for_isolate(namespace, &holder.values, PodMode::Off, geometry) {
        return Decision::Report(no_group.into());
    }
    if let Some(Err(no_such_mode)) = &namespace.pods {
        return Decision::Report(no_such_mode.clone().into());
    }
    match holder.values.range {
        Some(range) if holder.values.includes_root() => Decision::Report(Problem::IncludesRoot(range)),
        _ => Decision::Nothing,
    }
}

pub fn is_complete(written: &Written, geometry: &Geometry) -> bool {
    Key::ALL
        .into_iter()
        .all(|key| written.get(key).is_some() || (key == Key::Level && geometry.mcs().is_none()))
}

/// The keys that `holder` lacks. A value follows from its block only if no other namespace has it.
pub fn complete(holder: &Holder, holdings: &Holdings, geometry: &Geometry) -> Result<Fill, NoPool> {
    let (namespace, values) = (&holder.namespace, &holder.values);
    let is_self = |name: &Name| *name == namespace.name;
    let own_block = match values.range {
        Some(range) => geometry.number_of(range).and_then(|number| geometry.block(number)).filter(|block| {
            block.level.iter().all(|level| holdings.is_level_free_for(&namespace.name, range, level))
        }),
        None => remains_of_block(values, geometry).filter(|block| {
            holdings.holders_of(block).all(is_self)
                && holdings.volumes().holders_of(block).all(|volume| *volume.tenant() == *namespace.name)
        }),
    };
    let known = match own_block {
        Some(block) => block.written,
        None => Written::new(None, values.range.map(|range| range.to_string()), None),
    };
    let known = known.missing_from(&namespace.written);
    let pool = if is_complete(&namespace.written.or(&known), geometry) {
        None
    } else {
        Some(geometry.choose(namespace.pool.as_deref())?.pool.name.clone())
    };
    Ok(Fill { known, pool })
}

/// The block whose range was stripped from a namespace, if all that is left points to the same one.
/// This undoes a partial strip that no running replica saw.
fn remains_of_block(values: &Values, geometry: &Geometry) -> Option<Block> {
    let by_level = values.level.as_ref().map(|level| geometry.number_with_level(level));
    let by_groups = values.groups.as_ref().map(|groups| match groups.ranges() {
        &[only] => geometry.number_of(only),
        _ => None,
    });
    match (by_level, by_groups) {
        (Some(number), None) | (None, Some(number)) => geometry.block(number?),
        (Some(number), Some(other)) if number == other => geometry.block(number?),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{
        config::Config,
        fixtures::{config, namespace, volume, written},
        values::Namespace,
    };

    const BLOCK_1: [&str; 3] = ["1000010000/10000", "1000010000/10000", "s0:c3,c2"];
    const BARE: [&str; 3] = ["", "", ""];

    /// Decides on the last of `history`.
    fn decided_under(config: &Config, history: &[Namespace]) -> Decision {
        let holdings: Holdings = history.iter().cloned().collect();
        decide(&holdings.get(&history.last().unwrap().name).unwrap(), &holdings, &config.geometry)
    }

    fn decided(history: &[Namespace]) -> Decision {
        decided_under(&Config::openshift_defaults(), history)
    }

    fn fill(known: [&str; 3], pool: Option<&str>) -> Decision {
        Decision::Fill(Fill { known: written(known), pool: pool.map(Into::into) })
    }

    fn report(decision: Decision) -> String {
        match decision {
            Decision::Report(problem) => problem.to_string(),
            other => panic!("expected a report, got {other:?}"),
        }
    }

    #[test]
    fn missing_keys_are_filled() {
        let pool = Some("default");
        for (has, expected) in [
            (BARE, fill(BARE, pool)),
            (BLOCK_1, Decision::Nothing),
            (["", "6000/1,1000090000/10000", ""], fill(BARE, pool)),
            (["", "", "s0:c900,c1,c0"], fill(BARE, pool)),
            (["", BLOCK_1[1], "s0:c1,c0"], fill(BARE, pool)),
            (["", BLOCK_1[1], BLOCK_1[2]], fill([BLOCK_1[0], "", ""], None)),
            (["1000010000-1000019999", "", ""], fill(["", BLOCK_1[1], BLOCK_1[2]], None)),
            (["1000010000/5000", "", ""], fill(["", "1000010000/5000", ""], pool)),
            (["1000/1000", "3000/1000", ""], fill(BARE, pool)),
        ] {
            assert_eq!(decided(&[namespace("a", has)]), expected, "{has:?}");
        }
    }

    #[test]
    fn a_level_that_another_namespace_has_is_not_derived() {
        let history = [namespace("other", ["7/1", "", "c2,c3"]), namespace("a", [BLOCK_1[0], "", ""])];
        assert_eq!(decided(&history), fill(["", BLOCK_1[1], ""], Some("default")));
    }

    #[test]
    fn a_level_on_another_tenants_volume_is_not_derived() {
        let geometry = Config::openshift_defaults().geometry;
        let mut holdings: Holdings = [namespace("a", [BLOCK_1[0], "", ""])].into_iter().collect();
        for (ranges, expected) in [
            ("7/1", fill(["", BLOCK_1[1], ""], Some("default"))),
            // The same tenant under a former name.
            (BLOCK_1[0], fill(["", BLOCK_1[1], BLOCK_1[2]], None)),
        ] {
            holdings.insert_volume(volume("data", "gone", ranges, BLOCK_1[2]));
            assert_eq!(decide(&holdings.get("a").unwrap(), &holdings, &geometry), expected);
        }
    }

    #[test]
    fn under_isolate_groups_that_others_may_have_too_are_reported() {
        let labelled = |mode: &str| Namespace {
            pods: Some(mode.parse()),
            ..namespace("a", [BLOCK_1[0], "6000/1", BLOCK_1[2]])
        };
        assert!(report(decided(&[labelled("isolate")])).contains("add 1000010000/10000 to its annotation"));
        assert_eq!(decided(&[labelled("enforce")]), Decision::Nothing);
    }

    #[test]
    fn stripped_values_return_as_they_were_spelt() {
        let old = ["1000010000-1000019999", " 5/1", "c3,c2"];
        assert_eq!(decided(&[namespace("a", old), namespace("a", BARE)]), fill(old, None));
    }

    #[test]
    fn removing_a_garbled_value_brings_back_the_last_good_one() {
        let history = [namespace("a", BLOCK_1), namespace("a", ["oops", "", ""]), namespace("a", BARE)];
        assert_eq!(decided(&history), fill(BLOCK_1, None));
    }

    #[test]
    fn a_namespace_created_again_is_new() {
        let again = Namespace { uid: "another".into(), ..namespace("a", BARE) };
        assert_eq!(decided(&[namespace("a", BLOCK_1), again]), fill(BARE, Some("default")));
    }

    #[test]
    fn a_terminating_namespace_gets_nothing_new() {
        assert_eq!(decided(&[Namespace { terminating: true, ..namespace("a", BARE) }]), Decision::Nothing);
    }

    #[test]
    fn overlaps_are_judged_by_interval() {
        let pair = |a, b| decided(&[namespace("a", a), namespace("b", b)]);
        let a = ["1000420000/10000", "1000420000/10000,6000/1", "s0:c2,c3"];
        assert!(
            report(pair(a, ["1000425000/10000", "", ""])).starts_with(r#"1000425000/10000 overlaps "a""#)
        );
        assert!(
            report(pair(a, ["5/1", "1000429999/1", ""])).starts_with("group range 1000429999/1 overlaps")
        );
        assert!(report(pair(a, ["5/1", "", "c3,c2"])).starts_with("level s0:c3,c2 overlaps"));
        assert_eq!(pair(a, ["1000430000/10000", "6000/1", "s0:c1,c0"]), Decision::Nothing);
    }

    #[test]
    fn a_named_group_is_an_overlap_with_any_namespace_that_has_it() {
        let person = |name, uid: &str, groups, own: Option<&str>| Namespace {
            group: own.map(Into::into),
            ..namespace(name, [&format!("{uid}/1"), groups, &format!("s0:c{uid}")])
        };
        let ann = person("ann", "417", "500/1,7000/1", Some("7000"));
        let (apart, meeting) =
            (person("bob", "418", "500/1,7001/1", Some("7001")), person("eve", "419", "6990/20", None));
        assert_eq!(decided(&[ann.clone(), apart]), Decision::Nothing);
        assert!(
            report(decided(&[ann.clone(), meeting.clone()]))
                .starts_with(r#"group range 6990/20 overlaps "ann""#)
        );
        assert!(report(decided(&[meeting, ann])).starts_with(r#"group range 7000/1 overlaps "eve""#));
        for wrong in ["7001", "0", "seven", ""] {
            assert!(
                report(decided(&[person("ann", "417", "0/1,7000/1", Some(wrong))]))
                    .contains("must be one of")
            );
        }
    }

    #[test]
    fn marking_either_side_as_shared_ends_a_conflict() {
        let shared = Namespace { shared: true, ..namespace("a", BLOCK_1) };
        assert_eq!(decided(&[shared.clone(), namespace("b", BLOCK_1)]), Decision::Nothing);
        assert_eq!(decided(&[namespace("b", BLOCK_1), shared]), Decision::Nothing);
    }

    #[test]
    fn without_a_default_pool_the_choices_are_named() {
        let config = config("mcs: null\npools: [{name: x, uidRange: 10-19/1}, {name: y, uidRange: 20-29/1}]");
        let labelled = |pool: &str| Namespace { pool: Some(pool.into()), ..namespace("a", BARE) };
        assert_eq!(decided_under(&config, &[labelled("y")]), fill(BARE, Some("y")));
        assert_eq!(
            report(decided_under(&config, &[labelled("z")])),
            r#"there is no pool "z"; set the label nsalloc.dev/pool to one of: x, y"#
        );
        assert!(report(decided_under(&config, &[namespace("a", BARE)])).ends_with("one of: x, y"));
    }
}
