//! Judges a final pod under `enforce`.

use super::{
    HIGHEST_MAPPED_ID, Rules, contains,
    fault::{self, Fault},
    spec::{Container, PodSpec, SeLinux},
};
use crate::model::{
    config::IdKind,
    level::Level,
    text::{joined, quoted},
};

/// The types that Pod Security Admission's baseline allows. The others are not held to a level.
const CONFINED_TYPES: [&str; 4] =
    ["container_t", "container_init_t", "container_kvm_t", "container_engine_t"];

impl Rules<'_> {
    /// `before` is the pod as it runs, when ephemeral containers are added to it: only those are judged then.
    pub fn check(&self, pod: &PodSpec, before: Option<&PodSpec>) -> Vec<Fault> {
        let mut faults = Vec::new();
        if pod.is_windows() {
            return faults;
        }
        for container in new_containers(pod, before) {
            self.check_container_ids(pod, container, &mut faults);
            let options =
                pod.effective(container, |context| context.se_linux_options.clone()).unwrap_or_default();
            for wrong in [self.check_level(&options), unconfined_type(&options)].into_iter().flatten() {
                fault::add(&mut faults, Some(&container.name), wrong);
            }
        }
        if before.is_none() {
            self.check_pod_groups(pod, &mut faults);
        }
        faults
    }

    /// The part of `check` that is about users and groups.
    pub(super) fn check_ids(&self, pod: &PodSpec, before: Option<&PodSpec>, faults: &mut Vec<Fault>) {
        for container in new_containers(pod, before) {
            self.check_container_ids(pod, container, faults);
        }
        if before.is_none() {
            self.check_pod_groups(pod, faults);
        }
    }

    fn check_container_ids(&self, pod: &PodSpec, container: &Container, faults: &mut Vec<Fault>) {
        let uid =
            self.check_uid(pod, pod.effective(container, |context| context.run_as_user), container.image());
        let group = pod
            .effective(container, |context| context.run_as_group)
            .and_then(|id| self.check_group("runAsGroup", id));
        for wrong in [uid, group].into_iter().flatten() {
            fault::add(faults, Some(&container.name), wrong);
        }
    }

    fn check_pod_groups(&self, pod: &PodSpec, faults: &mut Vec<Fault>) {
        let Some(context) = &pod.security_context else { return };
        let groups = self.values.group_ranges();
        if let Some(id) = context.fs_group
            && !contains(groups, id)
            && !self.is_private(pod, id)
        {
            let wrong = format!(
                "fsGroup {id} is not among the namespace's groups {}; leave it unset, or choose one of them",
                joined(groups, ",")
            );
            fault::add(faults, None, wrong);
        }
        for &id in context.supplemental_groups.iter().flatten() {
            if let Some(wrong) = self.check_group("supplementalGroups", id) {
                fault::add(faults, None, wrong);
            }
        }
    }

    fn check_uid(&self, pod: &PodSpec, uid: Option<i64>, image: &str) -> Option<String> {
        let range = self.range;
        match uid {
            None if pod.has_user_namespace() => None,
            None => Some(format!("runAsUser is unset; choose one from the namespace's range {range}")),
            Some(uid) if contains(&[range], uid) || self.is_private(pod, uid) => None,
            Some(uid) if self.is_exempt(IdKind::User, uid, image) => None,
            Some(uid) => Some(format!(
                "runAsUser {uid} is outside the namespace's range {range}; leave it unset, or choose one from that range"
            )),
        }
    }

    fn check_group(&self, field: &str, id: i64) -> Option<String> {
        if !self.config.is_pooled(id) || contains(self.values.group_ranges(), id) {
            return None;
        }
        Some(format!("{field} has {id}, which lies in a pool and is not the namespace's own; remove it"))
    }

    fn check_level(&self, options: &SeLinux) -> Option<String> {
        let own = self.values.level.as_ref()?;
        match options.level() {
            Some(text) if text.parse::<Level>().as_ref() == Ok(own) => None,
            Some(text) => {
                Some(format!("the level {} is not the namespace's, {own}; leave it unset", quoted(text)))
            }
            // The runtime then picks one, which is what an installation that does not fill levels has chosen.
            None if !self.config.pods.fill_level => None,
            None => Some(format!("seLinuxOptions.level is unset; set it to the namespace's, {own}")),
        }
    }

    /// An ID that exists only in the pod's own user namespace. Volumes see it as it is, so it must not be a tenant's.
    fn is_private(&self, pod: &PodSpec, id: i64) -> bool {
        pod.has_user_namespace() && id <= HIGHEST_MAPPED_ID && !self.config.is_pooled(id)
    }
}

pub(super) fn unconfined_type(options: &SeLinux) -> Option<String> {
    let kind = options.kind.as_deref().filter(|kind| !kind.is_empty() && !CONFINED_TYPES.contains(kind))?;
    Some(format!(
        "the SELinux type {} is not confined; leave it unset, or use one of {}",
        quoted(kind),
        CONFINED_TYPES.join(", ")
    ))
}

fn new_containers<'a>(pod: &'a PodSpec, before: Option<&PodSpec>) -> impl Iterator<Item = &'a Container> {
    pod.containers()
        .filter(move |container| before.is_none_or(|before| !before.has_container(&container.name)))
}
