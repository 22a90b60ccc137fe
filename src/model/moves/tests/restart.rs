use super::*;

/// A ready Deployment of two replicas with the claim `data`, and the strategy that the API server gives it.
fn serving(patch: &Value) -> Value {
    let spec = json!({"replicas": 2, "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "25%"}}});
    with(with(deployment(), &json!({"spec": spec, "status": {"readyReplicas": 2}})), patch)
}

fn in_pods(spec: &Value) -> Value {
    json!({"spec": {"template": {"spec": spec}}})
}

fn restart_in(plan: &Plan) -> String {
    let workload = &plan.workloads[0];
    format!("{:?} {}", workload.restart, workload.reason.as_deref().unwrap_or_default())
}

#[test]
fn a_workload_stops_only_if_it_must() {
    use Goal::{Contain, Isolate};
    let (none, no_claim) = (json!({}), in_pods(&json!({"volumes": null})));
    let read_only =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data", "readOnly": true}}]);
    let set = |strategy: Value| json!({"kind": "StatefulSet", "spec": {"strategy": null, "updateStrategy": strategy}});
    for (goal, patch, expected) in [
        (Contain, &none, "Roll"),
        (Isolate, &none, "Stop its IDs change"),
        (Isolate, &no_claim, "Roll"),
        (Isolate, &in_pods(&json!({"volumes": read_only})), "Roll"),
        (Contain, &in_pods(&json!({"securityContext": {"runAsUser": 70000}})), "Stop its IDs change"),
        (Contain, &json!({"spec": {"replicas": 1}}), "Stop it has one replica"),
        (Contain, &with(no_claim.clone(), &json!({"spec": {"replicas": 1}})), "Roll"),
        (Contain, &json!({"spec": {"replicas": 0}}), "None"),
        (Contain, &json!({"spec": {"paused": true}}), "Stop it is paused"),
        (Contain, &json!({"kind": "ReplicaSet"}), "Stop its kind"),
        (Contain, &set(json!({"type": "OnDelete"})), "Stop its strategy is OnDelete"),
        (Contain, &set(json!({"rollingUpdate": {"partition": 1}})), "Stop its strategy has a partition"),
        (
            Contain,
            &with(set(json!({"rollingUpdate": {"partition": 0}})), &json!({"spec": {"replicas": 1}})),
            "Roll",
        ),
    ] {
        let restart = restart_in(&Shop::new([serving(patch)]).going_to(goal).plan());
        assert!(restart.starts_with(expected), "{goal:?} {patch}: {restart}");
    }
}

#[test]
fn a_reader_stops_once_it_is_known_that_its_files_change() {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data", "readOnly": true}}]);
    let shop = Shop::new([serving(&in_pods(&json!({"volumes": volumes})))]);
    let top_folder = "0:0:0755".parse().unwrap();
    let found =
        Survey { identity: "2".into(), top_folder, lost_and_found: None, files: [].into(), error: None };
    assert_eq!(restart_in(&shop.plan_with(Ok(found))), "Stop claim data has files that change");
}

#[test]
fn a_deployment_stops_if_a_new_pod_might_not_get_its_disk() {
    let disk = json!({"spec": {"local": null, "csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "one"}}});
    for (source, access, expected) in [
        (&disk, "ReadWriteOnce", Restart::Stop),
        (&disk, "ReadWriteMany", Restart::Roll),
        (&json!({}), "ReadWriteOnce", Restart::Roll),
        (&json!({}), "ReadWriteOncePod", Restart::Stop),
    ] {
        let shop =
            Shop::new([serving(&json!({}))]).going_to(Goal::Contain).patched("PersistentVolume", source);
        let shop = shop.patched("PersistentVolumeClaim", &json!({"spec": {"accessModes": [access]}}));
        assert_eq!(shop.plan().workloads[0].restart, expected, "{source} {access}");
    }
}

#[test]
fn a_workload_stops_if_there_is_no_room_for_its_extra_pod() {
    let term =
        json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "db"}}});
    let apart = json!({"spec": {"template": {
        "metadata": {"labels": {"app": "db"}},
        "spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}},
    }}});
    let on_host_port = in_pods(&json!({"containers": [{"name": "app", "ports": [{"hostPort": 80}]}]}));
    let can_spare_one =
        with(apart.clone(), &json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}));
    let tolerant =
        with(apart.clone(), &in_pods(&json!({"tolerations": [{"key": "control", "operator": "Exists"}]})));
    let host =
        |name| with(node(name, true), &json!({"metadata": {"labels": {"kubernetes.io/hostname": name}}}));
    let tainted = with(host("c"), &json!({"spec": {"taints": [{"key": "control", "effect": "NoSchedule"}]}}));
    for (patch, expected) in [
        (apart, Restart::Stop),
        (on_host_port, Restart::Stop),
        (can_spare_one, Restart::Roll),
        (tolerant, Restart::Roll),
    ] {
        let shop =
            Shop::new([serving(&patch), host("a"), host("b"), tainted.clone()]).going_to(Goal::Contain);
        assert_eq!(shop.plan().workloads[0].restart, expected, "{patch}");
    }

    let (view, mut moving) = Shop::new([serving(&json!({}))]).going_to(Goal::Contain).open();
    moving.observed.over_quota.insert("Deployment/db".into());
    assert_eq!(
        restart_in(&Plan::new(&view, &moving).unwrap()),
        "Stop a quota leaves no room for its extra pod"
    );
}

