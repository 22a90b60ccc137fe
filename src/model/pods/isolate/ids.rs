//! The rules for users and groups.
//!
//! Every foreign UID becomes the same UID, so a volume has one owner whether the chart or the image chose the old one.

use super::{GROUPS_POLICY, Isolation, Need, Place, new_containers};
use crate::model::{
    config::IdKind,
    files::Ids,
    ids::IdRange,
    pods::{
        Rules, contains,
        spec::{Container, PodSpec, SecurityContext},
    },
    text::joined,
};

const ROOT_REFUSAL: &str = "runAsUser is 0; leave it unset. A volume needs no root to chown it: fsGroup opens it to \
                            the pod, and `nsalloc adopt` re-owns the files that are there";

/// The ID that a namespace's pods get.
#[derive(Clone, Copy)]
struct Own {
    kind: IdKind,
    id: i64,
}

impl IdKind {
    fn field(self) -> &'static str {
        match self {
            Self::User => "runAsUser",
            Self::Group => "runAsGroup",
        }
    }

    fn of(self, context: &SecurityContext) -> Option<i64> {
        match self {
            Self::User => context.run_as_user,
            Self::Group => context.run_as_group,
        }
    }

    fn slot(self, context: &mut SecurityContext) -> &mut Option<i64> {
        match self {
            Self::User => &mut context.run_as_user,
            Self::Group => &mut context.run_as_group,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NoOwnIds {
    #[error("the namespace's range {0} includes root; run `nsalloc reassign` on it")]
    IncludesRoot(IdRange),
    #[error(
        "none of the namespace's groups {groups} is in its range or in a pool, so others may have them too; \
         add {range} to its annotation openshift.io/sa.scc.supplemental-groups"
    )]
    NoGroup { groups: String, range: IdRange },
}

