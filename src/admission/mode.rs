//! Validating: judges a change of a namespace's mode.
//!
//! It fails open, so that labels can be changed while nsalloc is down. No promise rests on it.

use super::{
    rejection::{Denial, Rejection},
    review::{Admission, Request, ReviewedNamespace, Verdict},
};
use crate::model::{
    allocation::Edit,
    values::{Namespace, PodMode},
};

pub fn review(request: &Request, default_mode: PodMode) -> Verdict {
    let new = ReviewedNamespace::new_in(request)?.namespace;
    let old = if request.is_create() {
        Namespace::default()
    } else {
        ReviewedNamespace::old_in(request)?.namespace
    };
    let edit = Edit { old: &old, new: &new };
    check(&edit)?;
    let mut admission = Admission::default();
    if let Some(former) = edit.strands_files_of(default_mode).filter(|_| !request.is_create()) {
        admission.warnings.push(format!(
            "namespace {:?}: files that its pods wrote under {former} will be unreadable, since a user namespace \
             cannot have their owner; run `nsalloc adopt {} --mode contain`, which gives them an image's UID",
            new.name, new.name
        ));
    }
    Ok(admission)
}

pub fn check(edit: &Edit<'_>) -> Result<(), Rejection> {
    edit.check_mode().map_err(|cause| Denial::NoSuchMode { name: edit.new.name.clone(), cause }.into())
}
