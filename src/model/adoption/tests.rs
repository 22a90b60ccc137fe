use serde_json::{Value, json};

use super::*;
use crate::model::{
    config::Config,
    fixtures::namespace,
    holdings::Holdings,
    ids::{IdRange, IdSet},
    namespace::Namespace,
    pods::Rules,
};

fn shop() -> Namespace {
    namespace("shop", ["5000/100", "5000/100", "s0:c1,c0"])
}

fn template() -> Value {
    json!({"spec": {
        "securityContext": {"runAsUser": 999},
        "containers": [{"name": "app", "image": "app"}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    }})
}

fn workload(kind: Kind, spec: &Value) -> Workload {
    Workload { kind, object: json!({"metadata": {"name": "db", "uid": kind.name()}, "spec": spec}) }
}

fn volume(name: &str, namespace: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"claimRef": {"namespace": namespace}, "local": {"path": "/data"}}})
}

fn plan(workloads: Vec<Workload>, other_volumes: &[Value]) -> Plan {
    let claim =
        json!({"metadata": {"name": "data"}, "spec": {"volumeName": "own"}, "status": {"phase": "Bound"}});
    let volumes = [&[volume("own", "shop")], other_volumes].concat();
    let inventory = Inventory { workloads, claims: vec![claim], volumes, autoscalers: Vec::new() };
    let (shop, config) = (shop(), Config::openshift_defaults());
    let holdings: Holdings = [namespace("blog", ["7000/100", "", ""])].into_iter().collect();
    let (rules, may_take) =
        (&Rules::new(&shop, &config).unwrap(), &ids_of_no_other_tenant(&shop.name, &holdings));
    Plan::new(&inventory, &Tenant { rules, fs_group: Some(5000), may_take }, &[])
}

#[test]
fn each_kind_goes_back_to_what_it_was_however_often_it_is_stopped() {
    let kinds = [
        (Kind::Deployment, json!({"replicas": 3})),
        (Kind::CronJob, json!({"suspend": false})),
        (Kind::CronJob, json!({"suspend": true})),
        (Kind::DaemonSet, json!({"template": {"spec": {"nodeSelector": {"disk": "fast"}}}})),
    ];
    for (kind, spec) in kinds {
        let mut changing = workload(kind, &spec);
        assert_eq!(changing.start_patch(), None);
        for _ in 0..2 {
            let stop = changing.stop_patch();
            json_patch::merge(&mut changing.object, &stop);
        }
        let start = changing.start_patch().unwrap();
        json_patch::merge(&mut changing.object, &start);
        assert_eq!((&changing.object["spec"], changing.start_patch()), (&spec, None));
    }
}

#[test]
fn a_plan_lists_what_is_replaced_and_leaves_a_deployments_pods_to_it() {
    let mut pod = workload(Kind::Pod, &template()["spec"]);
    pod.object["metadata"]["ownerReferences"] = json!([{"controller": true, "uid": "Deployment"}]);
    let plan =
        plan(vec![workload(Kind::Deployment, &json!({"replicas": 2, "template": template()})), pod], &[]);
    assert_eq!((plan.obstacles, plan.workloads.len(), plan.claims[0].fs_group), (Vec::new(), 1, Some(5000)));
    assert!(plan.workloads[0].replaced[0].contains("runAsUser 999 becomes 5000"));
}

#[test]
fn each_obstacle_has_its_way_out() {
    let obstacles = |workload| plan(vec![workload], &[]).obstacles.join("\n");
    assert!(
        obstacles(workload(Kind::Pod, &template()["spec"]))
            .contains("Pod/db uses claim data; nothing would start it again")
    );
    assert!(
        obstacles(workload(Kind::Job, &json!({"template": template()}))).contains("wait until it has ended")
    );

    let mut set = workload(Kind::StatefulSet, &json!({"replicas": 1, "template": template()}));
    set.object["metadata"]["ownerReferences"] =
        json!([{"controller": true, "kind": "Cluster", "name": "pg", "uid": "x"}]);
    assert!(obstacles(set.clone()).contains("have the operator of Cluster/pg stop it"));
    set.object["spec"]["replicas"] = 0.into();
    assert_eq!(obstacles(set), "");

    let spec =
        json!({"template": template(), "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}});
    assert!(obstacles(workload(Kind::StatefulSet, &spec)).contains("deletes its claims"));
    let mut root = workload(Kind::Deployment, &json!({"template": template()}));
    root.object["spec"]["template"]["spec"]["securityContext"]["runAsUser"] = 0.into();
    assert!(obstacles(root.clone()).contains("Deployment/db would be refused"));
    root.object["spec"]["template"]["spec"]["securityContext"]["runAsUser"] = 7001.into();
    assert!(obstacles(root).contains("`nsalloc chown --from 7001/1`"));
    assert!(plan(Vec::new(), &[volume("theirs", "blog")]).obstacles[0].contains("--skip-claim data"));
}

#[test]
fn the_ids_of_no_other_tenant_are_all_the_rest() {
    let holdings: Holdings =
        [shop(), namespace("a", ["0/10", "", ""]), namespace("b", ["10/5", "60/1,4294967295/1", ""])]
            .into_iter()
            .collect();
    let expected = [(0, 0), (15, 59), (61, u32::MAX - 1)].map(|(first, last)| IdRange::between(first, last));
    assert_eq!(ids_of_no_other_tenant(&"shop".into(), &holdings), expected.into_iter().collect::<IdSet>());
}