impl Rules<'_> {
    /// What a foreign UID and a foreign group become.
    pub fn own_ids(&self) -> Result<Ids, NoOwnIds> {
        if self.values.includes_root() {
            return Err(NoOwnIds::IncludesRoot(self.range));
        }
        let no_group = || NoOwnIds::NoGroup { groups: joined(self.group_ranges(), ","), range: self.range };
        Ok(Ids { uid: self.range.first(), gid: self.own_group().ok_or_else(no_group)? })
    }

    pub(super) fn isolate_ids(&self, pod: &mut PodSpec, before: Option<&PodSpec>, isolation: &mut Isolation) {
        let Ids { uid, gid } = match self.own_ids() {
            Ok(ids) => ids,
            Err(cause) => return isolation.refuse(&Place::Pod, cause.to_string()),
        };
        let group = gid.into();
        for own in [Own { kind: IdKind::User, id: uid.into() }, Own { kind: IdKind::Group, id: group }] {
            self.isolate_id(own, pod, before, isolation);
        }
        if before.is_none() {
            self.isolate_fs_group(group, pod, isolation);
            self.isolate_supplemental_groups(pod.security_context.get_or_insert_default(), isolation);
        } else {
            self.check_inherited_groups(pod, isolation);
        }
    }

    /// In a user namespace the IDs follow `enforce`.
    pub(super) fn isolate_private_ids(
        &self,
        pod: &mut PodSpec,
        before: Option<&PodSpec>,
        isolation: &mut Isolation,
    ) {
        let (uid, fs_group) = (self.default_uid(pod), self.default_fs_group(pod));
        if before.is_none() {
            let context = pod.security_context.get_or_insert_default();
            if let Some(uid) = uid {
                isolation.fill(&Place::Pod, "runAsUser", &mut context.run_as_user, uid, Need::Helpful);
            }
            self.remove_fs_group_if_off(context, isolation);
            if let Some(group) = fs_group {
                isolation.fill(&Place::Pod, "fsGroup", &mut context.fs_group, group, Need::Helpful);
            }
        }
        self.check_ids(pod, before, &mut isolation.faults);
    }

    /// Any other of the namespace's groups may be shared with another tenant.
    fn own_group(&self) -> Option<u32> {
        let groups = || self.values.group_ranges().iter().copied();
        let in_range = groups().find_map(|ids| ids.intersection(self.range));
        let pooled = || groups().flat_map(|ids| self.config.geometry.pooled(ids)).next();
        in_range.or_else(pooled).map(IdRange::first)
    }

    fn ranges(&self, kind: IdKind) -> &[IdRange] {
        match kind {
            IdKind::User => std::slice::from_ref(&self.range),
            IdKind::Group => self.values.group_ranges(),
        }
    }

    /// Whether a container of `image` may have `id`.
    pub(super) fn may_have(&self, kind: IdKind, id: i64, image: &str) -> bool {
        contains(self.ranges(kind), id) || (self.is_exempt(kind, id, image) && self.config.can_be_exempt(id))
    }

    /// For a value on the pod, which each of `containers` gets.
    fn may_all_have<'c>(
        &self,
        kind: IdKind,
        id: i64,
        containers: impl Iterator<Item = &'c Container>,
    ) -> bool {
        let mut containers = containers.peekable();
        let is_exempt = containers.peek().is_some()
            && containers.all(|container| self.may_have(kind, id, container.image()));
        is_exempt || contains(self.ranges(kind), id)
    }

    /// `runAsUser` or `runAsGroup`, on the pod and then on each container.
    fn isolate_id(&self, own: Own, pod: &mut PodSpec, before: Option<&PodSpec>, isolation: &mut Isolation) {
        let Own { kind, id: own_id } = own;
        let sent = pod.security_context.as_ref().and_then(|context| kind.of(context));
        if before.is_none() {
            let inherits = |container: &&Container| {
                container.security_context.as_ref().and_then(|context| kind.of(context)).is_none()
            };
            let is_allowed =
                sent.is_some_and(|id| self.may_all_have(kind, id, pod.containers().filter(inherits)));
            if !is_allowed {
                set_id(own, kind.slot(pod.security_context.get_or_insert_default()), &Place::Pod, isolation);
            }
        }

        let inherited = pod.security_context.as_ref().and_then(|context| kind.of(context));
        for (place, container) in new_containers(pod, before) {
            let image = container.image.clone().unwrap_or_default();
            let may_have = |id: &i64| self.may_have(kind, *id, &image);
            let slot = kind.slot(container.security_context.get_or_insert_default());
            match (*slot, sent.filter(may_have)) {
                (Some(id), _) if may_have(&id) => {}
                (Some(_), _) => set_id(own, slot, &place, isolation),
                // The pod's value was replaced for the sake of another container, and this one is exempt.
                (None, Some(exempt)) if inherited != sent => {
                    isolation.fill(&place, kind.field(), slot, exempt, Need::Helpful);
                }
                // The pod runs already, so its own value cannot be mended.
                (None, None) if before.is_some() => {
                    isolation.fill(&place, kind.field(), slot, own_id, Need::Required);
                }
                (None, _) => {}
            }
        }
    }

    fn isolate_fs_group(&self, own: i64, pod: &mut PodSpec, isolation: &mut Isolation) {
        let sent = pod.security_context.as_ref().and_then(|context| context.fs_group);
        let is_allowed = sent.is_some_and(|id| self.may_all_have(IdKind::Group, id, pod.containers()));
        let context = pod.security_context.get_or_insert_default();
        match sent {
            Some(_) if self.namespace.fs_group_off => self.remove_fs_group_if_off(context, isolation),
            Some(id) if !is_allowed => {
                isolation.note(&Place::Pod, "fsGroup", Some(id.to_string()), &own, Need::Required);
                context.fs_group = Some(own);
            }
            None if self.fills_fs_group() => {
                isolation.fill(&Place::Pod, "fsGroup", &mut context.fs_group, own, Need::Helpful);
            }
            _ => {}
        }
        if context.fs_group.is_some() {
            // With `Always`, each start adds group write to every file, and PostgreSQL refuses such a folder.
            let policy = self.namespace.fs_group_policy.unwrap_or_default().name().to_owned();
            isolation.fill(
                &Place::Pod,
                "fsGroupChangePolicy",
                &mut context.fs_group_change_policy,
                policy,
                Need::Helpful,
            );
        }
    }

    /// The kubelet would give that group every file on a shared volume, other tenants' too.
    fn remove_fs_group_if_off(&self, context: &mut SecurityContext, isolation: &mut Isolation) {
        if self.namespace.fs_group_off
            && let Some(id) = context.fs_group.take()
        {
            isolation.note(&Place::Pod, "fsGroup", Some(id.to_string()), &"unset", Need::Required);
        }
    }

    fn isolate_supplemental_groups(&self, context: &mut SecurityContext, isolation: &mut Isolation) {
        for id in self.foreign_groups(context) {
            let wrong = format!(
                "supplementalGroups has {id}, which is not among the namespace's groups; remove it, or have an \
                 administrator add {id}/1 to the annotation openshift.io/sa.scc.supplemental-groups"
            );
            isolation.refuse(&Place::Pod, wrong);
        }
        let groups = context.supplemental_groups.get_or_insert_default();
        if !groups.contains(&0) {
            // Images that are built for arbitrary UIDs give their own folders to group 0.
            groups.push(0);
            isolation.note(&Place::Pod, "supplementalGroups", None, &0, Need::Helpful);
        }

        if self.config.pods.strict_groups {
            let policy = &mut context.supplemental_groups_policy;
            isolation.fill(&Place::Pod, GROUPS_POLICY, policy, "Strict".into(), Need::Required);
            if policy.as_deref() != Some("Strict") {
                isolation.refuse(
                    &Place::Pod,
                    format!("{GROUPS_POLICY} is not Strict, so an image could add any group; leave it unset"),
                );
            }
        }
    }

    fn foreign_groups(&self, context: &SecurityContext) -> Vec<i64> {
        let groups = context.supplemental_groups.iter().flatten().copied();
        groups.filter(|&id| id != 0 && !contains(self.values.group_ranges(), id)).collect()
    }

    /// An ephemeral container gets the running pod's groups, and cannot be given others.
    fn check_inherited_groups(&self, pod: &PodSpec, isolation: &mut Isolation) {
        let context = pod.security_context.clone().unwrap_or_default();
        let mut causes = Vec::new();
        if let Some(id) =
            context.fs_group.filter(|&id| !self.may_all_have(IdKind::Group, id, pod.containers()))
        {
            causes.push(format!("fsGroup {id}"));
        }
        causes.extend(self.foreign_groups(&context).iter().map(|id| format!("supplemental group {id}")));
        if self.config.pods.strict_groups && context.supplemental_groups_policy.as_deref() != Some("Strict") {
            causes.push("whatever groups its image names".into());
        }
        if !causes.is_empty() {
            let wrong = format!(
                "a new container would get {}; restart the pod under isolate, or use `kubectl debug --copy-to`",
                causes.join(" and ")
            );
            isolation.refuse(&Place::Pod, wrong);
        }
    }
}

/// Gives a field that is unset or foreign the namespace's own ID. Root is refused, since such a container expects to
/// do what no other user can.
fn set_id(Own { kind, id }: Own, slot: &mut Option<i64>, place: &Place, isolation: &mut Isolation) {
    if kind == IdKind::User && *slot == Some(0) {
        return isolation.refuse(place, ROOT_REFUSAL);
    }
    isolation.note(place, kind.field(), slot.map(|sent| sent.to_string()), &id, Need::Required);
    *slot = Some(id);
}
