//! What `adopt` would do in a namespace, and what stands in its way.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodSpec, ResourceRequirements};
use serde::Serialize;

use super::{
    Autoscaler, ClaimPlan, Inventory, MoveObstacle, MoveStage, MovingTenant, Workload, WorkloadKind,
    claim::{ClaimVerdict, Heir},
    name_of,
    obstacle::WayToStop,
    warning::MoveWarning,
};
use crate::model::pods::{Claim, class_of};

#[derive(Debug, Serialize)]
pub struct WorkloadPlan {
    pub name: String,
    /// None for a kind that has no such count.
    pub replicas: Option<u64>,
    pub replaced: Vec<String>,
    /// Of its containers that have a claim.
    pub homes: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct MovePlan {
    pub workloads: Vec<WorkloadPlan>,
    pub claims: Vec<ClaimPlan>,
    /// While there is one, nothing is changed.
    pub obstacles: Vec<MoveObstacle>,
    pub warnings: Vec<MoveWarning>,
    /// Of the pods that `adopt` makes while the tenant is stopped.
    #[serde(skip)]
    pub resources: ResourceRequirements,
    /// For a tenant that has its mode already, and so may need nothing.
    #[serde(skip)]
    pub in_place: Option<InPlace>,
}

/// How to learn that, while it runs.
#[derive(Debug)]
pub struct InPlace {
    pub claims_to_read: Vec<ClaimPlan>,
    pub resources: ResourceRequirements,
}

impl MovePlan {
    pub fn new(inventory: &Inventory, moving: &MovingTenant<'_>) -> Self {
        let mut plan = Self::default();
        for claim in &inventory.claims {
            plan.add_claim(claim, inventory, moving);
        }
        for top in inventory.tops() {
            plan.add_workload(top, inventory, moving);
        }
        plan.add_surroundings(inventory, moving);

        let outwaited: Vec<&Workload> = inventory.pods_to_outwait(&plan.claims).collect();
        let staying =
            inventory.running_pods().filter(|&pod| !outwaited.iter().any(|&other| std::ptr::eq(other, pod)));
        match inventory.room_beside(&staying.map(|pod| &pod.pod).collect::<Vec<_>>()) {
            Ok(resources) => plan.resources = resources,
            Err(obstacle) => plan.obstacles.push(obstacle),
        }
        plan.in_place = plan.check_in_place(&outwaited, inventory, moving);
        plan.add_course(moving);
        plan
    }

    fn add_claim(&mut self, claim: &PersistentVolumeClaim, inventory: &Inventory, moving: &MovingTenant<'_>) {
        let name = name_of(&claim.metadata).to_owned();
        let is_used = inventory.tops().any(|top| top.can_be_stopped() && inventory.uses(top, &name));
        if is_used
            && moving.destination().needs_private_claims()
            && let Err(cause) =
                Claim::from(claim).check(inventory.volume_of(claim).map(class_of), moving.tenant.settings())
        {
            return self.obstacles.push(MoveObstacle::NotPrivate { claim: name, cause });
        }
        if moving.wishes.skipped.contains(&name) {
            return;
        }
        match ClaimPlan::judge(claim, inventory, moving) {
            Err(obstacle) => self.obstacles.push(obstacle),
            Ok(ClaimVerdict::LeftAlone(warning)) => self.warnings.extend(warning),
            Ok(ClaimVerdict::Planned(claim)) => {
                if let Heir::Former(owner) = claim.facts.heir
                    && moving.mode.gives_own_uid()
                {
                    self.warnings.extend(owner.loss(&name));
                }
                if claim.facts.is_opaque {
                    self.warnings.push(MoveWarning::CannotCompare(name));
                }
                self.claims.push(*claim);
            }
        }
    }

