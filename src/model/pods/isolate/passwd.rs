//! A user name and a home for every UID in a pod. Without them `initdb`, `ssh`, `git` and many others fail.
//!
//! The file is an annotation of the pod, mounted through the downward API. It is made of numbers and fixed words
//! alone, so nothing that a tenant names can add a line to it.

use std::{collections::BTreeMap, fmt::Write};

use serde_json::json;

use crate::model::pods::{
    Rules, contains,
    spec::{Container, EPHEMERAL, Mount, PodSpec, Volume, VolumeKind},
};

pub const FILE_ANNOTATION: &str = "nsalloc.dev/passwd-file";
const VOLUME: &str = "nsalloc-passwd";
const FILE: &str = "passwd";
const PATH: &str = "/etc/passwd";

/// Those that programs look up by name, with the same number for their user and group.
const SYSTEM_USERS: [(&str, i64); 5] =
    [("root", 0), ("daemon", 1), ("bin", 2), ("sys", 3), ("nobody", 65534)];

impl Rules<'_> {
    /// Mounts the file in each container that mounts nothing there. Returns its text, if any container has it.
    pub(super) fn mount_passwd(&self, pod: &mut PodSpec) -> Option<String> {
        let volume =
            pod.volumes.iter().flatten().find(|volume| volume.name == VOLUME).map(|volume| volume.kind);
        if pod.is_windows() || volume.is_some_and(|kind| kind != VolumeKind::DownwardApi) {
            return None;
        }
        // In a user namespace, a container that keeps its image's IDs keeps its image's names.
        let uid_of = |container: &Container| {
            let uid = pod.effective(container, |context| context.run_as_user)?;
            if pod.has_user_namespace() && !contains(&[self.range], uid) { None } else { Some(uid) }
        };
        let uids: Vec<Option<i64>> = pod.containers().map(uid_of).collect();
        let text = self.passwd_text(pod);

        let mut is_mounted = false;
        for ((list, _, container), uid) in pod.containers_mut().zip(uids) {
            let mounts = container.volume_mounts.as_deref().unwrap_or_default();
            is_mounted |= mounts.iter().any(|mount| mount.name == VOLUME);
            // The API server allows an ephemeral container no `subPath`.
            if list != EPHEMERAL && uid.is_some() && !mounts.iter().any(covers_passwd) {
                let mount = Mount {
                    name: VOLUME.into(),
                    path: PATH.into(),
                    sub_path: Some(FILE.into()),
                    read_only: Some(true),
                };
                container.volume_mounts.get_or_insert_default().push(mount);
                is_mounted = true;
            }
        }
        if !is_mounted {
            return None;
        }
        if volume.is_none() {
            let field = format!("metadata.annotations['{FILE_ANNOTATION}']");
            let source = json!({"items": [{"path": FILE, "fieldRef": {"fieldPath": field}}]});
            let volume = Volume {
                name: VOLUME.into(),
                kind: VolumeKind::DownwardApi,
                new_source: Some(source.into()),
            };
            pod.volumes.get_or_insert_default().push(volume);
        }
        Some(text)
    }

    fn passwd_text(&self, pod: &PodSpec) -> String {
        let mut groups_by_user = BTreeMap::new();
        for container in pod.containers() {
            if let Some(uid) = pod.effective(container, |context| context.run_as_user).filter(|&uid| uid != 0)
            {
                groups_by_user
                    .entry(uid)
                    .or_insert(pod.effective(container, |context| context.run_as_group).unwrap_or(uid));
            }
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        for (&uid, gid) in &groups_by_user {
            let name =
                if uid == i64::from(self.range.first()) { "tenant".into() } else { format!("user{uid}") };
            let _ = writeln!(text, "{name}:x:{uid}:{gid}:{name}:/tmp:/bin/sh");
        }
        // After those, since the first line for a UID is the one that counts.
        for (name, id) in SYSTEM_USERS {
            let _ = writeln!(text, "{name}:x:{id}:{id}:{name}:/:/sbin/nologin");
        }
        text
    }
}

/// Whether it is at the file, or at a folder above it.
fn covers_passwd(mount: &Mount) -> bool {
    let parts: Vec<&str> = mount.path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    ["etc", "passwd"].starts_with(&parts)
}
