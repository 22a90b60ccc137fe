//! The rules of `isolate`, case by case.

use std::collections::BTreeMap;

use super::*;

#[test]
fn a_pod_that_sets_nothing_gets_the_whole_table() {
    let (admitted, violations) = admit(&plain());
    assert_eq!(violations, "");
    let context = json!({
        "runAsUser": OWN, "runAsGroup": OWN, "fsGroup": OWN, "fsGroupChangePolicy": "OnRootMismatch",
        "supplementalGroups": [0], "supplementalGroupsPolicy": "Strict", "seLinuxOptions": {"level": LEVEL},
        "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"},
    });
    assert_eq!(admitted["spec"]["securityContext"], context);
    let container = json!({
        "runAsUser": OWN, "runAsGroup": OWN, "allowPrivilegeEscalation": false,
        "capabilities": {"add": ["NET_BIND_SERVICE"], "drop": ["ALL"]},
    });
    assert_eq!(admitted["spec"]["containers"][0]["securityContext"], container);
    assert_eq!(admitted["metadata"]["annotations"]["nsalloc.dev/replaced"], Value::Null);
}

#[test]
fn the_own_group_is_in_the_range_or_else_in_a_pool() {
    for (range, groups, expected) in [
        ("1000980000/10000", "6000/1,1000970005/20000", Some(OWN)),
        ("1000/10", "6000/1,1000010000/10,1005/1", Some(1005)),
        ("1000/10", "6000/1,999999999/2", Some(1_000_000_000)),
        ("1000/10", "6000/1", None),
    ] {
        let (admitted, violations) =
            admit_in(&namespace("a", [range, groups, LEVEL]), &config(CONFIG), &plain(), None);
        assert_eq!(admitted["spec"]["securityContext"]["runAsGroup"], json!(expected), "{groups}");
        assert_eq!(violations.contains("add 1000/10 to its annotation"), expected.is_none(), "{violations}");
    }
    let (_, violations) = admit_in(&namespace("a", ["0/10", "0/10", LEVEL]), &config(CONFIG), &plain(), None);
    assert!(violations.contains("includes root"), "{violations}");
}

#[test]
fn a_named_group_is_the_own_one() {
    let person = |group: &str| Namespace {
        group: Some(group.into()),
        ..namespace("a", ["20417/1", "500/1,7000/1", LEVEL])
    };
    let (admitted, violations) = admit_in(&person("7000"), &config(CONFIG), &plain(), None);
    let ids = ["runAsUser", "runAsGroup", "fsGroup"].map(|field| effective(&admitted, field).remove(0));
    assert_eq!((json!(ids), &*violations), (json!([20417, 7000, 7000]), ""));
    let (_, violations) = admit_in(&person("7001"), &config(CONFIG), &plain(), None);
    assert!(violations.contains("must be one of the namespace's groups [500/1,7000/1]"), "{violations}");
}

#[test]
fn net_bind_service_stays_unless_it_is_dropped() {
    for (dropped, stays) in [
        ("NET_RAW", true),
        ("ALL", false),
        ("all", false),
        ("NET_BIND_SERVICE", false),
        ("CAP_NET_BIND_SERVICE", false),
    ] {
        let (admitted, _) = admit(&pod(&json!({}), &[("app", json!({"capabilities": {"drop": [dropped]}}))]));
        assert_eq!(
            effective(&admitted, "capabilities")[0]["add"] == json!(["NET_BIND_SERVICE"]),
            stays,
            "{dropped}"
        );
    }
}

