//! The few fields of a pod that the rules read. All others are never parsed, and so never changed.
//!
//! `isolate` changes these types in place, and its patch is their difference. So an unset field is not serialised.

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::Value;
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSpec {
    pub(super) security_context: Option<SecurityContext>,
    init_containers: Option<Vec<Container>>,
    containers: Option<Vec<Container>>,
    ephemeral_containers: Option<Vec<Container>>,
    pub(super) volumes: Option<Vec<Volume>>,
    host_users: Option<bool>,
    os: Option<Os>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Os {
    name: String,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Container {
    #[serde(default)]
    pub name: String,
    pub image: Option<String>,
    pub security_context: Option<SecurityContext>,
    pub volume_mounts: Option<Vec<Mount>>,
}

impl Container {
    pub fn image(&self) -> &str {
        self.image.as_deref().unwrap_or_default()
    }
}

/// A pod's or a container's.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SecurityContext {
    pub run_as_user: Option<i64>,
    pub run_as_group: Option<i64>,
    pub run_as_non_root: Option<bool>,
    pub se_linux_options: Option<SeLinux>,
    pub seccomp_profile: Option<Seccomp>,
    // Only a pod has these.
    pub fs_group: Option<i64>,
    pub fs_group_change_policy: Option<String>,
    pub supplemental_groups: Option<Vec<i64>>,
    pub supplemental_groups_policy: Option<String>,
    // Only a container has these.
    pub allow_privilege_escalation: Option<bool>,
    pub privileged: Option<bool>,
    pub capabilities: Option<Capabilities>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct SeLinux {
    pub level: Option<String>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub user: Option<String>,
    pub role: Option<String>,
}

impl SeLinux {
    pub fn level(&self) -> Option<&str> {
        self.level.as_deref().filter(|level| !level.is_empty())
    }
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Seccomp {
    #[serde(rename = "type")]
    pub kind: Option<String>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Capabilities {
    pub add: Option<Vec<String>>,
    pub drop: Option<Vec<String>>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Mount {
    pub name: String,
    #[serde(rename = "mountPath")]
    pub path: String,
    pub sub_path: Option<String>,
    pub read_only: Option<bool>,
}

/// Of a volume's source, only its kind is read.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "VolumeAsSent")]
pub(super) struct Volume {
    pub name: String,
    #[serde(skip)]
    pub kind: VolumeKind,
    /// Only for a volume that nsalloc adds.
    #[serde(rename = "downwardAPI", skip_serializing_if = "Option::is_none")]
    pub new_source: Option<Box<Value>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum VolumeKind {
    HostPath,
    DownwardApi,
    /// Whatever is written to it ends with the pod.
    Transient,
    /// Also any kind that this build does not know.
    #[default]
    Lasting,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeAsSent {
    name: String,
    host_path: Option<IgnoredAny>,
    #[serde(rename = "downwardAPI")]
    downward_api: Option<IgnoredAny>,
    empty_dir: Option<IgnoredAny>,
    config_map: Option<IgnoredAny>,
    secret: Option<IgnoredAny>,
    projected: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
    image: Option<IgnoredAny>,
    csi: Option<InlineCsi>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InlineCsi {
    read_only: Option<bool>,
}

impl From<VolumeAsSent> for Volume {
    fn from(sent: VolumeAsSent) -> Self {
        let transient =
            [sent.empty_dir, sent.config_map, sent.secret, sent.projected, sent.ephemeral, sent.image];
        let is_read_only_csi = sent.csi.is_some_and(|csi| csi.read_only == Some(true));
        let kind = if sent.host_path.is_some() {
            VolumeKind::HostPath
        } else if sent.downward_api.is_some() {
            VolumeKind::DownwardApi
        } else if transient.iter().any(Option::is_some) || is_read_only_csi {
            VolumeKind::Transient
        } else {
            VolumeKind::Lasting
        };
        Self { name: sent.name, kind, new_source: None }
    }
}

/// An entry of a StatefulSet's `volumeClaimTemplates`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClaimTemplate {
    metadata: Named,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
}

impl ClaimTemplate {
    /// Those of a workload's spec. None if they cannot be read, which the API server would refuse.
    pub fn all_in(spec: &Value) -> Vec<Self> {
        Vec::deserialize(&spec["volumeClaimTemplates"]).unwrap_or_default()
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

    pub(super) fn has_container(&self, name: &str) -> bool {
        self.containers().any(|container| container.name == name)
    }

    /// A field as `container` gets it: its own, or else the pod's.
    pub(super) fn effective<T>(
        &self,
        container: &Container,
        field: impl Fn(&SecurityContext) -> Option<T>,
    ) -> Option<T> {
        [&container.security_context, &self.security_context].into_iter().flatten().find_map(field)
    }

    /// Adds the volumes that a StatefulSet makes from its `volumeClaimTemplates`.
    pub fn add_claim_templates(&mut self, templates: &[ClaimTemplate]) {
        for template in templates {
            let name = template.metadata.name.clone();
            self.volumes.get_or_insert_default().push(Volume { name, ..Volume::default() });
        }
    }

    /// Adds the containers and volumes that only `running` has. Its ephemeral containers would not come back.
    pub fn add_injected(&mut self, running: Self) {
        let mut injected = |list: fn(&mut Self) -> &mut Option<Vec<Container>>,
                            containers: Option<Vec<Container>>| {
            for container in containers.into_iter().flatten() {
                if !self.has_container(&container.name) {
                    list(self).get_or_insert_default().push(container);
                }
            }
        };
        injected(|pod| &mut pod.init_containers, running.init_containers);
        injected(|pod| &mut pod.containers, running.containers);
        let volumes = self.volumes.get_or_insert_default();
        for volume in running.volumes.into_iter().flatten() {
            if volumes.iter().all(|known| known.name != volume.name) {
                volumes.push(volume);
            }
        }
    }

    /// Whether files that it writes may outlive it.
    pub fn has_lasting_volume(&self) -> bool {
        self.volumes
            .iter()
            .flatten()
            .any(|volume| matches!(volume.kind, VolumeKind::Lasting | VolumeKind::HostPath))
    }

    pub fn fs_group(&self) -> Option<i64> {
        self.security_context.as_ref()?.fs_group
    }

    pub fn container_count(&self) -> usize {
        self.containers().count()
    }

    /// Of all its other lists together.
    pub fn entry_count(&self) -> usize {
        fn length<T>(list: Option<&Vec<T>>) -> usize {
            list.map_or(0, Vec::len)
        }
        let contexts =
            self.containers().map(|container| &container.security_context).chain([&self.security_context]);
        let in_contexts = contexts.flatten().map(|context| {
            let capabilities =
                context.capabilities.iter().flat_map(|capabilities| [&capabilities.add, &capabilities.drop]);
            length(context.supplemental_groups.as_ref())
                + capabilities.map(|list| length(list.as_ref())).sum::<usize>()
        });
        let mounts = self.containers().map(|container| length(container.volume_mounts.as_ref()));
        length(self.volumes.as_ref()) + in_contexts.chain(mounts).sum::<usize>()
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
