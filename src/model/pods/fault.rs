//! What is wrong with a pod, and where.

use crate::model::text::{joined, quoted};

/// One thing that is wrong, where, and the way out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}: {wrong}", subject(containers))]
pub struct Fault {
    /// None for a field of the pod.
    containers: Vec<String>,
    wrong: String,
}

/// `pod`, `container "a"` or `containers "a", "b"`.
pub(super) fn subject(containers: &[String]) -> String {
    match containers {
        [] => "pod".into(),
        [one] => format!("container {}", quoted(one)),
        many => format!("containers {}", joined(many.iter().map(|name| quoted(name)), ", ")),
    }
}

/// Adds a fault of `container`, or of the pod. Containers with the same fault share one.
pub(super) fn add(faults: &mut Vec<Fault>, container: Option<&str>, wrong: String) {
    let same = faults
        .iter_mut()
        .find(|fault| fault.wrong == wrong && fault.containers.is_empty() == container.is_none());
    match same {
        Some(same) => same.containers.extend(container.map(Into::into)),
        None => faults.push(Fault { containers: container.map(Into::into).into_iter().collect(), wrong }),
    }
}
