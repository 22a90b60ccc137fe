//! Mutating: puts back the values that an update of a namespace drops.

use super::review::{Admission, Metadata, Request, Verdict};
use crate::model::edit::Edit;

pub fn review(request: &Request) -> Verdict {
    request.expect_kind("Namespace")?;
    let (old, new): (Metadata, Metadata) = (request.old_object()?, request.object()?);
    let dropped = Edit { old: &old.namespace(), new: &new.namespace() }.dropped();
    Ok(Admission { patch: new.annotate(&dropped), warnings: Vec::new() })
}
