//! The commands agree with each other and with the webhooks. The finer cases are table tests in `model::assess`.

use serde_json::{Value, json};
use testbed::{Cluster, DEFAULT_CONFIG, Finished, HOME, Options, USERS, Values};

use super::{assert_prints, json_in, nsalloc, offline};
use crate::{
    admission::Guarded,
    volumes::{bind, bind_source, local, set_phase},
};

async fn run(cluster: &Cluster, line: &str) -> Finished {
    nsalloc(cluster.kubeconfig(), line, "").await
}

#[tokio::test]
async fn a_default_mode_gives_the_same_standings_as_labels() {
    let guarded =
        Guarded::with(DEFAULT_CONFIG, &["pods.defaultMode=isolate"], &["--default-pod-mode=isolate"], 1)
            .await;
    let cluster = &guarded.cluster;
    cluster.create("unlabelled").await;
    for mode in ["isolate", "off"] {
        cluster.create_from(json!({"name": mode, "labels": {"nsalloc.dev/pods": mode}})).await;
    }
    let words = [
        "unlabelled isolate protected",
        "isolate isolate protected",
        "off off not-moved",
        "kube-system off exempt",
    ];
    assert_prints(&run(cluster, "tenants").await, 0, &words);
}

async fn open(cluster: &Cluster, name: &str, mode: &str) {
    cluster.create_from(json!({"name": name, "labels": {"nsalloc.dev/pods": mode}})).await;
}

/// The claim `data`, bound to `volume`.
async fn claim(cluster: &Cluster, namespace: &str, volume: &str) {
    let spec = json!({"volumeName": volume, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec});
    cluster.kubectl(&format!("create -n {namespace} -f -"), &claim.to_string()).await;
    let bound = json!({"status": {"phase": "Bound"}});
    cluster.kubectl(&format!("patch -n {namespace} pvc data --subresource=status -p {bound}"), "").await;
}

async fn tenant(cluster: &Cluster, name: &str) -> Value {
    json_in(&run(cluster, &format!("tenants {name} -o json")).await)["tenants"][0].take()
}

#[tokio::test]
async fn tenants_prints_only_a_command_whose_plan_has_no_obstacle() {
    let guarded = Guarded::with(&format!("{DEFAULT_CONFIG}pods: {{strictGroups: false}}"), &[], &[], 1).await;
    let cluster = &guarded.cluster;
    for (name, path) in [("shop", "/share"), ("blog", "/share"), ("wiki", "/other")] {
        cluster.create(name).await;
        bind(cluster, name, name, path).await;
        claim(cluster, name, name).await;
    }
    assert_prints(&run(cluster, "adopt shop --dry-run").await, 1, &["the same files as"]);
    assert_eq!(tenant(cluster, "shop").await["command"], Value::Null);
    assert_prints(&run(cluster, "tenants shop").await, 0, &["the same files as", "--skip-claim data"]);

    assert_eq!(tenant(cluster, "wiki").await["command"], "nsalloc adopt wiki --mode isolate");
    run(cluster, "adopt wiki --mode isolate --dry-run").await.success();
}

#[tokio::test]
async fn every_command_sees_another_tenants_released_volume_at_the_same_path() {
    let guarded = Guarded::start(1).await;
    let cluster = &guarded.cluster;
    for (name, mode) in [("shop", "off"), ("blog", "isolate")] {
        open(cluster, name, mode).await;
        bind_source(cluster, name, name, local("/disk")).await;
    }
    claim(cluster, "shop", "shop").await;
    set_phase(cluster, "blog", "Released").await;
    assert_prints(&run(cluster, "adopt shop --dry-run").await, 1, &["the same files as", "blog"]);
    assert_prints(&run(cluster, "tenants blog").await, 1, &["exposed to shop"]);
    let doctor = json_in(&run(cluster, "doctor -o json").await);
    let shared = doctor["checks"].as_array().unwrap().iter().find(|check| check["name"] == "shared volumes");
    assert!(shared.unwrap()["message"].as_str().unwrap().contains("blog"), "{doctor:#}");
}

