//! Two replicas, as the chart ships them, each with some of the API server's connections.

use std::{cell::Cell, time::Duration};

use futures::future::join_all;
use kube::api::PostParams;
use testbed::{Action, Caller, Cluster, DEFAULT_CONFIG, LEDGER, Proxy, Replica, Values};

use crate::{
    FLOOD,
    admission::{Guarded, manifest},
    assert_distinct,
};

/// Returns the values that it was born with.
async fn create(cluster: &Cluster, name: &str, values: &Values) -> Values {
    let namespace = serde_json::from_value(manifest(name, values)).unwrap();
    let born = cluster.namespaces().create(&PostParams::default(), &namespace).await;
    let born = Values::of(&born.unwrap_or_else(|error| panic!("{name} was refused: {error}")));
    assert!(born.is_complete(), "{name} was born without values");
    born
}

async fn sum(replicas: &[Replica], metric: &str) -> f64 {
    join_all(replicas.iter().map(|replica| replica.metric(metric))).await.into_iter().flatten().sum()
}

#[tokio::test]
async fn six_steady_clients_have_3600_creates_and_restores_served_while_sweeps_finish() {
    const EACH: usize = 300;
    let _alone = FLOOD.lock().await;
    let guarded = Guarded::with(DEFAULT_CONFIG, &[], &["--window=6s"], 2).await;
    let (cluster, replicas) = (&guarded.cluster, &guarded.replicas);
    let client = async |client: usize| {
        let mut backups = Vec::new();
        // Each client turns to restoring at another time, so that creates and restores meet.
        let turn = 50 + client * 40;
        for batch in [0..turn, turn..EACH] {
            for index in batch {
                let name = format!("n-{client}-{index}");
                backups.push((create(cluster, &name, &Values::default()).await, name));
            }
            // What is deleted gives the sweeps work, until it is restored.
            for (_, name) in &backups {
                cluster.delete(name).await;
            }
            for (values, name) in backups.drain(..) {
                assert_eq!(create(cluster, &name, &values).await, values);
            }
        }
    };
    // So that a sweep begins at once.
    cluster.allocate("gone").await;
    cluster.delete("gone").await;
    join_all((0..6).map(client)).await;

    assert!(sum(replicas, "nsalloc_sweeps_total").await >= 1.0, "no sweep finished meanwhile");
    for replica in replicas {
        for category in ["ledger", "sweep", "admission"] {
            assert_eq!(
                replica.metric(&format!("nsalloc_errors_total{{category={category}}}")).await,
                Some(0.0)
            );
        }
        let writes = replica.metric("nsalloc_ledger_writes_total").await.unwrap();
        assert!(writes > 100.0, "a replica wrote the ledger only {writes} times");
    }
    let all = cluster.all_values().await;
    assert_eq!(all.len(), 5 + 6 * EACH);
    assert_distinct(&all);
}

#[tokio::test]
async fn a_replica_that_is_far_from_the_api_server_and_whose_watches_lag_gets_its_turn_at_the_ledger() {
    let cluster = &Cluster::installed(DEFAULT_CONFIG).await;
    let mut service = cluster.enable_webhooks(&[]).await;
    let near = service.run(cluster, &[]).await;
    let (proxy, port) = (Proxy::start(cluster).await, testbed::Port::reserve());
    proxy.hook(async |request| {
        tokio::time::sleep(Duration::from_millis(30)).await;
        if request.is_watch { Action::Lag(Duration::from_millis(600)) } else { Action::Pass }
    });
    let _far = proxy.spawn(&[&format!("--webhook-addr={}", port.address())]).ready().await;

    let is_done = Cell::new(false);
    let steady = async |client: usize| {
        for index in (0..).take_while(|_| !is_done.get()) {
            create(cluster, &format!("n-{client}-{index}"), &Values::default()).await;
        }
    };
    let from_afar = async {
        near.await_metric_above("nsalloc_ledger_writes_total", 20.0).await;
        for _ in 0..5 {
            let metadata = serde_json::json!({"generateName": "far-"});
            let (_, answer) =
                Caller::new(port.address()).pretend_to_create("/namespaces/birth", metadata).await;
            assert!(answer.contains("JSONPatch"), "{answer}");
        }
        is_done.set(true);
    };
    tokio::join!(join_all((0..3).map(steady)), from_afar);
    // Neither the request nor the API server's record of its author stays, to slow later writes.
    let ledger = cluster.config_maps().get(LEDGER).await.unwrap().metadata;
    assert_eq!((ledger.annotations, ledger.managed_fields), (None, None));
}