#[test]
fn a_meshs_proxy_differs_from_the_application() {
    const LAST: i64 = OWN + 9999;
    let meshed = |of_pod: &Value, uid: i64| {
        let ids = json!({"runAsUser": uid, "runAsGroup": uid});
        let mut pod = pod(of_pod, &[("init", ids.clone()), ("app", of_pod.clone()), ("istio/proxy", ids)]);
        pod["spec"]["containers"][2]["name"] = "istio-proxy".into();
        pod
    };
    let neighbours = json!({"runAsUser": NEIGHBOUR, "runAsGroup": NEIGHBOUR});
    for (sent, expected) in [
        (meshed(&json!({}), 1337), [LAST, OWN, LAST]),
        (meshed(&neighbours, NEIGHBOUR + 9999), [LAST, OWN, LAST]),
        // As it is restored from a namespace in which all were the same.
        (meshed(&neighbours, NEIGHBOUR), [OWN, OWN, LAST]),
        (meshed(&json!({}), OWN + 5), [OWN + 5, OWN, OWN + 5]),
    ] {
        let (admitted, violations) = admit(&sent);
        assert_eq!([effective(&admitted, "runAsUser"), effective(&admitted, "runAsGroup")], [expected; 2]);
        assert_eq!([violations, warnings_in(&shop(), &sent)], ["", ""]);
    }
    let mut inheriting = meshed(&json!({"runAsUser": OWN, "runAsGroup": OWN}), OWN);
    inheriting["spec"]["containers"][2]["securityContext"] = json!({});
    assert_eq!(effective(&admit(&inheriting).0, "runAsGroup"), [OWN, OWN, LAST]);
    for values in [["5000/1", "5000/1", LEVEL], ["5000/10", "5000/1", LEVEL]] {
        let (small, sent) = (namespace("a", values), meshed(&json!({}), 1337));
        assert_eq!(effective(&admit_in(&small, &config(CONFIG), &sent, None).0, "runAsUser"), [5000; 3]);
        assert!(warnings_in(&small, &sent).contains("leaves the mesh"));
    }
}

#[test]
fn a_pod_can_decline_an_fs_group_but_not_ask_for_one() {
    let off = Namespace { fs_group_off: true, ..shop() };
    for (namespace, annotation, expected) in
        [(shop(), "off", None), (shop(), "on", Some(OWN)), (off, "on", None)]
    {
        for context in [json!({}), json!({"fsGroup": 999}), json!({"fsGroup": OWN})] {
            let mut pod = pod(&context, &[("app", json!({}))]);
            pod["metadata"]["annotations"] = json!({"nsalloc.dev/fs-group": annotation});
            let (admitted, violations) = admit_in(&namespace, &config(CONFIG), &pod, None);
            assert_eq!(
                (admitted["spec"]["securityContext"]["fsGroup"].as_i64(), &*violations),
                (expected, "")
            );
        }
    }
}

#[test]
fn an_fs_group_that_is_added_changes_no_mode_whatever_the_pod_says() {
    for (fs_group, expected) in [(None, "OnRootMismatch"), (Some(999), "Always")] {
        let context = json!({"fsGroup": fs_group, "fsGroupChangePolicy": "Always"});
        let (admitted, violations) = admit(&pod(&context, &[("app", json!({}))]));
        assert_eq!(admitted["spec"]["securityContext"]["fsGroupChangePolicy"], expected);
        assert_eq!(violations, "");
    }
}

#[test]
fn the_advice_to_root_fits_what_it_mounts() {
    for (source, speaks_of_owners) in [("emptyDir", false), ("persistentVolumeClaim", true)] {
        let mut pod = pod(&json!({}), &[("app", json!({"runAsUser": 0}))]);
        pod["spec"]["volumes"] = json!([{"name": "data", source: {}}]);
        pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
        let (_, violations) = admit(&pod);
        assert!(
            violations.contains("the mode contain") && violations.contains("chown") == speaks_of_owners,
            "{violations}"
        );
    }
}

