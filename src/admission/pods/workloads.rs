//! Validating: warns of a workload whose pods would be refused, since their own errors would hide in the Events of
//! its controller. It also says what `isolate` will replace. It never refuses.

use super::{PodAdmission, within_limits};
use crate::{
    admission::{
        rejection::{MalformedReview, Rejection},
        review::{Admission, Request, Verdict},
    },
    model::{
        pod_mode::PodMode,
        pods::{ClaimTemplate, PodSpec, Rules, template_pointer},
    },
};

pub async fn review(admission: &PodAdmission, request: &Request) -> Verdict {
    let faults = |mode, rules: &Rules<'_>| {
        let mut pod = template(request)?;
        Ok(if mode == PodMode::Isolate {
            rules.isolate(&mut pod, None).faults
        } else {
            rules.preview(&pod, None)
        })
    };
    let (tenant, complaints) = match admission.judge(request, PodMode::Warn..=PodMode::Isolate, faults).await
    {
        Ok(judged) => judged,
        Err(Rejection::Denied(_)) => return Ok(Admission::default()),
        Err(no_verdict) => return Err(no_verdict),
    };
    let mut admitted = tenant.admit_with_warnings(&complaints);
    if tenant.mode == PodMode::Isolate
        && let Ok(rules) = tenant.rules()
    {
        admitted.warnings.extend(tenant.replacement_warnings(&rules.isolate(&mut template(request)?, None)));
    }
    Ok(admitted)
}

fn template(request: &Request) -> Result<PodSpec, MalformedReview> {
    let no_template = || MalformedReview::NoTemplate { kind: request.kind.kind.clone() };
    let pointer = template_pointer(&request.kind.kind).ok_or_else(no_template)?;
    let mut pod: PodSpec = request.object_part(pointer)?.ok_or_else(no_template)?;
    let claims: Option<Vec<ClaimTemplate>> = request.object_part("/spec/volumeClaimTemplates")?.flatten();
    pod.add_claim_templates(&claims.unwrap_or_default());
    within_limits(pod)
}
