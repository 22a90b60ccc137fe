//! One allocator per cluster.

use testbed::{Cluster, DEFAULT_CONFIG, HOME, NSALLOC, Replica, SECOND, Values};

use crate::{SHORT_WINDOW, running};

#[tokio::test]
async fn a_second_installation_refuses_to_allocate_and_names_the_first() {
    let (cluster, first) = running(DEFAULT_CONFIG, &[]).await;
    // Stopped, so that whatever is allocated from here on is the second's doing.
    first.stop().await;
    // The second chart takes over the ClusterRoleBinding.
    cluster
        .kubectl(&format!("create clusterrolebinding first --clusterrole=nsalloc --user={NSALLOC}"), "")
        .await;
    cluster.install("second", Some("pools: [{name: own, uidRange: 5000-9999/100, firstOffset: 0}]")).await;
    let second = Replica::spawn(cluster.kubeconfig_of(SECOND), &["--namespace", "second", SHORT_WINDOW]);
    second.await_answer("/readyz", 503, &[HOME]).await;
    second.await_log(HOME).await;
    assert_eq!(cluster.values("second").await, Values::default());

    let _first = cluster.run(&[]).await;
    assert_eq!(cluster.served("second").await, Values::block(5));
    assert_eq!(cluster.allocate("shop").await, Values::block(6));
    second.await_answer("/readyz", 503, &[HOME]).await;
}

const RANGE_ALLOCATIONS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rangeallocations.security.internal.openshift.io}
spec:
  group: security.internal.openshift.io
  scope: Cluster
  names: {kind: RangeAllocation, plural: rangeallocations}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
";

#[tokio::test]
async fn on_openshift_nothing_is_allocated_without_take_over() {
    let cluster = Cluster::installed(DEFAULT_CONFIG).await;
    cluster.kubectl("create -f -", RANGE_ALLOCATIONS).await;
    testbed::eventually_eq("rangeallocations to be served", Some(0), async || {
        cluster.kubeconfig().kubectl(&["get", "rangeallocations"], "").await.code
    })
    .await;

    let replica = cluster.spawn(&[]);
    replica.await_answer("/readyz", 503, &["rangeallocations", "--take-over"]).await;
    replica.await_log("--take-over").await;
    replica.stop().await;
    assert!(cluster.all_values().await.values().all(|values| *values == Values::default()));

    let _replica = cluster.run(&["--take-over", SHORT_WINDOW]).await;
    cluster.all_served().await;
    assert_eq!(cluster.allocate("shop").await, Values::block(5));
}
