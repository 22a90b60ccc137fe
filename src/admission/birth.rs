//! Mutating: a namespace that brings no values is born with them.
//!
//! It fails open. A namespace that is admitted bare gets its values from the reconciler.

use super::{
    namespaces::NamespaceAdmission,
    review::{Admission, Request, ReviewedNamespace, Verdict},
};

pub async fn review(admission: &NamespaceAdmission, request: &Request) -> Verdict {
    let new = ReviewedNamespace::new_in(request)?;
    if !new.namespace.written.is_empty() {
        // The claim webhook, which is called first, has seen to it.
        return Ok(Admission::default());
    }
    admission.create(request, &new).await
}
