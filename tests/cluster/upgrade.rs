//! One release has one set of manifests, and an upgrade goes from the last release's to these.

use std::{cell::Cell, collections::BTreeMap, path::Path};

use futures::{StreamExt, future::join_all, stream};
use serde_json::{Value, json};
use testbed::{
    Cluster, DEFAULT_CONFIG, HOME, LEDGER, NSALLOC, Options, Replica, Service, Values, eventually, programs,
    repository,
};

use crate::{
    SHORT_WINDOW,
    admission::{Guarded, assert_says},
    assert_distinct, assert_unchanged,
    volumes::{await_level, await_mark, bind},
};

#[tokio::test]
async fn a_replica_is_not_ready_while_a_webhook_configuration_is_older_than_it() {
    let guarded = Guarded::start(1).await;
    let (cluster, replica) = (&guarded.cluster, &guarded.replicas[0]);
    for kind in ["mutating", "validating"] {
        let annotate =
            format!("annotate --overwrite {kind}webhookconfiguration nsalloc nsalloc.dev/revision");
        cluster.kubectl(&format!("{annotate}=1"), "").await;
        replica.await_answer("/readyz", 503, &["have revision 1", "upgrade the chart"]).await;
        cluster.kubectl(&format!("{annotate}=99"), "").await;
        replica.await_answer("/readyz", 200, &[]).await;
    }
    assert_says(&replica.log(), &["not ready: the webhook configurations have revision 1"]);
}

const CONFIG: &str = "pods: {exemptions: [{image: mesh/proxy, uids: [2102]}]}\nquarantine: 7d\n";
const READ_CERTIFICATES: &str = "get secret nsalloc-tls -n nsalloc-system -o jsonpath={.data}";
const BIRTHS: &str = "nsalloc_admission_reviews_total{webhook=/namespaces/birth}";
/// Each with the field that shows its mode at work.
const TENANTS: [(&str, &str, &str); 2] =
    [("shop", "enforce", "runAsUser"), ("bank", "isolate", "runAsGroup")];

async fn start(cluster: &Cluster, service: &mut Service, program: &Path) -> Replica {
    let address = format!("--webhook-addr={}", service.add_endpoint().await);
    let args = [&address, SHORT_WINDOW, "--hold-volumes", "--shutdown-delay=2s"];
    Replica::spawn_program(program, cluster.kubeconfig_of(NSALLOC), &args)
}

/// Returns how many there were.
async fn admit_pods_until(
    cluster: &Cluster,
    values: &BTreeMap<String, Values>,
    is_done: &Cell<bool>,
) -> usize {
    let mut count = 0;
    while !is_done.get() {
        for (namespace, _, field) in TENANTS {
            let pod =
                cluster.kubectl(&format!("run app-{count} -n {namespace} --image=app -o json"), "").await;
            let id = serde_json::from_str::<Value>(&pod).unwrap()["spec"]["securityContext"][field].take();
            assert_eq!(format!("{id}/10000"), values[namespace].range);
            count += 1;
        }
    }
    count
}

async fn store_pod(cluster: &Cluster) -> Value {
    let spec = json!({
        "securityContext": {"runAsUser": 1001, "fsGroup": 1001},
        "containers": [
            {"name": "app", "image": "app", "volumeMounts": [{"name": "data", "mountPath": "/home/node/.flows"}]},
            {"name": "istio-proxy", "image": "proxy", "securityContext": {"runAsUser": 1337, "runAsGroup": 1337}},
        ],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    });
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "stored"}, "spec": spec});
    let stored = cluster.kubectl("create -n bank -o json -f -", &pod.to_string()).await;
    assert_says(&stored, &["tenant:/home/nsalloc:"]);
    serde_json::from_str(&stored).unwrap()
}

async fn assert_restores_elsewhere(cluster: &Cluster, mut pod: Value) {
    cluster.create_from(json!({"name": "copy", "labels": {"nsalloc.dev/pods": "isolate"}})).await;
    pod["metadata"] = json!({"name": "restored", "annotations": pod["metadata"]["annotations"]});
    let restored = cluster.kubectl("create -n copy -o json -f -", &pod.to_string()).await;
    let own: u32 = cluster.values("copy").await.range.replace("/10000", "").parse().unwrap();
    let last = own + 9999;
    assert_says(
        &restored,
        &[&format!("tenant:x:{own}:{own}:tenant:/home/nsalloc:"), &format!(":x:{last}:{last}:")],
    );
}

