//! Validating: refuses a clone or a snapshot of a claim that has other tenants' files. The copy would be this tenant's
//! alone, so its `fsGroup` would open them.
//!
//! A clone is judged again when it is bound, since its original may have got its volume in between.

use super::PodAdmission;
use crate::{
    admission::{
        rejection::MalformedReview,
        review::{Admission, Request, Verdict},
    },
    model::{
        pods::{Claim, SharedFiles},
        storage::Sharing,
        text::quoted,
        values::PodMode,
    },
};

pub async fn review(admission: &PodAdmission, request: &Request) -> Verdict {
    let message = match shared_files(admission, request)? {
        None | Some(SharedFiles::Declined(_)) => return Ok(Admission::default()),
        Some(SharedFiles::Known(claim)) => format!(
            "claim {} has files of another tenant, so it gets no clone and no snapshot; copy your own files with a pod",
            quoted(&claim)
        ),
        Some(SharedFiles::Possible(claim)) => format!(
            "claim {} is not bound yet, and could get another tenant's files; copy it once it is bound",
            quoted(&claim)
        ),
    };
    admission.refuse_and_tell_claim(PodMode::keeps_tenants_apart, request, "BindingRefused", message).await
}

fn shared_files(admission: &PodAdmission, request: &Request) -> Result<Option<SharedFiles>, MalformedReview> {
    let in_claim = |namespace: &str, claim: &str| {
        let holdings = admission.allocator.holdings();
        let sharing = Sharing::new(&holdings, namespace);
        if !sharing.is_same_tenant(&request.namespace) {
            return Some(SharedFiles::Known(claim.into()));
        }
        sharing.shared_files_in(claim, &admission.storage.classes.borrow())
    };
    Ok(match request.kind.kind.as_str() {
        // It chooses its claims by labels, which a tenant can change.
        "VolumeGroupSnapshot" => {
            Sharing::new(&admission.allocator.holdings(), &request.namespace).shared_files_in_any()
        }
        "VolumeSnapshot" => {
            let claim: Option<String> = request.object_part("/spec/source/persistentVolumeClaimName")?;
            claim.and_then(|claim| in_claim(&request.namespace, &claim))
        }
        _ => request.object::<Claim>()?.original().and_then(|original| {
            let namespace = original.namespace.as_deref().filter(|name| !name.is_empty());
            in_claim(namespace.unwrap_or(&request.namespace), &original.name)
        }),
    })
}
