//! What must not grow with the number of namespaces.

use std::time::{Duration, Instant};

use serde_json::json;
use testbed::{Cluster, Replica, Values};

use crate::{fresh_cluster, median, rate, timed};

/// `cluster` has many namespaces, which `replica` has served. It serves the webhooks too.
pub async fn restore_and_relist(cluster: &mut Cluster, replica: &Replica) {
    cluster.await_webhooks().await;
    let mut samples = Vec::new();
    for index in 0..9 {
        let name = format!("n-{index}");
        let values = cluster.values(&name).await;
        cluster.delete(&name).await;
        samples.push(timed(cluster.create_with(&name, &values)).await.as_secs_f64() * 1000.0);
    }
    let slowest = samples.iter().copied().fold(0.0, f64::max);
    println!("  restore: {:.0} ms, at most {slowest:.0} ms", median(samples));

    // A new API server has no history for the watch to resume from.
    cluster.restart_api_server().await;
    replica.await_log("too old resource version").await;
    cluster.allocate("after-the-list").await;
    tokio::time::sleep(Duration::from_secs(10)).await;
    println!("  peak after a second list: {:.1} MiB", replica.peak_mebibytes());
}

/// Namespaces that all have one range are marked as shared, one by one.
pub async fn crowd(count: usize) {
    let cluster = fresh_cluster().await;
    let guide = Values::new("1000/1", "", "");
    rate(count, async |index| cluster.create_with(&format!("n-{index}"), &guide).await).await;
    let replica = cluster.run(&[]).await;
    replica.await_metric("nsalloc_conflicts", count.try_into().unwrap()).await;

    let cpu_before = replica.cpu_time();
    let (began, mut longest_wait) = (Instant::now(), Duration::ZERO);
    for index in 0..count {
        cluster.patch(&format!("n-{index}"), json!({"annotations": {"nsalloc.dev/shared": "true"}})).await;
        if index % 100 == 0 {
            longest_wait = longest_wait.max(timed(cluster.allocate(&format!("other-{index}"))).await);
        }
    }
    replica.await_metric("nsalloc_conflicts", 0).await;
    replica.await_metric("nsalloc_namespaces_waiting", 0).await;
    println!(
        "A crowd of {count} marked in {:.0?}: {:.1?} of nsalloc's CPU, after {cpu_before:.1?} to start and find the conflicts; others waited at most {longest_wait:.0?}",
        began.elapsed(),
        replica.cpu_time().saturating_sub(cpu_before)
    );
}
