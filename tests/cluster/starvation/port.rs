//! Callers that would take the server's memory or its connections, and closing the port to them.

use futures::future::join_all;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use testbed::{Caller, Cluster, DEFAULT_CONFIG, HOME, Options, Proxy, Replica, Service};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::admission::{assert_says, bare, kubectl, values_in};

/// One replica that listens on the Service's address itself, so that no balancer holds connections for it.
async fn sole_replica(cluster: &Cluster, args: &[&str]) -> (Service, Replica) {
    let service = cluster.enable_webhooks(&[]).await;
    let replica =
        cluster.run(&[&[format!("--webhook-addr={}", service.address()).as_str()], args].concat()).await;
    cluster.await_webhooks().await;
    cluster.all_served().await;
    (service, replica)
}

/// A review of a namespace whose `managedFields` are `count` tiny objects, and whose annotation has `padding` bytes.
fn bloated_review(count: usize, padding: usize) -> Vec<u8> {
    let metadata = json!({"name": "big", "annotations": {"a": "x".repeat(padding)}, "managedFields": [{"fieldsV1": "FIELDS"}]});
    let review = json!({
        "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
        "request": {"uid": "1", "kind": {"kind": "Namespace"}, "userInfo": {}, "dryRun": true, "object": {"metadata": metadata}},
    });
    review.to_string().replace("\"FIELDS\"", &format!("[{}0]", r#"{"a":0},"#.repeat(count))).into()
}

#[tokio::test]
async fn large_reviews_are_refused_or_answered_in_bounded_memory() {
    let cluster = Cluster::installed(DEFAULT_CONFIG).await;
    let (service, replica) = sole_replica(&cluster, &[]).await;
    let caller = Caller::new(service.address());
    let post = async |body: &Vec<u8>| caller.post("/namespaces/birth", body.clone()).await.0;

    let (huge, many_values, largest) =
        (bloated_review((30 << 20) / 8, 0), bloated_review(500_000, 0), bloated_review(190_000, 6 << 20));
    assert_eq!([post(&huge).await, post(&many_values).await, post(&largest).await], [413, 413, 200]);
    // With no answer, the connection was closed while the caller was still sending.
    for (body, expected) in [(&huge, &[413, 0][..]), (&largest, &[200, 503, 504, 0])] {
        let statuses = join_all((0..64).map(|_| post(body))).await;
        assert!(statuses.iter().all(|status| expected.contains(status)), "{statuses:?}");
    }
    let peak = replica.peak_mebibytes();
    assert!(peak < 256.0, "{peak} MiB");
    replica.await_metric_above("nsalloc_limit_reached_total{limit=review_size}", 60.0).await;
    cluster.allocate("real").await;
}

#[tokio::test]
async fn idle_and_slow_connections_keep_no_namespace_from_being_born_with_its_values() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let cluster = Cluster::installed(DEFAULT_CONFIG).await;
    let (service, replica) = sole_replica(&cluster, &[]).await;

    let mut connections = Vec::new();
    // The second round goes past the limit on connections, so the API server has to open a new one.
    for (count, name) in [(1000, "first"), (1300, "second")] {
        let open = async |index: usize| {
            let mut connection = TcpStream::connect(service.address()).await.unwrap();
            if index.is_multiple_of(2) {
                // The start of a TLS record, and no more.
                connection.write_all(&[0x16, 0x03, 0x01, 0x02, 0x00, 0x01]).await.unwrap();
            }
            connection
        };
        for index in 0..count {
            connections.push(open(index).await);
        }
        let values = cluster.allocate(name).await;
        let managers = cluster.get(name).await.metadata.managed_fields.unwrap();
        assert!(
            managers.iter().all(|entry| entry.manager.as_deref() != Some("nsalloc")),
            "{values:?} came later"
        );
    }
    replica.await_metric_above("nsalloc_limit_reached_total{limit=connections}", 0.0).await;
}

#[tokio::test]
async fn with_a_client_ca_only_the_api_server_is_served() {
    let cluster = Cluster::start(Options { webhook_client_certificate: true, ..Options::default() }).await;
    cluster.install(HOME, Some(DEFAULT_CONFIG)).await;
    let flag = format!("--client-ca={}", cluster.webhook_client_ca().display());
    let (service, replica) = sole_replica(&cluster, &[&flag]).await;

    assert!(
        values_in(kubectl(cluster.kubeconfig(), "create -o json -f -", &bare("shop")).await).is_complete()
    );
    let (status, text) =
        Caller::new(service.address()).pretend_to_create("/namespaces/birth", json!({"name": "x"})).await;
    assert_eq!(status, 0, "{text}");
    replica.await_blocks("taken", 6).await;

    let not_pem = format!("--client-ca={}", cluster.kubeconfig().path().display());
    let refused = cluster
        .kubeconfig()
        .nsalloc(&["run", "--metrics-addr=127.0.0.1:0", "--webhook-addr=127.0.0.1:0", &not_pem])
        .await;
    assert_eq!(refused.code, Some(2));
    assert_says(&refused.stderr, &["as --client-ca: it has no certificate in PEM"]);
}

#[tokio::test]
async fn every_write_has_a_timeout_that_covers_the_api_servers_queue() {
    let cluster = Cluster::installed(DEFAULT_CONFIG).await;
    let proxy = Proxy::start(&cluster).await;
    let _replica = proxy.spawn(&[]).ready().await;
    cluster.all_served().await;
    let writes = proxy.count(|request| request.method != "GET");
    assert!(writes > 5);
    assert_eq!(proxy.count(|request| request.query.split('&').any(|pair| pair == "timeout=34s")), writes);
}
