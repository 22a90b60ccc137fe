//! The few fields of a pod that the rules read. All others are never parsed, and so never changed.

use serde::Deserialize;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSpec {
    pub(super) security_context: Option<SecurityContext>,
    init_containers: Option<Vec<Container>>,
    containers: Option<Vec<Container>>,
    ephemeral_containers: Option<Vec<Container>>,
    host_users: Option<bool>,
    os: Option<Os>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
struct Os {
    name: String,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Container {
    #[serde(default)]
    pub name: String,
    pub image: Option<String>,
    pub security_context: Option<SecurityContext>,
}

/// A pod's or a container's.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SecurityContext {
    pub run_as_user: Option<i64>,
    pub run_as_group: Option<i64>,
    pub fs_group: Option<i64>,
    pub supplemental_groups: Option<Vec<i64>>,
    pub se_linux_options: Option<SeLinux>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub(super) struct SeLinux {
    pub level: Option<String>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
}

impl SeLinux {
    pub fn level(&self) -> Option<&str> {
        self.level.as_deref().filter(|level| !level.is_empty())
    }
}

pub(super) const EPHEMERAL: &str = "ephemeralContainers";

impl PodSpec {
    /// The kubelet runs such a pod on Windows only, which has no UIDs.
    pub(super) fn is_windows(&self) -> bool {
        self.os.as_ref().is_some_and(|os| os.name == "windows")
    }

    pub(super) fn has_user_namespace(&self) -> bool {
        self.host_users == Some(false)
    }

    pub(super) fn containers(&self) -> impl Iterator<Item = &Container> {
        [&self.init_containers, &self.containers, &self.ephemeral_containers].into_iter().flatten().flatten()
    }

    /// Each with the name of its list, and its place there.
    pub(super) fn containers_mut(&mut self) -> impl Iterator<Item = (&'static str, usize, &mut Container)> {
        let lists = [
            ("initContainers", &mut self.init_containers),
            ("containers", &mut self.containers),
            (EPHEMERAL, &mut self.ephemeral_containers),
        ];
        lists.into_iter().flat_map(|(name, list)| {
            list.iter_mut().flatten().enumerate().map(move |(index, container)| (name, index, container))
        })
    }

    pub fn container_count(&self) -> usize {
        self.containers().count()
    }

    pub(super) fn has_container(&self, name: &str) -> bool {
        self.containers().any(|container| container.name == name)
    }
}

/// Where an object of this kind keeps the spec of its pods, as a JSON pointer.
pub fn template_pointer(kind: &str) -> Option<&'static str> {
    match kind {
        "Pod" => Some("/spec"),
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "ReplicationController" | "Job" => {
            Some("/spec/template/spec")
        }
        "CronJob" => Some("/spec/jobTemplate/spec/template/spec"),
        _ => None,
    }
}
