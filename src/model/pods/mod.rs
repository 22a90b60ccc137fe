//! The pod rules: what to fill in, and what is wrong.

mod check;
mod fill;
mod spec;
#[cfg(test)]
mod tests;

pub use check::Fault;
pub use spec::{PodSpec, template_pointer};

use super::{config::Config, ids::IdRange, namespace::Namespace, values::Values};

pub const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// With `hostUsers: false` the runtime maps only the IDs up to this one.
const HIGHEST_MAPPED_ID: i64 = 65535;

/// The configuration's `pods` section.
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
    fn covers(&self, image: &str, uid: i64) -> bool {
        // After a colon, a slash would make the name a registry's and the tag its port.
        let is_version =
            |rest: &str| rest.is_empty() || (rest.starts_with([':', '@']) && !rest.contains('/'));
        image.strip_prefix(&self.image).is_some_and(is_version)
            && self.uids.iter().any(|&own| i64::from(own) == uid)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("it has no usable UID range and level yet, so it gets no pods; its Events say why")]
pub struct NoValues;

/// The rules for the pods of one namespace.
pub struct Rules<'a> {
    range: IdRange,
    values: Values,
    config: &'a Config,
}

impl<'a> Rules<'a> {
    pub fn new(namespace: &Namespace, config: &'a Config) -> Result<Self, NoValues> {
        let (values, malformed) = namespace.written.parse();
        let has_level = values.level.is_some() || config.geometry.mcs().is_none();
        let range = values.range.filter(|_| has_level && malformed.is_empty()).ok_or(NoValues)?;
        Ok(Self { range, values, config })
    }

    /// What `enforce` would refuse in a pod that is yet to be filled.
    pub fn preview(&self, pod: &PodSpec, before: Option<&PodSpec>) -> Vec<Fault> {
        let mut filled = pod.clone();
        self.fill(&mut filled, before);
        self.check(&filled, before)
    }
}
