//! The one pod that may run as root under `enforce` and `isolate`: it runs `nsalloc chown` on one claim.
//!
//! Invariant: `adopt` builds it and the webhook judges it with the same function. The webhook reads the parameters
//! out of a pod, checks them, builds the pod again, and admits only what is the same.

use serde_json::{Value, json};

use super::items;
use crate::model::{
    holdings::Holdings,
    ids::{IdRange, IdSet},
    namespace::{Name, Namespace},
    text::quoted,
    values::Key,
};

/// The chart's webhook configuration names it too.
pub const POD_PREFIX: &str = "nsalloc-adopt-";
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
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chown {
    pub claim: String,
    pub to: IdRange,
    pub group: u32,
    pub fs_group: Option<u32>,
    pub from: Vec<IdRange>,
}

impl Chown {
    /// A quota may demand all four.
    pub fn resources() -> Value {
        json!({"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}})
    }

    pub fn pod(&self, image: &str, namespace: &Namespace) -> Value {
        let mut args = vec![format!("--to={}", self.to), format!("--group={}", self.group)];
        let values = namespace.written.values();
        let other_groups = values.group_ranges().iter().filter(|&&groups| groups != self.to);
        args.extend(other_groups.map(|groups| format!("--keep-group={groups}")));
        args.extend(self.fs_group.map(|group| format!("--fs-group={group}")));
        args.extend(self.from.iter().map(|range| format!("--from={range}")));
        args.push(MOUNT_PATH.into());
        let mut context =
            json!({"runAsUser": 0, "runAsGroup": 0, "seccompProfile": {"type": "RuntimeDefault"}});
        if let Some(level) = namespace.written.get(Key::Level) {
            context["seLinuxOptions"] = json!({"level": level});
        }
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "generateName": POD_PREFIX,
                "labels": {"sidecar.istio.io/inject": "false"},
                "annotations": {"linkerd.io/inject": "disabled"},
            },
            "spec": {
                "restartPolicy": "Never",
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "securityContext": context,
                "volumes": [{"name": "volume", "persistentVolumeClaim": {"claimName": self.claim}}],
                "containers": [{
                    "name": "chown",
                    "image": image,
                    "command": ["/usr/local/bin/nsalloc", "chown", "--yes"],
                    "args": args,
                    "volumeMounts": [{"name": "volume", "mountPath": MOUNT_PATH}],
                    "resources": Self::resources(),
                    "terminationMessagePath": "/dev/termination-log",
                    "terminationMessagePolicy": "FallbackToLogsOnError",
                    "securityContext": {
                        "allowPrivilegeEscalation": false,
                        "readOnlyRootFilesystem": true,
                        "capabilities": {"drop": ["ALL"], "add": ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"]},
                    },
                }],
            },
        })
    }

    /// Whatever this misreads or passes over, the comparison with the rebuilt pod finds.
    fn read(spec: &Value) -> Option<Self> {
        let values = |flag: &'static str| {
            items(&spec["containers"][0]["args"]).filter_map(move |arg| arg.as_str()?.strip_prefix(flag))
        };
        Some(Self {
            claim: spec["volumes"][0]["persistentVolumeClaim"]["claimName"]
                .as_str()
                .unwrap_or_default()
                .into(),
            to: values("--to=").next()?.parse().ok()?,
            group: values("--group=").next()?.parse().ok()?,
            fs_group: values("--fs-group=").next().and_then(|group| group.parse().ok()),
            from: values("--from=").filter_map(|range| range.parse().ok()).collect(),
        })
    }

    /// Whether `spec` is that of a pod that gives `namespace` files that no other tenant owns, and can do nothing else.
    pub fn check(
        spec: &Value,
        image: &str,
        namespace: &Namespace,
        holdings: &Holdings,
    ) -> Result<(), NotAdoptPod> {
        let values = namespace.written.values();
        let is_own_group = |group| values.group_ranges().iter().any(|range| range.contains(group));
        let is_for_namespace = |chown: &Self| {
            Some(chown.to) == values.range
                && !chown.from.is_empty()
                && is_own_group(chown.group)
                && chown.fs_group.is_none_or(is_own_group)
        };
        let chown = Self::read(spec).filter(is_for_namespace).ok_or(NotAdoptPod::Arguments)?;

        let expected = chown.pod(image, namespace);
        let [mut spec, mut expected] = [spec, &expected["spec"]].map(Value::clone);
        let [containers, expected_containers] =
            [&mut spec, &mut expected].map(|spec| spec["containers"].take());
        check_same(&spec, &expected, &FREE_IN_POD)?;
        for container in items(&containers) {
            check_same(container, &expected_containers[0], &FREE_IN_CONTAINER)?;
        }

        let allowed = ids_of_no_other_tenant(&namespace.name, holdings);
        match chown.from.into_iter().find(|&range| !allowed.covers(range)) {
            Some(range) => Err(NotAdoptPod::OtherTenant(range)),
            None => Ok(()),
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

/// Root is nobody's.
pub fn ids_of_no_other_tenant(own: &Name, holdings: &Holdings) -> IdSet {
    let above_root = IdRange::between(1, u32::MAX);
    let others = holdings.iter().filter(|holder| holder.namespace.name != *own).flat_map(|holder| {
        let ranges = holder.values.range.iter().chain(holder.values.group_ranges());
        ranges.filter_map(|range| range.intersection(above_root)).collect::<Vec<_>>()
    });
    others.collect::<IdSet>().complement()
}
