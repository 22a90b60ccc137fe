//! What the rules say of a pod or of its containers.

use std::{collections::HashMap, fmt};

use serde::Serialize;

use super::spec::Place;
use crate::model::text::{joined, quoted};

/// A rule that can refuse a pod. Its ID is its name in kebab case, and never changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Rule {
    Capabilities,
    FsGroup,
    HostNamespaces,
    /// The namespace lacks the values that its pods need.
    NamespaceValues,
    NodeNetwork,
    NodeSupport,
    PrivateClaims,
    PrivilegeEscalation,
    Privileged,
    /// The pod lacks a value that the mode sets.
    RequiredValue,
    RunAsGroup,
    RunAsUser,
    /// About the IDs that a node reports.
    RunningIds,
    Selinux,
    SupplementalGroups,
    Unreadable,
    UserNamespace,
    VolumeKinds,
}

impl Rule {
    pub fn id(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Violation {
    pub rule: Rule,
    pub message: String,
}

impl Violation {
    pub fn new(rule: Rule, message: impl fmt::Display) -> Self {
        Self { rule, message: message.to_string() }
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

/// Collects texts, each with a `T`. Containers of which the same is said share one message.
pub(super) struct Messages<T> {
    in_order: Vec<(T, Vec<String>, String)>,
    /// By the text, and by whether it is about containers.
    positions: HashMap<(String, bool), usize>,
}

impl<T> Messages<T> {
    pub fn new() -> Self {
        Self { in_order: Vec::new(), positions: HashMap::new() }
    }

    pub fn add(&mut self, place: &Place, tag: T, text: String) {
        let container = place.container_name();
        let position = *self.positions.entry((text.clone(), container.is_some())).or_insert_with(|| {
            self.in_order.push((tag, Vec::new(), text));
            self.in_order.len() - 1
        });
        self.in_order[position].1.extend(container.map(Into::into));
    }

    pub fn is_empty(&self) -> bool {
        self.in_order.is_empty()
    }

    pub fn finish<U>(self, make: impl Fn(T, String) -> U) -> Vec<U> {
        let messages = self.in_order.into_iter();
        messages
            .map(|(tag, containers, text)| make(tag, format!("{}: {text}", subject(&containers))))
            .collect()
    }
}
