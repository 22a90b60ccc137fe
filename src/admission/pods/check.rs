//! Validating: judges the final pod, after every mutating webhook.

use k8s_openapi::api::core::v1::ObjectReference;

use super::{PodAdmission, is_mirror_pod, pod_in};
use crate::{
    admission::{
        rejection::{MalformedReview, Rejection},
        review::{Admission, Object, Request, Verdict},
    },
    model::{pods::Stage, text::joined, values::PodMode},
};

/// `is_called_for` tells the modes for which the API server makes this call.
pub async fn review(
    admission: &PodAdmission,
    request: &Request,
    is_called_for: fn(PodMode) -> bool,
) -> Verdict {
    if is_mirror_pod(request)? {
        return Ok(Admission::default());
    }
    let ruling = admission.rule_on(request, is_called_for, Stage::Final, pod_in).await?;
    let ruling = admission.check_claims(request, ruling).await.map_err(Rejection::into_denial)?;
    let violations = ruling.violations();
    if violations.is_empty() {
        admission.count(ruling.mode, "passed");
        return Ok(Admission::default());
    }
    if !ruling.mode.only_warns() {
        return Err(admission.refuse(&ruling));
    }
    admission.count(ruling.mode, "warned");
    if !request.dry_run {
        let note = format!("{}: {}", ruling.warning_heading(), joined(&violations, ". "));
        admission.events.publish_unless_recent(owner(request)?, "PodWouldBeRefused", note);
    }
    Ok(Admission { patch: Vec::new(), warnings: ruling.violations_as_warnings() })
}

/// The pod's controller, where its people will look, or else the pod.
fn owner(request: &Request) -> Result<ObjectReference, MalformedReview> {
    let Object { metadata } = request.object()?;
    let controller = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
    let (controller, pod) = (controller.cloned(), metadata.reference("Pod", &request.namespace));
    let Some(owner) = controller else { return Ok(pod) };
    Ok(ObjectReference {
        api_version: Some(owner.api_version),
        kind: Some(owner.kind),
        name: Some(owner.name),
        uid: Some(owner.uid),
        ..pod
    })
}
