//! Validating: refuses a clone or a snapshot of a claim that has other tenants' files. The copy would be this tenant's
//! alone, so its `fsGroup` would open them.
//!
//! A clone is judged again when it is bound, since its original may have got its volume in between.

use super::PodAdmission;
use crate::{
    admission::review::{Admission, Request, Verdict},
    model::{
        pods::{Claim, SharedFiles},
        storage::{Sharing, WhichClaim},
        text::quoted,
        values::PodMode,
    },
};

pub async fn review(admission: &PodAdmission, request: &Request) -> Verdict {
    let shared_files_in = |namespace: Option<&str>, claim: WhichClaim<'_>| {
        let holdings = admission.allocator.holdings();
        let sharing = Sharing::new(&holdings, namespace.unwrap_or(&request.namespace));
        match claim {
            WhichClaim::Named(name) if !sharing.is_same_tenant(&request.namespace) => {
                Some(SharedFiles::Known(name.into()))
            }
            _ => sharing.shared_files_in(claim, &admission.storage.classes.borrow()),
        }
    };
    let shared_files = match request.kind.kind.as_str() {
        "VolumeGroupSnapshot" => shared_files_in(None, WhichClaim::Any),
        "VolumeSnapshot" => {
            let claim: Option<String> = request.object_part("/spec/source/persistentVolumeClaimName")?;
            claim.and_then(|claim| shared_files_in(None, WhichClaim::Named(&claim)))
        }
        _ => request.object::<Claim>()?.original().and_then(|original| {
            let namespace = original.namespace.as_deref().filter(|name| !name.is_empty());
            shared_files_in(namespace, WhichClaim::Named(&original.name))
        }),
    };
    let message = match shared_files {
        None => return Ok(Admission::default()),
        Some(SharedFiles::Known(claim)) => format!(
            "claim {} has files of another tenant, so it gets no clone and no snapshot; copy your own files with a pod",
            quoted(&claim)
        ),
        Some(SharedFiles::Possible(claim)) => format!(
            "claim {} is not bound yet, and could get another tenant's files; copy it once it is bound",
            quoted(&claim)
        ),
    };
    admission.refuse_under(PodMode::keeps_tenants_apart, request, &message).await.inspect_err(|_| {
        admission.tell_claim(request, "BindingRefused", message);
    })
}
