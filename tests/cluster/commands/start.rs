//! What `run` says when it cannot start, and what it logs.

use serde_json::Value;
use testbed::{Cluster, DEFAULT_CONFIG, Finished, Kubeconfig, NSALLOC, Port, Replica, USERS, Values};

use super::assert_error;
use crate::running;

async fn run(kubeconfig: &Kubeconfig, args: &[&str]) -> Finished {
    let metrics = Port::reserve();
    kubeconfig.nsalloc(&[&["run", "--metrics-addr", &metrics.address().to_string()], args].concat()).await
}

#[tokio::test]
async fn without_an_api_server_its_address_is_named() {
    let silent = Port::reserve();
    let url = format!("http://{}", silent.address());
    let kubeconfig = Kubeconfig::new(&url, None, "token");
    let expected = format!("cannot reach the API server at {url}");
    Replica::spawn(Kubeconfig::new(&url, None, "token"), &[]).await_log(&expected).await;
    assert_error(&kubeconfig.nsalloc(&["list"]).await, &[&expected]);
}

#[tokio::test]
async fn a_missing_namespace_or_permission_is_named() {
    let cluster = Cluster::installed(DEFAULT_CONFIG).await;
    let nowhere = run(cluster.kubeconfig(), &["--namespace", "nowhere"]).await;
    assert_error(&nowhere, &["namespace \"nowhere\" does not exist"]);

    let tenant = cluster.kubeconfig_of(USERS[0]);
    let expected = ["lacks these permissions", "patch namespaces", "configmaps", "leases"];
    assert_error(&run(&tenant, &[]).await, &expected);

    // The flag wins over KUBECONFIG.
    let path = tenant.path();
    let flags = ["--kubeconfig", path.to_str().unwrap(), "--context", "testbed"];
    assert_error(&run(&cluster.kubeconfig_of(NSALLOC), &flags).await, &expected);
    assert_error(&run(&tenant, &["--context", "elsewhere"]).await, &["elsewhere"]);
}

#[tokio::test]
async fn list_shows_each_namespace_and_logs_can_be_json() {
    let (cluster, replica) = running(DEFAULT_CONFIG, &["--log-format", "json"]).await;
    cluster.allocate("shop").await;
    cluster.create_with("outside", &Values::new("1000/1", "1000/1", "s0:c900,c1,c0")).await;
    cluster.create_in_pool("waiting", "unknown").await;
    replica.await_log("there is no pool").await;

    let table = cluster.kubeconfig().nsalloc(&["list"]).await.success();
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows.len(), 9, "{table}");
    assert_eq!(rows[0], ["NAMESPACE", "POOL", "RANGE", "LEVEL"]);
    assert_eq!(
        rows[6..],
        [
            ["outside", "-", "1000/1", "s0:c900,c1,c0"],
            ["shop", "default", "1000050000/10000", "s0:c7,c4"],
            ["waiting", "-", "-", "-"],
        ]
    );

    let log = replica.log();
    // The last line may be half written.
    for line in log.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
        let record: Value = serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        assert!(record["level"].is_string() && record["timestamp"].is_string(), "{line}");
    }
}