/// Leaves a block that rests, one that only a volume holds, and both in the history.
async fn store_data(cluster: &Cluster, old: &Replica) -> [Values; 2] {
    let [gone, retained] = [cluster.allocate("gone").await, cluster.allocate("retained").await];
    bind(cluster, "retained-data", "retained", "/retained").await;
    await_mark(cluster, "retained-data", &retained.range).await;
    cluster.delete("gone").await;
    cluster.delete("retained").await;
    old.await_blocks("resting", 1).await;
    eventually("the history", async || {
        let history = format!("{:?}", cluster.config_maps().get_opt("nsalloc-history").await.unwrap());
        if history.contains("gone") && history.contains("retained") { Ok(()) } else { Err(history) }
    })
    .await;
    [gone, retained]
}

#[tokio::test]
#[ignore = "needs the last release: `make test-upgrade`"]
async fn pods_are_admitted_throughout_an_upgrade_and_nothing_that_was_stored_changes() {
    let mut cluster = Cluster::start(Options::default()).await;
    cluster.use_chart(programs::of_last_release("manifests/chart"));
    cluster.install(HOME, Some(&format!("{DEFAULT_CONFIG}{CONFIG}"))).await;
    let mut service = cluster.enable_webhooks(&[]).await;
    let old = start(&cluster, &mut service, &programs::of_last_release("nsalloc")).await.ready().await;
    cluster.await_webhooks().await;
    for (name, mode, _) in TENANTS {
        cluster.create_from(json!({"name": name, "labels": {"nsalloc.dev/pods": mode}})).await;
    }
    let stored_pod = store_pod(&cluster).await;
    let former = store_data(&cluster, &old).await;
    bind(&cluster, "shop-data", "shop", "/shop").await;
    await_mark(&cluster, "shop-data", &cluster.values("shop").await.range).await;
    cluster.create_many("n", 100).await;
    let before = cluster.all_served().await;
    let certificates = cluster.kubectl(READ_CERTIFICATES, "").await;
    cluster.use_chart(repository::path("manifests/chart"));

    let is_done = Cell::new(false);
    let upgrade = async {
        cluster.apply_chart(HOME, &[&format!("webhooks.port={}", service.address().port())]).await;
        let new = start(&cluster, &mut service, &programs::nsalloc()).await.ready().await;
        // Both releases write the one ledger.
        let earlier = old.metric(BIRTHS).await.unwrap();
        let mut created = 0;
        // The API server dials the new replica only when its open connections are all busy.
        eventually("the new replica to serve a create", async || {
            join_all(
                (created..created + 64).map(async |index| cluster.create(&format!("during-{index}")).await),
            )
            .await;
            created += 64;
            new.metric(BIRTHS).await.filter(|&count| count > 0.0).ok_or(created)
        })
        .await;
        let restore = async |index| {
            let name = format!("n-{index}");
            cluster.delete(&name).await;
            cluster.create_with(&name, &before[&name]).await;
        };
        stream::iter(0..60).for_each_concurrent(12, restore).await;
        old.await_metric_above(BIRTHS, earlier).await;
        let _port = service.drop_oldest();
        old.stop().await;
        new.await_metric("nsalloc_leader", 1).await;
        cluster.create_many("later", 50).await;
        is_done.set(true);
        new
    };
    let (new, pods) = tokio::join!(upgrade, admit_pods_until(&cluster, &before, &is_done));
    assert!(pods >= 4, "only {pods} pods were tried");

    assert_restores_elsewhere(&cluster, stored_pod).await;
    let all = cluster.all_served().await;
    assert_distinct(&all);
    assert_unchanged(&before, &all);
    new.await_blocks("resting", 1).await;
    new.await_metric("nsalloc_blocks_held_by_volumes", 1).await;
    new.await_metric("nsalloc_config_in_force", 1).await;
    await_level(&cluster, "shop-data", &before["shop"].level).await;
    assert_eq!(cluster.kubectl(READ_CERTIFICATES, "").await, certificates);
    for (name, values) in ["gone", "retained"].into_iter().zip(&former) {
        let answer = cluster.kubeconfig().nsalloc(&["whois", &values.level]).await;
        assert_says(&answer.stdout, &[&format!("{name:?} had it")]);
    }
    assert_eq!(cluster.config_maps().get(LEDGER).await.unwrap().data.unwrap()["format"], "1");
    assert_eq!(cluster.events(HOME).await, [], "a replica could not read the other's ledger");
}
