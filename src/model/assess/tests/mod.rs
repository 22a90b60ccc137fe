pub mod doctor;
mod standing;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::standing::{Standing, Standings, TenantStanding, inspect};
use crate::model::{
    cluster::{Snapshot, fixtures::*},
    pods::{Stage, Submission, Tenant},
    values::{Namespace, PodMode},
};

pub fn pod(name: &str, spec: &Value) -> Value {
    object("Pod", name, &with(json!({"containers": [{"name": "app", "image": "app"}]}), spec))
}

/// As the webhooks would have admitted it in `namespace`, under `mode`.
pub fn admitted(mut pod: Value, namespace: &Value, cluster: &Snapshot, mode: PodMode) -> Value {
    let namespace = Namespace::from(&typed(&namespace["metadata"]));
    if let Ok(tenant) = Tenant::new(&namespace, &cluster.config) {
        let patch = tenant.judge(Submission::new(typed(&pod), Stage::Draft, None), mode).patch();
        // The rules add the metadata that they know of, in place of any.
        let metadata = pod["metadata"].clone();
        json_patch::patch(&mut pod, &patch).unwrap();
        pod = with(pod, &json!({"metadata": metadata}));
    }
    pod
}

/// Each namespace's, with the IDs of its pods' violations.
pub fn standings(
    objects: &Objects,
    cluster: &Snapshot,
) -> BTreeMap<String, (TenantStanding, Vec<&'static str>)> {
    let inspect = |namespace: &Namespace| inspect(cluster, namespace, &Ok(objects.contents(&namespace.name)));
    let inspections =
        cluster.namespaces().unwrap().map(|namespace| (&*namespace.name, inspect(namespace))).collect();
    let standings = Standings::new(cluster, &inspections);
    let entry = |namespace: &Namespace| {
        let violations = inspections[&*namespace.name].pods.iter().map(|pod| pod.id).collect();
        (namespace.name.to_string(), (standings.of(namespace), violations))
    };
    cluster.namespaces().unwrap().map(entry).collect()
}
