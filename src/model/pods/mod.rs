//! The pod rules. `fill` and `check` are those of the modes up to `enforce`, and `isolate` has its own.

mod check;
mod fault;
mod fill;
mod isolate;
mod shapes;
mod spec;
#[cfg(test)]
mod tests;

pub use fault::Fault;
pub use isolate::{Annotations, Change, GROUPS_POLICY, IsolatedPod, Isolation, NoOwnIds, RealIds};
pub use shapes::{FoundPod, find_pods};
pub use spec::{ClaimTemplate, PodSpec, template_pointer};

use super::{
    config::{Config, IdKind},
    ids::IdRange,
    namespace::Namespace,
    values::Values,
};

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
    namespace: &'a Namespace,
    config: &'a Config,
}

impl<'a> Rules<'a> {
    pub fn new(namespace: &'a Namespace, config: &'a Config) -> Result<Self, NoValues> {
        let (values, malformed) = namespace.written.parse();
        let has_level = values.level.is_some() || config.geometry.mcs().is_none();
        match values.range {
            Some(range) if has_level && malformed.is_empty() => Ok(Self { range, values, namespace, config }),
            _ => Err(NoValues),
        }
    }

    pub fn range(&self) -> IdRange {
        self.range
    }

    pub fn group_ranges(&self) -> &[IdRange] {
        self.values.group_ranges()
    }

    /// What `enforce` would refuse in a pod that is yet to be filled.
    pub fn preview(&self, pod: &PodSpec, before: Option<&PodSpec>) -> Vec<Fault> {
        let mut filled = pod.clone();
        self.fill(&mut filled, before);
        self.check(&filled, before)
    }

    fn is_exempt(&self, kind: IdKind, id: i64, image: &str) -> bool {
        self.config
            .pods
            .exemptions
            .iter()
            .any(|exemption| exemption.covers(kind, id, image, &self.namespace.name))
    }

    fn fills_fs_group(&self) -> bool {
        self.config.pods.fill_fs_group && !self.namespace.fs_group_off
    }
}

fn contains(ranges: &[IdRange], id: i64) -> bool {
    ranges.iter().any(|range| (i64::from(range.first())..=i64::from(range.last())).contains(&id))
}
