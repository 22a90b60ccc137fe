//! The configuration, in nsalloc's form and in OpenShift's.

mod document;
mod file;
mod openshift;
mod pods;
#[cfg(test)]
mod tests;

use std::time::Duration;

use document::Document;
pub use file::OnConflict;
use file::{ConfigFile, DEFAULT_QUARANTINE};
pub use pods::{IdKind, PodSettings};

use super::values::Geometry;

/// The ledger keeps the text, and must fit a ConfigMap.
const LONGEST_TEXT: usize = 64 * 1024;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    #[error("it is {0} bytes long, and the limit is {LONGEST_TEXT}")]
    TooLong(usize),
    #[error("{0}")]
    Syntax(String),
    #[error("line {line}: {subject}: {cause}")]
    Invalid { line: u64, subject: String, cause: String },
    #[error("line {line}: unknown key {key}; the nearest is {nearest}, among {known}")]
    UnknownKey { line: u64, key: String, nearest: String, known: String },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Config {
    /// As the user wrote it.
    pub text: String,
    pub geometry: Geometry,
    /// The pools that have no `firstOffset`, and so start at a random block.
    pub random_starts: Vec<String>,
    pub quarantine: Duration,
    pub on_conflict: OnConflict,
    pub pods: PodSettings,
    /// A warning for each key that a later one overrides.
    pub overridden_keys: Vec<String>,
}

impl Config {
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let (config, unknown_keys) = Self::parse_leniently(text)?;
        unknown_keys.into_iter().next().map_or(Ok(config), Err)
    }

    /// Returns unknown keys beside the configuration, for one that a later release has put in force.
    pub fn parse_leniently(text: &str) -> Result<(Self, Vec<ConfigError>), ConfigError> {
        if text.len() > LONGEST_TEXT {
            return Err(ConfigError::TooLong(text.len()));
        }
        let document = Document::parse(text)?;
        let config = read(&document, text);
        let mut unknown_keys = document.into_unknown_keys();
        match config {
            Ok(config) => Ok((config, unknown_keys)),
            Err(error) if unknown_keys.is_empty() => Err(error),
            // A misspelt key is the likely cause of whatever else is wrong.
            Err(error) => Err(error.after(&unknown_keys.swap_remove(0))),
        }
    }

    /// Nobody has asked for OpenShift's first block here, so the start is random.
    #[expect(clippy::expect_used, reason = "a constant, which the tests parse")]
    pub fn openshift_defaults() -> Self {
        let config = Self::parse("securityAllocator: {}\n").expect("the defaults are valid");
        Self { random_starts: vec![openshift::POOL.into()], ..config }
    }
}

impl ConfigError {
    fn after(self, unknown_key: &Self) -> Self {
        match self {
            Self::Invalid { line, subject, cause } => {
                Self::Invalid { line, subject, cause: format!("{cause} (also, {unknown_key})") }
            }
            other => other,
        }
    }
}

fn read(document: &Document, text: &str) -> Result<Config, ConfigError> {
    let (root, overridden_keys) = (&document.root(), document.warnings.clone());
    if let Some(geometry) = openshift::read(root)? {
        return Ok(Config {
            text: text.into(),
            geometry,
            random_starts: Vec::new(),
            quarantine: DEFAULT_QUARANTINE,
            on_conflict: OnConflict::default(),
            pods: PodSettings::default(),
            overridden_keys,
        });
    }
    let ConfigFile { mcs, pools, quarantine, on_conflict, pods, .. } = root.read()?;
    let random_starts =
        pools.iter().filter(|pool| pool.first_offset.is_none()).map(|pool| pool.name.clone()).collect();
    let geometry = Geometry::new(mcs.map(Into::into), pools.into_iter().map(Into::into).collect())
        .map_err(|cause| root.get("pools").as_ref().unwrap_or(root).error(cause))?;
    Ok(Config { text: text.into(), geometry, random_starts, quarantine, on_conflict, pods, overridden_keys })
}
