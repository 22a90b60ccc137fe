//! From OpenShift's range to a pool of one's own, and on to the next, as the manual has it.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::Value;
use testbed::{Page, Values};

use super::monitoring::{await_cleared, await_firing, await_scrapes_of_both_replicas};
use crate::node::Node;

const ALERT: &str = "NsallocPoolNearlyFull";
const MIGRATED: u32 = 300;
/// The blocks of the pool `own`, which the example has 2,000 of.
const OWN: usize = 20;
/// Does what "Retire a range" says.
const EDITOR: &str = r#"#!/bin/sh
sed -i 's/default: true/closed: true/' "$1"
printf '\n  - {name: next, uidRange: 700000000-700999999/10000, default: true, mcsOffset: 510000}\n' >>"$1"
"#;

#[tokio::test]
async fn a_pool_of_ones_own_starts_empty_and_is_filled_closed_and_replaced() {
    let node = &Node::bare().await;
    let (user, mut made) = (node.kubeconfig(), Vec::new());
    for offset in 0..MIGRATED {
        made.push(format!("old-{offset}"));
        node.create_with(&format!("old-{offset}"), &Values::block(offset)).await;
    }
    let shell = || user.shell(&[("IMAGE", "nsalloc"), ("EDITOR", "./editor")]);
    let mut page = Page::read("docs/tasks/move-from-openshift.md", shell());
    page.skip_until("With ranges of your own");
    page.run_until("Install with them").await;
    let file = user.folder().join("my-config.yaml");
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("619999999", "600199999")).unwrap();
    page.run_until("On a cluster with OpenShift's APIs").await;
    node.await_rollout().await;
    await_scrapes_of_both_replicas(node).await;

    // Only the cluster's own five namespaces, which brought no values, have taken blocks of it.
    let before = node.all_served().await;
    let status: Value =
        serde_json::from_str(&user.nsalloc(&["status", "-o", "json"]).await.success()).unwrap();
    assert_eq!([0, 1].map(|pool| status["pools"][pool]["taken"].clone()), [MIGRATED, 5]);

    node.create_many("filler", OWN - 5).await;
    made.extend((0..OWN - 5).map(|index| format!("filler-{index}")));
    await_firing(ALERT).await;
    node.create("late").await;
    node.await_problem("late", "PoolFull", &[]).await;
    assert!(user.nsalloc(&["doctor"]).await.stdout.contains("failed   pools"));

    fs::write(user.folder().join("editor"), EDITOR).unwrap();
    fs::set_permissions(user.folder().join("editor"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut page = Page::read("docs/tasks/upgrade.md", shell());
    page.skip_until("Change the configuration");
    page.run_to_end().await;
    assert!(node.all_served_since(&before).await["late"].range.starts_with("700"));
    await_cleared(ALERT).await;
    assert!(user.nsalloc(&["doctor"]).await.stdout.contains("passed   pools"));

    // The namespace controller would take a minute over so many.
    for name in made {
        node.delete(&name).await;
    }
}
