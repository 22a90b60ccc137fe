//! The configuration, in nsalloc's form and in OpenShift's.

mod document;
mod pods;
#[cfg(test)]
mod tests;

use std::{num::NonZeroU32, time::Duration};

use document::{Document, Field};
pub use pods::{IdKind, PodSettings};

use super::{
    geometry::Geometry,
    mcs::Mcs,
    pool::{Pool, UidRange},
};

/// The ledger keeps the text, and must fit a ConfigMap.
const LONGEST_TEXT: usize = 64 * 1024;
const LONGEST_QUARANTINE: Duration = Duration::from_hours(24 * 3650);

const DEFAULT_UID_RANGE: &str = "1000000000-1999999999/10000";
const DEFAULT_MCS_RANGE: &str = "s0:/2";
const DEFAULT_LABELS_PER_BLOCK: NonZeroU32 = NonZeroU32::new(5).unwrap();
const DEFAULT_QUARANTINE: Duration = Duration::from_hours(24);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    #[error("it is {0} bytes long, and the limit is {LONGEST_TEXT}")]
    TooLong(usize),
    #[error("it is not valid YAML: {0}")]
    Syntax(String),
    #[error("line {line}: {subject}: {cause}")]
    Invalid { line: u64, subject: String, cause: String },
    #[error("line {line}: unknown key {key}; the keys here are {known}")]
    UnknownKey { line: u64, key: String, known: String },
}

/// What admission does with a claim that overlaps another namespace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnConflict {
    Refuse,
    Warn,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Config {
    /// As the user wrote it.
    pub text: String,
    pub geometry: Geometry,
    pub quarantine: Duration,
    pub on_conflict: OnConflict,
    pub pods: PodSettings,
}

