//! Mutating: a new namespace that brings values, or anything else that needs `assign`.
//!
//! It is called before the birth webhook, so it sees only what the requester sent. It fails closed.

use super::{
    namespaces::NamespaceAdmission,
    review::{Admission, Request, ReviewedNamespace, Verdict},
};
use crate::model::{allocation::Edit, values::Namespace};

pub async fn review(admission: &NamespaceAdmission, request: &Request) -> Verdict {
    let new = ReviewedNamespace::new_in(request)?;
    admission.authorize(request, &Edit { old: &Namespace::default(), new: &new.namespace }).await?;
    if new.namespace.written.is_empty() {
        // Its values are the birth webhook's to give, or the reconciler's where that is switched off.
        return Ok(Admission::default());
    }
    admission.create(request, &new).await
}