#[tokio::test]
async fn audit_predicts_no_fs_group_on_a_shared_volume() {
    let guarded = Guarded::start(1).await;
    let cluster = &guarded.cluster;
    let spec =
        json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}});
    for (name, path) in [("blog", "/disk"), ("shop", "/disk"), ("wiki", "/other")] {
        cluster.create(name).await;
        bind_source(cluster, name, name, local(path)).await;
        cluster.kubectl(&format!("run app -n {name} --image=app --overrides={spec}"), "").await;
    }
    let audit = json_in(&run(cluster, "audit --pods -o json").await);
    let gets_one = |pod: &Value| pod["fills"].as_array().unwrap().contains(&json!("securityContext.fsGroup"));
    assert_eq!(
        audit["pods"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|pod| pod["namespace"] != HOME)
            .map(gets_one)
            .collect::<Vec<_>>(),
        [false, false, true]
    );
}

#[tokio::test]
async fn a_level_that_dominates_another_is_named_by_audit_doctor_and_tenants() {
    let guarded = Guarded::start(1).await;
    let cluster = &guarded.cluster;
    open(cluster, "shop", "isolate").await;
    let level = format!("{},c900", cluster.values("shop").await.level);
    cluster.create_with("wide", &Values { level, ..Values::block(98) }).await;
    assert_prints(&run(cluster, "audit").await, 1, &["dominance wide, shop"]);
    assert_prints(&run(cluster, "tenants shop").await, 1, &["exposed to wide"]);
    assert_prints(&run(cluster, "doctor").await, 1, &["failed conflicts: wide, shop"]);
}

#[tokio::test]
async fn a_guard_that_is_gone_or_fails_open_protects_nobody() {
    let guarded = Guarded::with(DEFAULT_CONFIG, &["pods.failurePolicy=Ignore"], &[], 1).await;
    let cluster = &guarded.cluster;
    for mode in ["isolate", "contain"] {
        open(cluster, mode, mode).await;
    }
    assert_prints(&run(cluster, "tenants isolate").await, 1, &["unprotected", "no replica is ready"]);
    let ready = json!({"status": {"replicas": 2, "readyReplicas": 2}});
    cluster.kubectl(&format!("patch -n {HOME} deployment nsalloc --subresource=status -p {ready}"), "").await;
    assert_prints(&run(cluster, "tenants contain").await, 0, &["protected 1 exception", "Ignore"]);

    let removal = json!({"webhooks": [{"name": "volume-claims.nsalloc.dev", "$patch": "delete"}]});
    cluster.kubectl(&format!("patch validatingwebhookconfiguration nsalloc -p {removal}"), "").await;
    let words = ["contain contain unprotected", "volume-claims.nsalloc.dev", "isolate isolate protected"];
    assert_prints(&run(cluster, "tenants").await, 1, &words);
    assert_prints(&run(cluster, "doctor").await, 1, &["failed guards: contain"]);
    assert_prints(&run(cluster, "adopt default --mode contain --dry-run").await, 1, &["volume-claims"]);
}

#[tokio::test]
async fn status_says_that_it_may_not_read_the_lease() {
    let guarded = Guarded::start(1).await;
    guarded.cluster.kubectl("create clusterrole maps --verb=get --resource=configmaps", "").await;
    let status = nsalloc(&guarded.editor(USERS[0], &["maps"]).await, "status", "").await;
    assert_prints(&status, 0, &["Leader: unknown", "cannot read the Lease"]);
}

#[tokio::test]
async fn a_cluster_can_be_assessed_before_the_install() {
    let cluster = Cluster::start(Options::default()).await;
    cluster.create("shop").await;
    let as_root = json!({"spec": {"securityContext": {"runAsUser": 0}}});
    cluster.kubectl("run plain -n default --image=app", "").await;
    cluster.kubectl(&format!("run root -n shop --image=app --overrides={as_root}"), "").await;
    let words = ["default off not-moved fits contain and isolate\n", "shop off not-moved fits contain\n"];
    assert_prints(&run(&cluster, "tenants").await, 0, &words);
    assert_prints(&run(&cluster, "audit --pods").await, 0, &["filled Pod default/plain", "runAsUser is 0"]);
    let doctor = run(&cluster, "doctor").await;
    assert_prints(&doctor, 1, &["nsalloc is not installed in nsalloc-system"]);
    assert_eq!(doctor.stdout.matches("failed  ").count(), 1, "{doctor:?}");
}

#[tokio::test]
async fn check_names_a_misspelt_kind_of_volume() {
    for (kind, words) in [("emptydir", "write emptyDir"), ("warpDrive", "names storage itself")] {
        let pod = json!({"kind": "Pod", "spec": {"containers": [{"name": "a"}], "volumes": [{"name": "d", kind: {}}]}});
        assert_prints(&offline("check -f -", pod.to_string()).await, 1, &[kind, words]);
    }
}
