//! What `adopt` has read of a namespace, and how its objects belong together.

use serde_json::Value;

use super::{ClaimPlan, Kind, Workload};
use crate::model::volumes::place_of;

/// What is in the namespace, and every PersistentVolume.
#[derive(Debug, Default)]
pub struct Inventory {
    pub workloads: Vec<Workload>,
    pub claims: Vec<Value>,
    pub autoscalers: Vec<Value>,
    pub volumes: Vec<Value>,
    pub has_several_nodes: bool,
}

impl Inventory {
    /// What in the namespace stands at the top of a workload's chain of controllers.
    fn top_of<'a>(&'a self, workload: &'a Workload) -> &'a Workload {
        let controller = |of: &&'a Workload| {
            let uid = &of.controller()?["uid"];
            self.workloads.iter().find(|other| other.object["metadata"]["uid"] == *uid)
        };
        // The limit ends a chain that somebody has tied in a loop.
        std::iter::successors(Some(workload), controller).take(Kind::ALL.len()).last().unwrap_or(workload)
    }

    /// The pods that must be gone before the files change.
    pub fn pods_to_outwait<'a>(&'a self, claims: &'a [ClaimPlan]) -> impl Iterator<Item = &'a Workload> {
        self.running_pods().filter(|pod| {
            let top = self.top_of(pod);
            (top.can_be_stopped() && top.kind != Kind::CronJob)
                || claims.iter().any(|claim| pod.uses(&claim.name))
        })
    }

    /// Those that no other workload here controls, and that still run or may run.
    pub(super) fn tops(&self) -> impl Iterator<Item = &Workload> {
        (self.workloads.iter()).filter(move |&workload| {
            std::ptr::eq(self.top_of(workload), workload) && !workload.has_ended() && !workload.is_adopt_pod()
        })
    }

    fn running_pods(&self) -> impl Iterator<Item = &Workload> {
        self.workloads.iter().filter(|pod| pod.kind == Kind::Pod && !pod.has_ended())
    }

    /// Its running pods.
    pub(super) fn pods_of<'a>(&'a self, top: &'a Workload) -> impl Iterator<Item = &'a Workload> {
        self.running_pods().filter(move |pod| std::ptr::eq(self.top_of(pod), top))
    }

    pub(super) fn uses(&self, top: &Workload, claim: &str) -> bool {
        top.uses(claim) || self.pods_of(top).any(|pod| pod.uses(claim))
    }

    /// The UIDs that are known to write to a claim.
    pub(super) fn uids_using<'a>(&'a self, claim: &'a str) -> impl Iterator<Item = u32> {
        let pods = self.running_pods().filter(|pod| !pod.is_adopt_pod());
        self.tops().chain(pods).filter(move |user| user.uses(claim)).flat_map(Workload::known_uids)
    }

    /// Whether each node has its own files for this volume, and nothing says which of them `user` gets.
    pub(super) fn is_on_unknown_node(&self, volume: &Value, user: Option<&Workload>) -> bool {
        let is_pinned = user.map(Workload::pod_spec).is_some_and(|spec| {
            spec["nodeName"].is_string() || spec["nodeSelector"]["kubernetes.io/hostname"].is_string()
        });
        let spec = &volume["spec"];
        self.has_several_nodes && !is_pinned && spec["hostPath"].is_object() && spec["nodeAffinity"].is_null()
    }

    /// Another namespace whose volume has the same files.
    pub(super) fn sharer_of(&self, volume: &Value) -> Option<&str> {
        fn tenant(volume: &Value) -> Option<&str> {
            volume["spec"]["claimRef"]["namespace"].as_str()
        }
        let place = place_of(volume)?;
        let mut same = self.volumes.iter().filter(|other| place_of(other).as_ref() == Some(&place));
        same.find_map(|other| tenant(other).filter(|&other| Some(other) != tenant(volume)))
    }
}
