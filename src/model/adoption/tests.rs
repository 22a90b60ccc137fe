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

/// A running pod of the workload of this kind.
fn pod_of(kind: Kind, spec: &Value) -> Workload {
    let mut pod = workload(Kind::Pod, spec);
    pod.object["metadata"]["ownerReferences"] = json!([{"controller": true, "uid": kind.name()}]);
    pod
}

fn inventory(workloads: Vec<Workload>, other_volumes: &[Value]) -> Inventory {
    let claim =
        json!({"metadata": {"name": "data"}, "spec": {"volumeName": "own"}, "status": {"phase": "Bound"}});
    let volumes = [&[volume("own", "shop")], other_volumes].concat();
    Inventory { workloads, claims: vec![claim], volumes, ..Inventory::default() }
}

fn plan(workloads: Vec<Workload>, other_volumes: &[Value]) -> Plan {
    plan_for(&inventory(workloads, other_volumes))
}

fn plan_for(inventory: &Inventory) -> Plan {
    let (shop, config) = (shop(), Config::openshift_defaults());
    let holdings: Holdings = [namespace("blog", ["7000/100", "", ""])].into_iter().collect();
    let (rules, may_take) =
        (&Rules::new(&shop, &config).unwrap(), &ids_of_no_other_tenant(&shop.name, &holdings));
    Plan::new(inventory, &Tenant { rules, fs_group: Some(5000), may_take }, &[])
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
    let pod = pod_of(Kind::Deployment, &template()["spec"]);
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
fn a_record_of_an_earlier_run_does_not_undo_a_later_scaling() {
    let mut rolled_back = workload(Kind::Deployment, &json!({"replicas": 10}));
    rolled_back.object["metadata"]["annotations"] = json!({"nsalloc.dev/before-adopt": "2"});
    assert_eq!(rolled_back.start_patch().unwrap()["spec"]["replicas"], 10);
    let stop = rolled_back.stop_patch();
    json_patch::merge(&mut rolled_back.object, &stop);
    assert_eq!(rolled_back.start_patch().unwrap()["spec"]["replicas"], 10);
}

#[test]
fn what_only_a_running_pod_shows_is_an_obstacle_too() {
    let deployment = workload(Kind::Deployment, &json!({"template": template()}));
    let obstacles = |pod| plan(vec![deployment.clone(), pod], &[]).obstacles.join("\n");
    let as_root = json!([{"name": "mesh-init", "securityContext": {"runAsUser": 0}}]);
    let mut pod = pod_of(Kind::Deployment, &template()["spec"]);
    pod.object["spec"]["ephemeralContainers"] = as_root.clone();
    assert_eq!(obstacles(pod.clone()), "");

    let mut from_image = pod.clone();
    from_image.object["status"] = json!({"containerStatuses": [{"user": {"linux": {"uid": 7002}}}]});
    assert!(obstacles(from_image).contains("`nsalloc chown --from 7002/1`"));
    pod.object["spec"]["initContainers"] = as_root;
    assert!(obstacles(pod).contains("Deployment/db would be refused: container \"mesh-init\""));
}

#[test]
fn a_claim_template_counts_as_a_volume() {
    let spec = json!({
        "template": {"spec": {"hostUsers": false, "containers": [{"name": "app"}]}},
        "volumeClaimTemplates": [{"metadata": {"name": "rows"}}],
    });
    let obstacles = plan(vec![workload(Kind::StatefulSet, &spec)], &[]).obstacles;
    assert!(obstacles[0].contains("volume \"rows\" outlives the pod"), "{obstacles:?}");
}

#[test]
fn a_host_path_is_reowned_only_where_its_node_is_known() {
    let mut inventory = inventory(vec![workload(Kind::Deployment, &json!({"template": template()}))], &[]);
    inventory.volumes[0]["spec"] = json!({"hostPath": {"path": "/data"}});
    assert_eq!(plan_for(&inventory).claims.len(), 1);
    inventory.has_several_nodes = true;
    assert!(plan_for(&inventory).obstacles[0].contains("may have files on any node"));
    inventory.workloads[0].object["spec"]["template"]["spec"]["nodeName"] = "one".into();
    assert_eq!(plan_for(&inventory).claims.len(), 1);
}

#[test]
fn the_pod_keeps_the_groups_that_the_tenant_was_granted() {
    let (shop, to) = (namespace("shop", ["5000/100", "5000/100,60/1", ""]), IdRange::between(5000, 5099));
    let chown =
        Chown { claim: "data".into(), to, group: 5000, fs_group: None, from: vec![IdRange::between(0, 999)] };
    let spec = &chown.pod("nsalloc", &shop)["spec"];
    let args = json!(["--to=5000/100", "--group=5000", "--keep-group=60/1", "--from=0/1000", "/volume"]);
    assert_eq!(spec["containers"][0]["args"], args);
    assert_eq!(Chown::check(spec, "nsalloc", &shop, &Holdings::default()), Ok(()));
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
