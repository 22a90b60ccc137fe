//! Validating: warns of a workload whose pods would be refused, since their own errors would hide in the Events of
//! its controller. It never refuses.

use serde::Deserialize;
use serde_json::Value;

use super::PodAdmission;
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
    let pod = template(request)?;
    match admission
        .judge(request, PodMode::Warn..=PodMode::Enforce, |_, rules| rules.preview(&pod, None))
        .await
    {
        Ok((tenant, complaints)) => Ok(tenant.admit_with_warnings(&complaints)),
        Err(Rejection::Denied(_)) => Ok(Admission::default()),
        Err(no_verdict) => Err(no_verdict),
    }
}

fn template(request: &Request) -> Result<PodSpec, MalformedReview> {
    let (kind, object): (_, Value) = (&request.kind.kind, request.object()?);
    match template_pointer(kind).and_then(|pointer| object.pointer(pointer)) {
        Some(template) => Ok(PodSpec::deserialize(template)?),
        None => Err(MalformedReview::NoTemplate { kind: kind.clone() }),
    }
}