#[test]
fn a_claim_is_at_risk_from_a_second_mount_unless_its_pods_have_the_tenants_level() {
    let level = Shop::new([]).open().1.namespace.written.get(Key::Level).unwrap().to_owned();
    let on_nfs = json!({"spec": {"local": null, "nfs": {"server": "filer", "path": "/data"}}});
    for (level, source, expected) in
        [(None, json!({}), Some("one")), (Some(level), json!({}), None), (None, on_nfs, None)]
    {
        let spec = json!({"nodeName": "one", "securityContext": {"seLinuxOptions": {"level": level}}});
        let shop = Shop::new([deployment(), with(pod_of("Deployment"), &json!({"spec": spec}))]);
        assert_eq!(shop.patched("PersistentVolume", &source).plan().claims[0].node_at_risk(), expected);
    }
}

#[test]
fn a_cron_job_is_named_as_not_tried_and_its_running_job_is_an_obstacle() {
    let cron_job = workload("CronJob", &json!({"jobTemplate": {"spec": {"template": template()}}}));
    let plan = Shop::new([cron_job.clone()]).plan();
    assert_eq!((plan.tried().count(), plan.obstacles), (0, Vec::new()));
    assert_eq!(plan.not_tried[0].command, "kubectl create job -n shop --from=cronjob/db db-trial");
    assert_eq!(Shop::new([cron_job, pod_of("CronJob")]).obstacles(), "job-is-running");
}

#[test]
fn the_moves_own_restart_is_no_unfinished_rollout_and_a_later_template_is() {
    let stuck = serving(&json!({"status": {"replicas": 3, "updatedReplicas": 1}}));
    let restarted = with(stuck.clone(), &read(&stuck).restart_patch("noon").unwrap());
    assert_eq!(read(&restarted).restart_patch("noon"), None);
    let upgraded =
        with(restarted.clone(), &in_pods(&json!({"containers": [{"name": "app", "image": "new"}]})));
    assert_eq!(
        [stuck, restarted, upgraded].map(|workload| Shop::new([workload]).obstacles()),
        ["unfinished-rollout", "", "unfinished-rollout"]
    );
}

#[test]
fn a_run_that_was_killed_while_pods_rolled_stops_nothing_again() {
    let mut shop = Shop::new([deployment(), pod_of("Deployment")]);
    let mut journal = shop.journal();
    journal.run.stage = RunStage::Labelled;
    shop.record = Some(journal.unfinished());
    assert_eq!(Position::first(&shop.under(PodMode::Isolate).journal()), Position::Forward(Step::Start));
}
