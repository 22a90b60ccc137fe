//! The shipped alerts and dashboard, on a real Prometheus.

use std::{collections::BTreeSet, fmt::Write, fs};

use axum::http::Request;
use serde_json::{Value, json};
use testbed::{HOME, Kubeconfig, Values, eventually, eventually_eq};

use crate::node::{Node, WIDE, config};

/// The blocks in a pool that is soon full.
const NARROW: usize = 20;
const PROMETHEUS: &str = "http://127.0.0.1:9090";
const POOL_ALERT: &str = r#"ALERTS{alertname="NsallocPoolNearlyFull", pool="default"}"#;

async fn get(path: &str) -> Value {
    let client = Kubeconfig::new(PROMETHEUS, None, "unused").client().await;
    let reply = client.request::<Value>(Request::get(path).body(Vec::new()).unwrap()).await;
    reply.unwrap_or_else(|error| panic!("{path}: {error}"))["data"].take()
}

async fn query(expression: &str) -> Vec<Value> {
    let mut path = String::from("/api/v1/query?query=");
    for byte in expression.bytes() {
        write!(path, "%{byte:02X}").unwrap();
    }
    serde_json::from_value(get(&path).await["result"].take()).unwrap()
}

/// Waits until `expression` gives numbers. A quantile of nothing is NaN, which does not count.
async fn await_data(expression: &str) {
    eventually(&format!("data from {expression}"), async || {
        let series = query(expression).await;
        let has_data = !series.is_empty() && series.iter().all(|one| one["value"][1] != "NaN");
        if has_data { Ok(()) } else { Err(series) }
    })
    .await;
}

/// The text under every `key`, at any depth.
fn find<'a>(json: &'a Value, key: &str) -> Vec<&'a str> {
    match json {
        Value::Array(items) => items.iter().flat_map(|item| find(item, key)).collect(),
        Value::Object(fields) => {
            let own = fields.get(key).and_then(Value::as_str);
            own.into_iter().chain(fields.values().flat_map(|field| find(field, key))).collect()
        }
        _ => Vec::new(),
    }
}

/// An alert on a misspelt metric is valid and silent, and `or vector(0)` gives data for one.
async fn await_metrics_of(expression: &str) {
    let words = expression.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let metrics: Vec<_> = words.filter(|word| word.starts_with("nsalloc_")).collect();
    assert!(!metrics.is_empty(), "{expression} reads none of nsalloc's metrics");
    for metric in metrics {
        await_data(metric).await;
    }
}

