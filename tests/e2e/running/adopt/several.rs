//! One command for many tenants.

use futures::future::join_all;

use super::*;

#[tokio::test]
async fn of_eight_tenants_one_is_skipped_and_one_that_breaks_ends_as_it_began() {
    let node = &Node::shared().await;
    let start = async |number| {
        let mut workload = if number == 8 { app_that_breaks() } else { app() };
        let containers = workload["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap();
        if number == 3 {
            let mounts = &containers[0]["volumeMounts"];
            containers.push(json!({
                "name": "second", "image": "busybox:e2e", "command": ["sh", "-c", STAY],
                "securityContext": {"runAsUser": 20001}, "volumeMounts": mounts,
            }));
        }
        let tenant = Tenant::start(node, &format!("wave-{number}"), &workload).await;
        node.patch(&tenant.name, json!({"labels": {"wave": "first"}})).await;
        tenant
    };
    let tenants = join_all((1..=8).map(start)).await;
    write_as(&tenants[2].folder.join("home"), 20001);

    let run = adopt(node, &["--selector=wave=first", SHORT, "-o=json"]).await;
    assert_eq!(run.code, Some(2), "{run:?}");
    assert_says(
        &run.stderr,
        &["error: namespace \"wave-8\": waited 30s", "| ls: can't open '/opt/app': Permission denied"],
    );
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    let results: Vec<&Value> =
        report["tenants"].as_array().unwrap().iter().map(|tenant| &tenant["result"]).collect();
    assert_eq!(results, ["moved", "moved", "blocked", "moved", "moved", "moved", "moved", "rolledBack"]);
    assert_says(
        &report["tenants"][2]["obstacles"].to_string(),
        &["lose access to 1 file of ", "--merge-owners data"],
    );
    assert_eq!(state_of(&tenants[2].folder.join("home")), "20001:20001:600");

    for (tenant, result) in tenants.iter().zip(results) {
        if result == "moved" {
            tenant.assert_is_isolated().await;
        } else {
            tenant.assert_is_as_it_began().await;
        }
    }
    join_all(tenants.into_iter().map(Tenant::remove)).await;
}
