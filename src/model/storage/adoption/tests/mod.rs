mod owners;
mod plan;
mod transaction;

use k8s_openapi::api::core::v1::{PersistentVolume, PodSpec};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::model::{
    allocation::holdings::Holdings,
    config::Config,
    fixtures::namespace,
    pods::Tenant,
    storage::files::{Hindrance, Survey},
    text::joined,
    values::{namespace::Namespace, pod_mode::PodMode},
};

fn template() -> Value {
    json!({"spec": {
        "securityContext": {"runAsUser": 999},
        "containers": [{"name": "app", "image": "app"}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    }})
}

/// A workload as the API server has it.
#[derive(Clone)]
struct Stored {
    kind: WorkloadKind,
    object: Value,
}

impl Stored {
    fn read(&self) -> Workload {
        Workload::read(self.kind, &self.object).unwrap()
    }

    fn stop_patch(&self) -> Value {
        self.read().stop_patch()
    }

    fn start_patch(&self) -> Option<Value> {
        self.read().start_patch()
    }
}

fn workload(kind: WorkloadKind, spec: &Value) -> Stored {
    Stored { kind, object: json!({"metadata": {"name": "db", "uid": kind.name()}, "spec": spec}) }
}

fn typed<T: DeserializeOwned>(object: Value) -> T {
    serde_json::from_value(object).unwrap()
}

fn volume(name: &str, namespace: &str) -> PersistentVolume {
    typed(
        json!({"metadata": {"name": name}, "spec": {"claimRef": {"namespace": namespace}, "local": {"path": "/data"}}}),
    )
}

/// A running pod of the workload of this kind.
fn pod_of(kind: WorkloadKind, spec: &Value) -> Stored {
    let mut pod = workload(WorkloadKind::Pod, spec);
    pod.object["metadata"]["ownerReferences"] = json!([{"controller": true, "uid": kind.name()}]);
    pod
}

fn inventory(workloads: Vec<Stored>, other_volumes: &[PersistentVolume]) -> Inventory {
    let claim =
        json!({"metadata": {"name": "data"}, "spec": {"volumeName": "own"}, "status": {"phase": "Bound"}});
    let volumes = [&[volume("own", "shop")], other_volumes].concat();
    let workloads = workloads.into_iter().map(|stored| stored.read()).collect();
    Inventory {
        workloads,
        claims: vec![typed(claim)],
        files: volumes.iter().collect(),
        volumes,
        ..Inventory::default()
    }
}

fn plan(workloads: Vec<Stored>, other_volumes: &[PersistentVolume]) -> MovePlan {
    plan_for(&inventory(workloads, other_volumes))
}

fn plan_for(inventory: &Inventory) -> MovePlan {
    MovePlan::new(inventory, &Shop::new().moving(inventory))
}

/// The tenant has 5000/100. Its neighbour has 7000/100, and was granted the group 60.
struct Shop {
    namespace: Namespace,
    config: Config,
    mode: PodMode,
    wishes: Wishes,
    record: Option<MoveRecord>,
}

fn neighbours() -> Holdings {
    [namespace("blog", ["7000/100", "7000/100,60/1", ""])].into_iter().collect()
}

fn wish(goal: Goal) -> Wishes {
    Wishes { goal, ..Wishes::default() }
}

impl Shop {
    fn new() -> Self {
        Self {
            namespace: namespace("shop", ["5000/100", "5000/100", "s0:c1,c0"]),
            config: Config::openshift_defaults(),
            mode: PodMode::Off,
            wishes: Wishes::default(),
            record: None,
        }
    }

    fn moving(&self, inventory: &Inventory) -> MovingTenant<'_> {
        let tenant = Tenant::new(&self.namespace, &self.config).unwrap();
        let now = Labelling { mode: self.mode, has_label: self.mode.is_on() };
        MovingTenant::new(tenant, now, &self.wishes, self.record.clone(), &neighbours(), inventory).unwrap()
    }
}
