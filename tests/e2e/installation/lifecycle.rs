//! Installing, configuring, upgrading and removing nsalloc.

use std::{cell::Cell, collections::BTreeMap, time::Duration};

use serde_json::Value;
use testbed::{HOME, Values, eventually_eq, programs};

use crate::node::{Node, WIDE, config};

#[tokio::test]
async fn the_chart_installs_and_serves_namespaces_and_doctor_finds_nothing_wrong() {
    let node = &Node::bare().await;
    node.install(&config(WIDE)).await;
    let first = node.all_served_since(&BTreeMap::new()).await;
    assert_eq!(node.allocate("shop").await, Values::block(first.len().try_into().unwrap()));

    node.set_mode("shop", "isolate").await;
    let report = node.kubeconfig().nsalloc(&["doctor"]).await.success();
    assert!(report.contains("0 failed, 0 skipped") && !report.contains("warning"), "{report}");
}

/// What each of nsalloc's pods says that it is.
async fn versions(node: &Node) -> Vec<String> {
    let mut versions = Vec::new();
    for pod in node.steady_pods().await {
        versions.push(node.kubectl(&format!("-n {HOME} exec {pod} -- nsalloc --version"), "").await);
    }
    versions
}

#[tokio::test]
async fn an_upgrade_from_the_last_release_misses_no_namespace_and_no_pod() {
    let node = &Node::bare().await;
    node.deploy(programs::of_last_release("manifests/chart").to_str().unwrap(), &config(WIDE)).await;
    let own = node.open_tenant("shop").await;
    let old_versions = versions(node).await;
    let (old_pods, before) = (node.steady_pods().await, node.all_served().await);
    let is_upgraded = Cell::new(false);
    let upgrade = async {
        // As the manual has it.
        node.helm(&["upgrade", "nsalloc", "manifests/chart", "--reset-then-reuse-values"]).await;
        node.await_rollout().await;
        is_upgraded.set(true);
    };
    // Notes the first values that it sees on each, to show that the next leader leaves them alone.
    let stream = async {
        let (mut count, mut seen) = (0, before.clone());
        let mut pace = tokio::time::interval(Duration::from_millis(300));
        pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        while !is_upgraded.get() {
            pace.tick().await;
            node.create(&format!("stream-{count}")).await;
            // Both need a webhook's answer, and the strip is refused without one.
            let born = node.values(&format!("stream-{count}")).await;
            assert!(born.is_complete(), "stream-{count} was born bare");
            node.strip(&format!("stream-{count}")).await;
            let pod = node.kubectl("run -n shop app --image=app --dry-run=server -o json", "").await;
            let pod: Value = serde_json::from_str(&pod).unwrap();
            assert_eq!(pod["spec"]["securityContext"]["runAsUser"], own);
            count += 1;
            for (name, values) in node.all_values().await {
                if values.is_complete() {
                    seen.entry(name).or_insert(values);
                }
            }
        }
        (count, seen)
    };
    let ((), (count, seen)) = tokio::join!(upgrade, stream);
    assert!(seen.len() > before.len(), "no namespace was served during the upgrade");
    assert_eq!(node.all_served_since(&seen).await.len(), before.len() + count);

    assert!(node.steady_pods().await.is_disjoint(&old_pods));
    let new_versions = versions(node).await;
    assert_eq!(new_versions, [concat!("nsalloc ", env!("CARGO_PKG_VERSION"), "\n"); 2]);
    assert_ne!(new_versions, old_versions);
}

#[tokio::test]
async fn reinstalling_changes_no_value() {
    let node = &Node::bare().await;
    node.install(&config(WIDE)).await;
    // Only the ledger remembers this one's block, and it must not be given out again.
    let departed = node.allocate("departed").await;
    node.begin_deleting("departed").await;
    let is_gone = async || node.namespaces().get_opt("departed").await.unwrap().is_none();
    eventually_eq("the namespace's absence", true, is_gone).await;

    let before = node.all_served().await;
    node.uninstall().await;
    node.create("meanwhile").await;
    assert_eq!(node.values("meanwhile").await, Values::default());

    node.deploy("manifests/chart", &config(WIDE)).await;
    assert_ne!(node.all_served_since(&before).await["meanwhile"].range, departed.range);
}

#[tokio::test]
async fn the_plain_manifests_take_over() {
    let node = &Node::bare().await;
    node.install(&config(WIDE)).await;
    let before = node.all_served().await;
    node.uninstall().await;
    node.kubectl("apply -k manifests", "").await;
    node.await_rollout().await;
    node.create("plain").await;
    node.all_served_since(&before).await;
}
