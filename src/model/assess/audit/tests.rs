use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;
use crate::model::{
    allocation::Holdings,
    config::Config,
    fixtures::{config, namespace, seeded},
};

const BLOCK_1: [&str; 3] = ["1000010000/10000", "1000010000/10000", "s0:c3,c2"];
const BLOCK_2: [&str; 3] = ["1000020000/10000", "1000020000/10000", "s0:c5,c0"];

fn sources(all: Vec<Vec<Namespace>>) -> Vec<Source> {
    all.into_iter().map(|namespaces| Source { name: "dump".into(), namespaces }).collect()
}

fn found(all: Vec<Vec<Namespace>>) -> Vec<(&'static str, String)> {
    let findings = audit(&sources(all), None, &Config::openshift_defaults().geometry);
    findings.iter().map(|finding| (finding.id, joined(&finding.namespaces, " "))).collect()
}

#[test]
fn each_kind_is_found_with_its_namespaces() {
    let namespaces = vec![
        namespace("bare", ["", "", ""]),
        namespace("a", BLOCK_1),
        namespace("copy", BLOCK_1),
        namespace("b", BLOCK_2),
        Namespace { shared: true, ..namespace("meant", BLOCK_2) },
        namespace("wide", ["5000/1", "6000/1", "s0:c0,c5,c9"]),
        Namespace { pods: Some("enforce".parse()), ..namespace("root", ["0/10", "6000/1", "s0"]) },
        namespace("typo", ["1000", "", ""]),
    ];
    let expected = [
        ("overlap", "a copy"),
        ("dominance", "wide b"),
        ("no-own-group", "wide"),
        ("malformed", "typo"),
        ("root", "root"),
        ("no-categories", "root"),
        ("missing", "bare"),
        ("outside-pools", "wide"),
    ];
    assert_eq!(found(vec![namespaces]), expected.map(|(kind, names)| (kind, names.to_owned())));
}

#[test]
fn a_backup_collides_with_others_but_not_with_itself() {
    let live = || vec![namespace("a", BLOCK_1)];
    assert_eq!(found(vec![live(), live()]), []);
    assert_eq!(found(vec![live(), vec![namespace("a", BLOCK_2)]]), [("differs", "a a".into())]);
    assert_eq!(found(vec![live(), vec![namespace("b", BLOCK_1)]]), [("overlap", "a b".into())]);

    let both = sources(vec![live(), vec![namespace("b", BLOCK_2)]]);
    let offsets = safe_offsets(&both, &Config::openshift_defaults().geometry);
    assert_eq!(offsets, [SafeOffset { pool: "default".into(), first_offset: Some(3) }]);
}

#[test]
fn each_namespace_that_is_dominated_is_named() {
    let narrow =
        (0..30).map(|category| namespace(&format!("n{category}"), ["", "", &format!("s0:c{category}")]));
    let wide = ["s0:c0.c40", "s0:c0.c41"].map(|level| namespace(level, ["", "", level]));
    let found = found(vec![narrow.chain(wide).collect()]);
    let counts = found.iter().filter(|(id, _)| *id == "dominance").map(|(_, names)| names.split(' ').count());
    // The second names itself and ten, the first among them.
    assert_eq!(counts.collect::<Vec<_>>(), [31, 11]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_audit_and_the_controller_find_the_same_conflicts(
        rows in prop::collection::vec((1..200_u32, 1..20_u32, 1..200_u32, 0..40_u16, prop::bool::weighted(0.2), prop::bool::weighted(0.3)), 0..12),
    ) {
        let geometry = config("pools: [{name: p, uidRange: 50-149/10}]").geometry;
        let namespaces = rows.iter().enumerate().map(|(index, &(start, size, group, category, shared, is_named))| {
            let texts = [format!("{start}/{size}"), format!("{group}/{size}"), format!("s0:c{category}")];
            let group = is_named.then(|| group.to_string().into());
            Namespace { group, shared, ..namespace(&index.to_string(), texts.each_ref().map(String::as_str)) }
        });
        let holdings: Holdings = namespaces.clone().collect();
        let in_conflict = holdings.iter().filter(|holder| holdings.conflict(holder, &geometry).is_some());
        let findings = audit(&sources(vec![namespaces.collect()]), None, &geometry);
        let overlapping = findings.iter().filter(|finding| finding.id == "overlap").flat_map(|finding| &finding.namespaces);
        prop_assert_eq!(
            overlapping.cloned().collect::<BTreeSet<_>>(),
            in_conflict.map(|holder| holder.namespace.name).collect::<BTreeSet<_>>()
        );
    }
}
