//! A namespace as the pod rules see it: which IDs are its own, and which others its pods may have.

use super::{container::Container, spec::PodSpec};
use crate::model::{
    allocation::{NoOwnGroup, own_group},
    config::{Config, IdKind, PodSettings},
    values::{IdRange, Ids, Level, Namespace, Values},
};

/// With `hostUsers: false` the runtime maps only the IDs up to this one.
pub const HIGHEST_MAPPED_ID: i64 = 65535;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("it has no usable UID range and level yet, so it gets no pods; its Events say why")]
pub struct NoValues;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NoOwnIds {
    #[error("the namespace's range {0} includes root; run `nsalloc reassign` on it")]
    IncludesRoot(IdRange),
    #[error(transparent)]
    NoGroup(#[from] NoOwnGroup),
}

/// A namespace that has the values which its pods need.
pub struct Tenant<'a> {
    range: IdRange,
    values: Values,
    pub(super) namespace: &'a Namespace,
    pub(super) config: &'a Config,
}

impl<'a> Tenant<'a> {
    pub fn new(namespace: &'a Namespace, config: &'a Config) -> Result<Self, NoValues> {
        let (values, malformed) = namespace.written.parse();
        let has_level = values.level.is_some() || config.geometry.mcs().is_none();
        match values.range {
            Some(range) if has_level && malformed.is_empty() => Ok(Self { range, values, namespace, config }),
            _ => Err(NoValues),
        }
    }

    pub fn name(&self) -> &str {
        &self.namespace.name
    }

    pub fn settings(&self) -> &PodSettings {
        &self.config.pods
    }

    /// Whether a pod that names no `fsGroup` gets one, as far as the namespace decides that.
    pub fn gets_fs_group(&self) -> bool {
        self.settings().fill.fs_group && !self.namespace.fs_group_off
    }

    pub fn range(&self) -> IdRange {
        self.range
    }

    pub fn group_ranges(&self) -> &[IdRange] {
        self.values.group_ranges()
    }

    pub(super) fn level(&self) -> Option<&Level> {
        self.values.level.as_ref()
    }

    /// What a foreign UID and a foreign group become under `isolate`.
    pub fn own_ids(&self) -> Result<Ids, NoOwnIds> {
        if self.values.includes_root() {
            return Err(NoOwnIds::IncludesRoot(self.range));
        }
        let gid = own_group(self.namespace, self.range, &self.values, &self.config.geometry)?;
        Ok(Ids { uid: self.range.first(), gid })
    }

    /// Whether the namespace's annotations give it this ID.
    pub(super) fn holds(&self, kind: IdKind, id: i64) -> bool {
        let ranges = match kind {
            IdKind::User => std::slice::from_ref(&self.range),
            IdKind::Group => self.group_ranges(),
        };
        u32::try_from(id).is_ok_and(|id| ranges.iter().any(|range| range.contains(id)))
    }

    pub(super) fn is_exempt(&self, kind: IdKind, id: i64, image: &str) -> bool {
        let exemptions = &self.config.pods.exemptions;
        exemptions.iter().any(|exemption| exemption.covers(kind, id, image, &self.namespace.name))
    }

    /// Whether a container of `image` may have `id` under `isolate`.
    pub(super) fn may_have(&self, kind: IdKind, id: i64, image: &str) -> bool {
        self.holds(kind, id) || (self.is_exempt(kind, id, image) && self.config.can_be_exempt(id))
    }

    /// Whether each of `containers` may have `id`, which they inherit from the pod.
    pub(super) fn may_all_have<'c>(
        &self,
        kind: IdKind,
        id: i64,
        containers: impl Iterator<Item = &'c Container>,
    ) -> bool {
        let mut containers = containers.peekable();
        let is_exempt = containers.peek().is_some()
            && containers.all(|container| self.may_have(kind, id, container.image()));
        is_exempt || self.holds(kind, id)
    }

    /// A group that `enforce` refuses: it may be another tenant's.
    pub(super) fn is_pooled_for_others(&self, group: i64) -> bool {
        self.config.is_pooled(group) && !self.holds(IdKind::Group, group)
    }

    /// An ID that exists only in the pod's own user namespace. Volumes see it as it is, so it must not be a tenant's.
    pub(super) fn is_private(&self, pod: &PodSpec, id: i64) -> bool {
        pod.has_user_namespace() && id <= HIGHEST_MAPPED_ID && !self.config.is_pooled(id)
    }

    /// The UID that `enforce` fills in.
    pub(super) fn default_uid(&self, pod: &PodSpec) -> Option<i64> {
        usable_in(pod, self.range.first()).filter(|_| self.config.pods.fill.run_as_user)
    }

    /// The `fsGroup` that `enforce` fills in.
    pub(super) fn default_fs_group(&self, pod: &PodSpec) -> Option<i64> {
        usable_in(pod, self.group_ranges().first()?.first())
    }
}

/// Nothing for an ID that the pod's user namespace does not map.
fn usable_in(pod: &PodSpec, id: u32) -> Option<i64> {
    let id = i64::from(id);
    if pod.has_user_namespace() && id > HIGHEST_MAPPED_ID { None } else { Some(id) }
}
