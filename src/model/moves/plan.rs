//! What `adopt` would do in a namespace, and what stands in its way.

use std::collections::{HashMap, HashSet};

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, ResourceRequirements};
use serde::Serialize;
use serde_json::{Value, json};
use serde_with::{DisplayFromStr, serde_as};

use super::{
    ClaimPlan, Move, Placement, RootPod, RunStage, Task, claim::NewOwner, notes::notes, room::room_beside,
};
use crate::model::{
    assess::{Finding, Severity, obstacles::obstacles, pods::TenantView, probe::pods::plain_pod},
    cluster::{Contents, Limits, Read, Workload, WorkloadKind, stop::Scale},
};

#[derive(Debug, Serialize)]
pub struct WorkloadPlan {
    pub name: String,
    /// None for a kind that has no such count.
    pub replicas: Option<u64>,
    pub replaced: Vec<String>,
    /// Those of its containers that have a claim.
    pub homes: Vec<String>,
}

#[serde_as]
#[derive(Debug, Default, Serialize)]
pub struct Plan {
    pub workloads: Vec<WorkloadPlan>,
    pub claims: Vec<ClaimPlan>,
    /// While there is one, nothing is changed.
    #[serde_as(as = "Vec<DisplayFromStr>")]
    pub obstacles: Vec<Finding>,
    /// The other findings, notes too.
    #[serde_as(as = "Vec<DisplayFromStr>")]
    pub warnings: Vec<Finding>,
    /// Those of the pods that `adopt` makes while the tenant is stopped.
    #[serde(skip)]
    pub resources: ResourceRequirements,
    /// For a tenant that has its mode already, and so may need nothing.
    #[serde(skip)]
    pub in_place: Option<InPlace>,
}

/// How to learn whether a tenant needs nothing, while it runs.
#[derive(Debug)]
pub struct InPlace {
    pub claims_to_read: Vec<ClaimPlan>,
    pub resources: ResourceRequirements,
}

/// The pods that must be gone before the files of `claims` change, and the pods that may stay.
pub fn pods_to_outwait<'a>(
    contents: &'a Contents,
    claims: &[ClaimPlan],
) -> (Vec<&'a Workload>, Vec<&'a Workload>) {
    let stopped = contents.stoppable().filter(|top| top.kind != WorkloadKind::CronJob);
    let users = claims.iter().flat_map(|claim| contents.naming(&claim.name));
    let to_go: HashSet<_> =
        stopped.flat_map(|top| contents.pods_of(top)).chain(users).map(Workload::uid).collect();
    contents.running_pods().partition(|pod| to_go.contains(&pod.uid()))
}

impl Plan {
    /// The error is about a part of the cluster that was not read.
    pub fn new(view: &TenantView<'_>, moving: &Move<'_>) -> Result<Self, Finding> {
        let (mut plan, limits) = (Self::default(), view.contents.limits.as_ref()?);
        for finding in obstacles(moving.cluster, moving.namespace, view, moving.destination())? {
            plan.add(finding);
        }
        for claim in view.claims {
            plan.add_claim(claim, view, moving);
        }
        let mut used = HashMap::new();
        for claim in &plan.claims {
            used.extend(view.contents.users_of(&claim.name).map(|top| (top.uid(), claim.name.clone())));
        }
        for top in view.contents.tops() {
            plan.add_workload(top, used.get(&top.uid()), view, moving);
        }
        plan.warnings.extend(notes(view.contents));
        let level = moving.cluster.label(moving.namespace, "pod-security.kubernetes.io/enforce");
        if level == Some("restricted") && !plan.claims.is_empty() {
            let message = "Pod Security's restricted refuses the pod that reads its claims";
            let finding = Finding::warning("pod-security", message);
            plan.add(
                finding
                    .on(format_args!("Namespace/{}", moving.namespace.name))
                    .remedy("allow baseline for the move"),
            );
        }

        let (outwaited, staying) = pods_to_outwait(view.contents, &plan.claims);
        match room_beside(limits, &staying) {
            Ok(resources) => plan.resources = resources,
            Err(obstacle) => plan.add(obstacle),
        }
        plan.in_place = plan.check_in_place(&outwaited, limits, view, moving);
        plan.add_course(moving);
        Ok(plan)
    }

    /// The pod that reads or re-owns a claim. While that `is_in_use`, the tenant's own pods leave it less room.
    pub fn root_pod(
        &self,
        moving: &Move<'_>,
        claim: &ClaimPlan,
        task: Task,
        placement: &Placement,
        is_in_use: bool,
    ) -> Read<Value> {
        let in_place = self.in_place.as_ref().filter(|_| is_in_use);
        let resources = in_place.map_or(&self.resources, |in_place| &in_place.resources);
        let image = &moving.cluster.installation.deployment.as_ref()?.image;
        Ok(RootPod { claim: claim.name.clone(), task }.build(image, moving.namespace, placement, resources))
    }

    /// For dry runs that show the namespace's mode. It has nsalloc's image, since a policy may demand a certain registry.
    pub fn probe_pod(&self, moving: &Move<'_>) -> Read<Value> {
        Ok(plain_pod(&moving.cluster.installation.deployment.as_ref()?.image, Some(json!(self.resources))))
    }

    fn add(&mut self, finding: Finding) {
        if finding.is_fault() { self.obstacles.push(finding) } else { self.warnings.push(finding) }
    }

