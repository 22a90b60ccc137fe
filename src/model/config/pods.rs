//! The `pods` section.

use super::{ConfigError, document::Field};
use crate::model::pods::{Exemption, PodSettings};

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
