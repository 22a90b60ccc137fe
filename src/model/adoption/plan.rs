//! What `adopt` would do in a namespace, and what stands in its way.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use super::{Inventory, Kind, Workload, name_of};
use crate::model::{
    ids::{IdRange, IdSet},
    pods::Rules,
    volumes::{RANGES_ANNOTATION, parse_ranges},
};

/// The kubelet gives no `fsGroup` to these, so their root is left as it is.
const UNMANAGED_SOURCES: [&str; 2] = ["hostPath", "nfs"];

/// The namespace that is to be moved.
pub struct Tenant<'a> {
    pub rules: &'a Rules<'a>,
    /// What its pods get if they set none.
    pub fs_group: Option<u32>,
    /// The IDs that no other namespace holds.
    pub may_take: &'a IdSet,
}

#[derive(Debug, Serialize)]
pub struct WorkloadPlan {
    pub name: String,
    /// None for a kind that has no such count.
    pub replicas: Option<u64>,
    pub replaced: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimPlan {
    pub name: String,
    pub volume: String,
    /// The group that its root gets.
    pub fs_group: Option<u32>,
    /// The spec of a pod that uses it, to say where its volume can be mounted.
    #[serde(skip)]
    pub user: Value,
}

#[derive(Debug, Default, Serialize)]
pub struct Plan {
    pub workloads: Vec<WorkloadPlan>,
    pub claims: Vec<ClaimPlan>,
    /// While there is one, nothing is changed.
    pub obstacles: Vec<String>,
    pub warnings: Vec<String>,
}

impl Plan {
    /// The claims in `skipped` are left as they are.
    pub fn new(inventory: &Inventory, tenant: &Tenant<'_>, skipped: &[String]) -> Self {
        let mut plan = Self::default();
        for name in skipped.iter().filter(|&name| inventory.claims.iter().all(|claim| name_of(claim) != name))
        {
            plan.obstacles.push(format!("--skip-claim names {name:?}, and there is no such claim"));
        }
        for claim in inventory.claims.iter().filter(|claim| skipped.iter().all(|name| name != name_of(claim)))
        {
            plan.add_claim(claim, inventory, tenant);
        }
        for top in inventory.tops() {
            plan.add_workload(top, inventory, tenant.rules);
        }
        let tools: BTreeSet<_> = inventory.tops().filter_map(Workload::gitops_tool).collect();
        for tool in tools {
            plan.warnings
                .push(format!("{tool} may start workloads again, or remove the label; pause it first"));
        }
        for autoscaler in &inventory.autoscalers {
            let name = name_of(autoscaler);
            plan.warnings.push(format!("the autoscaler {name} may start its workload again; pause it first"));
        }
        plan
    }

    /// For a run after one that has re-owned the files. Nothing may keep the workloads from being started.
    pub fn resume(&mut self) {
        self.claims.clear();
        self.warnings.append(&mut self.obstacles);
        self.warnings
            .push("an earlier run has re-owned the files, so this one only starts the workloads".into());
    }

    fn add_claim(&mut self, claim: &Value, inventory: &Inventory, tenant: &Tenant<'_>) {
        let (name, rules) = (name_of(claim), tenant.rules);
        let ends_with_its_pod =
            super::items(&claim["metadata"]["ownerReferences"]).any(|owner| owner["kind"] == "Pod");
        let volume = inventory.volumes.iter().find(|volume| claim["spec"]["volumeName"] == name_of(volume));
        let Some(volume) = volume.filter(|_| claim["status"]["phase"] == "Bound" && !ends_with_its_pod)
        else {
            return;
        };
        if claim["spec"]["volumeMode"] == "Block" {
            return self.warnings.push(format!("claim {name} is a block device, and is left as it is"));
        }
        if let Some(other) = inventory.sharer_of(volume) {
            return self.obstacles.push(format!(
                "claim {name} has the same files as a volume of namespace {other}; pass --skip-claim {name}, and run \
                 `nsalloc chown` on this tenant's folder"
            ));
        }

        let user = inventory.tops().find(|workload| workload.uses(name));
        if inventory.is_on_unknown_node(volume, user) {
            return self.obstacles.push(format!(
                "claim {name} is a host path that may have files on any node; run `nsalloc chown` on each node that \
                 has them, and pass --skip-claim {name}"
            ));
        }
        let marked =
            parse_ranges(volume["metadata"]["annotations"][RANGES_ANNOTATION].as_str().unwrap_or_default());
        let in_use = inventory.uids_using(name).map(|uid| IdRange::between(uid, uid));
        let own_groups: IdSet = rules.group_ranges().iter().copied().collect();
        let marked = marked.filter(|&ids| !own_groups.covers(ids));
        let is_out_of_reach =
            |&ids: &IdRange| ids.intersection(rules.range()) != Some(ids) && !tenant.may_take.covers(ids);
        if let Some(ids) = marked.chain(in_use).find(is_out_of_reach) {
            return self.obstacles.push(format!(
                "claim {name} may have files of {ids}, and another namespace holds such IDs; re-own it with \
                 `nsalloc chown --from {ids}` where it is mounted, and pass --skip-claim {name}"
            ));
        }

        let its_fs_group = user.and_then(|user| {
            let mut pod = user.next_pod(None).ok()?;
            rules.isolate(&mut pod, None);
            u32::try_from(pod.fs_group()?).ok().filter(|&group| own_groups.contains(group))
        });
        let is_managed = UNMANAGED_SOURCES.iter().all(|source| volume["spec"][source].is_null());
        self.claims.push(ClaimPlan {
            name: name.into(),
            volume: name_of(volume).into(),
            fs_group: its_fs_group.or(tenant.fs_group).filter(|_| is_managed),
            user: user.map(Workload::usual_pod_spec).unwrap_or_default(),
        });
    }

    fn add_workload(&mut self, top: &Workload, inventory: &Inventory, rules: &Rules<'_>) {
        let isolation = match top.next_pod(inventory.pods_of(top).next()) {
            Ok(mut pod) => rules.isolate(&mut pod, None),
            Err(error) => return self.obstacles.push(format!("{top} cannot be read: {error}")),
        };
        self.obstacles
            .extend(isolation.faults.iter().map(|fault| format!("{top} would be refused: {fault}")));
        if top.loses_claims_when_stopped() {
            self.obstacles.push(format!(
                "{top} deletes its claims when it is scaled down; set its persistentVolumeClaimRetentionPolicy.whenScaled to Retain"
            ));
        }
        if top.can_be_stopped() {
            let replaced = isolation.replaced().map(ToString::to_string).collect();
            return self.workloads.push(WorkloadPlan {
                name: top.to_string(),
                replicas: top.before().as_u64(),
                replaced,
            });
        }

        let Some(claim) = self.claims.iter().find(|claim| inventory.uses(top, &claim.name)) else {
            return self.warnings.push(format!("{top} is not restarted, and keeps its IDs until it is"));
        };
        let way_out = match top
            .controller()
            .map(|owner| [&owner["kind"], &owner["name"]].map(|text| text.as_str().unwrap_or_default()))
        {
            Some([kind, name]) => format!("have the operator of {kind}/{name} stop it"),
            None if top.kind == Kind::Job => "wait until it has ended".into(),
            None => "nothing would start it again, so delete it, and create it again afterwards".into(),
        };
        let is_stopped = top.object["spec"]["replicas"] == 0
            && top.object["status"]["replicas"].as_u64().unwrap_or(0) == 0;
        if !is_stopped {
            self.obstacles.push(format!("{top} uses claim {}; {way_out}", claim.name));
        }
    }
}
