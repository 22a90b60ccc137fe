use std::{fs, path::Path};

use proptest::prelude::*;

use super::*;
use crate::model::fixtures::values;
use crate::model::fixtures::{config, seeded};

const CLEAN: &str = "\
apiVersion: nsalloc.dev/v1
kind: Config
mcs:
  range: s0:/2
  labelsPerBlock: 5
pools:
  - name: default
    uidRange: 1000000000-1999999999/10000
    default: true
quarantine: 24h
onConflict: refuse
";

fn meaning(text: &str) -> Config {
    Config { text: String::new(), random_starts: Vec::new(), ..config(text) }
}

#[test]
fn a_file_as_people_type_it_means_the_same_as_the_clean_one() {
    for text in [
        CLEAN.replace('\n', "\r\n"),
        format!("\u{feff}{CLEAN}"),
        format!("---\n{CLEAN}"),
        format!("# ours\n{}", CLEAN.replace('\n', "  # note\n")),
        CLEAN.replace(": 5", ": \"5\"").replace("true", "'true'"),
        CLEAN.replace("1000000000-1999999999/10000", "1_000_000_000-1_999_999_999/10_000"),
        CLEAN.replace("1000000000-1999999999/10000", "' 1000000000 - 1999999999 / 10000 '"),
        r#"{"pools": [{"name": "default", "uidRange": "1000000000-1999999999/10000", "default": true}]}"#
            .into(),
    ] {
        assert_eq!(meaning(&text), meaning(CLEAN), "{text}");
    }
}

#[test]
fn openshifts_form_means_one_pool_named_default() {
    let allocator = "securityAllocator: {uidAllocatorRange: 1000000000-1999999999/10000, \
                     mcsAllocatorRange: 's0:/2', mcsLabelsPerProject: 5}";
    let whole = "apiVersion: openshiftcontrolplane.config.openshift.io/v1\n\
                 kind: OpenShiftControllerManagerConfig\nleaderElection: {name: x}\n";
    let zeroes = "securityAllocator: {uidAllocatorRange: '', mcsAllocatorRange: '', mcsLabelsPerProject: 0}";
    for text in [allocator, &format!("{whole}{allocator}"), whole, zeroes, &Config::openshift_defaults().text]
    {
        assert_eq!(meaning(text), meaning(CLEAN), "{text}");
    }
}

#[test]
fn a_pool_that_hands_out_common_ids_gets_a_warning() {
    let warnings = |low: &str| {
        let pools = format!(
            "pools: [{{name: low, {low}}}, {{name: p, uidRange: 200000-299999/1000, mcsOffset: 9000, default: true}}]"
        );
        config(&pools).warnings().join("")
    };
    assert!(
        warnings("uidRange: 1000-99999/1000").contains("hands out IDs from 1000, and images and people use")
    );
    for low in [
        "uidRange: 65536-99999/1000",
        "uidRange: 1000-99999/1000, firstOffset: 65",
        "uidRange: 1000-99999/1000, closed: true",
    ] {
        assert_eq!(warnings(low), "", "{low}");
    }
}

