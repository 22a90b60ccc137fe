//! Validating, under `warn`, `enforce` and `isolate`: judges the final pod, after every mutating webhook.

use std::ops::RangeInclusive;

use k8s_openapi::api::core::v1::ObjectReference;

use super::{PodAdmission, ReviewedPod, is_mirror_pod};
use crate::{
    admission::{
        rejection::MalformedReview,
        review::{Admission, Object, Request, Verdict},
    },
    model::{pod_mode::PodMode, pods::Rules, text::joined},
};

/// `called_for` are the modes for which the API server makes this call.
pub async fn review(
    admission: &PodAdmission,
    request: &Request,
    called_for: RangeInclusive<PodMode>,
) -> Verdict {
    if is_mirror_pod(request)? {
        return Ok(Admission::default());
    }
    let faults = |mode, rules: &Rules<'_>| {
        let ReviewedPod { pod, before } = ReviewedPod::of(request)?;
        Ok(match mode {
            PodMode::Isolate => rules.check_isolated(&pod, before.as_ref()),
            PodMode::Enforce => rules.check(&pod, before.as_ref()),
            _ => rules.preview(&pod, before.as_ref()),
        })
    };
    let (tenant, complaints) = admission.judge(request, called_for, faults).await?;
    if complaints.is_empty() {
        admission.count(tenant.mode, "passed");
        return Ok(Admission::default());
    }
    if tenant.mode != PodMode::Warn {
        return Err(admission.refuse(&tenant, complaints));
    }
    admission.count(tenant.mode, "warned");
    if !request.dry_run {
        let note = format!("{}: {}", tenant.warning_heading(), joined(&complaints, ". "));
        admission.events.publish_unless_recent(owner(request)?, "PodWouldBeRefused", note);
    }
    Ok(tenant.admit_with_warnings(&complaints))
}

/// The pod's controller, where its people will look, or else the pod.
fn owner(request: &Request) -> Result<ObjectReference, MalformedReview> {
    let Object { metadata } = request.object()?;
    let controller =
        metadata.owner_references.into_iter().flatten().find(|owner| owner.controller == Some(true));
    let (api_version, kind, name, uid) = match controller {
        Some(owner) => (owner.api_version, owner.kind, Some(owner.name), Some(owner.uid)),
        None => ("v1".into(), "Pod".into(), metadata.name, metadata.uid),
    };
    Ok(ObjectReference {
        api_version: Some(api_version),
        kind: Some(kind),
        name,
        uid,
        namespace: Some(request.namespace.clone()),
        ..ObjectReference::default()
    })
}