#[test]
fn an_administrator_can_allow_more_volumes_but_no_host_path() {
    let lenient = config(&format!("{CONFIG}\n  inlineVolumes: [nfs]\n  inlineDrivers: [own.example]"));
    for (source, is_allowed) in [
        (json!({"nfs": {}}), true),
        (json!({"iscsi": {}}), false),
        (json!({"csi": {"driver": "own.example"}}), true),
        (json!({"csi": {"driver": "csi.spiffe.io"}}), false),
        (json!({"nfs": null, "emptyDir": null}), true),
    ] {
        let mut pod = plain();
        pod["spec"]["volumes"] = json!([source]);
        assert_eq!(admit_in(&shop(), &lenient, &pod, None).1.is_empty(), is_allowed, "{source}");
    }
    for (kind, cause) in [("hostPath", "never allowed"), ("csi", "pods.inlineDrivers")] {
        let error = Config::parse(&format!("{CONFIG}\n  inlineVolumes: [{kind}]")).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn an_exempt_id_on_the_pod_reaches_only_the_exempt_container() {
    let context = json!({"runAsUser": EXEMPT, "runAsGroup": EXEMPT, "fsGroup": EXEMPT});
    let (alone, _) = admit(&pod(&context, &[("mesh/proxy", json!({}))]));
    assert_eq!(alone["spec"]["securityContext"]["fsGroup"], EXEMPT);
    let (mixed, violations) = admit(&pod(&context, &[("mesh/proxy", json!({})), ("app", json!({}))]));
    for field in ["runAsUser", "runAsGroup"] {
        assert_eq!(effective(&alone, field), [EXEMPT]);
        assert_eq!(effective(&mixed, field), [EXEMPT, OWN]);
    }
    assert_eq!((&mixed["spec"]["securityContext"]["fsGroup"], &*violations), (&json!(OWN), ""));
}

#[test]
fn every_fault_is_listed_with_its_way_out() {
    let container = json!({
        "runAsUser": 0, "privileged": true, "allowPrivilegeEscalation": true, "capabilities": {"add": ["CHOWN"]},
        "seLinuxOptions": {"role": "sysadm_r", "type": "spc_t"},
    });
    let mut pod =
        pod(&json!({"supplementalGroups": [7], "supplementalGroupsPolicy": "Merge"}), &[("app", container)]);
    pod["spec"]["volumes"] = json!([{"name": "host", "hostPath": {"path": "/"}}]);
    let (_, violations) = admit(&pod);
    assert_eq!(violations.lines().count(), 9, "{violations}");
    assert!(violations.lines().all(|fault| fault.contains("; ")), "{violations}");
}

#[test]
fn a_user_namespace_keeps_its_ids_and_gets_no_volume_that_outlives_it() {
    let mut pod = pod(&json!({"runAsUser": 0}), &[("app", json!({}))]);
    pod["spec"]["hostUsers"] = false.into();
    pod["spec"]["volumes"] = json!([{"name": "scratch", "emptyDir": {}}]);
    let (admitted, violations) = admit(&pod);
    // As under `enforce`, the namespace's first group is filled in because it is small enough to be mapped.
    let context = json!({"runAsUser": 0, "fsGroup": GRANTED, "seLinuxOptions": {"level": LEVEL}, "seccompProfile": {"type": "RuntimeDefault"}});
    assert_eq!((&admitted["spec"]["securityContext"], &*violations), (&context, ""));
    for source in ["persistentVolumeClaim", "ephemeral"] {
        pod["spec"]["volumes"] = json!([{"name": "data", source: {}}]);
        assert!(admit(&pod).1.contains("volume \"data\" outlives the pod"), "{source}");
    }
}

#[test]
fn the_passwd_file_goes_only_where_nothing_else_is_mounted() {
    let mount_count = |path: &str, annotations: Value| {
        let mut pod = plain();
        pod["metadata"]["annotations"] = annotations;
        pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "own", "mountPath": path}]);
        admit(&pod).0["spec"]["containers"][0]["volumeMounts"].as_array().unwrap().len()
    };
    for (path, expected) in
        [("/etc/passwd", 1), ("/etc/", 1), ("//etc/./passwd", 1), ("/etc/passwd.d", 2), ("/etcd", 2)]
    {
        assert_eq!(mount_count(path, json!({})), expected, "{path}");
    }
    assert_eq!(mount_count("/data", json!({"nsalloc.dev/passwd": "false"})), 1);
}

#[test]
fn an_ephemeral_container_is_isolated_or_refused_by_what_it_would_inherit() {
    let debug = |running: &Value| {
        let mut pod = running.clone();
        pod["spec"]["ephemeralContainers"] = json!([{"name": "debug", "image": "app"}]);
        let (admitted, violations) = admit_in(&shop(), &config(CONFIG), &pod, Some(running));
        let mut rest = admitted.clone();
        rest["spec"].as_object_mut().unwrap().remove("ephemeralContainers");
        assert_eq!(rest, *running);
        (admitted, violations)
    };
    let (admitted, violations) = debug(&admit(&plain()).0);
    assert_eq!((effective(&admitted, "allowPrivilegeEscalation"), &*violations), (vec![json!(false); 2], ""));

    let old =
        json!({"runAsUser": 0, "supplementalGroupsPolicy": "Strict", "seLinuxOptions": {"type": "spc_t"}});
    let (admitted, violations) = debug(&pod(&old, &[("app", json!({}))]));
    assert_eq!((effective(&admitted, "runAsUser"), &*violations), (vec![json!(0), json!(OWN)], ""));
    assert_eq!(effective(&admitted, "seLinuxOptions")[1], json!({"level": LEVEL}));

    let (_, violations) = debug(&pod(&json!({"fsGroup": NEIGHBOUR}), &[("app", json!({}))]));
    assert!(
        violations.contains("would get fsGroup 1000010000 and whatever groups its image names"),
        "{violations}"
    );
}

