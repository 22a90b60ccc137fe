//! What only shows on a node, or comes up while a move is under way.

use testbed::{Values, eventually};

use super::*;
use crate::{node::DISKS, pods::claim_spec};

async fn a_swapped_claim_changes_no_file(node: &Node) {
    let mut slow_to_stop = app();
    slow_to_stop["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 20.into();
    slow_to_stop["spec"]["template"]["spec"]["containers"][0]["command"] = json!(["sleep", "9999"]);
    let (tenant, other) = (Tenant::start(node, "swapper", &slow_to_stop).await, folder("swapped-in"));
    write_as(&other.join("secret"), 999);
    node.offer_volume("swapper", "other", Source::Disk, &other).await;
    let mut claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim_spec()});
    (claim["spec"]["storageClassName"], claim["spec"]["volumeName"]) = (DISKS.into(), "swapper-other".into());
    tenant.kubectl(r#"patch pv/swapper-other -p {"spec":{"claimRef":{"name":"data"}}}"#).await;

    let adopt = tenant.start_adopt(&[]).until("Stopping").await;
    tenant.kubectl("delete pvc/data --wait=false").await;
    tenant.kubectl(r#"patch pvc/data --type=merge -p {"metadata":{"finalizers":null}}"#).await;
    tenant.create(&claim).await;
    let (status, said) = adopt.end().await;
    assert_eq!(status, Some(1), "{said}");
    assert_says(&said, &["PersistentVolumeClaim/data: it is not the one that was planned"]);
    assert_eq!([&other, &tenant.folder].map(|folder| state_of(&folder.join("secret"))), ["999:999:600"; 2]);
    tenant.kubectl("delete deployment/app").await;
}

async fn files_with_another_namespaces_group_for_their_owner_are_an_obstacle(node: &Node) {
    let mut granted = Values::block(240);
    granted.groups += ",31000/1";
    node.create_with("grantee", &granted).await;
    let tenant = Tenant::start(node, "same-number", &app()).await;
    write_as(&tenant.folder.join("old"), 31000);
    let blocked = tenant.adopt(&["--merge-owners=data"]).await;
    assert_eq!(blocked.code, Some(1), "{blocked:?}");
    assert_says(&blocked.stdout, &["obstacle: PersistentVolumeClaim/data: it may have files of 31000/1"]);
    tenant.assert_is_as_it_began().await;
    tenant.remove().await;
}

async fn a_read_only_volume_leaves_the_tenant_running_and_can_be_skipped(node: &Node) {
    let (tenant, frozen) = (Tenant::start(node, "read-only", &app()).await, folder("frozen"));
    let mount = Command::new("mount").args(["-t", "tmpfs", "-o", "ro", "tmpfs"]).arg(&frozen).status().await;
    assert!(mount.unwrap().success());
    node.claim_volume("read-only", "frozen", Source::HostPath, &frozen).await;
    tenant.kubectl("wait pvc/frozen --for=jsonpath={.status.phase}=Bound").await;

    let pods = tenant.kubectl("get pods -l app=app -o name").await;
    let blocked = tenant.adopt(&[]).await;
    assert_eq!(blocked.code, Some(1), "{blocked:?}");
    assert_says(
        &blocked.stdout,
        &["PersistentVolumeClaim/frozen: it is mounted read-only; pass --skip-claim frozen"],
    );
    assert_eq!(tenant.kubectl("get pods -l app=app -o name").await, pods);
    tenant.assert_is_as_it_began().await;
    tenant.adopt(&["--skip-claim=frozen"]).await.success();
    tenant.assert_is_isolated().await;
    tenant.remove().await;
}

#[tokio::test]
async fn nothing_changes_if_a_claim_turns_out_wrong() {
    let node = &Node::shared().await;
    tokio::join!(
        a_swapped_claim_changes_no_file(node),
        files_with_another_namespaces_group_for_their_owner_are_an_obstacle(node),
        a_read_only_volume_leaves_the_tenant_running_and_can_be_skipped(node),
    );
}

/// Helm 4 applies on the server's side, and refuses to change a field that another manager has set.
async fn a_chart_in_a_full_quota_is_moved_and_can_be_upgraded(node: &Node) {
    let tenant = Tenant::empty(node, "charted").await;
    write_as(&tenant.folder.join("secret"), 999);
    node.claim_volume("charted", "data", Source::Disk, &tenant.folder).await;
    let limits = json!([{"type": "Container", "max": {"cpu": "500m"}, "default": {"cpu": "100m"}}]);
    tenant.create(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": {"limits": limits}})).await;
    tenant.kubectl("create quota small --hard=limits.cpu=200m,pods=2").await;
    let chart = folder("charted-chart");
    fs::create_dir(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}").unwrap();
    let install = async |replicas: u32| {
        let mut workload = app();
        workload["spec"]["replicas"] = replicas.into();
        fs::write(chart.join("templates/app.yaml"), workload.to_string()).unwrap();
        node.helm(&["upgrade", "--install", "--namespace=charted", "app", chart.to_str().unwrap()]).await;
        tenant.kubectl("rollout status deployment/app --timeout=100s").await;
    };
    install(2).await;
    tenant.kubectl("create pdb keep --selector=app=app --min-available=1").await;

    let moved = tenant.adopt(&[]).await;
    assert_eq!(moved.code, Some(0), "{moved:?}");
    assert_says(&moved.stderr, &["the disruption budget keep is overridden: all pods of Deployment/app"]);
    tenant.assert_is_isolated().await;
    install(1).await;
    tenant.remove().await;
}

async fn a_second_run_is_turned_away_and_an_unready_set_is_not_waited_for(node: &Node) {
    let (tenant, mut set) = (Tenant::start(node, "twice", &app()).await, as_stateful_set(app()));
    let probe = json!({"exec": {"command": ["test", "!", "-e", "/data/unwell"]}, "periodSeconds": 1, "failureThreshold": 1});
    set["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = probe;
    tenant.create(&set).await;
    tenant.kubectl("rollout status statefulset/app --timeout=100s").await;
    write_as(&tenant.folder.join("unwell"), 999);
    eventually("both of its pods to be unready", async || {
        let ready = tenant.kubectl("get statefulset/app -o jsonpath={.status.readyReplicas}").await;
        if ready.is_empty() { Ok(()) } else { Err(ready) }
    })
    .await;

    let first = tenant.start_adopt(&[]).until("Stopping").await;
    let second = tenant.adopt(&[]).await;
    assert_eq!(second.code, Some(2), "{second:?}");
    assert_says(&second.stderr, &["is already running"]);
    let (status, said) = first.end().await;
    assert_eq!(status, Some(0), "{said}");
    assert_says(&said, &["StatefulSet/app: it is not ready now", "will not come back"]);
    tenant.assert_is_isolated().await;
    tenant.remove().await;
}

#[tokio::test]
async fn a_tenant_is_moved_as_it_is_found() {
    let node = &Node::shared().await;
    tokio::join!(
        a_chart_in_a_full_quota_is_moved_and_can_be_upgraded(node),
        a_second_run_is_turned_away_and_an_unready_set_is_not_waited_for(node),
    );
}