impl Config {
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let (config, unknown_keys) = Self::parse_leniently(text)?;
        unknown_keys.into_iter().next().map_or(Ok(config), Err)
    }

    /// Returns unknown keys beside the configuration: a later release may know them.
    pub fn parse_leniently(text: &str) -> Result<(Self, Vec<ConfigError>), ConfigError> {
        if text.len() > LONGEST_TEXT {
            return Err(ConfigError::TooLong(text.len()));
        }
        let document = Document::parse(text)?;
        let config = read(&document.root(), text);
        let mut unknown_keys = document.into_unknown_keys();
        match config {
            Ok(config) => Ok((config, unknown_keys)),
            Err(error) if unknown_keys.is_empty() => Err(error),
            // A misspelt key is the likely cause of whatever else is wrong.
            Err(error) => Err(error.after(&unknown_keys.swap_remove(0))),
        }
    }

    #[expect(clippy::expect_used, reason = "a constant, which the tests parse")]
    pub fn openshift_defaults() -> Self {
        Self::parse("securityAllocator: {}\n").expect("the defaults are valid")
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

fn read(root: &Field<'_>, text: &str) -> Result<Config, ConfigError> {
    let kinds = [("Config", false), ("OpenShiftControllerManagerConfig", true)];
    let is_whole_openshift = root.read_or("kind", false, |kind| kind.one_of(&kinds))?;
    let allocator = root.get("securityAllocator");
    if is_whole_openshift || allocator.is_some() {
        if !is_whole_openshift {
            root.expect_keys(&["securityAllocator"])?;
        }
        let geometry = read_openshift(root, allocator.filter(|field| !field.is_null()).as_ref())?;
        return Ok(Config {
            text: text.into(),
            geometry,
            quarantine: DEFAULT_QUARANTINE,
            on_conflict: OnConflict::Refuse,
            pods: PodSettings::default(),
        });
    }

    root.expect_keys(&["apiVersion", "kind", "mcs", "pools", "quarantine", "onConflict", "pods"])?;
    root.read_or("apiVersion", (), |version| version.one_of(&[("nsalloc.dev/v1", ())]))?;
    let mcs = match root.get("mcs") {
        Some(mcs) if mcs.is_null() => None,
        Some(mcs) => {
            mcs.expect_keys(&["range", "labelsPerBlock"])?;
            Some(read_mcs(root, mcs.get("range"), mcs.get("labelsPerBlock"))?)
        }
        None => Some(read_mcs(root, None, None)?),
    };
    let pools = root.require("pools")?;
    let listed = pools.items()?.iter().map(read_pool).collect::<Result<_, _>>()?;
    let on_conflict = [("refuse", OnConflict::Refuse), ("warn", OnConflict::Warn)];
    Ok(Config {
        text: text.into(),
        geometry: Geometry::new(mcs, listed).map_err(|cause| pools.error(cause))?,
        quarantine: root.read_or("quarantine", DEFAULT_QUARANTINE, read_quarantine)?,
        on_conflict: root.read_or("onConflict", OnConflict::Refuse, |field| field.one_of(&on_conflict))?,
        pods: root.read_or("pods", PodSettings::default(), pods::read)?,
    })
}

fn read_openshift(root: &Field<'_>, allocator: Option<&Field<'_>>) -> Result<Geometry, ConfigError> {
    if let Some(allocator) = allocator {
        allocator.expect_keys(&["uidAllocatorRange", "mcsAllocatorRange", "mcsLabelsPerProject"])?;
    }
    // OpenShift writes an empty string or a zero for "use the default".
    let given =
        |key| allocator?.get(key).filter(|field| !field.is_null() && !matches!(field.text(), Ok("" | "0")));
    let uids: UidRange = parse_or(root, given("uidAllocatorRange"), DEFAULT_UID_RANGE)?;
    let mcs = read_mcs(root, given("mcsAllocatorRange"), given("mcsLabelsPerProject"))?;
    let pool = Pool { name: "default".into(), uids, is_default: true, first_offset: 0, mcs_offset: 0 };
    Geometry::new(Some(mcs), vec![pool]).map_err(|cause| allocator.unwrap_or(root).error(cause))
}

fn parse_or<T>(root: &Field<'_>, field: Option<Field<'_>>, default: &str) -> Result<T, ConfigError>
where
    T: std::str::FromStr<Err: std::fmt::Display>,
{
    field.map_or_else(|| default.parse().map_err(|cause| root.error(cause)), |field| field.parse())
}

fn read_mcs(
    root: &Field<'_>,
    range: Option<Field<'_>>,
    labels: Option<Field<'_>>,
) -> Result<Mcs, ConfigError> {
    Ok(Mcs {
        range: parse_or(root, range, DEFAULT_MCS_RANGE)?,
        labels_per_block: labels.map_or(Ok(DEFAULT_LABELS_PER_BLOCK), |labels| labels.number(1))?,
    })
}

fn read_pool(pool: &Field<'_>) -> Result<Pool, ConfigError> {
    pool.expect_keys(&["name", "uidRange", "default", "firstOffset", "mcsOffset"])?;
    Ok(Pool {
        name: read_label_value(&pool.require("name")?)?,
        uids: pool.require("uidRange")?.parse()?,
        is_default: pool.read_or("default", false, Field::flag)?,
        first_offset: pool.read_or("firstOffset", 0, |field| field.number(0))?,
        mcs_offset: pool.read_or("mcsOffset", 0, |field| field.number(0))?,
    })
}

/// Namespaces name their pool in a label.
fn read_label_value(field: &Field<'_>) -> Result<String, ConfigError> {
    let text = field.text()?;
    let alphanumeric = |character: char| character.is_ascii_alphanumeric();
    let is_label_value = text.len() <= 63
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|character| alphanumeric(character) || "-_.".contains(character));
    let rule = "expected a label value: up to 63 letters and digits, with '-', '_' or '.' between them";
    if !is_label_value {
        return Err(field.error(rule));
    }
    Ok(text.to_owned())
}

fn read_quarantine(field: &Field<'_>) -> Result<Duration, ConfigError> {
    humantime::parse_duration(field.text()?)
        .ok()
        .filter(|&duration| duration <= LONGEST_QUARANTINE)
        .ok_or_else(|| {
            field.error("expected a duration with its unit, such as 30m, 24h or 7d, of at most 3650d")
        })
}
