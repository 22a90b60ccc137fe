//! Sets what a pod leaves unset. `runAsGroup` stays unset: images built for arbitrary UIDs expect group 0.

use serde_json::{Value, json};

use super::{
    HIGHEST_MAPPED_ID, Rules,
    spec::{EPHEMERAL, PodSpec, SeLinux, SecurityContext},
};

/// One field that was unset, by its JSON pointer within the pod's spec.
#[derive(Debug, Clone, PartialEq)]
pub struct Addition {
    pub pointer: String,
    pub value: Value,
}

#[derive(Default)]
struct Defaults {
    run_as_user: Option<i64>,
    fs_group: Option<i64>,
    level: Option<String>,
}

impl Rules<'_> {
    /// Fills `pod`, and returns the same as a patch. `before` is the pod as it runs, when ephemeral containers
    /// are added to it: only those can change then.
    pub fn fill(&self, pod: &mut PodSpec, before: Option<&PodSpec>) -> Vec<Addition> {
        let mut additions = Vec::new();
        if pod.is_windows() {
            return additions;
        }
        let own = Defaults {
            run_as_user: self.default_uid(pod),
            fs_group: self.default_fs_group(pod),
            level: if self.config.pods.fill_level {
                self.values.level.as_ref().map(ToString::to_string)
            } else {
                None
            },
        };
        // At pod level, so that an injected sidecar keeps a UID of its own.
        if before.is_none() {
            own.apply(&mut pod.security_context, "", &mut additions);
        }

        let context = pod.security_context.clone().unwrap_or_default();
        let pod_level = context.se_linux_options.as_ref().and_then(SeLinux::level);
        let level = own.level.map(|own| pod_level.map_or(own, Into::into));
        let run_as_user = own.run_as_user.map(|own| context.run_as_user.unwrap_or(own));
        for (list, index, container) in pod.containers_mut() {
            if before.is_some_and(|before| before.has_container(&container.name)) {
                continue;
            }
            // A container's options replace the pod's as a whole, even when they are empty.
            let has_options =
                container.security_context.as_ref().is_some_and(|own| own.se_linux_options.is_some());
            let defaults = match list {
                EPHEMERAL if has_options || pod_level.is_none() => {
                    Defaults { run_as_user, fs_group: None, level: level.clone() }
                }
                EPHEMERAL => Defaults { run_as_user, ..Defaults::default() },
                _ if has_options => Defaults { level: level.clone(), ..Defaults::default() },
                _ => continue,
            };
            defaults.apply(&mut container.security_context, &format!("/{list}/{index}"), &mut additions);
        }
        additions
    }

    pub(super) fn default_uid(&self, pod: &PodSpec) -> Option<i64> {
        if self.config.pods.fill_run_as_user { usable(pod, self.range.first()) } else { None }
    }

    pub(super) fn default_fs_group(&self, pod: &PodSpec) -> Option<i64> {
        if self.fills_fs_group() { usable(pod, self.values.group_ranges().first()?.first()) } else { None }
    }
}

/// Nothing for an ID that the pod's user namespace does not map.
fn usable(pod: &PodSpec, id: u32) -> Option<i64> {
    let id = i64::from(id);
    if pod.has_user_namespace() && id > HIGHEST_MAPPED_ID { None } else { Some(id) }
}

impl Defaults {
    fn apply(&self, slot: &mut Option<SecurityContext>, parent: &str, additions: &mut Vec<Addition>) {
        if self.run_as_user.is_none() && self.fs_group.is_none() && self.level.is_none() {
            return;
        }
        let mut add = |field: &str, value| {
            additions.push(Addition { pointer: format!("{parent}/securityContext{field}"), value });
        };
        let context = slot.get_or_insert_with(|| {
            add("", json!({}));
            SecurityContext::default()
        });
        let ids = [
            ("/runAsUser", &mut context.run_as_user, self.run_as_user),
            ("/fsGroup", &mut context.fs_group, self.fs_group),
        ];
        for (field, slot, default) in ids {
            if let (None, Some(id)) = (*slot, default) {
                *slot = Some(id);
                add(field, id.into());
            }
        }
        let Some(level) = &self.level else { return };
        let options = context.se_linux_options.get_or_insert_with(|| {
            add("/seLinuxOptions", json!({}));
            SeLinux::default()
        });
        if options.level().is_none() {
            options.level = Some(level.clone());
            add("/seLinuxOptions/level", level.as_str().into());
        }
    }
}
