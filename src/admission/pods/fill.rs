//! Mutating, from `fill` up: sets what a pod leaves unset. Under `isolate` it also replaces what is not the tenant's.

use serde_json::json;

use super::{PodAdmission, ReviewedPod, Tenant, is_mirror_pod};
use crate::{
    admission::review::{Admission, Object, Request, Verdict},
    model::{
        pod_mode::PodMode,
        pods::{IsolatedPod, Rules},
    },
};

pub async fn review(admission: &PodAdmission, request: &Request) -> Verdict {
    if is_mirror_pod(request)? {
        return Ok(Admission::default());
    }
    let (tenant, complaints) =
        admission.judge(request, PodMode::Fill..=PodMode::Isolate, |_, _| Ok(Vec::new())).await?;
    if tenant.mode < PodMode::Fill {
        return Ok(Admission::default());
    }
    let Ok(rules) = tenant.rules() else { return Err(admission.refuse(&tenant, complaints)) };
    let admitted = if tenant.mode == PodMode::Isolate {
        isolate(admission, request, &tenant, &rules)?
    } else {
        fill(request, &rules)?
    };
    if !admitted.patch.is_empty() {
        admission.count(tenant.mode, "filled");
    }
    Ok(admitted)
}

fn fill(request: &Request, rules: &Rules<'_>) -> Verdict {
    let ReviewedPod { mut pod, before } = ReviewedPod::of(request)?;
    let additions = rules.fill(&mut pod, before.as_ref());
    let patch = additions
        .iter()
        .map(|new| json!({"op": "add", "path": format!("/spec{}", new.pointer), "value": new.value}));
    Ok(Admission { patch: patch.collect(), warnings: Vec::new() })
}

fn isolate(admission: &PodAdmission, request: &Request, tenant: &Tenant, rules: &Rules<'_>) -> Verdict {
    let (ReviewedPod { pod, before }, Object { metadata }) = (ReviewedPod::of(request)?, request.object()?);
    let IsolatedPod { patch, isolation } =
        rules.isolate_pod(pod, metadata.annotations.as_ref(), before.as_ref());
    for change in isolation.replaced() {
        admission.metrics.replacements.with_label_values(&[change.field]).inc();
    }
    // A controller would only log a warning, and its workload has had one.
    let is_made_by_hand =
        before.is_some() || metadata.owner_references.is_none_or(|owners| owners.is_empty());
    let warnings = if is_made_by_hand { tenant.replacement_warnings(&isolation) } else { Vec::new() };
    Ok(Admission { patch, warnings })
}
