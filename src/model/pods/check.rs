//! Judges a final pod.

use super::{
    HIGHEST_MAPPED_ID, Rules,
    spec::{Container, PodSpec, SeLinux, SecurityContext},
};
use crate::model::{
    ids::IdRange,
    level::Level,
    text::{joined, quoted},
};

/// The types that Pod Security Admission's baseline allows. The others are not held to a level.
const CONFINED_TYPES: [&str; 4] =
    ["container_t", "container_init_t", "container_kvm_t", "container_engine_t"];

/// One thing that is wrong, where, and the way out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}: {wrong}", match containers.as_slice() {
    [] => "pod".into(),
    [one] => format!("container {}", quoted(one)),
    many => format!("containers {}", joined(many.iter().map(|name| quoted(name)), ", ")),
})]
pub struct Fault {
    /// None for a field that only the pod has.
    containers: Vec<String>,
    wrong: String,
}

fn contains(ranges: &[IdRange], id: i64) -> bool {
    ranges.iter().any(|range| (i64::from(range.first())..=i64::from(range.last())).contains(&id))
}

impl Rules<'_> {
    /// `before` is the pod as it runs, when ephemeral containers are added to it: only those are judged then.
    pub fn check(&self, pod: &PodSpec, before: Option<&PodSpec>) -> Vec<Fault> {
        let mut faults: Vec<Fault> = Vec::new();
        if pod.is_windows() {
            return faults;
        }
        let context = pod.security_context.clone().unwrap_or_default();
        let is_new =
            |container: &&Container| before.is_none_or(|before| !before.has_container(&container.name));
        for container in pod.containers().filter(is_new) {
            for wrong in self.check_container(pod, &context, container) {
                match faults.iter_mut().find(|fault| fault.wrong == wrong) {
                    Some(same) => same.containers.push(container.name.clone()),
                    None => faults.push(Fault { containers: vec![container.name.clone()], wrong }),
                }
            }
        }
        if before.is_none() {
            let groups = self.values.group_ranges();
            let fs_group = context.fs_group.filter(|&id| !contains(groups, id) && !self.is_private(pod, id)).map(|id| {
                format!("fsGroup {id} is not among the namespace's groups {}; leave it unset, or choose one of them", joined(groups, ","))
            });
            let others = context
                .supplemental_groups
                .iter()
                .flatten()
                .filter_map(|&id| self.check_group("supplementalGroups", id));
            faults.extend(
                fs_group.into_iter().chain(others).map(|wrong| Fault { containers: Vec::new(), wrong }),
            );
        }
        faults
    }

    fn check_container(
        &self,
        pod: &PodSpec,
        inherited: &SecurityContext,
        container: &Container,
    ) -> Vec<String> {
        let own = container.security_context.clone().unwrap_or_default();
        let options = own.se_linux_options.or_else(|| inherited.se_linux_options.clone()).unwrap_or_default();
        let wrongs = [
            self.check_uid(
                pod,
                own.run_as_user.or(inherited.run_as_user),
                container.image.as_deref().unwrap_or_default(),
            ),
            own.run_as_group.or(inherited.run_as_group).and_then(|id| self.check_group("runAsGroup", id)),
            self.check_level(&options),
            options.kind.filter(|kind| !kind.is_empty() && !CONFINED_TYPES.contains(&kind.as_str())).map(
                |kind| {
                    format!(
                        "the SELinux type {} is not confined; leave it unset, or use one of {}",
                        quoted(&kind),
                        CONFINED_TYPES.join(", ")
                    )
                },
            ),
        ];
        wrongs.into_iter().flatten().collect()
    }

    fn check_uid(&self, pod: &PodSpec, uid: Option<i64>, image: &str) -> Option<String> {
        let range = self.range;
        let Some(uid) = uid else {
            return (!pod.has_user_namespace())
                .then(|| format!("runAsUser is unset; choose one from the namespace's range {range}"));
        };
        let is_exempt = self.config.pods.exemptions.iter().any(|exemption| exemption.covers(image, uid));
        (!contains(&[range], uid) && !self.is_private(pod, uid) && !is_exempt).then(|| {
            format!("runAsUser {uid} is outside the namespace's range {range}; leave it unset, or choose one from that range")
        })
    }

    fn check_group(&self, field: &str, id: i64) -> Option<String> {
        (self.is_pooled(id) && !contains(self.values.group_ranges(), id)).then(|| {
            format!("{field} has {id}, which lies in a pool and is not the namespace's own; remove it")
        })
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
        pod.has_user_namespace() && id <= HIGHEST_MAPPED_ID && !self.is_pooled(id)
    }

    fn is_pooled(&self, id: i64) -> bool {
        u32::try_from(id)
            .is_ok_and(|id| self.config.geometry.pooled(IdRange::between(id, id)).next().is_some())
    }
}
