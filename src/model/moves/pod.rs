//! The one pod that may run as root under `enforce` and `isolate`: it reads or re-owns the files of one claim.
//!
//! Invariant: `adopt` builds it and the webhook judges it with the same function. The webhook reads the parameters
//! out of a pod, checks them, builds the pod again, and admits only what is the same. It compares them as
//! JSON, so that a field which this build does not know cannot slip through.

use k8s_openapi::api::core::v1::{Affinity, PodSpec, ResourceRequirements};
use serde::Deserialize;
use serde_json::{Value, json};

use super::TenantIds;
use crate::model::{
    allocation::Holdings,
    cluster::{ADOPT_POD_PREFIX, Workload, stop::NOWHERE, uninjected},
    storage::{Sharing, files::Renumbering},
    text::quoted,
    values::{IdRange, Key, Namespace},
};

const VOLUME: &str = "volume";
const LOOK: &str = "look";
const SURVEY: &str = "survey";
const RENUMBER: &str = "renumber";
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
    #[error("its arguments are not those that this release of `nsalloc adopt` gives it")]
    Arguments,
    #[error("its {} is not what `nsalloc adopt` sets", quoted(.0))]
    Field(String),
    #[error(
        "it would take files with the ID {0} of another namespace, from a volume that is not this one's alone"
    )]
    OtherTenant(u32),
    #[error("it would give away files with the ID {0}, which is not the namespace's own")]
    NotOwn(u32),
    #[error("it would give files the ID {0}, which another namespace has")]
    ToOtherTenant(u32),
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

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Task {
    /// With no volume, to learn whether its node has SELinux.
    Look,
    Survey,
    Renumber(Renumbering),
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
        let (args, has_volume) = (self.args(), self.task != Task::Look);
        let own = json!({
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {
                "runAsUser": 0, "runAsGroup": 0, "seccompProfile": {"type": "RuntimeDefault"}, "seLinuxOptions": level,
            },
            "volumes": has_volume.then(|| json!([{"name": VOLUME, "persistentVolumeClaim": {"claimName": self.claim}}])),
            "containers": [{
                "name": args[0],
                "image": image,
                "command": ["/usr/local/bin/nsalloc"],
                "args": args,
                "resources": resources,
                "volumeMounts": has_volume.then(|| json!([{"name": VOLUME, "mountPath": MOUNT_PATH}])),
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

    fn args(&self) -> Vec<String> {
        match &self.task {
            Task::Look => vec![LOOK.into()],
            Task::Survey => vec![SURVEY.into(), MOUNT_PATH.into()],
            Task::Renumber(renumbering) => [RENUMBER, "--", MOUNT_PATH]
                .map(String::from)
                .into_iter()
                .chain(renumbering.to_args())
                .collect(),
        }
    }

    /// Whatever this misreads or passes over, the comparison with the rebuilt pod finds.
    fn read(spec: &Value) -> Option<Self> {
        let spec = PodSpec::deserialize(spec).ok()?;
        let source = spec.volumes.iter().flatten().find_map(|volume| volume.persistent_volume_claim.clone());
        let claim = source.unwrap_or_default().claim_name;
        let args = spec.containers.first()?.args.as_ref()?;
        let task = match args.first()?.as_str() {
            LOOK => Task::Look,
            SURVEY => Task::Survey,
            _ => Task::Renumber(Renumbering::from_args(args.get(3..)?).ok()?),
        };
        Some(Self { claim, task })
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

        let Task::Renumber(renumbering) = &pod.task else { return Ok(()) };
        // Until a pod has a node, its claim can be deleted and made again on another volume.
        let is_alone =
            spec["nodeName"].is_string() && Sharing::new(holdings, &namespace.name).has_to_itself(&pod.claim);
        check_ids(renumbering, &ids, is_alone)
    }

    /// An update may change a running pod's labels or finalizers, and where it runs, but nothing of what it runs.
    pub fn check_update(spec: &Value, before: &Value) -> Result<(), NotAdoptPod> {
        check_same(spec, before, &FREE_IN_POD)
    }
}

/// No file gets another tenant's ID. And none loses one, unless the volume `is_alone`: such a file is then a copy.
fn check_ids(renumbering: &Renumbering, ids: &TenantIds<'_>, is_alone: bool) -> Result<(), NotAdoptPod> {
    for (kind, from, to) in renumbering.entries() {
        if from != to && !ids.can_give_to(kind, to) {
            return Err(NotAdoptPod::ToOtherTenant(to));
        }
        if is_alone {
            continue;
        }
        let stays_its_own = from == to && ids.has(kind, from);
        if !stays_its_own && !ids.can_reach(IdRange::only(from)) {
            return Err(NotAdoptPod::OtherTenant(from));
        }
        if from != to && !ids.has(kind, to) && !ids.owns(IdRange::only(from)) {
            return Err(NotAdoptPod::NotOwn(from));
        }
    }
    Ok(())
}

fn check_same(found: &Value, expected: &Value, free: &[&str]) -> Result<(), NotAdoptPod> {
    let mut keys =
        [found, expected].into_iter().filter_map(Value::as_object).flat_map(|object| object.keys());
    match keys.find(|&key| !free.contains(&key.as_str()) && found[key] != expected[key]) {
        Some(key) => Err(NotAdoptPod::Field(key.clone())),
        None => Ok(()),
    }
}
