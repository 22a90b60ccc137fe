//! Updates of a namespace, also through `status` and `finalize`.

use super::{
    Webhooks,
    review::{Admission, Metadata, Request, Verdict},
};
use crate::model::edit::Edit;

/// Mutating: puts back the values that the update drops.
pub fn restore(request: &Request) -> Verdict {
    request.expect_kind("Namespace")?;
    let (old, new): (Metadata, Metadata) = (request.old_object()?, request.object()?);
    let dropped = Edit { old: &old.namespace(), new: &new.namespace() }.dropped();
    Ok(Admission { patch: new.annotate(&dropped), warnings: Vec::new() })
}

/// Validating: judges what is still different after that.
pub async fn review(webhooks: &Webhooks, request: &Request) -> Verdict {
    request.expect_kind("Namespace")?;
    let (old, new): (Metadata, Metadata) = (request.old_object()?, request.object()?);
    let edit = Edit { old: &old.namespace(), new: &new.namespace() };
    webhooks.authorize(request, &edit).await?;
    let warnings = if edit.is_claim() { webhooks.claim(request, &edit).await?.warnings } else { Vec::new() };
    Ok(Admission { patch: Vec::new(), warnings })
}
