//! Installing, configuring, upgrading and removing nsalloc.

use std::{cell::Cell, collections::BTreeMap, time::Duration};

use serde_json::json;
use testbed::{HOME, Values, eventually_eq};

use crate::node::Node;

/// The number of blocks in the pool as it is first installed.
pub const NARROW: usize = 20;
const WIDE: usize = 10_000;

/// The first `blocks` of the default pool.
fn config(blocks: usize) -> String {
    format!("pools: [{{name: default, uidRange: 1000000000-{}/10000}}]", 999_999_999 + blocks * 10_000)
}

pub async fn the_chart_installs_and_serves_namespaces(node: &Node) {
    let restricted = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    node.create_from(json!({"name": HOME, "labels": restricted})).await;
    node.deploy(&config(NARROW), &[]).await;
    let first = node.all_served_since(&BTreeMap::new()).await;
    assert_eq!(node.allocate("shop").await, Values::block(first.len().try_into().unwrap()));
}

pub async fn the_webhooks_answer(node: &Node) {
    node.await_webhooks().await;
    node.create("born").await;
    let born = node.values("born").await;
    assert!(born.is_complete());
    node.strip("born").await;
    assert_eq!(node.values("born").await, born);
}

pub async fn the_pods_are_confined(node: &Node) {
    let refusal = async |line: &str| {
        let args: Vec<_> = ["-n", HOME].into_iter().chain(line.split(' ')).collect();
        let finished = node.kubeconfig().kubectl(&args, "").await;
        assert_ne!(finished.code, Some(0), "kubectl {line}: {finished:?}");
        finished.stderr
    };
    // So nsalloc's pods did pass the level.
    let said = refusal("run plain --image=busybox:e2e").await;
    assert!(said.contains("violates PodSecurity \"restricted"), "{said}");

    let accounts: Vec<_> =
        node.pods().await.into_iter().map(|pod| pod.spec.unwrap().service_account_name.unwrap()).collect();
    assert_eq!(accounts, ["nsalloc", "nsalloc"]);

    let version = node.kubectl(&format!("-n {HOME} exec deployment/nsalloc -- nsalloc --version"), "").await;
    assert_eq!(version.trim(), concat!("nsalloc ", env!("CARGO_PKG_VERSION")));
    let said = refusal("exec deployment/nsalloc -- /bin/sh -c true").await;
    assert!(said.contains("/bin/sh: no such file"), "{said}");
}

pub async fn the_api_server_reaches_the_service(node: &Node) {
    let path = format!("/api/v1/namespaces/{HOME}/services/nsalloc:metrics/proxy/readyz");
    assert_eq!(node.kubectl(&format!("get --raw {path}"), "").await, "ok\n");
}

pub async fn widening_the_full_pool_needs_no_restart(node: &Node) {
    let (pods, before) = (node.steady_pods().await, node.all_served().await);
    node.create("one-too-many").await;
    node.await_problem("one-too-many", "PoolFull", &[]).await;
    assert_eq!(node.values("one-too-many").await, Values::default());

    node.set_config(&config(WIDE)).await;
    let after = node.all_served_since(&before).await;
    assert_eq!(after["one-too-many"], Values::block(NARROW.try_into().unwrap()));
    assert_eq!(node.steady_pods().await, pods);
}

pub async fn a_rolling_upgrade_misses_no_namespace(node: &Node) {
    let (old_pods, before) = (node.steady_pods().await, node.all_served().await);
    let is_upgraded = Cell::new(false);
    let upgrade = async {
        node.deploy(&config(WIDE), &["--set=image.tag=next"]).await;
        is_upgraded.set(true);
    };
    // Notes the first values that it sees on each, to show that the next leader leaves them alone.
    let stream = async {
        let (mut count, mut seen) = (0, before.clone());
        let mut pace = tokio::time::interval(Duration::from_millis(100));
        pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        while !is_upgraded.get() {
            pace.tick().await;
            node.create(&format!("stream-{count}")).await;
            // Both need a webhook's answer, and the strip is refused without one.
            let born = node.values(&format!("stream-{count}")).await;
            assert!(born.is_complete(), "stream-{count} was born bare");
            node.strip(&format!("stream-{count}")).await;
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
    println!("    {count} namespaces were created during the upgrade");
    assert!(seen.len() > before.len(), "no namespace was served during the upgrade");
    assert_eq!(node.all_served_since(&seen).await.len(), before.len() + count);

    assert!(node.steady_pods().await.is_disjoint(&old_pods));
    for pod in node.pods().await {
        assert_eq!(pod.spec.unwrap().containers[0].image.as_deref(), Some("nsalloc:next"));
    }
}

pub async fn reinstalling_changes_no_value(node: &Node) {
    // Only the ledger remembers this one's block, and it must not be given out again.
    let departed = node.allocate("departed").await;
    node.begin_deleting("departed").await;
    let is_gone = async || node.namespaces().get_opt("departed").await.unwrap().is_none();
    eventually_eq("the namespace's absence", true, is_gone).await;

    let before = node.all_served().await;
    node.uninstall().await;
    node.create("meanwhile").await;
    assert_eq!(node.values("meanwhile").await, Values::default());

    node.deploy(&config(WIDE), &[]).await;
    assert_ne!(node.all_served_since(&before).await["meanwhile"].range, departed.range);
}

pub async fn the_plain_manifests_take_over(node: &Node) {
    let before = node.all_served().await;
    node.uninstall().await;
    node.kubectl("apply -k manifests", "").await;
    node.await_rollout().await;
    node.await_webhooks().await;
    node.create("plain").await;
    node.all_served_since(&before).await;
}

pub async fn doctor_finds_nothing_wrong(node: &Node) {
    node.create("examined").await;
    node.set_mode("examined", "isolate").await;
    let report = node.kubeconfig().nsalloc(&["doctor"]).await.success();
    assert!(report.contains("0 failed, 0 skipped") && !report.contains("warning"), "{report}");
    println!("{report}");
}
