//! Validating: judges a claim when it is created, and when it is bound to a volume.
//!
//! A pod may come before its claim, and a claim can be swapped under a pod that waits. So judging the pod is not enough.

use super::PodAdmission;
use crate::{
    admission::{
        rejection::Denial,
        review::{Admission, Request, Verdict},
    },
    model::{pods::Claim, text::quoted},
};

pub async fn review(admission: &PodAdmission, request: &Request) -> Verdict {
    request.expect_kind("PersistentVolumeClaim")?;
    let (claim, config): (Claim, _) = (request.object()?, admission.allocator.config()?);
    let Some(cause) = admission.claims.why_not_private(&claim, &config.pods).await? else {
        let warning = claim.warning().filter(|_| request.is_create());
        let warnings = warning.map(|text| format!("claim {} {text}", quoted(claim.name())));
        return Ok(Admission { patch: Vec::new(), warnings: warnings.into_iter().collect() });
    };
    // The API server's view of the label may be behind.
    let namespace = admission.namespaces.read(&request.namespace).await?;
    let mode = namespace.and_then(|namespace| namespace.mode(admission.default_mode).ok());
    if mode.is_some_and(|mode| !mode.needs_private_claims()) {
        return Ok(Admission::default());
    }
    let name = request.namespace.as_str().into();
    Err(Denial::Workload { name, violations: vec![cause.of_claim(claim.name()).message] }.into())
}
