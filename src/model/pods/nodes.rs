//! What a node must have to run the pods of a mode, as its status shows it.

use k8s_openapi::api::core::v1::Node;

use super::Tenant;
use crate::model::{config::PodSettings, values::pod_mode::PodMode};

/// The pods that it runs have no UIDs, and need neither feature.
fn is_windows(node: &Node) -> bool {
    let info = node.status.as_ref().and_then(|status| status.node_info.as_ref());
    info.is_some_and(|info| info.operating_system == "windows")
}

pub fn lacks_strict_groups(node: &Node) -> bool {
    let has_them = || node.status.as_ref()?.features.as_ref()?.supplemental_groups_policy;
    has_them() != Some(true) && !is_windows(node)
}

pub fn lacks_user_namespaces(node: &Node) -> bool {
    let has_them = || {
        let mut handlers = node.status.as_ref()?.runtime_handlers.iter().flatten();
        // The one without a name runs the pods that ask for no other.
        let default = handlers.find(|handler| handler.name.as_deref().unwrap_or_default().is_empty())?;
        default.features.as_ref()?.user_namespaces
    };
    has_them() != Some(true) && !is_windows(node)
}

pub fn suits(node: &Node, mode: PodMode, settings: &PodSettings) -> bool {
    match mode {
        PodMode::Isolate => !settings.strict_groups || !lacks_strict_groups(node),
        PodMode::Contain => !lacks_user_namespaces(node),
        PodMode::Off | PodMode::Warn | PodMode::Fill | PodMode::Enforce => true,
    }
}

impl Tenant<'_> {
    pub fn can_run_on(&self, node: &Node, mode: PodMode) -> bool {
        suits(node, mode, self.settings())
    }
}
