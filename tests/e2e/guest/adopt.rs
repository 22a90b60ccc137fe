//! Under SELinux, a second mount of a disk would lock the pod that has it out.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::{deployment_on_guest, folder, in_guest};
use crate::{node::Node, pods::Source, running::adopt::adopt};

#[tokio::test]
#[ignore = "needs the guest: `make e2e-vm`"]
async fn a_serving_pod_keeps_its_files_through_a_move_that_ends_at_an_obstacle() {
    let (node, path) = (&Node::shared().await, folder("blocked").await);
    // No user namespace has that owner, which only the files show.
    in_guest("cd /srv/blocked; echo kept >secret; touch odd; chown 999:999 secret; chown 70000 odd").await;
    node.create("blocked").await;
    node.claim_volume("blocked", "data", Source::Disk, &path).await;
    let mut app =
        deployment_on_guest("data", "trap exit TERM; while true; do cat /data/secret; sleep 0.2; done");
    app["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(10);
    node.kubectl("create -n blocked -f -", &app.to_string()).await;
    node.kubectl("rollout status -n blocked deployment/app", "").await;

    let mut said = String::new();
    let follow = async {
        loop {
            said += &node.kubeconfig().kubectl(&["logs", "-n", "blocked", "-l", "app=app"], "").await.stdout;
            sleep(Duration::from_secs(1)).await;
        }
    };
    let blocked = tokio::select! { run = adopt(node, &["blocked", "--mode=contain"]) => run, () = follow => unreachable!() };
    assert_eq!(blocked.code, Some(1), "{blocked:?}");
    assert!(blocked.stderr.contains("SELinux") && blocked.stdout.contains("the ID 70000"), "{blocked:?}");
    assert!(said.contains("kept") && !said.contains("Permission denied"), "{said}");
    assert_eq!(node.exec("blocked", "deployment/app", "cat /data/secret").await, "kept\n");

    // With the tenant's level, it is read while it runs.
    in_guest("chown 999 /srv/blocked/odd").await;
    adopt(node, &["blocked", "--mode=contain"]).await.success();
    in_guest("chown 70000 /srv/blocked/odd").await;
    let pods = async || node.kubectl("get -n blocked pods -l app=app -o name", "").await;
    let (before, blocked) = (pods().await, adopt(node, &["blocked", "--mode=contain"]).await);
    assert_eq!((blocked.code, pods().await), (Some(1), before), "{blocked:?}");
    assert_eq!(node.exec("blocked", "deployment/app", "cat /data/secret").await, "kept\n");
    node.kubectl("delete -n blocked deployment/app", "").await;
}
