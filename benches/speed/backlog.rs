//! Namespaces that are all there before nsalloc starts.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api,
    api::{ListParams, PartialObjectMeta, Patch, PatchParams},
};
use serde_json::json;
use testbed::{Cluster, NSALLOC, Replica, Values};

use crate::{fresh_cluster, median, rate, scale, timed};

async fn with_backlog(count: usize) -> Cluster {
    let cluster = fresh_cluster().await;
    rate(count, async |index| cluster.create(&format!("n-{index}")).await).await;
    cluster
}

/// A client that only patches, under the same account. It is given the versions, and asks for no more than the metadata back.
async fn floor(cluster: &Cluster) -> f64 {
    let api = Api::<PartialObjectMeta<Namespace>>::all(cluster.kubeconfig_of(NSALLOC).client().await);
    let all = api.list(&ListParams::default()).await.unwrap().items;
    rate(all.len(), async |index| {
        let (metadata, values) = (&all[index].metadata, Values::block(index.try_into().unwrap()));
        let patch = json!({"metadata": {"resourceVersion": metadata.resource_version, "annotations": values.annotations()}});
        api.patch(metadata.name.as_ref().unwrap(), &PatchParams::default(), &Patch::Merge(patch)).await.unwrap();
    })
    .await
}

/// Every write that the API server has counted, whoever made it.
async fn writes(cluster: &Cluster) -> f64 {
    let page = cluster.kubectl("get --raw /metrics", "").await;
    let is_write = |line: &&str| {
        ["POST", "PUT", "PATCH", "DELETE"].iter().any(|verb| line.contains(&format!("verb=\"{verb}\"")))
    };
    let lines = page.lines().filter(|line| line.starts_with("apiserver_request_total{")).filter(is_write);
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

/// Timed from the start of the process, so its checks and its first list count against it.
async fn nsalloc(cluster: &Cluster, count: usize, args: &[&str]) -> (Replica, f64) {
    let (total, writes_before) = (count as f64 + 5.0, writes(cluster).await);
    let began = Instant::now();
    let replica = cluster.spawn(args);
    while replica.metric("nsalloc_allocation_duration_seconds_count").await < Some(total) {
        assert!(began.elapsed() < Duration::from_mins(20), "the backlog is not served");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let rate = total / began.elapsed().as_secs_f64();

    let each = (writes(cluster).await - writes_before) / total;
    println!("  nsalloc: {rate:.0}/s, {each:.3} writes each, peak {:.1} MiB", replica.peak_mebibytes());
    let all = cluster.all_values().await;
    let ranges: std::collections::HashSet<_> =
        all.values().filter(|values| values.is_complete()).map(|values| &values.range).collect();
    assert_eq!(ranges.len(), all.len());
    (replica, rate)
}

pub async fn against_the_floor(count: usize, rounds: usize) {
    println!("Backlog of {count}");
    let (mut floors, mut rates, mut ratios) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..rounds {
        // The machine's speed drifts, so the two are measured back to back, and take turns to go first.
        let clusters = [with_backlog(count).await, with_backlog(count).await];
        for side in [round % 2, 1 - round % 2] {
            if side == 0 {
                floors.push(floor(&clusters[0]).await);
                println!("  floor:   {:.0}/s", floors[round]);
            } else {
                rates.push(nsalloc(&clusters[1], count, &[]).await.1);
            }
        }
        ratios.push(rates[round] / floors[round]);
    }
    let [floor, rate, ratio] = [floors, rates, ratios].map(median);
    println!("  median:  {rate:.0}/s against {floor:.0}/s, {ratio:.2} of the floor");
}

/// One round, with the webhooks served too, and then what else must hold at this size.
pub async fn at_scale(count: usize) {
    println!("Backlog of {count}");
    let floor = floor(&with_backlog(count).await).await;
    let mut cluster = with_backlog(count).await;
    let service = cluster.enable_webhooks(&[]).await;
    let (replica, rate) = nsalloc(&cluster, count, &[&format!("--webhook-addr={}", service.address())]).await;
    println!("  floor:   {floor:.0}/s; nsalloc reaches {:.2} of it", rate / floor);
    scale::restore_and_relist(&mut cluster, &replica).await;
}

/// Four leaders are killed with their writes in hand, so the next must sweep before it can serve.
pub async fn after_a_jam(count: usize) {
    const WINDOW_SECONDS: f64 = 60.0;
    let cluster = fresh_cluster().await;
    cluster.create_many("backlog", count).await;
    let _leader = testbed::leader_after_a_jam(&cluster, &format!("--window={WINDOW_SECONDS}s")).await;
    let seconds = timed(cluster.all_served()).await.as_secs_f64();
    println!(
        "Backlog of {count} after a jam: {seconds:.0} s, {:.2} times the window",
        seconds / WINDOW_SECONDS
    );
}
