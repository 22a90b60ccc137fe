//! Validating: judges what an update of a namespace changes, also through `status` and `finalize`.

use super::{
    namespaces::NamespaceAdmission,
    review::{Admission, Metadata, Request, Verdict},
};
use crate::model::edit::Edit;

pub async fn review(admission: &NamespaceAdmission, request: &Request) -> Verdict {
    request.expect_kind("Namespace")?;
    let (old, new): (Metadata, Metadata) = (request.old_object()?, request.object()?);
    let edit = Edit { old: &old.namespace(), new: &new.namespace() };
    admission.authorize(request, &edit).await?;
    if !edit.is_claim() {
        return Ok(Admission::default());
    }
    let (_, warnings) = admission.agree(request, &edit).await?;
    Ok(Admission { patch: Vec::new(), warnings })
}
