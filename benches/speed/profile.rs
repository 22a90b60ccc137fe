//! Where the API server spends its CPU time.

use std::{cell::Cell, path::Path};

use futures::{AsyncReadExt, StreamExt, stream};
use testbed::Cluster;

const SECONDS: u32 = 10;

/// Saves a profile for `go tool pprof`, taken while `writers` repeat `request`.
pub async fn record(cluster: &Cluster, name: &str, writers: usize, request: impl AsyncFn()) {
    let served = Cell::new(0);
    let load = stream::repeat(()).for_each_concurrent(writers, async |()| {
        request().await;
        served.set(served.get() + 1);
    });
    let profile = tokio::select! {
        profile = fetch(cluster) => profile,
        () = load => unreachable!("the load has no end"),
    };
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.pprof"));
    std::fs::write(&file, profile).unwrap();
    println!("Profile of {} requests: {}", served.get(), file.display());
}

async fn fetch(cluster: &Cluster) -> Vec<u8> {
    let request =
        axum::http::Request::get(format!("/debug/pprof/profile?seconds={SECONDS}")).body(Vec::new()).unwrap();
    let mut profile = Vec::new();
    Box::pin(cluster.client().request_stream(request).await.unwrap())
        .read_to_end(&mut profile)
        .await
        .unwrap();
    profile
}
