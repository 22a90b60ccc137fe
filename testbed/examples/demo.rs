//! `make demo`: nsalloc on a throwaway control plane.

#![allow(clippy::unwrap_used, reason = "CI runs the demo as a test: a panic is how it reports a failure")]

use std::io::{self, IsTerminal};

use serde_json::{Value, json};
use testbed::{Cluster, DEFAULT_CONFIG, Finished, HOME, Options, Values};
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

/// Prints the security context that the pod is stored with.
async fn create_pod(cluster: &Cluster, namespace: &str, context: Value) -> Finished {
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "app-", "namespace": namespace},
        "spec": {"securityContext": context, "containers": [{"name": "app", "image": "app"}]},
    });
    let create = ["create", "-f", "-", "-o", "jsonpath={.spec.securityContext}"];
    cluster.kubeconfig().kubectl(&create, &pod.to_string()).await
}

async fn demo() {
    println!("Starting a control plane and nsalloc on loopback");
    let cluster = Cluster::start(Options { namespace_controller: true, ..Options::default() }).await;
    cluster.install(HOME, Some(DEFAULT_CONFIG)).await;
    let mut service = cluster.enable_webhooks(&[]).await;
    let _nsalloc = service.run(&cluster, &[]).await;
    cluster.all_served().await;

    println!("\n1. Each namespace is born with IDs and an SELinux level of its own.");
    for name in ["shop", "blog"] {
        cluster.create_from(json!({"name": name, "labels": {"nsalloc.dev/pods": "isolate"}})).await;
        let Values { range, level, .. } = cluster.values(name).await;
        println!("   {name}: {range}, {level}");
    }

    println!("\n2. Both are labelled nsalloc.dev/pods=isolate. A stock pod that asks for UID 1000 gets:");
    let shop = create_pod(&cluster, "shop", json!({"runAsUser": 1000})).await.success();
    let blog = create_pod(&cluster, "blog", json!({"runAsUser": 1000})).await.success();
    let [shop, blog] = [shop, blog].map(|context| serde_json::from_str::<Value>(&context).unwrap());
    for (name, context) in [("shop", &shop), ("blog", &blog)] {
        let level = context["seLinuxOptions"]["level"].as_str().unwrap();
        println!("   {name}: UID {}, group {}, {level}", context["runAsUser"], context["runAsGroup"]);
    }

    println!("\n3. A pod in blog that asks for shop's group is refused:");
    let refusal = create_pod(&cluster, "blog", json!({"supplementalGroups": [shop["runAsGroup"]]})).await;
    assert_eq!(refusal.code, Some(1));
    println!("   {}", refusal.stderr);

    if io::stdin().is_terminal() && io::stdout().is_terminal() {
        println!("The cluster runs until Ctrl-C. To play with it, in another terminal:\n");
        println!("  export KUBECONFIG={}", cluster.kubeconfig().path().display());
        println!("  export PATH={}:$PATH", testbed::programs::search_path().display());
        println!("  kubectl create namespace mine");
        println!("  nsalloc list");
        std::future::pending::<()>().await;
    }
}
