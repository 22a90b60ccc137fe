//! What `adopt` has read of a namespace, and how its objects belong together.

use k8s_openapi::api::core::v1::{LimitRange, Node, PersistentVolume, PersistentVolumeClaim, ResourceQuota};

use super::{ClaimPlan, Workload, WorkloadKind, name_of};
use crate::model::storage::{fs_group::DriverPolicies, sharing::VolumeFiles};

/// What is in the namespace, and every PersistentVolume.
#[derive(Debug, Default)]
pub struct Inventory {
    pub workloads: Vec<Workload>,
    pub claims: Vec<PersistentVolumeClaim>,
    pub autoscalers: Vec<Autoscaler>,
    pub budgets: Vec<Budget>,
    pub limit_ranges: Vec<LimitRange>,
    pub quotas: Vec<ResourceQuota>,
    /// Those that its pods run on.
    pub nodes: Vec<Node>,
    pub volumes: Vec<PersistentVolume>,
    /// The same volumes.
    pub files: VolumeFiles,
    pub drivers: DriverPolicies,
    pub has_several_nodes: bool,
}

#[derive(Debug, Clone)]
pub struct Autoscaler {
    pub name: String,
    pub is_of_keda: bool,
    pub scales_from_zero: bool,
}

/// A disruption budget, with the workloads whose pods it covers.
#[derive(Debug)]
pub struct Budget {
    pub name: String,
    pub workloads: Vec<String>,
}

impl Inventory {
    /// Those that `adopt` stops and starts.
    pub fn stoppable(&self) -> impl Iterator<Item = &Workload> {
        self.workloads.iter().filter(|workload| workload.can_be_stopped())
    }

    pub fn unready(&self) -> impl Iterator<Item = &Workload> {
        self.stoppable().filter(|workload| !workload.is_ready())
    }

    pub fn has_stopped_workloads(&self) -> bool {
        self.stoppable().any(Workload::is_stopped_by_adopt)
    }

    /// A StatefulSet that stops its pods in order waits for ever while two of them are not ready.
    pub fn pods_that_hold_up_a_stop(&self) -> impl Iterator<Item = &Workload> {
        let ordered = self.stoppable().filter(|workload| workload.starts_in_order());
        ordered.flat_map(|set| self.pods_of(set)).filter(|pod| !pod.is_ready())
    }

    pub fn claim(&self, name: &str) -> Option<&PersistentVolumeClaim> {
        self.claims.iter().find(|claim| name_of(&claim.metadata) == name)
    }

    /// What has the Events of a workload's pods that were refused. That may be its ReplicaSet, or its Job.
    pub fn maker_of_pods<'a>(&'a self, top: &'a Workload) -> &'a Workload {
        let lacks_pods = |maker: &&Workload| match maker.kind {
            WorkloadKind::ReplicaSet => !maker.is_ready(),
            WorkloadKind::Job => !maker.has_ended(),
            _ => false,
        };
        self.under(top).find(lacks_pods).unwrap_or(top)
    }

    /// It, and whatever it controls at any depth.
    pub fn under<'a>(&'a self, above: &'a Workload) -> impl Iterator<Item = &'a Workload> {
        self.workloads.iter().filter(move |&each| self.chain_of(each).any(|link| std::ptr::eq(link, above)))
    }

    /// The node on which a pod has the claim mounted.
    pub(super) fn node_using(&self, claim: &str) -> Option<&str> {
        self.running_pods().filter(|pod| pod.uses(claim) && !pod.is_adopt_pod()).find_map(Workload::node)
    }

    /// What in the namespace stands at the top of a workload's chain of controllers.
    fn top_of<'a>(&'a self, workload: &'a Workload) -> &'a Workload {
        self.chain_of(workload).last().unwrap_or(workload)
    }

    /// It, its controller, and so on.
    fn chain_of<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a Workload> {
        let controller = |of: &&'a Workload| {
            let uid = &of.controller()?.uid;
            self.workloads.iter().find(|other| other.metadata.uid.as_ref() == Some(uid))
        };
        // The limit ends a chain that somebody has tied in a loop.
        std::iter::successors(Some(workload), controller).take(WorkloadKind::ALL.len())
    }

    /// The pods that must be gone before the files change.
    pub fn pods_to_outwait<'a>(&'a self, claims: &'a [ClaimPlan]) -> impl Iterator<Item = &'a Workload> {
        self.running_pods().filter(|pod| {
            let top = self.top_of(pod);
            (top.can_be_stopped() && top.kind != WorkloadKind::CronJob)
                || claims.iter().any(|claim| pod.uses(&claim.name))
        })
    }

    /// Those that no other workload here controls, and that still run or may run.
    pub(super) fn tops(&self) -> impl Iterator<Item = &Workload> {
        (self.workloads.iter()).filter(move |&workload| {
            std::ptr::eq(self.top_of(workload), workload) && !workload.has_ended() && !workload.is_adopt_pod()
        })
    }

    pub fn running_pods(&self) -> impl Iterator<Item = &Workload> {
        self.workloads.iter().filter(|pod| pod.kind == WorkloadKind::Pod && !pod.has_ended())
    }

    /// Its running pods.
    pub fn pods_of<'a>(&'a self, top: &'a Workload) -> impl Iterator<Item = &'a Workload> {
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
    pub(super) fn is_on_unknown_node(&self, volume: &PersistentVolume, user: Option<&Workload>) -> bool {
        let is_pinned = user.is_some_and(|user| {
            let selector = user.pod.node_selector.as_ref();
            user.pod.node_name.is_some()
                || selector.is_some_and(|labels| labels.contains_key("kubernetes.io/hostname"))
        });
        let is_on_every_node =
            volume.spec.as_ref().is_some_and(|spec| spec.host_path.is_some() && spec.node_affinity.is_none());
        self.has_several_nodes && is_on_every_node && !is_pinned
    }

    /// The volume of a claim whose files last.
    pub(super) fn lasting_volume_of(&self, claim: &PersistentVolumeClaim) -> Option<&PersistentVolume> {
        let ends_with_its_pod =
            claim.metadata.owner_references.iter().flatten().any(|owner| owner.kind == "Pod");
        if ends_with_its_pod || claim.status.as_ref()?.phase.as_deref() != Some("Bound") {
            return None;
        }
        self.volume_of(claim)
    }

    pub(super) fn volume_of(&self, claim: &PersistentVolumeClaim) -> Option<&PersistentVolume> {
        let name = claim.spec.as_ref()?.volume_name.as_ref()?;
        self.volumes.iter().find(|volume| volume.metadata.name.as_ref() == Some(name))
    }
}
