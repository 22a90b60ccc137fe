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
