//! What keeps this tenant from running under this mode? A fault would stop it, and a warning is likely to.
//!
//! A move's plan begins with these, and adds what keeps the move itself from being made.

use std::collections::BTreeSet;

use super::{Finding, Severity, guards, pods::TenantView, reach};
use crate::model::{
    allocation::VolumeIndex,
    cluster::{Read, Snapshot, Workload},
    pods::{Claim, Rule},
    values::{Namespace, PodMode},
};

const FOR_MANY_NODES: &str =
    "a claim is ReadWriteMany, which is often NFS, and a user namespace cannot mount that";

pub fn obstacles(
    cluster: &Snapshot,
    namespace: &Namespace,
    view: &TenantView<'_>,
    mode: PodMode,
) -> Read<Vec<Finding>> {
    let mut findings = Vec::from_iter(guards::gaps(cluster, namespace, mode)?.filter(Finding::is_fault));
    findings.extend(of_claims(view, mode));
    for top in view.contents.tops().filter(|top| !top.is_old_revision()) {
        findings.extend(of_workload(view, top, mode));
    }
    findings.extend(of_nodes(view, mode));
    if mode.needs_private_claims()
        && let Some(reach) = reach::of(view.sharing, &VolumeIndex::default()).next()
    {
        let finding = Finding::warning("neighbour", "it has a volume with the same files");
        findings.push(finding.on(format_args!("Namespace/{}", reach.other.namespace)));
    }
    Ok(findings)
}

pub(super) fn of_claims(view: &TenantView<'_>, mode: PodMode) -> Vec<Finding> {
    let mut findings = Vec::new();
    for claim in view.claims.iter().map(Claim::from).filter(|_| mode.needs_private_claims()) {
        let name = claim.name();
        if claim.is_for_many_nodes() {
            findings.push(Finding::warning("read-write-many", FOR_MANY_NODES).on_claim(name));
        }
        if let Some(cause) = view.shared_claims.get(name) {
            let is_used = view.contents.users_of(name).any(|user| !user.is_old_revision());
            let severity = if is_used { Severity::Fault } else { Severity::Warning };
            findings
                .push(Finding::new(severity, Rule::PrivateClaims.id(), format!("it {cause}")).on_claim(name));
        }
    }
    findings
}

pub(super) fn of_workload(view: &TenantView<'_>, top: &Workload, mode: PodMode) -> Vec<Finding> {
    if !mode.refuses_pods() {
        return Vec::new();
    }
    let judgement = view.judge_next_pod(top, mode);
    let mut findings: Vec<Finding> =
        judgement.violations.iter().map(|violation| Finding::refused(top, violation)).collect();
    if mode.needs_private_claims() && judgement.pod.spec.makes_claim_for_many_nodes() {
        findings.push(Finding::warning("read-write-many", FOR_MANY_NODES).on(top));
    }
    let runs_as_root =
        || view.contents.pods_of(top).any(|pod| pod.real_ids().values().any(|ids| ids.uid == 0));
    if mode.gives_own_uid() && findings.is_empty() && runs_as_root() {
        let finding = Finding::warning("root-image", "its image runs as root, and may need to").on(top);
        findings.push(finding.remedy("under contain it could stay root; if it works under any UID, `nsalloc adopt` moves it all the same"));
    }
    findings
}

fn of_nodes(view: &TenantView<'_>, mode: PodMode) -> Vec<Finding> {
    let remedy = "`nsalloc doctor` says what is lacking";
    let in_use: BTreeSet<&str> = view.contents.running_pods().filter_map(Workload::node).collect();
    let unfit = in_use.into_iter().filter(|node| view.is_unfit(node, mode)).map(|node| {
        let message = format!("it runs pods of this tenant, and cannot run them under {mode}");
        Finding::fault("unfit-node", message).on(format_args!("Node/{node}")).remedy(remedy)
    });
    let mut findings: Vec<Finding> = unfit.collect();
    if findings.is_empty()
        && !view.nodes.is_empty()
        && view.nodes.keys().all(|node| view.is_unfit(node, mode))
    {
        findings
            .push(Finding::warning("no-fit-node", "none has what it needs").on("the nodes").remedy(remedy));
    }
    findings
}