pub async fn await_firing(alert: &str) {
    await_data(&format!(r#"ALERTS{{alertname="{alert}", alertstate="firing"}}"#)).await;
}

pub async fn await_cleared(alert: &str) {
    await_data(&format!(r#"absent(ALERTS{{alertname="{alert}"}})"#)).await;
}

pub async fn await_scrapes_of_both_replicas(node: &Node) {
    eventually_eq("the scraped pods", node.steady_pods().await, async || {
        let up = query("up == 1").await;
        up.iter().map(|one| one["metric"]["pod"].as_str().unwrap().to_owned()).collect::<BTreeSet<_>>()
    })
    .await;
    await_data("sum(nsalloc_leader) == 1").await;
}

#[tokio::test]
async fn a_full_pool_fires_its_alert_until_it_is_widened_without_a_restart() {
    let node = &Node::bare().await;
    node.install(&config(NARROW)).await;
    await_scrapes_of_both_replicas(node).await;
    let taken = node.all_served().await.len();
    // Ten scrapes of these pods, so the rules have been evaluated on a pool with room.
    await_data(r#"count_over_time(nsalloc_blocks{state="taken"}[5m]) >= 10 and nsalloc_blocks"#).await;
    assert_eq!(query(POOL_ALERT).await, [] as [Value; 0]);

    node.create_many("filler", NARROW - taken).await;
    await_data(&format!(r#"{POOL_ALERT} and ALERTS{{alertstate="firing"}}"#)).await;

    let (pods, before) = (node.steady_pods().await, node.all_served().await);
    node.create("one-too-many").await;
    node.await_problem("one-too-many", "PoolFull", &[]).await;
    assert_eq!(node.values("one-too-many").await, Values::default());

    node.set_config(&config(WIDE)).await;
    let after = node.all_served_since(&before).await;
    assert_eq!(after["one-too-many"], Values::block(NARROW.try_into().unwrap()));
    assert_eq!(node.steady_pods().await, pods);
    await_data(&format!("absent({POOL_ALERT})")).await;
}

#[tokio::test]
async fn each_loss_of_protection_fires_its_alert_and_every_query_reads_real_series() {
    let node = &Node::bare().await;
    node.install(&config(WIDE)).await;
    await_scrapes_of_both_replicas(node).await;
    node.open_tenant("shop").await;
    refuse_pods_for_a_while(node).await;
    serve_a_short_certificate_for_a_while(node).await;
    close_the_port_for_a_while(node).await;
    node.create_many("shop", 3).await;
    check_the_dashboard().await;
    check_the_alerts().await;
}

async fn shell(node: &Node, script: &str) {
    let output = node.kubeconfig().shell(&[])(&format!("set -e; {script}")).output().await.unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
}

async fn refuse_pods_for_a_while(node: &Node) {
    const ALERT: &str = "NsallocPodsRefused";
    let pod = json!({"hostNetwork": true, "containers": [{"name": "app", "image": "app"}]});
    let set = json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "refused"},
        "spec": {"selector": {"matchLabels": {"a": "b"}}, "template": {"metadata": {"labels": {"a": "b"}}, "spec": pod}},
    });
    assert_eq!(query(&format!(r#"ALERTS{{alertname="{ALERT}"}}"#)).await, [] as [Value; 0]);
    node.kubectl("create -n shop -f -", &set.to_string()).await;
    await_firing(ALERT).await;
    let events = node.kubectl("get events --all-namespaces --field-selector reason=FailedCreate", "").await;
    assert!(events.contains("hostNetwork"), "{events}");
    node.kubectl("delete -n shop replicaset/refused", "").await;
    await_cleared(ALERT).await;
}

/// The Secret is made immutable, or nsalloc would renew it at once.
async fn serve_a_short_certificate_for_a_while(node: &Node) {
    const ALERT: &str = "NsallocCertificateEnding";
    let script = format!(
        r#"openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=nsalloc -keyout key -out crt \
             -addext subjectAltName=DNS:nsalloc.{HOME}.svc
           kubectl -n {HOME} patch secret nsalloc-tls \
             --patch "$(printf 'immutable: true\ndata: {{tls.crt: %s, ca.crt: %s, tls.key: %s}}' \
               "$(base64 -w0 crt)" "$(base64 -w0 crt)" "$(base64 -w0 key)")""#
    );
    shell(node, &script).await;
    await_firing(ALERT).await;
    let mut page = testbed::Page::read("docs/monitoring.md", node.kubeconfig().shell(&[]));
    page.skip_until(ALERT);
    assert!(page.run_until("NsallocPodsRefused").await.contains("immutable"));
    node.kubectl(&format!("-n {HOME} delete secret nsalloc-tls --wait=false"), "").await;
    await_cleared(ALERT).await;
}

async fn close_the_port_for_a_while(node: &Node) {
    const ALERT: &str = "NsallocWebhooksUnreachable";
    const RULE: &str = "OUTPUT -p tcp --dport 9443 -j REJECT --reject-with tcp-reset";
    shell(node, &format!("iptables -A {RULE}")).await;
    await_firing(ALERT).await;
    shell(node, &format!("iptables -D {RULE}")).await;
    await_cleared(ALERT).await;
}

async fn check_the_dashboard() {
    let dashboard = fs::read("manifests/chart/monitoring/dashboard.json").unwrap();
    let dashboard = serde_json::from_slice(&dashboard).unwrap();
    let expressions = find(&dashboard, "expr");
    assert!(!expressions.is_empty());
    for expression in &expressions {
        await_metrics_of(expression).await;
        await_data(&expression.replace("$__rate_interval", "5m")).await;
    }
}

async fn check_the_alerts() {
    let rules = get("/api/v1/rules").await;
    let shipped = fs::read_to_string("manifests/chart/monitoring/alerts.yaml").unwrap();
    assert_eq!(find(&rules, "health"), vec!["ok"; shipped.matches("- alert:").count()], "{rules:#}");
    for expression in find(&rules, "query") {
        await_metrics_of(expression).await;
    }
    // All is well by now.
    eventually_eq("the alerts", Vec::new(), async || query("ALERTS").await).await;
}
