//! `make demo`: nsalloc on a throwaway control plane.

use std::io::{self, IsTerminal};

use testbed::{Cluster, DEFAULT_CONFIG, HOME, Options, Values};
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    // Dropping the demo is what stops its processes and removes its files.
    tokio::select! {
        biased;
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        _ = hangup.recv() => {}
        () = demo() => {}
    }
    Ok(())
}

async fn demo() {
    println!("Starting etcd, kube-apiserver and the namespace controller on loopback");
    let cluster = Cluster::start(Options { namespace_controller: true, ..Options::default() }).await;
    cluster.install(HOME, Some(DEFAULT_CONFIG)).await;

    println!("Starting nsalloc");
    let _nsalloc = cluster.run(&[]).await;
    cluster.all_served().await;

    println!("Creating shop, billing and search, and restored, which brings a UID range from a backup");
    cluster.create_with("restored", &Values::new("1000670000/10000", "", "")).await;
    for name in ["shop", "billing", "search"] {
        cluster.allocate(name).await;
    }
    cluster.all_served().await;
    println!("\n$ nsalloc list\n{}", cluster.kubeconfig().nsalloc(&["list"]).await.success());

    if io::stdin().is_terminal() && io::stdout().is_terminal() {
        println!("The cluster runs until Ctrl-C. To play with it, in another terminal:\n");
        println!("  export KUBECONFIG={}", cluster.kubeconfig().path().display());
        println!("  export PATH={}:$PATH", testbed::search_path().display());
        println!("  kubectl create namespace mine");
        println!("  nsalloc list");
        std::future::pending::<()>().await;
    }
}
