//! Mutating: puts back the values that an update of a namespace drops.

use super::review::{Admission, Request, ReviewedNamespace, Verdict};
use crate::model::allocation::edit::Edit;

pub fn review(request: &Request) -> Verdict {
    let (new, old) = (ReviewedNamespace::new_in(request)?, ReviewedNamespace::old_in(request)?);
    let dropped = Edit { old: &old.namespace, new: &new.namespace }.dropped();
    Ok(Admission { patch: new.annotate(&dropped), warnings: Vec::new() })
}
