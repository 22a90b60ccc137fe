//! OpenShift's form of the configuration: its controller manager's whole file, or only the part about IDs.

use std::{fmt::Display, num::NonZeroU32, str::FromStr};

use serde::{Deserialize, Deserializer, de::Error};

use super::{
    ConfigError,
    document::{Setting, whole_number},
    file::{DEFAULT_UID_RANGE, Levels},
};
use crate::model::values::{Geometry, Mcs, McsRange, Pool, UidRange};

const ALLOCATOR: &str = "securityAllocator";
pub const POOL: &str = "default";

#[derive(PartialEq, Deserialize)]
enum FileKind {
    Config,
    OpenShiftControllerManagerConfig,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SecurityAllocator {
    #[serde(rename = "uidAllocatorRange", deserialize_with = "unless_default")]
    uids: Option<UidRange>,
    #[serde(rename = "mcsAllocatorRange", deserialize_with = "unless_default")]
    levels: Option<McsRange>,
    #[serde(rename = "mcsLabelsPerProject")]
    labels: Option<LabelsPerProject>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct LabelsPerProject(Option<NonZeroU32>);

impl TryFrom<String> for LabelsPerProject {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if means_default(&text) {
            Ok(Self(None))
        } else {
            whole_number(&text, 1).map(|count| Self(Some(count)))
        }
    }
}

/// OpenShift writes an empty string or a zero for "use the default".
fn means_default(text: &str) -> bool {
    matches!(text, "" | "0")
}

fn unless_default<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    value: D,
) -> Result<Option<T>, D::Error> {
    let text = Option::<String>::deserialize(value)?.filter(|text| !means_default(text));
    text.map(|text| text.parse().map_err(D::Error::custom)).transpose()
}

/// Nothing if the document is in nsalloc's form.
pub fn read(root: &Setting<'_>) -> Result<Option<Geometry>, ConfigError> {
    let kind = root.get("kind").map(|kind| kind.read::<FileKind>()).transpose()?;
    let entry = root.get(ALLOCATOR);
    if kind != Some(FileKind::OpenShiftControllerManagerConfig) {
        if entry.is_none() {
            return Ok(None);
        }
        root.expect_keys(&[ALLOCATOR]);
    }
    let allocator = entry.as_ref().map_or(Ok(None), Setting::read::<Option<SecurityAllocator>>)?;
    let SecurityAllocator { uids, levels, labels } = allocator.unwrap_or_default();
    let entry = entry.as_ref().unwrap_or(root);

    let usual = Mcs::from(Levels::default());
    let mcs = Mcs {
        range: levels.unwrap_or(usual.range),
        labels_per_block: labels.and_then(|labels| labels.0).unwrap_or(usual.labels_per_block),
    };
    let uids = uids.map_or_else(|| DEFAULT_UID_RANGE.parse(), Ok).map_err(|cause| entry.error(cause))?;
    let pool =
        Pool { name: POOL.into(), uids, is_default: true, is_closed: false, first_offset: 0, mcs_offset: 0 };
    Geometry::new(Some(mcs), vec![pool]).map(Some).map_err(|cause| entry.error(cause))
}
