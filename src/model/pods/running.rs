//! What a mode means for a pod that runs already, going by the IDs that its node reports.

use std::collections::BTreeMap;

use super::{
    Pod, PodSpec, Remark, Submission, Tenant, remark::Remarks, review::Standard, spec::Place,
    tenant::HIGHEST_MAPPED_ID,
};
use crate::model::{
    config::IdKind,
    text::{joined, quoted},
    values::pod_mode::PodMode,
};

/// The IDs that a container's first process has.
#[derive(Debug, Clone, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RealIds {
    pub uid: i64,
    pub gid: i64,
    #[serde(default)]
    pub supplemental_groups: Vec<i64>,
}

/// A pod that has not ended.
pub struct RunningPod {
    pub namespace: String,
    pub name: String,
    pub node: Option<String>,
    pub pod: Pod,
    /// By container. Only a node that supports `supplementalGroupsPolicy` reports them.
    pub real_ids: BTreeMap<String, RealIds>,
    /// What its spec alone does not show.
    pub fault: Option<String>,
}

impl RunningPod {
    /// Any pod can say that it is for Windows, and then gets no IDs. Only its node makes that true.
    pub fn note_linux_node(&mut self, node: &str) {
        if self.pod.spec.forget_os() {
            let node = quoted(node);
            self.fault =
                Some(format!("pod: os.name is windows, and its node {node} is not known to run that"));
        }
    }
}

/// How a running pod's IDs stand to those that its mode would give it.
pub struct RunningIds {
    /// Its UID would change, and it has a persistent volume.
    pub needs_new_owner: bool,
    pub foreign: Vec<Remark>,
}

impl Tenant<'_> {
    /// `real` is by container. Nothing for a mode that promises nothing about the real IDs.
    pub fn judge_running(
        &self,
        pod: &PodSpec,
        real: &BTreeMap<String, RealIds>,
        mode: PodMode,
    ) -> Option<RunningIds> {
        match Standard::of(mode)? {
            Standard::Enforce => None,
            Standard::Isolate => Some(RunningIds {
                needs_new_owner: pod.has_lasting_volume() && self.changes_uid(pod, real),
                foreign: self.foreign_ids(pod, real, &[]),
            }),
            Standard::Contain => Some(RunningIds {
                needs_new_owner: pod.has_lasting_volume() && has_unmappable_uid(pod, real),
                foreign: Vec::new(),
            }),
        }
    }

    /// Whether a container would run as another UID after a restart under `isolate`.
    pub(super) fn changes_uid(&self, pod: &PodSpec, real: &BTreeMap<String, RealIds>) -> bool {
        let isolated = self.judge(Submission::draft(pod.clone().into()), PodMode::Isolate).pod.spec;
        let uid = |pod: &PodSpec, place: &Place| pod.effective(place, |context| context.run_as_user);
        pod.container_places().any(|place| {
            let reported = place.container_name().and_then(|name| real.get(name));
            // With neither, it has its image's UID, which is hardly the tenant's.
            let present = reported.map(|ids| ids.uid).or(uid(pod, &place));
            uid(&isolated, &place).is_some_and(|future| present != Some(future))
        })
    }

    /// The real IDs that are not the tenant's. Group 0 may be a supplementary group, but must own no new file.
    pub(super) fn foreign_ids(
        &self,
        pod: &PodSpec,
        real: &BTreeMap<String, RealIds>,
        excused_groups: &[i64],
    ) -> Vec<Remark> {
        if pod.has_user_namespace() {
            return Vec::new();
        }
        let mut faults = Remarks::default();
        for (place, container) in pod.container_places().zip(pod.containers()) {
            let Some(ids) = real.get(&container.name) else { continue };
            let others = ids
                .supplemental_groups
                .iter()
                .filter(|&&id| id != 0 && id != ids.gid && !excused_groups.contains(&id));
            let all = [("UID", IdKind::User, ids.uid), ("primary group", IdKind::Group, ids.gid)]
                .into_iter()
                .chain(others.map(|&id| ("group", IdKind::Group, id)));
            let foreign: Vec<String> = all
                .filter(|&(_, kind, id)| !self.may_have(kind, id, container.image()))
                .map(|(what, _, id)| format!("{what} {id}"))
                .collect();
            if !foreign.is_empty() {
                let wrong = format!("runs with IDs that are not the tenant's: {}", joined(foreign, ", "));
                faults.add(&place, wrong);
            }
        }
        faults.into_vec()
    }
}

/// A user namespace could not read the files of such a UID.
fn has_unmappable_uid(pod: &PodSpec, real: &BTreeMap<String, RealIds>) -> bool {
    let asked_for =
        pod.container_places().filter_map(|place| pod.effective(&place, |context| context.run_as_user));
    asked_for.chain(real.values().map(|ids| ids.uid)).any(|uid| uid > HIGHEST_MAPPED_ID)
}
