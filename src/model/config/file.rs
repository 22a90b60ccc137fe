//! nsalloc's form of the configuration. The reader and `config/schema.json` are both derived from these types, so
//! their doc comments are what an editor shows.

use std::{num::NonZeroU32, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{
    PodSettings,
    document::{from_text, whole_number},
};
use crate::model::values::{Mcs, McsRange, Pool, UidRange};

pub const DEFAULT_UID_RANGE: &str = "1000000000-1999999999/10000";
const DEFAULT_MCS_RANGE: &str = "s0:/2";
const DEFAULT_LABELS_PER_BLOCK: NonZeroU32 = NonZeroU32::new(5).unwrap();
pub const DEFAULT_QUARANTINE: Duration = Duration::from_hours(24);
const LONGEST_QUARANTINE: Duration = Duration::from_hours(24 * 3650);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "nsalloc's config.yaml", deny_unknown_fields)]
pub struct ConfigFile {
    #[serde(default, rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(default, rename = "kind")]
    _kind: ConfigKind,
    /// SELinux levels. With null, namespaces get none.
    #[serde(default = "default_levels")]
    pub mcs: Option<Levels>,
    #[schemars(length(min = 1))]
    pub pools: Vec<ListedPool>,
    /// How long a released block rests.
    #[serde(default = "default_quarantine", deserialize_with = "quarantine")]
    #[schemars(with = "String", extend("default" = "24h"))]
    pub quarantine: Duration,
    #[serde(default)]
    pub on_conflict: OnConflict,
    #[serde(default)]
    pub pods: PodSettings,
}

#[derive(Default, Deserialize, JsonSchema)]
enum ApiVersion {
    #[default]
    #[serde(rename = "nsalloc.dev/v1")]
    V1,
}

#[derive(Default, Deserialize, JsonSchema)]
enum ConfigKind {
    #[default]
    Config,
}

/// What admission does with a claim that overlaps another namespace.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnConflict {
    #[default]
    Refuse,
    Warn,
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Levels {
    #[serde(deserialize_with = "mcs_range")]
    #[schemars(with = "String", extend("default" = DEFAULT_MCS_RANGE))]
    range: McsRange,
    #[serde(deserialize_with = "labels_per_block")]
    labels_per_block: NonZeroU32,
}

impl Default for Levels {
    #[expect(clippy::expect_used, reason = "a constant, which the tests parse")]
    fn default() -> Self {
        let range = DEFAULT_MCS_RANGE.parse().expect("the default is valid");
        Self { range, labels_per_block: DEFAULT_LABELS_PER_BLOCK }
    }
}

impl From<Levels> for Mcs {
    fn from(Levels { range, labels_per_block }: Levels) -> Self {
        Self { range, labels_per_block }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct ListedPool {
    #[serde(deserialize_with = "label_value")]
    #[schemars(example = &"default")]
    pub name: String,
    /// FIRST-LAST/SIZE OF A BLOCK
    #[serde(deserialize_with = "uid_range")]
    #[schemars(with = "String", example = DEFAULT_UID_RANGE)]
    uid_range: UidRange,
    /// For namespaces that name no pool.
    #[serde(default)]
    default: bool,
    /// Keeps its holders and takes restores, and gives no new block.
    #[serde(default)]
    closed: bool,
    /// Picking starts at this block, and never goes below it. Without it, picking starts at a random block.
    #[schemars(example = 0)]
    pub first_offset: Option<u32>,
    /// Where this pool's levels start.
    #[serde(default)]
    mcs_offset: u64,
}

impl From<ListedPool> for Pool {
    fn from(ListedPool { name, uid_range, default, closed, first_offset, mcs_offset }: ListedPool) -> Self {
        Self {
            name,
            uids: uid_range,
            is_default: default,
            is_closed: closed,
            first_offset: first_offset.unwrap_or(0),
            mcs_offset,
        }
    }
}

#[expect(clippy::unnecessary_wraps, reason = "serde wants the field's type")]
fn default_levels() -> Option<Levels> {
    Some(Levels::default())
}

fn default_quarantine() -> Duration {
    DEFAULT_QUARANTINE
}

fn uid_range<'de, D: Deserializer<'de>>(value: D) -> Result<UidRange, D::Error> {
    from_text(value, str::parse)
}

fn mcs_range<'de, D: Deserializer<'de>>(value: D) -> Result<McsRange, D::Error> {
    from_text(value, str::parse)
}

fn labels_per_block<'de, D: Deserializer<'de>>(value: D) -> Result<NonZeroU32, D::Error> {
    from_text(value, |text| whole_number(text, 1))
}

/// Namespaces name their pool in a label.
fn label_value<'de, D: Deserializer<'de>>(value: D) -> Result<String, D::Error> {
    from_text(value, |text| {
        let alphanumeric = |character: char| character.is_ascii_alphanumeric();
        let is_label_value = text.len() <= 63
            && text.starts_with(alphanumeric)
            && text.ends_with(alphanumeric)
            && text.chars().all(|character| alphanumeric(character) || "-_.".contains(character));
        if !is_label_value {
            return Err(
                "expected a label value: up to 63 letters and digits, with '-', '_' or '.' between them",
            );
        }
        Ok(text.to_owned())
    })
}

fn quarantine<'de, D: Deserializer<'de>>(value: D) -> Result<Duration, D::Error> {
    from_text(value, |text| {
        let duration =
            humantime::parse_duration(text).ok().filter(|&duration| duration <= LONGEST_QUARANTINE);
        duration.ok_or("expected a duration with its unit, such as 30m, 24h or 7d, of at most 3650d")
    })
}
