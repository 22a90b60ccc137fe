//! Mutating: puts back the values that an update of a namespace drops.

use super::review::{Admission, Request, ReviewedNamespace, Verdict};
use crate::model::{
    allocation::Edit,
    values::{GROUP_ANNOTATION, SHARED_ANNOTATION},
};

pub fn review(request: &Request) -> Verdict {
    let (new, old) = (ReviewedNamespace::new_in(request)?, ReviewedNamespace::old_in(request)?);
    let dropped = Edit { old: &old.namespace, new: &new.namespace }.dropped();
    // These say what the values mean, so they come back with them. By themselves they can be removed.
    let are_values_back = !dropped.is_empty() && new.namespace.written.or(&dropped) == old.namespace.written;
    let companions = [SHARED_ANNOTATION, GROUP_ANNOTATION]
        .into_iter()
        .filter(|key| are_values_back && new.annotation(key).is_none())
        .filter_map(|key| Some((key, old.annotation(key)?)));
    Ok(Admission { patch: new.annotate(dropped.annotations().chain(companions)), warnings: Vec::new() })
}
