//! Validating: judges what an update of a namespace changes, also through `status` and `finalize`.

use super::{
    namespaces::NamespaceAdmission,
    review::{Admission, Request, ReviewedNamespace, Verdict},
};
use crate::model::allocation::Edit;

pub async fn review(admission: &NamespaceAdmission, request: &Request) -> Verdict {
    let (new, old) = (ReviewedNamespace::new_in(request)?, ReviewedNamespace::old_in(request)?);
    let edit = Edit { old: &old.namespace, new: &new.namespace };
    admission.authorize(request, &edit).await?;
    if !edit.is_claim() {
        return Ok(Admission::default());
    }
    let (_, warnings) = admission.agree(request, &edit).await?;
    Ok(Admission { patch: Vec::new(), warnings })
}