#[test]
fn an_error_names_the_key_the_value_and_the_line() {
    let second = |pool: &str| CLEAN.replace("quarantine", &format!("  - {{{pool}}}\nquarantine"));
    for (text, expected) in [
        (
            CLEAN.replace("quarantine", "quarantene"),
            r#"line 10: unknown key "quarantene"; the nearest is quarantine,"#,
        ),
        (CLEAN.replace("uidRange", "uidrange"), r#"line 8: unknown key "pools[0].uidrange""#),
        (CLEAN.replace("/10000", ""), r#"line 8: pools[0].uidRange "1000000000-1999999999": expected START"#),
        (CLEAN.replace(": 5", ": 0"), r#"line 5: mcs.labelsPerBlock "0": expected a whole number from 1"#),
        (CLEAN.replace("24h", "24"), r#"line 10: quarantine "24": expected a duration"#),
        (CLEAN.replace("refuse", "deny"), r#"line 11: onConflict "deny": expected refuse or warn"#),
        (CLEAN.replace("/v1", "/v2"), r#"line 1: apiVersion "nsalloc.dev/v2": expected nsalloc.dev/v1"#),
        (CLEAN.replace("name: default", "name: a b"), r#"pools[0].name "a b": expected a label value"#),
        (CLEAN.replace(": 5", ": 6"), "needs 599995 levels, but mcs.range s0:/2,1024 has 523776"),
        (CLEAN.replace("/10000", "/100"), "make 10000000 blocks, and the limit is 1048576"),
        (CLEAN.replace("default: true", "firstOffset: 100000"), "firstOffset 100000 of \"default\" is past"),
        (second("name: b, uidRange: 1-9/1"), "overlap those of \"default\"; use mcsOffset 511865"),
        (
            second("name: b, uidRange: 1999999999-2000000000/1"),
            "uidRange 1999999999-2000000000/1 of \"b\" overlaps",
        ),
        (second("name: b, uidRange: 1-9/1, default: true"), "both have default: true"),
        (CLEAN.replace("default: true", "closed: true"), "every pool is closed"),
        (CLEAN.replace("true", "true\n    closed: true"), "is closed, and so cannot have default: true"),
        (second("name: default, uidRange: 1-9/1"), "two pools have the name \"default\""),
        (format!("{CLEAN}securityAllocator: {{}}\n"), "unknown key"),
        (format!("{CLEAN}pods: {{exemptions: [{{image: a}}]}}"), "the key uids is missing"),
        (
            format!("{CLEAN}pods: {{exemptions: [{{image: a, gids: [1], namespaces: []}}]}}"),
            "leave the key out",
        ),
        (
            format!("{CLEAN}pods: {{exemptions: [{{image: a, gids: [1], namespaces: ['a-*']}}]}}"),
            "without wildcards",
        ),
        ("pools: []".into(), "at least one pool"),
        ("pools: [".into(), "not valid YAML"),
        (String::new(), "the configuration: expected a map"),
        ("#".repeat(70_000), "70000 bytes long"),
    ] {
        let error = Config::parse(&text).unwrap_err().to_string();
        assert!(error.contains(expected), "expected {expected:?} in {error:?}");
    }
}

#[test]
fn each_example_has_the_first_block_that_it_describes() {
    let examples = [
        ("low-uids.yaml", None, 1997, "100000/1000, s0:c1,c0"),
        ("openshift-defaults.yaml", None, 100_000, "1000000000/10000, s0:c1,c0"),
        ("ranges-of-your-own.yaml", None, 2000, "600000000/10000, s0:c1000,c500"),
        ("room-for-backups.yaml", None, 100_000, "1500000000/10000, s0:c707,c429"),
        ("several-pools.yaml", None, 100_000, "1000000000/10000, s0:c1,c0"),
        ("several-pools.yaml", Some("ci"), 2000, "2000000000/10000, s0:c1000,c500"),
        ("several-pools.yaml", Some("low"), 1997, "100000/1000, s0:c1010,c455"),
    ];
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("config");
    for (file, label, blocks, first) in examples {
        let Config { geometry, .. } = config(&fs::read_to_string(folder.join(file)).unwrap());
        let section = geometry.choose(label).unwrap();
        let block = section.block(section.number(section.pool.first_offset));
        assert_eq!(section.pool.uids.blocks(), blocks, "{file}");
        assert_eq!(block.written.values().to_string(), first, "{file}");
    }
    for entry in fs::read_dir(folder).unwrap() {
        let name = entry.unwrap().file_name();
        let has_row = examples.iter().any(|&(file, ..)| name == file);
        assert!(has_row || name == "schema.json", "config/{} has no row", name.display());
    }
}

#[test]
fn the_schema_is_derived_from_the_reader() {
    let settings =
        schemars::generate::SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let derived =
        format!("{:#}\n", settings.into_generator().into_root_schema_for::<ConfigFile>().to_value());
    let file = testbed::repository::path("config/schema.json");
    if std::env::var_os("WRITE_SCHEMA").is_some() {
        fs::write(&file, &derived).unwrap();
    }
    assert!(
        fs::read_to_string(file).unwrap() == derived,
        "config/schema.json is outdated; run `make schema`"
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_file_is_refused_in_one_line_or_gives_usable_pools(at in 0..CLEAN.len(), cut in 0..4_usize, typed in "(?s).{0,2}") {
        let text = format!("{}{typed}{}", &CLEAN[..at], CLEAN.get(at + cut..).unwrap_or_default());
        match Config::parse(&text) {
            Ok(Config { geometry, .. }) => {
                let last = geometry.block_count() - 1;
                let values = geometry.block(last).unwrap().written.values();
                prop_assert_eq!(geometry.held_by([&values]).iter().collect::<Vec<_>>(), [last]);
            }
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
        }
    }
}

#[test]
fn a_namespace_holds_every_block_that_its_values_touch() {
    let geometry = Config::openshift_defaults().geometry;
    for (written, offsets) in [
        (["1000425000/10000", "", ""], vec![42, 43]),
        (["1000010000-1000019999", "", "c3,c2"], vec![1]),
        (["", "6000/1,1000090000/10000", ""], vec![9]),
        (["1000/1000", "3000/1000", "s0:c8,c7"], vec![7]),
        (["999999999/2", "", "s0:c2,c0"], vec![0]),
    ] {
        let held: Vec<u32> = geometry.held_by([&values(written)]).iter().collect();
        assert_eq!(held, offsets, "{written:?}");
    }
}