    fn add_workload(&mut self, top: &Workload, inventory: &Inventory, moving: &MovingTenant<'_>) {
        let judgement = moving.judge_next_pod(top, inventory);
        for fault in judgement.faults.iter().filter(|_| moving.destination().refuses_pods()) {
            self.obstacles
                .push(MoveObstacle::WouldBeRefused { workload: top.to_string(), fault: fault.clone() });
        }
        for warning in &judgement.warnings {
            self.warnings.push(MoveWarning::OfPod { workload: top.to_string(), warning: warning.clone() });
        }
        if top.loses_claims_when_stopped() {
            self.obstacles.push(MoveObstacle::DeletesClaims { workload: top.to_string() });
        }
        if moving.journal.run.not_awaited.contains(&top.to_string()) {
            let warning =
                if top.starts_in_order() { MoveWarning::NotReadyInOrder } else { MoveWarning::NotReady };
            self.warnings.push(warning(top.to_string()));
        }
        if top.can_be_stopped() {
            if top.is_in_rollout(inventory.pods_of(top)) {
                self.obstacles.push(MoveObstacle::UnfinishedRollout { workload: top.to_string() });
            }
            self.workloads.push(WorkloadPlan {
                name: top.to_string(),
                replicas: top.usual_replicas(),
                replaced: judgement.replaced().map(ToString::to_string).collect(),
                homes: judgement.homes.iter().map(ToString::to_string).collect(),
            });
            return;
        }
        match self.claims.iter().find(|claim| inventory.uses(top, &claim.name)) {
            None => self.warnings.push(MoveWarning::NotRestarted(top.to_string())),
            Some(_) if top.is_scaled_to_zero() => {}
            Some(claim) => self.obstacles.push(MoveObstacle::CannotBeStopped {
                workload: top.to_string(),
                claim: claim.name.clone(),
                way_out: way_to_stop(top),
            }),
        }
    }

    /// Its nodes, and whatever else has a say in whether its pods run.
    fn add_surroundings(&mut self, inventory: &Inventory, moving: &MovingTenant<'_>) {
        let mode = moving.destination();
        for node in inventory.nodes.iter().filter(|node| !moving.tenant.can_run_on(node, mode)) {
            self.obstacles.push(MoveObstacle::UnfitNode { node: name_of(&node.metadata).into(), mode });
        }
        for budget in inventory.budgets.iter().filter(|budget| !budget.workloads.is_empty()) {
            self.warnings.push(MoveWarning::Budget {
                budget: budget.name.clone(),
                workloads: budget.workloads.clone(),
            });
        }
        let tools: BTreeSet<_> = inventory.tops().filter_map(Workload::gitops_tool).collect();
        self.warnings.extend(tools.into_iter().map(MoveWarning::GitOps));
        self.warnings.extend(inventory.autoscalers.iter().cloned().map(|autoscaler| match autoscaler {
            Autoscaler { name, is_of_keda: true, .. } => MoveWarning::Keda(name),
            Autoscaler { name, scales_from_zero: true, .. } => MoveWarning::AutoscalerFromZero(name),
            Autoscaler { name, .. } => MoveWarning::Autoscaler(name),
        }));
    }

    /// Claims are read beside running pods only if those have the namespace's level. A mount relabels a volume, and
    /// would lock any others out.
    fn check_in_place(
        &self,
        pods: &[&Workload],
        inventory: &Inventory,
        moving: &MovingTenant<'_>,
    ) -> Option<InPlace> {
        let has_arrived = !moving.journal.is_resumed
            && moving.mode == moving.destination()
            && pods.iter().all(|pod| moving.is_met_by(pod, inventory));
        if !has_arrived {
            return None;
        }
        if !moving.mode.keeps_tenants_apart() {
            let has_nothing_to_undo = self.claims.iter().all(|claim| claim.owner.is_none());
            return has_nothing_to_undo
                .then(|| InPlace { claims_to_read: Vec::new(), resources: self.resources.clone() });
        }
        if self
            .claims
            .iter()
            .any(|claim| claim.facts.is_for_one_pod && inventory.node_using(&claim.name).is_some())
        {
            return None;
        }
        let running: Vec<&PodSpec> = inventory.running_pods().map(|pod| &pod.pod).collect();
        let resources = if self.claims.is_empty() {
            self.resources.clone()
        } else {
            inventory.room_beside(&running).ok()?
        };
        Some(InPlace { claims_to_read: self.claims.clone(), resources })
    }

    fn add_course(&mut self, moving: &MovingTenant<'_>) {
        if moving.journal.run.stage == MoveStage::Labelled {
            // Nothing may keep the workloads from being started.
            self.warnings.extend(self.obstacles.drain(..).map(MoveWarning::Passed));
            self.warnings.push(MoveWarning::OnlyStarting);
        } else if moving.journal.is_resumed {
            self.warnings.push(MoveWarning::Resuming);
        }
        if self.in_place.is_some() {
            self.warnings.push(MoveWarning::InPlace(moving.mode));
        } else if moving.journal.way_back().is_none() {
            self.warnings.push(MoveWarning::NoWayBack);
        }
    }
}

fn way_to_stop(workload: &Workload) -> WayToStop {
    match workload.controller() {
        Some(owner) => WayToStop::AskOperator { kind: owner.kind.clone(), name: owner.name.clone() },
        None if workload.kind == WorkloadKind::Job => WayToStop::Wait,
        None => WayToStop::Delete,
    }
}
