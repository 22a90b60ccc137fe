use super::*;

#[test]
fn each_kind_goes_back_to_what_it_was_however_often_it_is_stopped() {
    let kinds = [
        (WorkloadKind::Deployment, json!({"replicas": 3})),
        (WorkloadKind::CronJob, json!({"suspend": false})),
        (WorkloadKind::CronJob, json!({"suspend": true})),
        (WorkloadKind::DaemonSet, json!({"template": {"spec": {"nodeSelector": {"disk": "fast"}}}})),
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
    let pod = pod_of(WorkloadKind::Deployment, &template()["spec"]);
    let plan = plan(
        vec![workload(WorkloadKind::Deployment, &json!({"replicas": 2, "template": template()})), pod],
        &[],
    );
    assert_eq!((plan.obstacles, plan.workloads.len(), plan.claims[0].fs_group), (Vec::new(), 1, Some(5000)));
    assert!(plan.workloads[0].replaced[0].contains("runAsUser 999 becomes 5000"));
}

#[test]
fn each_obstacle_has_its_way_out() {
    let obstacles =
        |workload| plan(vec![workload], &[]).obstacles.iter().map(ToString::to_string).collect::<String>();
    assert!(
        obstacles(workload(WorkloadKind::Pod, &template()["spec"]))
            .contains("Pod/db uses claim data; nothing would start it again")
    );
    assert!(
        obstacles(workload(WorkloadKind::Job, &json!({"template": template()})))
            .contains("wait until it has ended")
    );

    let mut set = workload(WorkloadKind::StatefulSet, &json!({"replicas": 1, "template": template()}));
    set.object["metadata"]["ownerReferences"] =
        json!([{"controller": true, "kind": "Cluster", "name": "pg", "uid": "x"}]);
    assert!(obstacles(set.clone()).contains("have the operator of Cluster/pg stop it"));
    set.object["spec"]["replicas"] = 0.into();
    assert_eq!(obstacles(set), "");

    let spec =
        json!({"template": template(), "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}});
    assert!(obstacles(workload(WorkloadKind::StatefulSet, &spec)).contains("deletes its claims"));
    let mut root = workload(WorkloadKind::Deployment, &json!({"template": template()}));
    root.object["spec"]["template"]["spec"]["securityContext"]["runAsUser"] = 0.into();
    assert!(obstacles(root.clone()).contains("Deployment/db would be refused"));
    root.object["spec"]["template"]["spec"]["securityContext"]["runAsUser"] = 7001.into();
    assert!(obstacles(root).contains("`nsalloc chown --from 7001/1`"));
    assert!(
        plan(Vec::new(), &[volume("theirs", "blog")]).obstacles[0].to_string().contains("--skip-claim data")
    );
}

#[test]
fn a_record_of_an_earlier_run_does_not_undo_a_later_scaling() {
    let mut rolled_back = workload(WorkloadKind::Deployment, &json!({"replicas": 10}));
    rolled_back.object["metadata"]["annotations"] = json!({"nsalloc.dev/before-adopt": "2"});
    assert_eq!(rolled_back.start_patch().unwrap()["spec"]["replicas"], 10);
    let stop = rolled_back.stop_patch();
    json_patch::merge(&mut rolled_back.object, &stop);
    assert_eq!(rolled_back.start_patch().unwrap()["spec"]["replicas"], 10);
}

#[test]
fn what_only_a_running_pod_shows_is_an_obstacle_too() {
    let deployment = workload(WorkloadKind::Deployment, &json!({"template": template()}));
    let obstacles = |pod| {
        plan(vec![deployment.clone(), pod], &[]).obstacles.iter().map(ToString::to_string).collect::<String>()
    };
    let as_root = json!([{"name": "mesh-init", "securityContext": {"runAsUser": 0}}]);
    let mut pod = pod_of(WorkloadKind::Deployment, &template()["spec"]);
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
    let obstacles = plan(vec![workload(WorkloadKind::StatefulSet, &spec)], &[]).obstacles;
    assert!(obstacles[0].to_string().contains("volume \"rows\" outlives the pod"), "{obstacles:?}");
}

#[test]
fn a_folder_within_another_tenants_or_around_it_is_an_obstacle() {
    for (path, is_obstacle) in [("/data/", true), ("/data/sub", true), ("/", true), ("/data2", false)] {
        let mut theirs = volume("theirs", "blog");
        theirs.spec.as_mut().unwrap().local = typed(json!({"path": path}));
        let expected = MoveObstacle::SharedFiles { claim: "data".into(), other: "blog".into() };
        assert_eq!(plan(Vec::new(), &[theirs]).obstacles == [expected], is_obstacle, "{path}");
    }
}

#[test]
fn a_host_path_is_reowned_only_where_its_node_is_known() {
    let mut inventory =
        inventory(vec![workload(WorkloadKind::Deployment, &json!({"template": template()}))], &[]);
    inventory.volumes[0].spec = typed(json!({"hostPath": {"path": "/data"}}));
    assert_eq!(plan_for(&inventory).claims.len(), 1);
    inventory.has_several_nodes = true;
    assert!(plan_for(&inventory).obstacles[0].to_string().contains("may have files on any node"));
    inventory.workloads[0].pod.node_name = Some("one".into());
    assert_eq!(plan_for(&inventory).claims.len(), 1);
}

#[test]
fn a_claim_that_says_it_is_read_only_is_left_alone() {
    for spec in [
        json!({"local": {"path": "/data"}, "accessModes": ["ReadOnlyMany"]}),
        json!({"local": {"path": "/data"}, "mountOptions": ["noatime", "ro"]}),
        json!({"nfs": {"server": "filer", "path": "/data", "readOnly": true}}),
    ] {
        let mut inventory = inventory(Vec::new(), &[]);
        inventory.volumes[0].spec = typed(spec);
        let plan = plan_for(&inventory);
        assert!(plan.claims.is_empty() && plan.warnings[0].to_string().contains("claim data is read-only"));
    }
}

#[test]
fn a_claim_is_confirmed_only_while_it_is_the_same_on_the_same_node_and_nobody_elses() {
    let mut pod = workload(WorkloadKind::Pod, &template()["spec"]);
    pod.object["spec"]["nodeName"] = "one".into();
    let on_host_path = |workloads| {
        let mut inventory = inventory(workloads, &[]);
        inventory.volumes[0].spec = typed(json!({"hostPath": {"path": "/data"}}));
        inventory
    };
    let (shop, running) = (Shop::new(), on_host_path(vec![pod]));
    let moving = shop.moving(&running);
    let planned = MovePlan::new(&running, &moving).claims.remove(0);
    let swapped = Err(MoveObstacle::Swapped { claim: "data".into() });

    let stopped = on_host_path(Vec::new());
    assert_eq!(planned.confirm(Some("one"), &stopped, &moving), Ok(()));
    assert_eq!(planned.confirm(Some("two"), &stopped, &moving), swapped);
    let changes: [fn(&mut Inventory); 3] = [
        |inventory| inventory.claims[0].metadata.uid = Some("new".into()),
        |inventory| inventory.volumes[0].metadata.uid = Some("new".into()),
        |inventory| inventory.claims.clear(),
    ];
    for change in changes {
        let mut later = on_host_path(Vec::new());
        change(&mut later);
        assert_eq!(planned.confirm(None, &later, &moving), swapped);
    }
    let shared = planned.confirm(None, &inventory(Vec::new(), &[volume("theirs", "blog")]), &moving);
    assert!(matches!(shared, Err(MoveObstacle::SharedFiles { .. })), "{shared:?}");
}

#[test]
fn a_workload_that_is_not_ready_is_named_and_not_waited_for() {
    let set = workload(WorkloadKind::StatefulSet, &json!({"replicas": 2, "template": template()}));
    let inventory = inventory(vec![set, pod_of(WorkloadKind::StatefulSet, &template()["spec"])], &[]);
    let warnings = joined(plan_for(&inventory).warnings, "\n");
    assert!(
        warnings.contains("StatefulSet/db is not ready now") && warnings.contains("in order"),
        "{warnings}"
    );
    assert_eq!(inventory.pods_that_hold_up_a_stop().count(), 1);
}

#[test]
fn a_node_without_the_modes_feature_and_a_class_that_is_not_private_are_obstacles() {
    let mut inventory =
        inventory(vec![workload(WorkloadKind::Deployment, &json!({"template": template()}))], &[]);
    inventory.nodes = vec![typed(json!({"metadata": {"name": "old"}}))];
    assert_eq!(
        plan_for(&inventory).obstacles,
        [MoveObstacle::UnfitNode { node: "old".into(), mode: PodMode::Isolate }]
    );
    let shop = Shop { wishes: wish(Goal::Contain), ..Shop::new() };
    let obstacles = joined(MovePlan::new(&inventory, &shop.moving(&inventory)).obstacles, "\n");
    assert!(
        obstacles.contains("claim data has no storage class") && obstacles.contains("under contain"),
        "{obstacles}"
    );
}

#[test]
fn the_pods_fit_limit_ranges_and_quotas() {
    let fit = |limits: Value, hard: Value, others: &[&PodSpec]| {
        let inventory = Inventory {
            limit_ranges: vec![typed(json!({"spec": {"limits": [limits]}}))],
            quotas: vec![typed(json!({"metadata": {"name": "small"}, "spec": {"hard": hard}}))],
            ..Inventory::default()
        };
        let resources = json!(inventory.room_beside(others)?);
        Ok(json!([resources["requests"]["cpu"], resources["limits"]["cpu"], resources["limits"]["memory"]]))
    };
    let (usual, none) = ("268435456000m", || json!({}));
    assert_eq!(fit(none(), none(), &[]), Ok(json!(["100m", "1000m", usual])));
    assert_eq!(
        fit(json!({"max": {"cpu": "500m"}}), json!({"limits.cpu": "200m"}), &[]),
        Ok(json!(["100m", "200m", usual]))
    );
    assert_eq!(
        fit(json!({"min": {"cpu": "2", "memory": "1G"}}), none(), &[]),
        Ok(json!(["2000m", "2000m", "1000000000000m"]))
    );
    assert_eq!(
        fit(json!({"maxLimitRequestRatio": {"cpu": "2"}}), json!({"limits.memory": "128Mi"}), &[]),
        Ok(json!(["100m", "200m", "134217728000m"]))
    );

    let other = typed(json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": "0.15"}}}]}));
    assert_eq!(fit(none(), json!({"cpu": "200m"}), &[&other]), Ok(json!(["50m", "1000m", usual])));
    for (key, hard) in [("requests.cpu", "150m"), ("pods", "1")] {
        let no_room = MoveObstacle::NoRoom { quota: "small".into(), resource: key.into() };
        assert_eq!(fit(none(), json!({key: hard}), &[&other]), Err(no_room));
    }
}

#[test]
fn a_pod_that_ran_out_of_memory_says_so() {
    let mut pod = workload(WorkloadKind::Pod, &json!({}));
    let ended = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
    pod.object["status"] = json!({"containerStatuses": [{"name": "chown", "ready": false, "state": ended}]});
    assert_eq!(pod.read().trouble(), "container chown ran out of memory");
}

#[test]
fn pods_decline_an_fs_group_again_when_an_undo_is_rolled_back() {
    let mut set = workload(WorkloadKind::StatefulSet, &json!({"template": template()}));
    let mut apply = |patch_for: &dyn Fn(&Workload) -> Option<Value>| {
        let patch = patch_for(&set.read()).unwrap_or(json!({}));
        json_patch::merge(&mut set.object, &patch);
        set.object.to_string().matches("nsalloc.dev/").count()
    };
    assert_eq!(apply(&Workload::decline_fs_group_patch), 2);
    assert_eq!(apply(&|set| set.fs_group_patch_for(PodMode::Off)), 1);
    assert_eq!(apply(&|set| set.fs_group_patch_for(PodMode::Isolate)), 2);
    assert_eq!(apply(&Workload::forget_fs_group_patch), 2);
    apply(&|set| set.fs_group_patch_for(PodMode::Off));
    assert_eq!(apply(&Workload::forget_fs_group_patch), 0);
}
