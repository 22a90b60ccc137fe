//! The `pods` section.

use super::{Config, ConfigError, document::Field};
use crate::model::{ids::IdRange, namespace::could_be_name, text::quoted};

#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a key of its own")]
pub struct PodSettings {
    pub fill_run_as_user: bool,
    pub fill_fs_group: bool,
    pub fill_level: bool,
    /// Whether `isolate` keeps an image from adding groups, which needs a recent cluster.
    pub strict_groups: bool,
    pub exemptions: Vec<Exemption>,
}

impl Default for PodSettings {
    fn default() -> Self {
        Self {
            fill_run_as_user: true,
            fill_fs_group: true,
            fill_level: true,
            strict_groups: true,
            exemptions: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IdKind {
    User,
    Group,
}

/// IDs that containers of one image may use.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Exemption {
    image: String,
    uids: Vec<u32>,
    gids: Vec<u32>,
    /// None for all of them.
    namespaces: Option<Vec<String>>,
}

impl Exemption {
    /// An image that is given without a tag or digest stands for all of its own.
    pub fn covers(&self, kind: IdKind, id: i64, image: &str, namespace: &str) -> bool {
        // After a colon, a slash would make the name a registry's and the tag its port.
        let is_version =
            |rest: &str| rest.is_empty() || (rest.starts_with([':', '@']) && !rest.contains('/'));
        let ids = if kind == IdKind::User { &self.uids } else { &self.gids };
        ids.iter().any(|&own| i64::from(own) == id)
            && image.strip_prefix(&self.image).is_some_and(is_version)
            && self.namespaces.as_ref().is_none_or(|listed| listed.iter().any(|name| name == namespace))
    }
}

impl Config {
    pub fn is_pooled(&self, id: i64) -> bool {
        u32::try_from(id).is_ok_and(|id| self.geometry.pooled(IdRange::between(id, id)).next().is_some())
    }

    /// Under `isolate`. Any tenant can run an exempt image, so the ID must be neither root's nor another tenant's.
    pub fn can_be_exempt(&self, id: i64) -> bool {
        id != 0 && !self.is_pooled(id)
    }

    /// What is valid, but will not do what it seems to.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for Exemption { image, uids, gids, .. } in &self.pods.exemptions {
            let ids = uids.iter().map(|&id| ("UID", id)).chain(gids.iter().map(|&id| ("group", id)));
            for (what, id) in ids.filter(|&(_, id)| !self.can_be_exempt(id.into())) {
                let why = if id == 0 { "is root's" } else { "lies in a pool" };
                warnings.push(format!(
                    "isolate ignores the exemption of {} for {what} {id}, which {why}: any tenant can run that image",
                    quoted(image)
                ));
            }
        }
        warnings
    }
}

pub fn read(pods: &Field<'_>) -> Result<PodSettings, ConfigError> {
    pods.expect_keys(&["fill", "strictGroups", "exemptions"])?;
    let fill = pods.get("fill");
    if let Some(fill) = &fill {
        fill.expect_keys(&["runAsUser", "fsGroup", "level"])?;
    }
    let fills = |key| fill.as_ref().map_or(Ok(true), |fill| fill.read_or(key, true, Field::flag));
    Ok(PodSettings {
        fill_run_as_user: fills("runAsUser")?,
        fill_fs_group: fills("fsGroup")?,
        fill_level: fills("level")?,
        strict_groups: pods.read_or("strictGroups", true, Field::flag)?,
        exemptions: pods
            .read_or("exemptions", Vec::new(), |list| list.items()?.iter().map(read_exemption).collect())?,
    })
}

fn read_exemption(exemption: &Field<'_>) -> Result<Exemption, ConfigError> {
    exemption.expect_keys(&["image", "uids", "gids", "namespaces"])?;
    let image = exemption.require("image")?;
    let name = image.text()?;
    if name.is_empty() || name.contains('*') {
        return Err(image.error("expected an image's name as pods spell it, without wildcards"));
    }
    if exemption.get("gids").is_none() {
        exemption.require("uids")?;
    }
    let ids = |key| {
        exemption.read_or(key, Vec::new(), |list| list.items()?.iter().map(|id| id.number(0)).collect())
    };
    Ok(Exemption {
        image: name.into(),
        uids: ids("uids")?,
        gids: ids("gids")?,
        namespaces: exemption.read_or("namespaces", None, |list| read_names(list).map(Some))?,
    })
}

fn read_names(list: &Field<'_>) -> Result<Vec<String>, ConfigError> {
    let items = list.items()?;
    if items.is_empty() {
        return Err(list.error("it is empty; leave the key out to mean every namespace"));
    }
    let read = |item: &Field<'_>| match item.text()? {
        name if !name.is_empty() && could_be_name(name) => Ok(name.to_owned()),
        _ => Err(item.error("expected a namespace's name, without wildcards")),
    };
    items.iter().map(read).collect()
}
