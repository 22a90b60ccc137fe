//! What `isolate` means for a pod that runs already, going by the IDs that its node reports.

use std::collections::BTreeMap;

use crate::model::{
    config::IdKind,
    pods::{
        Rules,
        fault::{self, Fault},
        spec::{Container, PodSpec},
    },
    text::joined,
};

/// The IDs that a container's first process has.
#[derive(Debug, Clone, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RealIds {
    uid: i64,
    gid: i64,
    #[serde(default)]
    supplemental_groups: Vec<i64>,
}

impl Rules<'_> {
    /// Whether a container would run as another UID after a restart. `real` is by container.
    pub fn changes_uid(&self, pod: &PodSpec, real: &BTreeMap<String, RealIds>) -> bool {
        let mut isolated = pod.clone();
        self.isolate(&mut isolated, None);
        let uid =
            |pod: &PodSpec, container: &Container| pod.effective(container, |context| context.run_as_user);
        pod.containers().zip(isolated.containers()).any(|(now, then)| {
            // With neither, it has its image's UID, which is hardly the tenant's.
            let present = real.get(&now.name).map(|ids| ids.uid).or(uid(pod, now));
            uid(&isolated, then).is_some_and(|future| present != Some(future))
        })
    }

    /// The real IDs that are not the tenant's. Group 0 may be a supplementary group, but must own no new file.
    pub fn foreign_ids(&self, pod: &PodSpec, real: &BTreeMap<String, RealIds>) -> Vec<Fault> {
        let mut faults = Vec::new();
        if pod.has_user_namespace() {
            return faults;
        }
        for container in pod.containers() {
            let Some(ids) = real.get(&container.name) else { continue };
            let others = ids.supplemental_groups.iter().filter(|&&id| id != 0 && id != ids.gid);
            let all = [("UID", IdKind::User, ids.uid), ("primary group", IdKind::Group, ids.gid)]
                .into_iter()
                .chain(others.map(|&id| ("group", IdKind::Group, id)));
            let foreign: Vec<String> = all
                .filter(|&(_, kind, id)| !self.may_have(kind, id, container.image()))
                .map(|(what, _, id)| format!("{what} {id}"))
                .collect();
            if !foreign.is_empty() {
                let wrong = format!("runs with IDs that are not the tenant's: {}", joined(foreign, ", "));
                fault::add(&mut faults, Some(&container.name), wrong);
            }
        }
        faults
    }
}