#[test]
fn a_running_pod_is_judged_by_the_ids_that_its_node_reports() {
    let (namespace, config) = (shop(), config(CONFIG));
    let rules = Tenant::new(&namespace, &config).unwrap();
    let mut with_claim = plain();
    with_claim["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let parsed = |pod: &Value| -> Pod { serde_json::from_value(pod.clone()).unwrap() };
    let real = |uid: i64, gid: i64, groups: &[i64]| {
        let ids = RealIds { uid, gid, supplemental_groups: groups.to_vec() };
        RunningPod::new(parsed(&with_claim), BTreeMap::from([("c0".to_owned(), ids)]), None)
    };
    let restarted = parsed(&admit(&with_claim).0);
    let loses_files = |running: RunningPod| running.needs_new_owner(PodMode::Isolate, &restarted);
    assert!(loses_files(RunningPod::new(parsed(&with_claim), BTreeMap::new(), None)));
    assert!(loses_files(real(999, 0, &[])) && !loses_files(real(OWN, 0, &[])));
    let foreign = |running: RunningPod| rules.foreign_ids(&running, PodMode::Isolate, &[]);
    assert_eq!(foreign(real(OWN, OWN, &[0, OWN, GRANTED])), []);
    assert_eq!(
        joined(foreign(real(OWN, 0, &[0, NEIGHBOUR])), ""),
        "container \"c0\": runs with IDs that are not the tenant's: primary group 0, group 1000010000"
    );
}

#[test]
fn a_pod_that_is_left_without_an_fs_group_can_read_its_secrets() {
    let volumes = |secret: i64, item: i64| {
        let items = json!({"items": [{"key": "a"}, {"key": "b", "mode": item}]});
        json!([
            {"name": "a", "secret": {"secretName": "a", "defaultMode": secret}},
            {"name": "b", "configMap": items},
            {"name": "c", "projected": {"sources": [{"serviceAccountToken": {}}, {"downwardAPI": items}]}},
        ])
    };
    let mut sent = plain();
    sent["spec"]["volumes"] = volumes(0o400, 0o700);
    sent["metadata"]["annotations"] = json!({"nsalloc.dev/passwd": "false"});
    assert_eq!(admit(&sent).0["spec"]["volumes"], sent["spec"]["volumes"]);
    sent["metadata"]["annotations"]["nsalloc.dev/fs-group"] = "off".into();
    let (admitted, violations) = admit(&sent);
    assert_eq!((&admitted["spec"]["volumes"], violations.as_str()), (&volumes(0o440, 0o740), ""));
    assert_eq!(
        admitted["metadata"]["annotations"]["nsalloc.dev/replaced"],
        "pod: volumes.mode 0400 becomes 0440\npod: volumes.mode 0700 becomes 0740"
    );
}

#[test]
fn a_pod_with_a_claim_is_never_deleted_at_once() {
    for (mode, kind, expected) in [
        (PodMode::Isolate, "persistentVolumeClaim", 1),
        (PodMode::Contain, "ephemeral", 1),
        (PodMode::Contain, "emptyDir", 0),
        (PodMode::Enforce, "persistentVolumeClaim", 0),
    ] {
        let mut sent = plain();
        sent["spec"]["volumes"] = json!([{"name": "data", kind: {}}]);
        sent["spec"]["terminationGracePeriodSeconds"] = 0.into();
        let (admitted, violations) = admit_under(mode, &shop(), &config(CONFIG), &sent, None);
        assert_eq!(
            (&admitted["spec"]["terminationGracePeriodSeconds"], &*violations),
            (&json!(expected), "")
        );
    }
}
