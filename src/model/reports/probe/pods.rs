//! The probe's pods and its claim.

use k8s_openapi::{
    api::core::v1::{
        Affinity, Capabilities, Container, LocalObjectReference, NodeAffinity, NodeSelector,
        NodeSelectorRequirement, NodeSelectorTerm, PersistentVolumeClaim, PersistentVolumeClaimSpec,
        PersistentVolumeClaimVolumeSource, Pod, PodSecurityContext, PodSpec, SELinuxOptions, SeccompProfile,
        SecurityContext, Toleration, Volume, VolumeMount, VolumeResourceRequirements,
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta},
};

use super::IMAGE_USER;
use crate::model::{
    storage::adoption::{uninjected, usual_resources},
    values::{ids::Ids, level::Level},
};

pub const CLAIM: &str = "probe";
const MOUNT_PATH: &str = "/volume";

/// A namespace's own values.
pub struct Own {
    pub ids: Ids,
    pub level: Option<Level>,
}

/// What each pod is made of.
pub struct ProbePods {
    pub image: String,
    pub pull_secrets: Option<Vec<LocalObjectReference>>,
    pub tenant: Own,
    pub bench: Own,
    /// What `isolate` sets `supplementalGroupsPolicy` to.
    pub groups_policy: Option<String>,
}

pub enum VolumeUse<'a> {
    /// Without an `fsGroup`, which would change any files that are there.
    Look,
    Write {
        nfs_server: Option<&'a str>,
    },
    LookFromUserNamespace,
}

fn options(own: &Own) -> Option<SELinuxOptions> {
    own.level
        .as_ref()
        .map(|level| SELinuxOptions { level: Some(level.to_string()), ..SELinuxOptions::default() })
}

impl ProbePods {
    /// For the tenant's namespace. All the others are for the bench.
    pub fn as_tenant(&self, node: &str) -> Pod {
        self.pod(
            Some(node),
            PodSpec { share_process_namespace: Some(true), ..PodSpec::default() },
            Container::default(),
        )
    }

    /// It is the user whom the image gives a group, and has another level than its own sandbox.
    pub fn as_intruder(&self, node: &str) -> Pod {
        let context = PodSecurityContext {
            run_as_user: Some(IMAGE_USER.into()),
            run_as_group: Some(IMAGE_USER.into()),
            supplemental_groups_policy: self.groups_policy.clone(),
            se_linux_options: options(&self.bench),
            ..PodSecurityContext::default()
        };
        let own = SecurityContext { se_linux_options: options(&self.tenant), ..SecurityContext::default() };
        let spec = PodSpec {
            share_process_namespace: Some(true),
            security_context: Some(context),
            ..PodSpec::default()
        };
        self.pod(Some(node), spec, Container { security_context: Some(own), ..Container::default() })
    }

    pub fn in_user_namespace(&self, node: &str) -> Pod {
        self.pod(Some(node), PodSpec { host_users: Some(false), ..PodSpec::default() }, Container::default())
    }

    pub fn on_volume(&self, node: Option<&str>, purpose: &VolumeUse<'_>) -> Pod {
        let (Ids { uid, gid }, mut args) = (self.bench.ids, vec![format!("--volume={MOUNT_PATH}")]);
        let mut context =
            PodSecurityContext { se_linux_options: options(&self.bench), ..PodSecurityContext::default() };
        let is_contained = matches!(purpose, VolumeUse::LookFromUserNamespace);
        if !is_contained {
            (context.run_as_user, context.run_as_group) = (Some(uid.into()), Some(gid.into()));
            context.supplemental_groups = Some(vec![0]);
        }
        if let VolumeUse::Write { nfs_server } = purpose {
            context.fs_group = Some(gid.into());
            args.push("--write".into());
            args.extend(nfs_server.map(|server| format!("--nfs-server={server}")));
        }
        let claim = PersistentVolumeClaimVolumeSource { claim_name: CLAIM.into(), read_only: None };
        let spec = PodSpec {
            host_users: is_contained.then_some(false),
            security_context: Some(context),
            volumes: Some(vec![Volume {
                name: CLAIM.into(),
                persistent_volume_claim: Some(claim),
                ..Volume::default()
            }]),
            ..PodSpec::default()
        };
        let mount =
            VolumeMount { name: CLAIM.into(), mount_path: MOUNT_PATH.into(), ..VolumeMount::default() };
        self.pod(
            node,
            spec,
            Container { args: Some(args), volume_mounts: Some(vec![mount]), ..Container::default() },
        )
    }

    /// Completes `spec` and `container`, so that they pass Pod Security's `restricted`.
    fn pod(&self, node: Option<&str>, spec: PodSpec, container: Container) -> Pod {
        let context = SecurityContext {
            allow_privilege_escalation: Some(false),
            capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
            run_as_non_root: Some(true),
            seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
            ..container.security_context.clone().unwrap_or_default()
        };
        let container = Container {
            name: "probe".into(),
            image: Some(self.image.clone()),
            command: Some(vec!["/usr/local/bin/nsalloc".into(), "look".into()]),
            resources: Some(usual_resources()),
            security_context: Some(context),
            ..container
        };
        let spec = PodSpec {
            containers: vec![container],
            restart_policy: Some("Never".into()),
            automount_service_account_token: Some(false),
            image_pull_secrets: self.pull_secrets.clone(),
            affinity: node.map(only_on),
            tolerations: node
                .map(|_| vec![Toleration { operator: Some("Exists".into()), ..Toleration::default() }]),
            ..spec
        };
        Pod { metadata: uninjected("nsalloc-probe-"), spec: Some(spec), status: None }
    }
}

/// With `nodeName` it would pass the scheduler by, which some classes need to make a volume.
fn only_on(node: &str) -> Affinity {
    let by_name = NodeSelectorRequirement {
        key: "metadata.name".into(),
        operator: "In".into(),
        values: Some(vec![node.into()]),
    };
    let term = NodeSelectorTerm { match_fields: Some(vec![by_name]), match_expressions: None };
    let required = Some(NodeSelector { node_selector_terms: vec![term] });
    let of_node = NodeAffinity {
        required_during_scheduling_ignored_during_execution: required,
        ..NodeAffinity::default()
    };
    Affinity { node_affinity: Some(of_node), ..Affinity::default() }
}

pub fn claim(class: &str) -> PersistentVolumeClaim {
    let requests = Some([("storage".into(), Quantity("1Gi".into()))].into());
    let spec = PersistentVolumeClaimSpec {
        access_modes: Some(vec!["ReadWriteOnce".into()]),
        storage_class_name: Some(class.into()),
        resources: Some(VolumeResourceRequirements { requests, limits: None }),
        ..PersistentVolumeClaimSpec::default()
    };
    let metadata = ObjectMeta { name: Some(CLAIM.into()), ..ObjectMeta::default() };
    PersistentVolumeClaim { metadata, spec: Some(spec), status: None }
}
