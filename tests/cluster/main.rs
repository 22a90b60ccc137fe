//! The binary, against a real API server. Each test has a control plane of its own, which is dear, so
//! one test makes several related checks.
//!
//! A cluster starts with five namespaces: Kubernetes' four and nsalloc's. They take offsets 0 to 4.

#![allow(clippy::panic, clippy::unwrap_used, reason = "test code: a panic is how it reports a failure")]

mod admission;
mod allocation;
mod commands;
mod config;
mod failover;
mod faults;
mod hosts;
mod installation;
mod ledger;
mod other_webhooks;
mod pods;
mod pools;
mod problems;
mod recovery;
mod replicas;
mod rollback;
mod starvation;
mod upgrade;
mod volumes;

use std::collections::BTreeMap;

use testbed::{Cluster, DEFAULT_CONFIG, Proxy, Replica, Values};

/// For tests that wait for a sweep.
const SHORT_WINDOW: &str = "--window=3s";

/// Held by each test that floods its API server, and expects every request to be served. Two floods on one machine
/// would slow each other past the webhooks' deadline.
static FLOOD: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// A cluster whose first five namespaces have been served.
async fn running(config: &str, args: &[&str]) -> (Cluster, Replica) {
    let cluster = Cluster::installed(config).await;
    let replica = cluster.run(args).await;
    cluster.all_served().await;
    (cluster, replica)
}

/// A cluster whose first five namespaces have been served by a replica behind a proxy.
async fn proxied(args: &[&str]) -> (Cluster, Proxy, Replica) {
    let cluster = Cluster::installed(DEFAULT_CONFIG).await;
    let proxy = Proxy::start(&cluster).await;
    let replica = proxy.spawn(args).ready().await;
    cluster.all_served().await;
    (cluster, proxy, replica)
}

/// Without a backoff, the failing patch of `name` would be tried dozens of times during a hundred reads.
async fn assert_backs_off(cluster: &Cluster, proxy: &Proxy, name: &str) {
    let before = proxy.patches_of(name);
    for _ in 0..100 {
        cluster.get(name).await;
    }
    let tries = proxy.patches_of(name) - before;
    assert!(tries <= 5, "{tries} more tries are no backoff");
}

/// Compares text, which is enough for values that are whole blocks.
#[track_caller]
fn assert_distinct(all: &BTreeMap<String, Values>) {
    let mut holders = BTreeMap::new();
    for (name, values) in all {
        for value in values.annotations() {
            if let Some(other) = holders.insert(value, name) {
                panic!("{name} and {other} both have {value:?}");
            }
        }
    }
}

#[track_caller]
fn assert_unchanged(before: &BTreeMap<String, Values>, after: &BTreeMap<String, Values>) {
    for (name, values) in before.iter().filter(|(_, values)| !values.annotations().is_empty()) {
        assert_eq!(after.get(name), Some(values), "{name} changed");
    }
}
