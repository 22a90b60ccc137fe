//! The one pod that may run as root under `enforce` and `isolate`: it reads or re-owns the files of one claim.
//!
//! Invariant: `adopt` builds it and the webhook judges it with the same function. The webhook reads the parameters
//! out of a pod, checks them, builds the pod again, and admits only what is the same. It compares them as
//! JSON, so that a field which this build does not know cannot slip through.

use k8s_openapi::api::core::v1::{Affinity, PodSpec, ResourceRequirements};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::TenantIds;
use crate::model::{
    allocation::Holdings,
    cluster::{ADOPT_POD_PREFIX, Workload, stop::NOWHERE, uninjected},
    storage::files::{TopFolder, TopRule},
    text::quoted,
    values::{IdRange, Ids, Key, Namespace},
};

const VOLUME: &str = "volume";
const KEEP_OPEN: &str = "--keep-open";
const SURVEY: &str = "survey";
const MOUNT_PATH: &str = "/volume";

/// They say where and when the pod runs, and give it nothing. The API server and policies set some of them.
const FREE_IN_POD: [&str; 14] = [
    "affinity",
    "dnsPolicy",
    "imagePullSecrets",
    "nodeName",
    "nodeSelector",
    "preemptionPolicy",
    "priority",
    "priorityClassName",
    "schedulerName",
    "serviceAccount",
    "serviceAccountName",
    "terminationGracePeriodSeconds",
    "tolerations",
    "topologySpreadConstraints",
];
const FREE_IN_CONTAINER: [&str; 2] = ["imagePullPolicy", "resources"];

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NotAdoptPod {
    #[error("its arguments are not those of `nsalloc chown` for this namespace")]
    Arguments,
    #[error("its {} is not what `nsalloc adopt` sets", quoted(.0))]
    Field(String),
    #[error("its --from {0} has IDs of another namespace")]
    OtherTenant(IdRange),
    #[error("it would give away files with the IDs {0}, which are not the namespace's own")]
    NotOwn(IdRange),
    #[error("it would give files to {0}, and another namespace has one of these IDs")]
    ToOtherTenant(Ids),
}

/// The fields of a pod's spec that say where it can run.
#[derive(Debug, Clone, Default)]
pub struct Placement(PodSpec);

impl Placement {
    /// Where a workload's pods run, without what a stop has added.
    pub(super) fn of(workload: &Workload) -> Self {
        let PodSpec { node_name, mut node_selector, tolerations, image_pull_secrets, affinity, .. } =
            workload.whole_pod_spec();
        if let Some(selector) = &mut node_selector {
            selector.remove(NOWHERE);
        }
        let affinity =
            affinity.map(|all| Affinity { node_affinity: all.node_affinity, ..Affinity::default() });
        Self(PodSpec {
            node_name,
            node_selector,
            tolerations,
            image_pull_secrets,
            affinity,
            ..PodSpec::default()
        })
    }

    /// On this very node, if one is given.
    pub fn on(mut self, node: Option<&str>) -> Self {
        self.0.node_name = node.map(Into::into).or(self.0.node_name);
        self
    }
}

/// The flags of `nsalloc chown --to`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Chown {
    pub(super) to: IdRange,
    pub(super) group: u32,
    pub(super) from: Vec<IdRange>,
    pub(super) fs_group: Option<u32>,
    pub(super) keep_open: bool,
    pub(super) top_folder: Option<TopFolder>,
}

impl Chown {
    pub(super) fn to_owner(Ids { uid, gid }: Ids, from: &[IdRange]) -> Self {
        Self::new(IdRange::only(uid), gid, from.into())
    }

    /// It leaves the top folder as it is, but for its owner.
    pub(super) fn new(to: IdRange, group: u32, from: Vec<IdRange>) -> Self {
        Self { to, group, from, fs_group: None, keep_open: true, top_folder: None }
    }

    pub(super) fn top_rule(&self) -> TopRule {
        TopRule { fs_group: self.fs_group, keep_open: self.keep_open, exactly: self.top_folder }
    }

