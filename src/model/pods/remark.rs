//! What a rule says of a pod or of its containers, such as a fault or a warning.

use std::{collections::HashMap, fmt};

use super::spec::Place;
use crate::model::text::{joined, quoted};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Remark {
    /// None for a field of the pod.
    containers: Vec<String>,
    text: String,
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", subject(&self.containers), self.text)
    }
}

/// `pod`, `container "a"` or `containers "a", "b"`.
pub(super) fn subject(containers: &[String]) -> String {
    match containers {
        [] => "pod".into(),
        [one] => format!("container {}", quoted(one)),
        many => format!("containers {}", joined(many.iter().map(|name| quoted(name)), ", ")),
    }
}

/// Containers of which the same is said share one remark.
#[derive(Default)]
pub(super) struct Remarks {
    in_order: Vec<Remark>,
    /// By the text, and by whether it is about containers.
    positions: HashMap<(String, bool), usize>,
}

impl Remarks {
    pub fn add(&mut self, place: &Place, text: String) {
        let container = place.container_name();
        let position = *self.positions.entry((text.clone(), container.is_some())).or_insert_with(|| {
            self.in_order.push(Remark { containers: Vec::new(), text });
            self.in_order.len() - 1
        });
        self.in_order[position].containers.extend(container.map(Into::into));
    }

    pub fn is_empty(&self) -> bool {
        self.in_order.is_empty()
    }

    pub fn into_vec(self) -> Vec<Remark> {
        self.in_order
    }
}
