//! `make bench`. It measures and prints; nothing here passes or fails by a time.
//!
//! Each figure stands beside a floor from the same run, since only the ratio carries over to another machine.

#![allow(clippy::cast_precision_loss, reason = "counts here are far below 2^52")]
#![allow(clippy::panic, clippy::unwrap_used, reason = "test code: a panic is how it reports a failure")]

mod admission;
mod audit;
mod backlog;
mod check;
mod files;
mod floor;
mod profile;
mod scale;
mod tenants;

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use testbed::{Cluster, HOME, Measured, Options};

const WRITERS: usize = 32;
/// 200,000 blocks.
const CONFIG: &str =
    "mcs: {labelsPerBlock: 1}\npools: [{name: default, uidRange: 1000000000-1999999999/5000}]";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let is_chosen = |part: &str| chosen.is_empty() || chosen.iter().any(|name| name == part);
    if is_chosen("backlog") {
        backlog::against_the_floor(10_000, 15).await;
    }
    if is_chosen("jam") {
        backlog::after_a_jam(1500).await;
    }
    if is_chosen("scale") {
        backlog::at_scale(100_000).await;
    }
    if is_chosen("crowd") {
        scale::crowd(10_000).await;
    }
    if is_chosen("admission") {
        admission::against_the_floor().await;
    }
    if is_chosen("burst") {
        admission::burst().await;
    }
    if is_chosen("volumes") {
        scale::volumes(10_000).await;
        admission::beside_free_volumes(10_000).await;
    }
    if is_chosen("idle") {
        admission::idle().await;
    }
    if is_chosen("files") {
        files::beside_the_usual_tools();
    }
    if is_chosen("audit") {
        audit::by_size();
    }
    if is_chosen("check") {
        check::by_size();
    }
    if is_chosen("tenants") {
        tenants::with_pods(1000, 20_000).await;
    }
}

async fn fresh_cluster() -> Cluster {
    let cluster = Cluster::start(Options { fsync: true, ..Options::default() }).await;
    cluster.install(HOME, Some(CONFIG)).await;
    cluster
}

async fn timed(work: impl Future) -> Duration {
    let began = Instant::now();
    work.await;
    began.elapsed()
}

/// Runs a command to its end, which must not be an error.
fn measure(command: &mut std::process::Command) -> Measured {
    let measured = Measured::run(command);
    assert!(matches!(measured.code, 0 | 1), "{command:?}: {}", measured.output);
    measured
}

/// Per second.
async fn rate(count: usize, write: impl AsyncFn(usize)) -> f64 {
    let writing = stream::iter(0..count).for_each_concurrent(WRITERS, |index| write(index));
    count as f64 / timed(writing).await.as_secs_f64()
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
