use super::*;
use crate::model::cluster::Limits;

#[test]
fn each_kind_goes_back_to_what_it_was_however_often_it_is_stopped() {
    let kinds = [
        ("Deployment", json!({"replicas": 3})),
        ("CronJob", json!({"suspend": false})),
        ("CronJob", json!({"suspend": true})),
        ("DaemonSet", json!({"template": {"spec": {"nodeSelector": {"disk": "fast"}}}})),
    ];
    for (kind, spec) in kinds {
        let mut changing = workload(kind, &spec);
        assert_eq!(read(&changing).start_patch(), None);
        for _ in 0..2 {
            changing = with(changing.clone(), &read(&changing).stop_patch());
        }
        changing = with(changing.clone(), &read(&changing).start_patch().unwrap());
        assert_eq!((&changing["spec"], read(&changing).start_patch()), (&spec, None));
    }
}

#[test]
fn a_plan_lists_what_is_replaced_and_leaves_a_deployments_pods_to_it() {
    let plan = Shop::new([deployment(), pod_of("Deployment")]).plan();
    assert_eq!((plan.obstacles, plan.workloads.len(), plan.claims[0].fs_group), (Vec::new(), 1, Some(5000)));
    assert!(plan.workloads[0].replaced[0].contains("runAsUser 999 becomes 5000"));
}

