//! Mutating: a new namespace that brings values, or anything else that needs `assign`.
//!
//! It is called before the birth webhook, so it sees only what the requester sent. It fails closed.

use super::{
    namespaces::{NamespaceAdmission, NewNamespace},
    review::{Request, Verdict},
};
use crate::model::{edit::Edit, namespace::Namespace};

pub async fn review(admission: &NamespaceAdmission, request: &Request) -> Verdict {
    let new = NewNamespace::of(request)?;
    admission.authorize(request, &Edit { old: &Namespace::default(), new: &new.namespace }).await?;
    admission.create(request, &new).await
}
