//! Mutating: stores what the rules change. Violations are left to the validating webhook, which sees the final pod.

use super::{PodAdmission, is_mirror_pod, pod_in};
use crate::{
    admission::review::{Admission, Object, Request, Verdict},
    model::{pods::Stage, values::PodMode},
};

pub async fn review(admission: &PodAdmission, request: &Request) -> Verdict {
    if is_mirror_pod(request)? {
        return Ok(Admission::default());
    }
    let ruling = admission.rule_on(request, PodMode::changes_pods, Stage::Draft, pod_in).await?;
    if !ruling.mode.changes_pods() {
        return Ok(Admission::default());
    }
    let Some(judgement) = &ruling.judgement else { return Err(admission.refuse(&ruling)) };
    let patch = judgement.patch().0;
    if !patch.is_empty() {
        admission.count(ruling.mode, "filled");
    }
    for change in judgement.replaced() {
        admission.metrics.replacements.with_label_values(&[change.field()]).inc();
    }
    // A controller would only log a warning, and its workload has had one.
    let Object { metadata } = request.object()?;
    let is_made_by_hand =
        !request.is_create() || metadata.owner_references.is_none_or(|owners| owners.is_empty());
    Ok(Admission { patch, warnings: if is_made_by_hand { ruling.surprises() } else { Vec::new() } })
}