#[test]
fn each_obstacle_has_its_remedy() {
    let in_spec = |object: Value, spec: Value| with(object, &json!({"spec": spec}));
    let run_as = |uid: u32| {
        in_spec(deployment(), json!({"template": {"spec": {"securityContext": {"runAsUser": uid}}}}))
    };
    let set = || workload("StatefulSet", &json!({"replicas": 1, "template": template()}));
    let operator = json!([{"controller": true, "kind": "Cluster", "name": "pg", "uid": "x"}]);
    let of_operator = with(set(), &json!({"metadata": {"ownerReferences": operator}}));
    let deleting = json!({"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}});
    let as_root = json!([{"name": "mesh-init", "securityContext": {"runAsUser": 0}}]);
    let of_image = with(
        pod_of("Deployment"),
        &json!({"status": {"containerStatuses": [{"user": {"linux": {"uid": 7002}}}]}}),
    );
    let private_ids = json!({
        "template": {"spec": {"hostUsers": false, "containers": [{"name": "app"}]}},
        "volumeClaimTemplates": [{"metadata": {"name": "rows"}}],
    });
    for (objects, ids, words) in [
        (
            vec![workload("Pod", &template()["spec"])],
            "cannot-be-stopped",
            "Pod/db: it uses claim data; nothing would start it again",
        ),
        (
            vec![workload("Job", &json!({"template": template()}))],
            "cannot-be-stopped",
            "wait until it has ended",
        ),
        (vec![of_operator.clone()], "cannot-be-stopped", "have the operator of Cluster/pg stop it"),
        (
            vec![in_spec(of_operator.clone(), deleting.clone())],
            "deletes-claims cannot-be-stopped",
            "whenScaled to Retain",
        ),
        (vec![in_spec(of_operator, json!({"replicas": 0}))], "", ""),
        (vec![in_spec(set(), deleting)], "deletes-claims", "whenScaled to Retain"),
        (vec![run_as(0)], "run-as-user", "Deployment/db: pod: runAsUser is 0"),
        (vec![run_as(7001)], "out-of-reach", "files of 7001/1"),
        (vec![volume("blog", "Bound", &local("/data"))], "shared-files", "--skip-claim data"),
        (vec![workload("StatefulSet", &private_ids)], "user-namespace", "volume \"rows\" outlives the pod"),
        // What only a running pod shows counts too, but for its ephemeral containers, which would not come back.
        (vec![deployment(), in_spec(pod_of("Deployment"), json!({"ephemeralContainers": as_root}))], "", ""),
        (
            vec![deployment(), in_spec(pod_of("Deployment"), json!({"initContainers": as_root}))],
            "run-as-user",
            "container \"mesh-init\"",
        ),
        (vec![deployment(), of_image], "out-of-reach", "files of 7002/1"),
        (
            vec![deployment(), in_spec(pod_of("Deployment"), json!({"nodeName": "old"})), node("old", false)],
            "unfit-node",
            "Node/old: ",
        ),
    ] {
        let obstacles = Shop::new(objects).plan().obstacles;
        assert!(ids_of(&obstacles) == ids && joined(&obstacles, "").contains(words), "{ids}: {obstacles:#?}");
    }
}

#[test]
fn a_workload_with_pods_of_an_older_template_is_an_obstacle_unless_adopt_has_stopped_it() {
    let stopped =
        json!({"metadata": {"annotations": {"nsalloc.dev/before-adopt": "2"}}, "spec": {"replicas": 0}});
    for (kind, status, patch, expected) in [
        ("Deployment", json!({"replicas": 4, "updatedReplicas": 1}), json!({}), "unfinished-rollout"),
        ("Deployment", json!({"replicas": 4, "updatedReplicas": 4}), json!({}), ""),
        ("Deployment", json!({"replicas": 4, "updatedReplicas": 1}), stopped, ""),
        (
            "DaemonSet",
            json!({"currentNumberScheduled": 2, "updatedNumberScheduled": 1}),
            json!({}),
            "unfinished-rollout",
        ),
        ("StatefulSet", json!({"updateRevision": "new"}), json!({}), "unfinished-rollout"),
        // As under `OnDelete`, once every pod has been replaced.
        ("StatefulSet", json!({"currentRevision": "older", "updateRevision": "old"}), json!({}), ""),
    ] {
        let top =
            with(with(workload(kind, &json!({"template": template()})), &json!({"status": status})), &patch);
        let pod = with(pod_of(kind), &json!({"metadata": {"labels": {"controller-revision-hash": "old"}}}));
        assert_eq!(Shop::new([top, pod]).obstacles(), expected, "{kind} {status}");
    }
}

#[test]
fn a_record_of_an_earlier_run_does_not_undo_a_later_scaling() {
    let record =
        json!({"metadata": {"annotations": {"nsalloc.dev/before-adopt": "2"}}, "spec": {"replicas": 10}});
    let rolled_back = with(deployment(), &record);
    let stopped = with(rolled_back.clone(), &read(&rolled_back).stop_patch());
    assert_eq!(
        [rolled_back, stopped].map(|each| read(&each).start_patch().unwrap()["spec"]["replicas"].take()),
        [10, 10]
    );
}

#[test]
fn a_folder_within_another_tenants_or_around_it_is_an_obstacle() {
    for (path, expected) in
        [("/data/", "shared-files"), ("/data/sub", "shared-files"), ("/", "shared-files"), ("/data2", "")]
    {
        for phase in ["Bound", "Released"] {
            assert_eq!(Shop::new([volume("blog", phase, &local(path))]).obstacles(), expected, "{path}");
        }
    }
}

#[test]
fn a_common_folder_is_left_alone_and_a_folder_that_opens_again_is_named() {
    let granting = json!({"metadata": {"annotations": {"pv.beta.kubernetes.io/gid": "5000"}}});
    let mut shop = Shop::new([]).patched("PersistentVolume", &granting);
    shop.objects.all.push(with(volume("blog", "Bound", &local("/data")), &granting));
    let plan = shop.plan();
    assert_eq!(
        (plan.claims.len(), plan.obstacles.len(), ids_of(&plan.warnings)),
        (0, 0, "common-folder".into())
    );

    let csi = json!({"driver": "nfs.csi.k8s.io", "volumeAttributes": {"mountPermissions": "0777"}});
    let plan =
        Shop::new([]).patched("PersistentVolume", &json!({"spec": {"local": null, "csi": csi}})).plan();
    assert_eq!((plan.claims.len(), ids_of(&plan.warnings)), (1, "opens-at-mount".into()));
}

fn on_host_path(more: impl IntoIterator<Item = Value>) -> Shop {
    Shop::new(more)
        .patched("PersistentVolume", &json!({"spec": {"local": null, "hostPath": {"path": "/data"}}}))
}

#[test]
fn a_host_path_is_reowned_only_where_its_node_is_known() {
    assert_eq!(on_host_path([deployment(), node("one", true)]).plan().claims.len(), 1);
    let shop = on_host_path([deployment(), node("one", true), node("two", true)]);
    assert_eq!(shop.obstacles(), "unknown-node");
    assert_eq!(
        shop.patched("Deployment", &json!({"spec": {"template": {"spec": {"nodeName": "one"}}}}))
            .plan()
            .claims
            .len(),
        1
    );
}

#[test]
fn a_claim_that_says_it_is_read_only_is_left_alone() {
    for spec in [
        json!({"accessModes": ["ReadOnlyMany"]}),
        json!({"mountOptions": ["noatime", "ro"]}),
        json!({"local": null, "nfs": {"server": "filer", "path": "/data", "readOnly": true}}),
    ] {
        let plan = Shop::new([]).patched("PersistentVolume", &json!({"spec": spec})).plan();
        assert_eq!((plan.claims.len(), ids_of(&plan.warnings)), (0, "read-only".into()));
    }
}

#[test]
fn a_claim_is_confirmed_only_while_it_is_the_same_on_the_same_node_and_nobody_elses() {
    let running =
        on_host_path([with(workload("Pod", &template()["spec"]), &json!({"spec": {"nodeName": "one"}}))]);
    let (planned, (_, moving)) = (running.plan().claims.remove(0), running.open());
    let confirm =
        |node, later: Shop| planned.confirm(node, &later.open().0, &moving).map_err(|obstacle| obstacle.id);
    assert_eq!(confirm(Some("one"), on_host_path([])), Ok(()));
    assert_eq!(confirm(Some("two"), on_host_path([])), Err("swapped"));
    for (kind, metadata) in [
        ("PersistentVolumeClaim", json!({"uid": "new"})),
        ("PersistentVolume", json!({"uid": "new"})),
        ("PersistentVolumeClaim", json!({"name": "other"})),
    ] {
        assert_eq!(
            confirm(None, on_host_path([]).patched(kind, &json!({"metadata": metadata}))),
            Err("swapped")
        );
    }
    assert_eq!(confirm(None, Shop::new([volume("blog", "Bound", &local("/data"))])), Err("shared-files"));
}

#[test]
fn a_workload_that_is_not_ready_is_named_and_not_waited_for() {
    let set = workload("StatefulSet", &json!({"replicas": 2, "template": template()}));
    let warnings = joined(Shop::new([set, pod_of("StatefulSet")]).plan().warnings, "\n");
    assert!(
        warnings.contains("StatefulSet/db: it is not ready now") && warnings.contains("in order"),
        "{warnings}"
    );
}

#[test]
fn a_class_that_is_not_private_is_an_obstacle_to_contain_once_its_claim_is_used() {
    let of_nfs = |objects: &[Value]| {
        let shop = Shop::new(objects.to_vec()).going_to(Goal::Contain);
        shop.patched("PersistentVolumeClaim", &json!({"spec": {"storageClassName": "nfs"}})).obstacles()
    };
    assert_eq!([of_nfs(&[]), of_nfs(&[deployment()])], ["", "private-claims"]);
}

#[test]
fn the_pods_fit_limit_ranges_and_quotas() {
    let fit = |limits: Value, hard: Value, others: &[&Workload]| {
        let limits = Limits {
            ranges: vec![typed(&json!({"spec": {"limits": [limits]}}))],
            quotas: vec![typed(&json!({"metadata": {"name": "small"}, "spec": {"hard": hard}}))],
        };
        let resources = json!(room::room_beside(&limits, others).map_err(|obstacle| obstacle.to_string())?);
        Ok::<_, String>(json!([
            resources["requests"]["cpu"],
            resources["limits"]["cpu"],
            resources["limits"]["memory"]
        ]))
    };
    let (usual, none) = ("268435456000m", || json!({}));
    for (limits, hard, expected) in [
        (none(), none(), ["100m", "1000m", usual]),
        (json!({"max": {"cpu": "500m"}}), json!({"limits.cpu": "200m"}), ["100m", "200m", usual]),
        (json!({"min": {"cpu": "2", "memory": "1G"}}), none(), ["2000m", "2000m", "1000000000000m"]),
        (
            json!({"maxLimitRequestRatio": {"cpu": "2"}}),
            json!({"limits.memory": "128Mi"}),
            ["100m", "200m", "134217728000m"],
        ),
    ] {
        assert_eq!(fit(limits, hard, &[]), Ok(json!(expected)));
    }

    let other = read(&workload(
        "Pod",
        &json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": "0.15"}}}]}),
    ));
    assert_eq!(fit(none(), json!({"cpu": "200m"}), &[&other]), Ok(json!(["50m", "1000m", usual])));
    for (key, hard) in [("requests.cpu", "150m"), ("pods", "1")] {
        let obstacle = fit(none(), json!({key: hard}), &[&other]).unwrap_err();
        assert!(
            obstacle.starts_with(&format!("ResourceQuota/small: it leaves too little {key} ")),
            "{obstacle}"
        );
    }
}

#[test]
fn a_pod_that_ran_out_of_memory_says_so() {
    let ended = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
    let status =
        json!({"status": {"containerStatuses": [{"name": "chown", "ready": false, "state": ended}]}});
    assert_eq!(read(&with(pod_of("Job"), &status)).trouble(), "container chown ran out of memory");
}

#[test]
fn an_undo_removes_the_annotation_that_release_0_2_gave_a_template() {
    let plain = workload("StatefulSet", &json!({"template": template()}));
    let declining = with(
        plain.clone(),
        &json!({"spec": {"template": {"metadata": {"annotations": {"nsalloc.dev/fs-group": "off"}}}}}),
    );
    assert_eq!(read(&declining).accept_fs_group_patch(), None);
    let by_adopt =
        with(declining, &json!({"metadata": {"annotations": {"nsalloc.dev/fs-group-off-by-adopt": "true"}}}));
    let undone = with(by_adopt.clone(), &read(&by_adopt).accept_fs_group_patch().unwrap());
    assert!(!undone.to_string().contains("nsalloc"), "{undone}");
}

#[test]
fn a_workload_that_is_found_stopped_is_waited_for_also_before_its_controller_has_seen_the_stop() {
    let unseen =
        json!({"metadata": {"generation": 2}, "spec": {"replicas": 2}, "status": {"observedGeneration": 1}});
    let unready = with(deployment(), &unseen);
    let stopped = with(unready.clone(), &read(&unready).stop_patch());
    let is_excused = |workload| ids_of(&Shop::new([workload]).plan().warnings).contains("not-ready");
    assert_eq!([unready, stopped].map(is_excused), [true, false]);
}
