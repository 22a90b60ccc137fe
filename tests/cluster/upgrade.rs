//! This build beside the first release. `make test-upgrade` builds that from git, and runs these.

use std::path::PathBuf;

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use testbed::{Cluster, DEFAULT_CONFIG, HOME, LEDGER, NSALLOC, Options, Replica, Service, Values};

use crate::{SHORT_WINDOW, assert_distinct, assert_unchanged};

fn release(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("NSALLOC_RELEASE").unwrap_or_else(|| panic!("run `make test-upgrade`")))
        .join(path)
}

async fn start(cluster: &Cluster, service: &mut Service, program: PathBuf) -> Replica {
    let address = format!("--webhook-addr={}", service.add_endpoint().await);
    Replica::spawn_program(&program, cluster.kubeconfig_of(NSALLOC), &[&address, SHORT_WINDOW]).ready().await
}

#[tokio::test]
#[ignore = "needs the first release: `make test-upgrade`"]
async fn under_the_released_manifests_an_old_and_a_new_replica_share_one_ledger() {
    let mut cluster = Cluster::start(Options::default()).await;
    cluster.use_chart(release("manifests/chart"));
    cluster.install(HOME, Some(DEFAULT_CONFIG)).await;
    let mut service = cluster.enable_webhooks(&[]).await;
    let old = start(&cluster, &mut service, release("nsalloc")).await;
    cluster.await_webhooks().await;
    cluster.all_served().await;
    let gone = cluster.allocate("gone").await;
    cluster.delete("gone").await;
    old.await_blocks("resting", 1).await;

    let new = start(&cluster, &mut service, testbed::programs::nsalloc()).await;
    new.await_blocks("resting", 1).await;
    new.await_blocks("taken", 5).await;
    cluster.create_many("n", 400).await;
    let before = cluster.all_served().await;
    let restore = async |index| {
        let name = format!("n-{index}");
        cluster.delete(&name).await;
        cluster.create_with(&name, &before[&name]).await;
    };
    stream::iter(0..60).for_each_concurrent(12, restore).await;
    for replica in [&old, &new] {
        replica.await_metric_above("nsalloc_admission_reviews_total{webhook=/namespaces/birth}", 10.0).await;
    }

    old.stop().await;
    new.await_metric("nsalloc_leader", 1).await;
    cluster.create_many("later", 50).await;
    cluster.create_from(json!({"name": "shop", "labels": {"nsalloc.dev/pods": "enforce"}})).await;
    let all = cluster.all_served().await;
    assert_distinct(&all);
    assert_unchanged(&before, &all);
    assert!(!all.values().any(|values: &Values| *values == gone));
    let range_by = async |namespace: &str, field: &str| {
        let pod = cluster.kubectl(&format!("run app -n {namespace} --image=app -o json"), "").await;
        format!("{}/10000", serde_json::from_str::<Value>(&pod).unwrap()["spec"]["securityContext"][field])
    };
    assert_eq!(range_by("shop", "runAsUser").await, all["shop"].range);
    cluster.create_from(json!({"name": "bank", "labels": {"nsalloc.dev/pods": "isolate"}})).await;
    assert_eq!(range_by("bank", "runAsGroup").await, cluster.values("bank").await.range);
    cluster.await_problem("bank", "WebhooksOutdated", &[]).await;
    assert_eq!(cluster.config_maps().get(LEDGER).await.unwrap().data.unwrap()["format"], "1");
    assert_eq!(cluster.events(HOME).await, [], "a replica could not read the other's ledger");
}
