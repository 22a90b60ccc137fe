//! `runAsUser` and `runAsGroup`.
//!
//! Under `isolate` every foreign UID becomes the same UID, so a volume has one owner whether the chart or the image
//! chose the old one.

use std::collections::HashSet;

use super::{
    mesh::{self, Proxy},
    standard_for_ids,
    user_namespace::substitute_for,
};
use crate::model::{
    config::IdKind,
    pods::{
        Rule,
        container::Container,
        context::SecurityContext,
        review::{Field, Review, Standard},
        spec::Place,
    },
};

const RUN_AS_USER: Field<i64> =
    Field { path: "securityContext.runAsUser", slot: |pod, place| &mut pod.context_mut(place).run_as_user };
const RUN_AS_GROUP: Field<i64> =
    Field { path: "securityContext.runAsGroup", slot: |pod, place| &mut pod.context_mut(place).run_as_group };

const ROOT_WITH_STORAGE: &str = "runAsUser is 0; leave it unset. A volume needs no root to chown it, since \
                                 `nsalloc adopt` re-owns its files. An image that needs root runs under the mode contain";
const ROOT: &str = "runAsUser is 0; leave it unset. An image that needs root runs under the mode contain";

pub fn apply(review: &mut Review<'_>) {
    match standard_for_ids(review) {
        Standard::Enforce => {
            // The group stays unset: images that are built for arbitrary UIDs expect group 0.
            fill_user(review);
            for place in review.new_containers() {
                check_user(review, &place);
                check_group(review, &place);
            }
        }
        Standard::Isolate => {
            let Some(own) = review.own_ids() else { return };
            let proxy = mesh::find_proxy(review, own);
            isolate(review, IdKind::User, own.uid.into(), proxy.as_ref());
            isolate(review, IdKind::Group, own.gid.into(), proxy.as_ref());
        }
        Standard::Contain => {
            for place in review.new_places() {
                for kind in [IdKind::User, IdKind::Group] {
                    if let Some(substitute) = id_in(review.context(&place), kind).and_then(substitute_for) {
                        review.force(&place, field(kind), substitute);
                    }
                }
            }
        }
    }
}

fn fill_user(review: &mut Review<'_>) {
    let Some(own) = review.tenant.default_uid(&review.pod.spec) else { return };
    // On the pod, so that an injected sidecar keeps a UID of its own.
    if review.is_new_pod() {
        review.fill(&Place::Pod, &RUN_AS_USER, own);
    }
    // An ephemeral container may join a pod that was never filled. Under `isolate` it needs no UID here.
    if review.standard == Standard::Enforce {
        let uid = review.context(&Place::Pod).run_as_user.unwrap_or(own);
        for place in review.new_containers().iter().filter(|place| place.is_ephemeral()) {
            review.fill(place, &RUN_AS_USER, uid);
        }
    }
}

fn check_user(review: &mut Review<'_>, place: &Place) {
    let (tenant, pod, range) = (review.tenant, &review.pod.spec, review.tenant.range());
    let Some(uid) = pod.effective(place, |context| context.run_as_user) else {
        if !pod.has_user_namespace() {
            review.refuse(
                place,
                Rule::RunAsUser,
                format!("runAsUser is unset; choose one from the namespace's range {range}"),
            );
        }
        return;
    };
    let is_allowed = tenant.holds(IdKind::User, uid)
        || tenant.is_private(pod, uid)
        || tenant.is_exempt(IdKind::User, uid, pod.image(place));
    if !is_allowed {
        let wrong = format!(
            "runAsUser {uid} is outside the namespace's range {range}; leave it unset, or choose one from that range"
        );
        review.refuse(place, Rule::RunAsUser, wrong);
    }
}

fn check_group(review: &mut Review<'_>, place: &Place) {
    if let Some(group) = review.pod.spec.effective(place, |context| context.run_as_group) {
        refuse_if_pooled(review, place, Rule::RunAsGroup, "runAsGroup", group);
    }
}

/// `enforce` allows any group but one that may be another tenant's.
pub(super) fn refuse_if_pooled(review: &mut Review<'_>, place: &Place, rule: Rule, field: &str, group: i64) {
    if review.tenant.is_pooled_for_others(group) {
        let wrong =
            format!("{field} has {group}, which lies in a pool and is not the namespace's own; remove it");
        review.refuse(place, rule, wrong);
    }
}

/// Settles the pod's ID, and then writes one into each container too, since injectors read it there.
fn isolate(review: &mut Review<'_>, kind: IdKind, own: i64, proxy: Option<&Proxy>) {
    let sent_on_pod = id_in(review.context(&Place::Pod), kind);
    let pod_has_own_id = sent_on_pod.is_some_and(|id| review.tenant.holds(kind, id));
    if review.is_new_pod() && !pod_has_own_id {
        replace(review, &Place::Pod, kind, own);
    }
    for place in review.new_containers() {
        let sent = id_in(review.context(&place), kind);
        let (inherited, substitute) = match proxy.and_then(|proxy| proxy.id_for(&place)) {
            // The tenant's ID on the pod is the application's, and a mesh's proxy must have another.
            Some(for_proxy) if pod_has_own_id => (None, for_proxy),
            Some(for_proxy) => (sent_on_pod, for_proxy),
            None => (sent_on_pod, own),
        };
        match sent.or(inherited) {
            Some(id) if review.tenant.may_have(kind, id, review.pod.spec.image(&place)) => {
                review.fill(&place, field(kind), id);
            }
            // A default is enough here: without it the container inherits the pod's ID, which was settled above.
            _ if sent.is_none() && review.is_new_pod() => review.fill(&place, field(kind), substitute),
            _ => replace(review, &place, kind, substitute),
        }
    }
}

/// Root is refused instead, since such a container expects to do what no other user can.
fn replace(review: &mut Review<'_>, place: &Place, kind: IdKind, id: i64) {
    if kind == IdKind::User && review.context(place).run_as_user == Some(0) {
        review.refuse(
            place,
            Rule::RunAsUser,
            if mounts_storage(review, place) { ROOT_WITH_STORAGE } else { ROOT },
        );
    } else {
        review.force(place, field(kind), id);
    }
}

fn mounts_storage(review: &Review<'_>, place: &Place) -> bool {
    let pod = &review.pod.spec;
    let Some(mounts) = pod.container(place).map(Container::mounts) else { return pod.has_lasting_volume() };
    let names: HashSet<&str> = mounts.iter().map(|mount| mount.name.as_str()).collect();
    pod.volumes().iter().any(|volume| volume.source.outlives_the_pod() && names.contains(&*volume.name))
}

fn field(kind: IdKind) -> &'static Field<i64> {
    match kind {
        IdKind::User => &RUN_AS_USER,
        IdKind::Group => &RUN_AS_GROUP,
    }
}

fn id_in(context: &SecurityContext, kind: IdKind) -> Option<i64> {
    match kind {
        IdKind::User => context.run_as_user,
        IdKind::Group => context.run_as_group,
    }
}
