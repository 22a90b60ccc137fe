//! What a node has of the features that the modes need, as its status shows it.

use k8s_openapi::api::core::v1 as core;

use crate::model::{config::PodSettings, values::PodMode};

#[derive(Debug, Clone, Copy)]
pub struct Node {
    pub is_windows: bool,
    has_strict_groups: bool,
    has_user_namespaces: bool,
}

impl From<&core::Node> for Node {
    fn from(node: &core::Node) -> Self {
        let status = node.status.as_ref();
        let labelled_system = node.metadata.labels.as_ref().and_then(|labels| labels.get("kubernetes.io/os"));
        let system = status.and_then(|status| Some(&status.node_info.as_ref()?.operating_system));
        let strict_groups = status.and_then(|status| status.features.as_ref()?.supplemental_groups_policy);
        let user_namespaces = status.and_then(|status| {
            let mut handlers = status.runtime_handlers.iter().flatten();
            // The one without a name runs the pods that ask for no other.
            let default = handlers.find(|handler| handler.name.as_deref().unwrap_or_default().is_empty())?;
            default.features.as_ref()?.user_namespaces
        });
        Self {
            is_windows: [labelled_system, system].into_iter().flatten().any(|name| name == "windows"),
            has_strict_groups: strict_groups == Some(true),
            has_user_namespaces: user_namespaces == Some(true),
        }
    }
}

impl Node {
    pub fn suits(self, mode: PodMode, settings: &PodSettings) -> bool {
        match mode {
            // Its pods have no UIDs, and need neither feature.
            _ if self.is_windows => true,
            PodMode::Isolate => self.has_strict_groups || !settings.strict_groups,
            PodMode::Contain => self.has_user_namespaces,
            PodMode::Off | PodMode::Warn | PodMode::Fill | PodMode::Enforce => true,
        }
    }
}
