//! Mutating, under `fill` and `enforce`: sets what a pod leaves unset.

use serde_json::json;

use super::{PodAdmission, ReviewedPod, is_mirror_pod};
use crate::{
    admission::review::{Admission, Request, Verdict},
    model::pod_mode::PodMode,
};

pub async fn review(admission: &PodAdmission, request: &Request) -> Verdict {
    if is_mirror_pod(request)? {
        return Ok(Admission::default());
    }
    let (tenant, complaints) =
        admission.judge(request, PodMode::Fill..=PodMode::Enforce, |_, _| Ok(Vec::new())).await?;
    if tenant.mode < PodMode::Fill {
        return Ok(Admission::default());
    }
    let Ok(rules) = tenant.rules() else { return Err(admission.refuse(&tenant, complaints)) };
    let ReviewedPod { mut pod, before } = ReviewedPod::of(request)?;
    let additions = rules.fill(&mut pod, before.as_ref());
    if !additions.is_empty() {
        admission.count(tenant.mode, "filled");
    }
    let patch = additions
        .iter()
        .map(|new| json!({"op": "add", "path": format!("/spec{}", new.pointer), "value": new.value}));
    Ok(Admission { patch: patch.collect(), warnings: Vec::new() })
}
