//! The `pods` section.

use super::{ConfigError, document::Field};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PodSettings {
    pub fill_run_as_user: bool,
    pub fill_fs_group: bool,
    pub fill_level: bool,
    pub exemptions: Vec<Exemption>,
}

impl Default for PodSettings {
    fn default() -> Self {
        Self { fill_run_as_user: true, fill_fs_group: true, fill_level: true, exemptions: Vec::new() }
    }
}

/// UIDs that containers of one image may use in any namespace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Exemption {
    pub image: String,
    pub uids: Vec<u32>,
}

impl Exemption {
    /// An image that is given without a tag or digest stands for all of its own.
    pub fn covers(&self, image: &str, uid: i64) -> bool {
        // After a colon, a slash would make the name a registry's and the tag its port.
        let is_version =
            |rest: &str| rest.is_empty() || (rest.starts_with([':', '@']) && !rest.contains('/'));
        image.strip_prefix(&self.image).is_some_and(is_version)
            && self.uids.iter().any(|&own| i64::from(own) == uid)
    }
}

pub fn read(pods: &Field<'_>) -> Result<PodSettings, ConfigError> {
    pods.expect_keys(&["fill", "exemptions"])?;
    let fill = pods.get("fill");
    if let Some(fill) = &fill {
        fill.expect_keys(&["runAsUser", "fsGroup", "level"])?;
    }
    let fills = |key| fill.as_ref().map_or(Ok(true), |fill| fill.read_or(key, true, Field::flag));
    Ok(PodSettings {
        fill_run_as_user: fills("runAsUser")?,
        fill_fs_group: fills("fsGroup")?,
        fill_level: fills("level")?,
        exemptions: pods
            .read_or("exemptions", Vec::new(), |list| list.items()?.iter().map(read_exemption).collect())?,
    })
}

fn read_exemption(exemption: &Field<'_>) -> Result<Exemption, ConfigError> {
    exemption.expect_keys(&["image", "uids"])?;
    let image = exemption.require("image")?;
    let name = image.text()?;
    if name.is_empty() || name.contains('*') {
        return Err(image.error("expected an image's name as pods spell it, without wildcards"));
    }
    let uids =
        exemption.require("uids")?.items()?.iter().map(|uid| uid.number(0)).collect::<Result<_, _>>()?;
    Ok(Exemption { image: name.into(), uids })
}
