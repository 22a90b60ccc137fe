//! What must not grow with the number of namespaces.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::PersistentVolume;
use kube::{
    Api,
    api::{Patch, PatchParams, PostParams},
};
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

/// What a replica's memory grows by for bound and marked volumes of a CSI driver.
pub async fn volumes(count: usize) {
    let cluster = fresh_cluster().await;
    let service = cluster.enable_webhooks(&[]).await;
    let peak = async |flags: &[&str]| {
        let replica =
            cluster.run(&[flags, &[&format!("--webhook-addr={}", service.address())]].concat()).await;
        cluster.await_webhooks().await;
        tokio::time::sleep(Duration::from_secs(5)).await;
        let peak = replica.peak_mebibytes();
        replica.stop().await;
        peak
    };
    let without = peak(&[]).await;
    let api = Api::<PersistentVolume>::all(cluster.client());
    let create = async |index: usize| {
        let (name, namespace) = (format!("pvc-{index:036}"), format!("tenant-{}", index / 10));
        let attributes = json!({"server": "filer.example.test", "share": "/exports/cluster", "subdir": name});
        let volume = json!({
            "metadata": {"name": name, "annotations": {"nsalloc.dev/namespace": namespace, "nsalloc.dev/uid-range": "1000000000/5000"}},
            "spec": {
                "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
                "claimRef": {"namespace": namespace, "name": format!("data-postgres-{}", index % 10)},
                "csi": {"driver": "nfs.csi.k8s.io", "volumeHandle": name, "volumeAttributes": attributes},
            },
        });
        api.create(&PostParams::default(), &serde_json::from_value(volume).unwrap()).await.unwrap();
        let bound = Patch::Merge(json!({"status": {"phase": "Bound"}}));
        api.patch_status(&name, &PatchParams::default(), &bound).await.unwrap();
    };
    rate(count, create).await;
    let (for_pods, with_marks) = (peak(&["--hold-volumes=false"]).await - without, peak(&[]).await - without);
    println!(
        "{count} volumes: {for_pods:.1} MiB more than the {without:.1} MiB without any, and {with_marks:.1} MiB if they hold blocks"
    );
}
