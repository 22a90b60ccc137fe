//! What is in one namespace, and how its workloads and pods belong together.

use std::collections::HashMap;

use k8s_openapi::api::{
    autoscaling::v1::HorizontalPodAutoscaler,
    core::v1::{LimitRange, PersistentVolumeClaim, ResourceQuota},
    policy::v1::PodDisruptionBudget,
};

use super::{Read, Unread, Workload, WorkloadKind};

/// A command reads as much as it needs of it. The workloads always come, with the pods.
#[derive(Debug)]
pub struct Contents {
    workloads: Vec<Workload>,
    /// For each workload, the positions of those that it controls.
    controlled: Vec<Vec<usize>>,
    /// The positions of those that nothing here controls.
    tops: Vec<usize>,
    by_uid: HashMap<String, usize>,
    pub claims: Read<Vec<PersistentVolumeClaim>>,
    pub limits: Read<Limits>,
    /// These two only add notes to a plan, and are empty unless they were asked for.
    pub autoscalers: Vec<HorizontalPodAutoscaler>,
    pub budgets: Vec<PodDisruptionBudget>,
}

#[derive(Debug, Default)]
pub struct Limits {
    pub ranges: Vec<LimitRange>,
    pub quotas: Vec<ResourceQuota>,
}

impl Contents {
    pub fn new(workloads: Vec<Workload>) -> Self {
        let uids = workloads.iter().map(|workload| workload.uid().unwrap_or_default().to_owned());
        let by_uid: HashMap<String, usize> = uids.zip(0..).collect();
        let controller_of = |position: &usize| by_uid.get(&workloads[*position].controller()?.uid).copied();
        let (mut controlled, mut tops) = (vec![Vec::new(); workloads.len()], Vec::new());
        for position in 0..workloads.len() {
            // A chain that is longer than there are kinds has been tied in a loop, and would hide its pods.
            let has_loop =
                std::iter::successors(Some(position), controller_of).nth(WorkloadKind::ALL.len()).is_some();
            match controller_of(&position) {
                Some(owner) if !has_loop => controlled[owner].push(position),
                _ => tops.push(position),
            }
        }
        Self {
            workloads,
            controlled,
            tops,
            by_uid,
            claims: Err(Unread::not_asked()),
            limits: Err(Unread::not_asked()),
            autoscalers: Vec::new(),
            budgets: Vec::new(),
        }
    }

    pub fn workloads(&self) -> impl Iterator<Item = &Workload> {
        self.workloads.iter()
    }

    /// Those that no other workload here controls, and that still run or may run. A bare pod is one.
    pub fn tops(&self) -> impl Iterator<Item = &Workload> {
        let tops = self.tops.iter().map(|&position| &self.workloads[position]);
        tops.filter(|top| !top.has_ended() && !top.is_adopt_pod())
    }

    /// Those that `adopt` stops and starts.
    pub fn stoppable(&self) -> impl Iterator<Item = &Workload> {
        self.tops().filter(|top| top.can_be_stopped())
    }

    /// It, and whatever it controls at any depth.
    pub fn under(&self, above: &Workload) -> impl Iterator<Item = &Workload> + use<'_> {
        let mut left = Vec::from_iter(self.by_uid.get(above.uid().unwrap_or_default()).copied());
        std::iter::from_fn(move || {
            let position = left.pop()?;
            left.extend(self.controlled[position].iter().rev());
            Some(&self.workloads[position])
        })
    }

    pub fn running_pods(&self) -> impl Iterator<Item = &Workload> {
        self.workloads.iter().filter(|pod| is_running_pod(pod))
    }

    /// Its running pods.
    pub fn pods_of(&self, top: &Workload) -> impl Iterator<Item = &Workload> + use<'_> {
        self.under(top).filter(|pod| is_running_pod(pod))
    }

    /// The tops whose template or pods name a claim.
    pub fn users_of<'a>(&'a self, claim: &'a str) -> impl Iterator<Item = &'a Workload> {
        self.tops().filter(move |top| top.uses(claim) || self.pods_of(top).any(|pod| pod.uses(claim)))
    }

    /// The node on which a pod has a claim mounted.
    pub fn node_using(&self, claim: &str) -> Option<&str> {
        self.running_pods().filter(|pod| pod.uses(claim) && !pod.is_adopt_pod()).find_map(Workload::node)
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
}

fn is_running_pod(workload: &Workload) -> bool {
    workload.kind == WorkloadKind::Pod && !workload.has_ended()
}
