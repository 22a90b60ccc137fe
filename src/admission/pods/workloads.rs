//! Validating: warns of a workload whose pods would be refused, since their own errors would hide in the Events of
//! its controller. It never refuses.

use super::{PodAdmission, within_limits};
use crate::{
    admission::{
        rejection::{MalformedReview, Rejection},
        review::{Admission, Request, Verdict},
    },
    model::{
        pod_mode::PodMode,
        pods::{PodSpec, template_pointer},
    },
};

pub async fn review(admission: &PodAdmission, request: &Request) -> Verdict {
    match admission
        .judge(request, PodMode::Warn..=PodMode::Enforce, |_, rules| {
            Ok(rules.preview(&template(request)?, None))
        })
        .await
    {
        Ok((tenant, complaints)) => Ok(tenant.admit_with_warnings(&complaints)),
        Err(Rejection::Denied(_)) => Ok(Admission::default()),
        Err(no_verdict) => Err(no_verdict),
    }
}

fn template(request: &Request) -> Result<PodSpec, MalformedReview> {
    let no_template = || MalformedReview::NoTemplate { kind: request.kind.kind.clone() };
    let pointer = template_pointer(&request.kind.kind).ok_or_else(no_template)?;
    within_limits(request.object_part(pointer)?.ok_or_else(no_template)?)
}