    /// It may give the tenant files that no other owns, or give the tenant's own files to IDs that no other has.
    fn check(&self, ids: &TenantIds<'_>) -> Result<(), NotAdoptPod> {
        let is_to_tenant = self.to == ids.range;
        let has_fitting_groups = if is_to_tenant {
            self.fs_group.into_iter().chain([self.group]).all(|group| ids.groups.contains(group))
        } else {
            self.to.size() == 1 && self.fs_group.is_none()
        };
        if self.from.is_empty() || !has_fitting_groups {
            return Err(NotAdoptPod::Arguments);
        }
        for &range in &self.from {
            if !ids.can_reach(range) {
                return Err(NotAdoptPod::OtherTenant(range));
            }
            if !is_to_tenant && !ids.owns(range) {
                return Err(NotAdoptPod::NotOwn(range));
            }
        }
        let owner = Ids { uid: self.to.first(), gid: self.group };
        match self.top_folder.map(|top| top.ids).into_iter().chain([owner]).find(|&to| !ids.can_give_to(to)) {
            Some(to) => Err(NotAdoptPod::ToOtherTenant(to)),
            None => Ok(()),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Task {
    Survey,
    /// Only if the tree is the one that a survey gave this identity.
    Chown {
        chown: Chown,
        identity: String,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RootPod {
    pub claim: String,
    pub task: Task,
}

impl RootPod {
    pub fn build(
        &self,
        image: &str,
        namespace: &Namespace,
        placement: &Placement,
        resources: &ResourceRequirements,
    ) -> Value {
        let level = namespace.written.get(Key::Level).map(|level| json!({"level": level}));
        let own = json!({
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {
                "runAsUser": 0, "runAsGroup": 0, "seccompProfile": {"type": "RuntimeDefault"}, "seLinuxOptions": level,
            },
            "volumes": [{"name": VOLUME, "persistentVolumeClaim": {"claimName": self.claim}}],
            "containers": [{
                "name": if self.task == Task::Survey { SURVEY } else { "chown" },
                "image": image,
                "command": ["/usr/local/bin/nsalloc"],
                "args": self.args(namespace),
                "resources": resources,
                "volumeMounts": [{"name": VOLUME, "mountPath": MOUNT_PATH}],
                "terminationMessagePath": "/dev/termination-log",
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "readOnlyRootFilesystem": true,
                    "capabilities": {"drop": ["ALL"], "add": ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"]},
                },
            }],
        });
        let mut spec = json!(placement.0);
        // A merge leaves out what is null.
        json_patch::merge(&mut spec, &own);
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": uninjected(ADOPT_POD_PREFIX), "spec": spec})
    }

    fn args(&self, namespace: &Namespace) -> Vec<String> {
        let Task::Chown { chown, identity } = &self.task else {
            return vec![SURVEY.into(), MOUNT_PATH.into()];
        };
        let mut args = vec!["chown".into(), "--yes".into(), format!("--only-if={identity}")];
        args.extend([format!("--to={}", chown.to), format!("--group={}", chown.group)]);
        let values = namespace.written.values();
        if Some(chown.to) == values.range {
            let other_groups = values.group_ranges().iter().filter(|&&groups| groups != chown.to);
            args.extend(other_groups.map(|groups| format!("--keep-group={groups}")));
        }
        args.extend(chown.fs_group.map(|group| format!("--fs-group={group}")));
        args.extend(chown.keep_open.then(|| KEEP_OPEN.into()));
        args.extend(chown.top_folder.map(|top| format!("--top-folder={top}")));
        args.extend(chown.from.iter().map(|range| format!("--from={range}")));
        args.push(MOUNT_PATH.into());
        args
    }

    /// Whatever this misreads or passes over, the comparison with the rebuilt pod finds.
    fn read(spec: &Value) -> Option<Self> {
        let spec = PodSpec::deserialize(spec).ok()?;
        let source = spec.volumes.iter().flatten().find_map(|volume| volume.persistent_volume_claim.clone());
        let claim = source.unwrap_or_default().claim_name;
        let args = spec.containers.first()?.args.as_ref()?;
        if args.first()? == SURVEY {
            return Some(Self { claim, task: Task::Survey });
        }
        let values = |flag: &'static str| args.iter().filter_map(move |arg| arg.strip_prefix(flag));
        let chown = Chown {
            to: values("--to=").next()?.parse().ok()?,
            group: values("--group=").next()?.parse().ok()?,
            from: values("--from=").filter_map(|range| range.parse().ok()).collect(),
            fs_group: values("--fs-group=").next().and_then(|group| group.parse().ok()),
            keep_open: values(KEEP_OPEN).next().is_some(),
            top_folder: values("--top-folder=").next().and_then(|top| top.parse().ok()),
        };
        Some(Self { claim, task: Task::Chown { chown, identity: values("--only-if=").next()?.into() } })
    }

    /// Whether `spec` is that of a pod that touches no other tenant's files, and can do nothing else.
    pub fn check(
        spec: &Value,
        image: &str,
        namespace: &Namespace,
        holdings: &Holdings,
    ) -> Result<(), NotAdoptPod> {
        let ids = TenantIds::new(&namespace.name, &namespace.written.values(), holdings);
        let (pod, ids) = Self::read(spec).zip(ids).ok_or(NotAdoptPod::Arguments)?;
        let rebuilt = pod.build(image, namespace, &Placement::default(), &ResourceRequirements::default());
        let (mut spec, mut expected) = (spec.clone(), rebuilt["spec"].clone());
        let [containers, expected_containers] =
            [&mut spec, &mut expected].map(|spec| spec["containers"].take());
        check_same(&spec, &expected, &FREE_IN_POD)?;
        for container in containers.as_array().into_iter().flatten() {
            check_same(container, &expected_containers[0], &FREE_IN_CONTAINER)?;
        }

        match pod.task {
            Task::Survey => Ok(()),
            Task::Chown { chown, .. } => chown.check(&ids),
        }
    }

    /// An update may change a running pod's labels or finalizers, and where it runs, but nothing of what it runs.
    pub fn check_update(spec: &Value, before: &Value) -> Result<(), NotAdoptPod> {
        check_same(spec, before, &FREE_IN_POD)
    }
}

fn check_same(found: &Value, expected: &Value, free: &[&str]) -> Result<(), NotAdoptPod> {
    let mut keys =
        [found, expected].into_iter().filter_map(Value::as_object).flat_map(|object| object.keys());
    match keys.find(|&key| !free.contains(&key.as_str()) && found[key] != expected[key]) {
        Some(key) => Err(NotAdoptPod::Field(key.clone())),
        None => Ok(()),
    }
}
