//! The webhooks. Two clusters take turns, so that a busy moment on the machine hits both.

use std::{cell::Cell, collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::{Api, api::PostParams};
use serde_json::json;
use testbed::{Cluster, Proxy, Values};

use crate::{WRITERS, fresh_cluster, median, profile, rate, timed};

const ROUNDS: usize = 15;

/// The median over rounds of `measure`, with no webhook and with them.
async fn both(clusters: [&Cluster; 2], measure: impl AsyncFn(&Cluster, bool) -> f64) -> [f64; 2] {
    let mut samples = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (side, cluster) in clusters.into_iter().enumerate() {
            samples[side].push(measure(cluster, side == 1).await);
        }
    }
    samples.map(median)
}

/// The median, in milliseconds, of requests made one at a time.
async fn latency(request: impl AsyncFn()) -> f64 {
    let mut samples = Vec::new();
    for _ in 0..200 {
        samples.push(timed(request()).await.as_secs_f64() * 1000.0);
    }
    median(samples)
}

pub async fn against_no_webhook() {
    let (plain, guarded) = (fresh_cluster().await, fresh_cluster().await);
    let service = guarded.enable_webhooks(&[]).await;
    let _replica = guarded.run(&[&format!("--webhook-addr={}", service.address())]).await;
    guarded.await_webhooks().await;
    let clusters = [&plain, &guarded];
    let serial = Cell::new(0);
    let name = || format!("n-{}", serial.replace(serial.get() + 1));

    let create = async |cluster: &Cluster, is_guarded: bool| {
        let namespace: Namespace = serde_json::from_value(json!({"metadata": {"name": name()}})).unwrap();
        let born = cluster.namespaces().create(&PostParams::default(), &namespace).await.unwrap();
        assert_eq!(Values::of(&born).is_complete(), is_guarded);
    };
    let [bare, born] =
        both(clusters, async |cluster, is_guarded| latency(|| create(cluster, is_guarded)).await).await;
    println!("One create: {born:.2} ms against {bare:.2} ms, {:.2} times", born / bare);
    let [bare, born] =
        both(clusters, async |cluster, is_guarded| rate(1000, |_| create(cluster, is_guarded)).await).await;
    println!("Burst of creates: {born:.0}/s against {bare:.0}/s, {:.2} of it", born / bare);

    for cluster in clusters {
        cluster.create_from(json!({"name": "shop", "labels": {"nsalloc.dev/pods": "enforce"}})).await;
    }
    let run = async |cluster: &Cluster, is_guarded: bool| {
        let pod =
            json!({"metadata": {"name": name()}, "spec": {"containers": [{"name": "app", "image": "app"}]}});
        let pods = Api::<Pod>::namespaced(cluster.client(), "shop");
        let pod = pods.create(&PostParams::default(), &serde_json::from_value(pod).unwrap()).await.unwrap();
        assert_eq!(pod.spec.unwrap().security_context.unwrap().run_as_user.is_some(), is_guarded);
    };
    let [bare, filled] =
        both(clusters, async |cluster, is_guarded| latency(|| run(cluster, is_guarded)).await).await;
    println!("Pod create under enforce: {filled:.2} ms against {bare:.2} ms, {:.2} times", filled / bare);

    // Last, so that profiling slows no measurement.
    for (cluster, side, is_guarded) in [(&plain, "bare", false), (&guarded, "webhooks", true)] {
        profile::record(cluster, &format!("pods-{side}"), 1, || run(cluster, is_guarded)).await;
        profile::record(cluster, &format!("create-{side}"), 1, || create(cluster, is_guarded)).await;
        profile::record(cluster, &format!("burst-{side}"), WRITERS, || create(cluster, is_guarded)).await;
    }
}

pub async fn idle() {
    let cluster = fresh_cluster().await;
    let service = cluster.enable_webhooks(&[]).await;
    let proxy = Proxy::start(&cluster).await;
    let _replica = proxy.spawn(&[&format!("--webhook-addr={}", service.address())]).ready().await;
    cluster.await_webhooks().await;
    cluster.create_many("n", 100).await;
    tokio::time::sleep(Duration::from_secs(3)).await;

    let seen = std::sync::Arc::new(std::sync::Mutex::new(BTreeMap::<String, u32>::new()));
    let tally = seen.clone();
    proxy.hook(move |request| {
        let verb = if request.is_watch { "WATCH" } else { request.method.as_str() };
        *tally.lock().unwrap().entry(format!("{verb} {}", request.path)).or_default() += 1;
        async { testbed::Action::Pass }
    });
    tokio::time::sleep(Duration::from_secs(70)).await;
    println!("Requests in 70 idle seconds: {:#?}", seen.lock().unwrap());
}
