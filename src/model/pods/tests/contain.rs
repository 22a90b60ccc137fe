//! The rules of `contain`, case by case.

use super::*;

fn with_disks() -> Config {
    config(&format!("{CONFIG}\n  privateStorageClasses: [disks, '']\n  inlineVolumes: [nfs]"))
}

fn contain(pod: &Value, before: Option<&Value>) -> (Value, String) {
    admit_under(PodMode::Contain, &shop(), &with_disks(), pod, before)
}

#[test]
fn a_pod_gets_a_user_namespace_and_the_level_and_keeps_the_rest() {
    let root = json!({"runAsUser": 0, "runAsGroup": 0, "allowPrivilegeEscalation": true, "capabilities": {"add": ["NET_ADMIN"]}});
    let mut expected = pod(&json!({"fsGroup": 65535, "supplementalGroups": [7]}), &[("app", root)]);
    for host_users in [Value::Null, json!(true), json!(false)] {
        let mut sent = expected.clone();
        sent["spec"]["hostUsers"] = host_users;
        let admitted = contain(&sent, None);
        sent["spec"]["hostUsers"] = false.into();
        sent["spec"]["securityContext"]["seLinuxOptions"] = json!({"level": LEVEL});
        sent["spec"]["securityContext"]["seccompProfile"] = json!({"type": "RuntimeDefault"});
        assert_eq!((&admitted.0["spec"], &*admitted.1), (&sent["spec"], ""));
    }
    expected["spec"]["os"] = json!({"name": "windows"});
    assert_eq!(contain(&expected, None), (expected.clone(), String::new()));
}

#[test]
fn an_id_that_cannot_be_mapped_becomes_65533() {
    let ids = json!({"runAsUser": 1_000_680_000, "runAsGroup": 65536, "fsGroup": OWN, "supplementalGroups": [5, OWN]});
    let (admitted, violations) =
        contain(&pod(&ids, &[("app", json!({})), ("app", json!({"runAsUser": OWN}))]), None);
    for field in ["runAsUser", "runAsGroup", "fsGroup"] {
        assert_eq!(effective(&admitted, field), [65533; 2], "{field}");
    }
    assert_eq!(
        (&admitted["spec"]["securityContext"]["supplementalGroups"], &*violations),
        (&json!([5, 65533]), "")
    );
}

#[test]
fn a_pod_whose_host_users_the_api_server_dropped_is_refused() {
    let (mut admitted, _) = contain(&plain(), None);
    admitted["spec"]["hostUsers"] = Value::Null;
    let violations =
        judge_in(&shop(), &with_disks(), PodMode::Contain, &admitted, None, Stage::Final).violations;
    assert!(joined(violations, "").contains("user namespaces switched off"));
}

#[test]
fn a_volume_that_the_pod_names_itself_must_be_harmless_or_private() {
    let of_class =
        |class: Value| json!({"ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": class}}}});
    let mut annotated = of_class(json!("disks"));
    annotated["ephemeral"]["volumeClaimTemplate"]["metadata"] =
        json!({"annotations": {"volume.beta.kubernetes.io/storage-class": "nfs"}});
    for (volume, fault) in [
        (of_class(json!("disks")), ""),
        (of_class(Value::Null), ""),
        (json!({"csi": {"driver": "csi.spiffe.io"}}), ""),
        (of_class(json!("")), "has no storage class"),
        (annotated, "class \"nfs\", which is not in pods.privateStorageClasses"),
        (json!({"nfs": {}}), "names storage itself"),
    ] {
        let mut pod = plain();
        pod["spec"]["volumes"] = json!([volume]);
        let (_, violations) = contain(&pod, None);
        assert!(
            violations.contains(fault) && violations.is_empty() == fault.is_empty(),
            "{volume}: {violations}"
        );
    }
}

#[test]
fn isolate_names_contain_only_for_a_pod_that_it_would_admit() {
    for (context, is_named) in
        [(json!({}), false), (json!({"runAsUser": 0}), true), (json!({"privileged": true}), false)]
    {
        let pod = pod(&json!({}), &[("app", context)]);
        let judgement = judge_in(&shop(), &with_disks(), PodMode::Isolate, &pod, None, Stage::Draft);
        assert_eq!(judgement.advice.is_some(), is_named, "{pod}");
    }
}
