//! `make demo`: nsalloc on a throwaway control plane.

use std::io::{self, IsTerminal};

use serde_json::json;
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

    println!("Starting nsalloc, with its webhooks");
    let mut service = cluster.enable_webhooks(&[]).await;
    let _nsalloc = service.run(&cluster, &[]).await;
    cluster.all_served().await;

    println!("Creating shop, billing and search, and restored, which brings a UID range from a backup");
    cluster.create_with("restored", &Values::new("1000670000/10000", "", "")).await;
    for name in ["shop", "billing", "search"] {
        cluster.allocate(name).await;
    }
    cluster.all_served().await;
    println!("\n$ nsalloc list\n{}", cluster.kubeconfig().nsalloc(&["list"]).await.success());

    let copy = json!({
        "apiVersion": "v1", "kind": "Namespace",
        "metadata": {"name": "shop-copy", "annotations": cluster.values("shop").await.annotations()},
    });
    let refusal = cluster.kubeconfig().kubectl(&["create", "-f", "-"], &copy.to_string()).await.stderr;
    println!("Restoring a copy of shop under another name:\n{refusal}");

    println!("Creating two pods in a namespace labelled nsalloc.dev/pods=enforce");
    cluster.create_from(json!({"name": "strict", "labels": {"nsalloc.dev/pods": "enforce"}})).await;
    let plain =
        cluster.kubectl("run plain -n strict --image=app -o jsonpath={.spec.securityContext}", "").await;
    println!("One that sets nothing is filled:\n{plain}");
    let fixed = r#"--overrides={"spec": {"securityContext": {"runAsUser": 1001}}}"#;
    let refusal =
        cluster.kubeconfig().kubectl(&["run", "fixed", "-n", "strict", "--image=app", fixed], "").await;
    assert_eq!(refusal.code, Some(1));
    println!("One that asks for UID 1001 is refused:\n{}", refusal.stderr);

    if io::stdin().is_terminal() && io::stdout().is_terminal() {
        println!("The cluster runs until Ctrl-C. To play with it, in another terminal:\n");
        println!("  export KUBECONFIG={}", cluster.kubeconfig().path().display());
        println!("  export PATH={}:$PATH", testbed::programs::search_path().display());
        println!("  kubectl create namespace mine");
        println!("  nsalloc list");
        std::future::pending::<()>().await;
    }
}
