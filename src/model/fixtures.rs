//! Small builders for the model's tests.

use proptest::test_runner::{Config as ProptestConfig, RngSeed};

use super::{
    config::Config,
    values::{Namespace, Values, Written},
    volumes::{Phase, Volume, VolumeMark},
};

pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 1000,
        failure_persistence: None,
        ..Default::default()
    }
}

/// Range, groups and level; an empty string leaves the key out.
pub fn written(texts: [&str; 3]) -> Written {
    Written::from_fn(|key| Some(texts[key as usize]).filter(|text| !text.is_empty()))
}

pub fn values(texts: [&str; 3]) -> Values {
    let (values, malformed) = written(texts).parse();
    assert_eq!(malformed, []);
    values
}

pub fn namespace(name: &str, texts: [&str; 3]) -> Namespace {
    Namespace { name: name.into(), uid: name.into(), written: written(texts), ..Namespace::default() }
}

pub fn config(text: &str) -> Config {
    Config::parse(text).unwrap()
}

/// Bound in `tenant`, and marked with its name.
pub fn volume(name: &str, tenant: &str, ranges: &str, levels: &str) -> Volume {
    let mark = VolumeMark { namespace: tenant.into(), ranges: ranges.into(), levels: levels.into() };
    Volume { name: name.into(), phase: Phase::Bound, namespace: tenant.into(), mark, ..Volume::default() }
}
