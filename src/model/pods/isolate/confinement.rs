//! The rules for everything by which a process could get other IDs than it started with, or get round them.

use super::{Isolation, Need, Place, new_containers};
use crate::model::{
    level::Level,
    pods::{
        Rules,
        check::unconfined_type,
        spec::{PodSpec, SeLinux, Seccomp, SecurityContext, VolumeKind},
    },
    text::{joined, quoted},
};

const HARMLESS_CAPABILITY: &str = "NET_BIND_SERVICE";

impl Rules<'_> {
    pub(super) fn confine(&self, pod: &mut PodSpec, before: Option<&PodSpec>, isolation: &mut Isolation) {
        check_volumes(pod, isolation);
        // In a user namespace, root is the pod's own.
        let forbids_root = !pod.has_user_namespace();
        if before.is_none() {
            let context = pod.security_context.get_or_insert_default();
            self.confine_se_linux(&mut context.se_linux_options, &Place::Pod, isolation);
            fill_defaults(context, &SecurityContext::default(), forbids_root, &Place::Pod, isolation);
        }

        let inherited = pod.security_context.clone().unwrap_or_default();
        // Only a pod that runs already can still have options that need mending.
        let mut trial = Isolation::default();
        self.confine_se_linux(&mut inherited.se_linux_options.clone(), &Place::Pod, &mut trial);
        let can_inherit = before.is_none() || (trial.changes.is_empty() && trial.faults.is_empty());
        for (place, container) in new_containers(pod, before) {
            let context = container.security_context.get_or_insert_default();
            // A container's options replace the pod's as a whole, even when they are empty.
            if context.se_linux_options.is_some() || !can_inherit {
                self.confine_se_linux(&mut context.se_linux_options, &place, isolation);
            }
            if !can_inherit && context.se_linux_options.is_none() {
                isolation.note(&place, "seLinuxOptions", None, &"{}", Need::Required);
                context.se_linux_options = Some(SeLinux::default());
            }
            fill_defaults(context, &inherited, forbids_root, &place, isolation);
            drop_privileges(context, &place, isolation);
        }
    }

    fn confine_se_linux(&self, options: &mut Option<SeLinux>, place: &Place, isolation: &mut Isolation) {
        let sent = options.clone().unwrap_or_default();
        for (field, value) in [("user", &sent.user), ("role", &sent.role)] {
            if let Some(value) = value.as_deref().filter(|value| !value.is_empty()) {
                isolation
                    .refuse(place, format!("seLinuxOptions.{field} is {}; leave it unset", quoted(value)));
            }
        }
        if let Some(wrong) = unconfined_type(&sent) {
            isolation.refuse(place, wrong);
        }

        let Some(own) = &self.values.level else { return };
        let needs_level = match sent.level() {
            Some(text) => !is_exactly(text, own),
            None => self.config.pods.fill_level,
        };
        if needs_level {
            isolation.note(place, "seLinuxOptions.level", sent.level().map(quoted), own, Need::Required);
            options.get_or_insert_default().level = Some(own.to_string());
        }
    }
}

/// `Level` also reads ranges and whole contexts, which say more than the level.
fn is_exactly(text: &str, level: &Level) -> bool {
    let is_plain = text.starts_with('s') && !text.contains(['-', ' ']) && text.matches(':').count() <= 1;
    is_plain && text.parse().as_ref() == Ok(level)
}

/// What Pod Security's `restricted` level asks for. A value that the pod sets is kept.
fn fill_defaults(
    context: &mut SecurityContext,
    inherited: &SecurityContext,
    forbids_root: bool,
    place: &Place,
    isolation: &mut Isolation,
) {
    if forbids_root && inherited.run_as_non_root.is_none() {
        isolation.fill(place, "runAsNonRoot", &mut context.run_as_non_root, true, Need::Helpful);
    }
    if inherited.seccomp_profile.is_none() && context.seccomp_profile.is_none() {
        let kind = &mut context.seccomp_profile.insert(Seccomp::default()).kind;
        isolation.fill(place, "seccompProfile", kind, "RuntimeDefault".into(), Need::Helpful);
    }
}

fn drop_privileges(context: &mut SecurityContext, place: &Place, isolation: &mut Isolation) {
    let is_privileged = context.privileged == Some(true);
    if is_privileged {
        isolation
            .refuse(place, "privileged is true; remove it, or run the pod in a namespace under another mode");
    }
    let capabilities = context.capabilities.get_or_insert_default();
    let added: Vec<_> = capabilities
        .add
        .iter()
        .flatten()
        .filter(|&name| name != HARMLESS_CAPABILITY)
        .map(|name| quoted(name))
        .collect();
    if !added.is_empty() {
        let wrong = format!(
            "it adds the capabilities {}; only {HARMLESS_CAPABILITY} may be added",
            joined(&added, ", ")
        );
        isolation.refuse(place, wrong);
    }
    let dropped = capabilities.drop.get_or_insert_default();
    if !dropped.iter().any(|name| name == "ALL") {
        dropped.push("ALL".into());
        isolation.note(place, "capabilities.drop", None, &"ALL", Need::Required);
    }

    if context.allow_privilege_escalation == Some(true) {
        isolation.refuse(
            place,
            "allowPrivilegeEscalation is true, so a set-UID program could run as anyone; leave it unset",
        );
    }
    // The API server refuses `false` beside these, with a message that would hide the faults above.
    if !is_privileged && added.is_empty() {
        isolation.fill(
            place,
            "allowPrivilegeEscalation",
            &mut context.allow_privilege_escalation,
            false,
            Need::Required,
        );
    }
}

fn check_volumes(pod: &PodSpec, isolation: &mut Isolation) {
    for volume in pod.volumes.iter().flatten() {
        let wrong = match volume.kind {
            // With group 0, it could reach the runtime's socket.
            VolumeKind::HostPath => {
                "is a hostPath; have an administrator offer that folder as a PersistentVolume"
            }
            VolumeKind::Lasting if pod.has_user_namespace() => {
                "outlives the pod, and with hostUsers: false its files would carry IDs that all tenants share; \
                 remove hostUsers, or use an emptyDir"
            }
            _ => continue,
        };
        isolation.refuse(&Place::Pod, format!("volume {} {wrong}", quoted(&volume.name)));
    }
}
