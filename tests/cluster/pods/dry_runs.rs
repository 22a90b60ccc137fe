//! Cases that store no pod, and so share one control plane.

use serde_json::{Value, json};
use testbed::{DEFAULT_CONFIG, eventually_eq};

use super::{MODE, filled, pod, spec_in, with_container_field, with_context, with_volume};
use crate::{
    admission::{Guarded, assert_refused},
    commands::spellings::each_spelling_means_to_check_what_it_means_to_the_api_server,
};

#[tokio::test]
async fn each_gets_its_answer() {
    let config = format!("{DEFAULT_CONFIG}pods: {{strictGroups: false}}");
    let guarded = &Guarded::with(&config, &[], &[], 1).await;
    each_spelling_means_to_check_what_it_means_to_the_api_server(&guarded.cluster).await;
    the_settings_that_keep_the_ids_after_an_uninstall_pass_pod_securitys_restricted(guarded).await;

    guarded.open_shop("enforce").await;
    only_what_is_unset_is_filled_and_all_violations_come_in_one_message(guarded).await;
    a_user_namespace_keeps_its_low_ids_only_where_the_server_supports_it(guarded).await;

    guarded.cluster.patch("shop", json!({"labels": {MODE: "isolate"}})).await;
    let is_isolated = async || guarded.try_pod(&pod("app", &json!({}))).await.stdout.contains("runAsGroup");
    eventually_eq("the mode", true, is_isolated).await;
    a_pod_can_name_no_storage_and_take_nothing_of_the_node(guarded).await;
}

async fn only_what_is_unset_is_filled_and_all_violations_come_in_one_message(guarded: &Guarded) {
    let context_of = async |pod: &Value| spec_in(guarded.try_pod(pod).await)["securityContext"].take();

    // The second is a field that nsalloc does not read.
    for (key, value) in
        [("supplementalGroups", json!([6000])), ("fsGroupChangePolicy", json!("OnRootMismatch"))]
    {
        let mut expected = filled();
        expected[key] = value.clone();
        assert_eq!(context_of(&with_context(&json!({key: value}))).await, expected);
    }
    let stock = with_context(&json!({"runAsUser": 1001, "fsGroup": 1001, "seLinuxOptions": {}}));
    let refusal = guarded.try_pod(&stock).await;
    assert_refused(&refusal, &["container \"app\": runAsUser 1001", "fsGroup 1001", "1000980000/10000"]);
    assert!(!refusal.stderr.contains("level"), "{refusal:?}");
    assert_refused(
        &guarded.try_pod(&with_context(&json!({"supplementalGroups": [1_000_010_000]}))).await,
        &["1000010000"],
    );
    let root_init =
        json!({"initContainers": [{"name": "setup", "image": "app", "securityContext": {"runAsUser": 0}}]});
    assert_refused(&guarded.try_pod(&pod("app", &root_init)).await, &["container \"setup\": runAsUser 0"]);

    assert_eq!(context_of(&pod("app", &json!({"os": {"name": "windows"}}))).await, json!({}));
    let mut mirror = pod("static", &json!({"nodeName": "one", "securityContext": {"runAsUser": 0}}));
    mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "hash"});
    assert_refused(&guarded.try_pod(&mirror).await, &["runAsUser 0"]);
    guarded
        .kubectl("create -n shop --dry-run=server --validate=false --as=system:node:one --as-group=system:nodes -f -", &mirror)
        .await
        .success();
}

async fn a_user_namespace_keeps_its_low_ids_only_where_the_server_supports_it(guarded: &Guarded) {
    let isolated = |context: &Value| pod("app", &json!({"hostUsers": false, "securityContext": context}));
    let probe =
        guarded.kubectl("create -n default --dry-run=server -o json -f -", &isolated(&json!({}))).await;
    let is_supported = spec_in(probe)["hostUsers"] == false;

    for mut context in [json!({}), json!({"runAsUser": 1000})] {
        let answer = guarded.try_pod(&isolated(&context)).await;
        if is_supported {
            context["seLinuxOptions"] = filled()["seLinuxOptions"].take();
            assert_eq!(spec_in(answer)["securityContext"], context);
        } else {
            // The field is dropped between filling and checking, so the pod would run with the host's IDs.
            assert_refused(&answer, &["runAsUser", "1000980000/10000"]);
        }
    }
}

async fn a_pod_can_name_no_storage_and_take_nothing_of_the_node(guarded: &Guarded) {
    let claim = json!({"volumeName": "theirs", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let mut binding = with_volume("ephemeral", &json!({"volumeClaimTemplate": {"spec": claim}}));
    binding["hostUsers"] = false.into();
    let mut on_windows = with_volume("hostPath", &json!({"path": "C:\\"}));
    on_windows["os"] = json!({"name": "windows"});
    let host_process = json!({"os": {"name": "windows"}, "hostNetwork": true, "securityContext": {"windowsOptions": {"hostProcess": true}}});
    let call = json!({"httpGet": {"host": "192.0.2.1", "port": 80}});
    let iscsi = json!({"targetPortal": "192.0.2.1", "iqn": "iqn.2001-04.test.example:disk", "lun": 0});
    let ways = [
        (with_volume("nfs", &json!({"server": "192.0.2.1", "path": "/"})), "is of the kind \"nfs\""),
        (with_volume("iscsi", &iscsi), "is of the kind \"iscsi\""),
        (with_volume("csi", &json!({"driver": "nfs.csi.k8s.io"})), "is not in pods.inlineDrivers"),
        (binding, "can bind one that does"),
        (json!({"hostNetwork": true}), "hostNetwork is true"),
        (json!({"hostPID": true}), "hostPID is true"),
        (json!({"hostIPC": true}), "hostIPC is true"),
        (on_windows, "is a hostPath"),
        (host_process, "hostProcess is true"),
        (with_container_field("ports", &json!([{"containerPort": 80, "hostPort": 2049}])), "hostPort 2049"),
        (with_container_field("readinessProbe", &call), "has the node call \"192.0.2.1\""),
        (with_container_field("lifecycle", &json!({"preStop": call})), "has the node call"),
    ];
    let mut open = Vec::new();
    for (spec, violation) in ways {
        let answer = guarded.try_pod(&pod("app", &spec)).await;
        if answer.code != Some(1) || !answer.stderr.contains(violation) {
            open.push((violation, answer.stderr));
        }
    }
    assert_eq!(open, []);
    let secrets = with_volume("csi", &json!({"driver": "secrets-store.csi.k8s.io", "readOnly": true}));
    guarded.try_pod(&pod("app", &secrets)).await.success();
    guarded.try_pod(&pod("app", &json!({"os": {"name": "windows"}}))).await.success();
}

async fn the_settings_that_keep_the_ids_after_an_uninstall_pass_pod_securitys_restricted(guarded: &Guarded) {
    let cluster = &guarded.cluster;
    cluster
        .create_from(json!({"name": "kept", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}))
        .await;
    let create = "create -n kept --dry-run=server -f -";
    let page = testbed::repository::read("docs/tasks/uninstall.md");
    let block = page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let mut spec: Value = serde_saphyr::from_str(block).unwrap();
    spec["containers"][0]["image"] = "app".into();
    guarded.kubectl(create, &pod("kept", &spec)).await.success();
    assert_refused(&guarded.kubectl(create, &pod("plain", &json!({}))).await, &["PodSecurity"]);
}