    fn add_claim(&mut self, claim: &PersistentVolumeClaim, view: &TenantView<'_>, moving: &Move<'_>) {
        if claim.metadata.name.as_ref().is_some_and(|name| moving.options.skipped.contains(name)) {
            return;
        }
        let claim = match ClaimPlan::judge(claim, view, moving) {
            Ok(Some(claim)) => claim,
            Ok(None) => return,
            Err(finding) => return self.add(finding),
        };
        if let NewOwner::Former(owner) = claim.facts.new_owner
            && moving.mode.gives_own_uid()
        {
            self.warnings.extend(owner.loss(&claim.name));
        }
        if claim.facts.is_opaque {
            let note =
                Finding::note("opaque-volume", "nsalloc cannot tell whether another volume has its files");
            self.add(
                note.on_claim(&claim.name).remedy(format!("if one does, pass --skip-claim {}", claim.name)),
            );
        }
        if let Some(finding) = claim.facts.opens_again.clone() {
            self.add(Finding { severity: Severity::Note, ..finding }.on_claim(&claim.name));
        }
        self.claims.push(claim);
    }

    /// `used_claim` is one of the plan's that it uses.
    fn add_workload(
        &mut self,
        top: &Workload,
        used_claim: Option<&String>,
        view: &TenantView<'_>,
        moving: &Move<'_>,
    ) {
        // Also for one that only its operator can stop, since the plan asks for that.
        if top.loses_claims_when_stopped() {
            let obstacle =
                Finding::fault("deletes-claims", "it deletes its claims when it is scaled down").on(top);
            self.add(obstacle.remedy("set its persistentVolumeClaimRetentionPolicy.whenScaled to Retain"));
        }
        if !top.can_be_stopped() {
            return self.add_unstoppable(top, used_claim);
        }
        if top.is_in_rollout(view.contents.pods_of(top)) {
            let message =
                "it has pods from an older template, and a restart would replace them with the newest";
            let obstacle = Finding::fault("unfinished-rollout", message).on(top);
            self.add(obstacle.remedy("finish its rollout, or take it back with `kubectl rollout undo`"));
        }
        if moving.journal.run.not_awaited.contains(&top.to_string()) {
            let mut message = String::from("it is not ready now, so it is not waited for");
            if top.starts_in_order() {
                message += "; it starts its pods in order, so those after the first that is not ready will not come back";
            }
            self.add(Finding::note("not-ready", message).on(top));
        }
        let judgement = view.judge_next_pod(top, moving.destination());
        self.warnings
            .extend(judgement.warnings.iter().map(|warning| Finding::note("pod-warning", warning).on(top)));
        self.workloads.push(WorkloadPlan {
            name: top.to_string(),
            replicas: if let Scale::Replicas(count) = top.usual_scale() { Some(count) } else { None },
            replaced: judgement.replaced().map(ToString::to_string).collect(),
            homes: judgement.homes,
        });
    }

    /// A bare pod, a Job, or what an operator controls.
    fn add_unstoppable(&mut self, top: &Workload, used_claim: Option<&String>) {
        let Some(claim) = used_claim else {
            return self.add(
                Finding::note("not-restarted", "it is not restarted, and keeps its IDs until it is").on(top),
            );
        };
        let remedy = match top.controller() {
            _ if top.is_scaled_to_zero() => return,
            Some(owner) => format!("have the operator of {}/{} stop it", owner.kind, owner.name),
            None if top.kind == WorkloadKind::Job => "wait until it has ended".into(),
            None => "nothing would start it again, so delete it, and create it again afterwards".into(),
        };
        self.add(
            Finding::fault("cannot-be-stopped", format!("it uses claim {claim}")).on(top).remedy(remedy),
        );
    }

    /// Claims are read beside running pods only if those have the namespace's level. A mount relabels a volume, and
    /// would lock any others out.
    fn check_in_place(
        &self,
        pods: &[&Workload],
        limits: &Limits,
        view: &TenantView<'_>,
        moving: &Move<'_>,
    ) -> Option<InPlace> {
        let has_arrived = !moving.journal.is_resumed
            && moving.mode == moving.destination()
            && pods.iter().all(|pod| moving.is_met_by(pod, view));
        if !has_arrived {
            return None;
        }
        if !moving.mode.keeps_tenants_apart() || self.claims.is_empty() {
            let has_nothing_to_undo = self.claims.iter().all(|claim| claim.owner.is_none());
            return has_nothing_to_undo
                .then(|| InPlace { claims_to_read: Vec::new(), resources: self.resources.clone() });
        }
        if self.claims.iter().any(|claim| claim.facts.is_for_one_pod && claim.facts.node.is_some()) {
            return None;
        }
        let resources = room_beside(limits, &view.contents.running_pods().collect::<Vec<_>>()).ok()?;
        Some(InPlace { claims_to_read: self.claims.clone(), resources })
    }

    /// Says where this run differs from a first move.
    fn add_course(&mut self, moving: &Move<'_>) {
        if moving.journal.run.stage == RunStage::Labelled {
            // Nothing may keep the workloads from being started.
            let passed =
                self.obstacles.drain(..).map(|obstacle| Finding { severity: Severity::Warning, ..obstacle });
            self.warnings.extend(passed);
            let message =
                "an earlier run has changed the files and the label, so this one only starts the workloads";
            self.add(Finding::note("only-starting", message));
        } else if moving.journal.is_resumed {
            let message = "an earlier run did not finish, so workloads may be stopped now";
            self.add(Finding::note("resuming", message));
        }
        if self.in_place.is_some() {
            let message = format!(
                "it runs under {} already, so its workloads are stopped only if a file has to change",
                moving.mode
            );
            self.add(Finding::note("in-place", message));
        } else if moving.journal.way_back().is_none() {
            let message = "nothing would take it back to how it ran, so a failure may leave it stopped";
            self.add(Finding::note("no-way-back", message));
        }
    }
}
