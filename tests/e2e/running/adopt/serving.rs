//! A tenant that goes on serving, and how long a move waits for one that does not.

use std::time::Duration;

use k8s_openapi::api::discovery::v1::EndpointSlice;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{interval, timeout},
};

use super::*;

/// Ends the script in a user namespace.
const FAIL_IF_CONTAINED: &str = "grep -q 4294967295 /proc/self/uid_map";

/// It rolls, and serves `/data` once `first` has passed. Like any server that rolls unnoticed, it lingers when it is told to end.
pub fn web_server(first: &str) -> Value {
    let mut app = app();
    app["spec"]["strategy"] = Value::Null;
    let pod = &mut app["spec"]["template"]["spec"];
    pod["terminationGracePeriodSeconds"] = 10.into();
    pod["containers"][0]["command"][2] =
        format!("{first}; trap 'sleep 3; exit' TERM; httpd -f -p 8080 -h /data & wait").into();
    pod["containers"][0]["readinessProbe"] =
        json!({"httpGet": {"path": "/secret", "port": 8080}, "periodSeconds": 1, "timeoutSeconds": 10});
    app
}

async fn fetch_secret(address: &str) -> std::io::Result<bool> {
    let (mut stream, mut answer) = (TcpStream::connect((address, 8080)).await?, String::new());
    stream.write_all(b"GET /secret HTTP/1.0\r\n\r\n").await?;
    stream.read_to_string(&mut answer).await?;
    Ok(answer.ends_with("kept\n"))
}

impl Tenant<'_> {
    pub async fn start_serving<'a>(node: &'a Node, name: &str, workload: &Value) -> Tenant<'a> {
        let tenant = Tenant::start(node, name, workload).await;
        tenant.kubectl("expose deployment/app --port=8080").await;
        eventually_eq("its endpoints", 2, async || tenant.ready_endpoints().await.len()).await;
        tenant
    }

    async fn ready_endpoints(&self) -> Vec<String> {
        let slices = Api::<EndpointSlice>::namespaced(self.node.client(), &self.name);
        let endpoints =
            slices.list(&ListParams::default()).await.unwrap().into_iter().flat_map(|slice| slice.endpoints);
        let ready = endpoints
            .filter(|endpoint| endpoint.conditions.as_ref().is_some_and(|all| all.ready == Some(true)));
        ready.flat_map(|endpoint| endpoint.addresses).collect()
    }

    /// Calls each ready endpoint ten times a second while `action` runs. Gives the rounds, and what has failed.
    pub async fn call_during<T>(&self, action: impl Future<Output = T>) -> (T, usize, Vec<String>) {
        let (mut rounds, mut failures) = (0, Vec::new());
        let client = async {
            let mut ticks = interval(Duration::from_millis(100));
            loop {
                ticks.tick().await;
                let addresses = self.ready_endpoints().await;
                failures
                    .extend(addresses.is_empty().then(|| format!("round {rounds}: no endpoint is ready")));
                for address in addresses {
                    let answer = timeout(Duration::from_secs(20), fetch_secret(&address)).await;
                    if !matches!(answer, Ok(Ok(true))) {
                        failures.push(format!("round {rounds}: {address} answered {answer:?}"));
                    }
                }
                rounds += 1;
            }
        };
        let outcome = tokio::select! { outcome = action => outcome, () = client => unreachable!() };
        (outcome, rounds, failures)
    }

    async fn adopt_unnoticed(&self, flags: &[&str]) -> Finished {
        let (finished, rounds, failures) = self.call_during(self.adopt(flags)).await;
        assert!(rounds > 0 && failures.is_empty(), "of {rounds} rounds: {failures:#?}\n{finished:?}");
        finished
    }

    /// For each pod that is not ending.
    async fn user_namespaces(&self) -> Vec<bool> {
        let pods = Api::<Pod>::namespaced(self.node.client(), &self.name)
            .list(&ListParams::default())
            .await
            .unwrap();
        let staying = pods.into_iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
        staying.map(|pod| pod.spec.unwrap().host_users == Some(false)).collect()
    }
}

async fn two_replicas_move_to_contain_and_back(node: &Node) {
    let tenant = Tenant::start_serving(node, "serving", &web_server("true")).await;
    tenant.kubectl("create pdb keep --selector=app=app --min-available=2").await;
    for (flag, label) in [("--mode=contain", "contain"), ("--undo", "")] {
        let moved = tenant.adopt_unnoticed(&[flag]).await;
        assert_eq!(moved.code, Some(0), "{moved:?}");
        assert!(moved.stderr.contains("rolls") && !moved.stderr.contains("overridden"), "{moved:?}");
        assert_eq!(
            (tenant.label().await, tenant.user_namespaces().await),
            (label.into(), vec![label == "contain"; 2])
        );
    }
    tenant.remove().await;
}

/// The timeout is three minutes, and is not what ends the wait.
async fn a_crash_is_rolled_back_while_the_old_pods_serve(node: &Node) {
    let (workload, mut set) = (web_server(FAIL_IF_CONTAINED), app());
    let tenant = Tenant::start_serving(node, "crashing", &workload).await;
    set["spec"]["template"]["spec"]["containers"][0]["command"][2] =
        format!("{FAIL_IF_CONTAINED}; {STAY}").into();
    tenant.create(&as_stateful_set(set)).await;
    tenant.kubectl("rollout status statefulset/app --timeout=100s").await;

    let failed = tenant.adopt_unnoticed(&["--mode=contain"]).await;
    assert_eq!(failed.code, Some(2), "{failed:?}");
    assert_says(&failed.stderr, &["no pod has got ready for a minute", "It is not moved"]);
    assert!(!failed.stderr.contains("Then: "), "{failed:?}");
    assert_eq!((tenant.label().await, tenant.user_namespaces().await), (String::new(), vec![false; 4]));
    tenant.remove().await;
}

async fn an_application_may_crash_until_its_database_is_up(node: &Node) {
    let (mut application, mut database) = (app(), as_stateful_set(app()));
    let is_up = "test $(id -u) = 999 || test -e /data/up";
    application["spec"]["template"]["spec"]["containers"][0]["command"][2] =
        format!("{is_up}; {STAY}").into();
    database["spec"]["replicas"] = 1.into();
    let container = &mut database["spec"]["template"]["spec"]["containers"][0];
    container["command"][2] = format!("test $(id -u) = 999 || (sleep 65; touch /data/up); {STAY}").into();
    container["readinessProbe"] =
        json!({"exec": {"command": ["sh", "-c", is_up]}, "periodSeconds": 2, "timeoutSeconds": 10});
    let tenant = Tenant::start(node, "patient", &application).await;
    tenant.create(&database).await;
    tenant.kubectl("rollout status statefulset/app --timeout=100s").await;

    tenant.adopt(&[]).await.success();
    tenant.assert_is_isolated().await;
    let restarts = tenant
        .kubectl("get pods -l app=app -o jsonpath={.items[0].status.containerStatuses[0].restartCount}");
    assert!(restarts.await.parse::<u32>().unwrap() >= 2);
    tenant.remove().await;
}

#[tokio::test]
async fn nobody_notices_a_move_that_rolls_and_only_a_lasting_crash_fails_one() {
    let node = &Node::shared().await;
    tokio::join!(
        two_replicas_move_to_contain_and_back(node),
        a_crash_is_rolled_back_while_the_old_pods_serve(node),
        an_application_may_crash_until_its_database_is_up(node),
    );
}
