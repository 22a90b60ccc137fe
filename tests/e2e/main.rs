//! The image and the chart on a real node, which `make e2e` starts.
//!
//! There is one cluster, so there is one test. Each step starts from what the one before it left.

#![allow(clippy::panic, clippy::unwrap_used, reason = "test code: a panic is how it reports a failure")]

mod lifecycle;
mod monitoring;
mod node;
mod tenants;

use std::time::Instant;

use node::Node;

macro_rules! steps {
    ($node:expr, $($step:path),+ $(,)?) => {$(
        let began = Instant::now();
        println!("{} ...", stringify!($step));
        $step($node).await;
        println!("    ok in {:.0?}", began.elapsed());
    )+};
}

#[tokio::test]
async fn nsalloc_runs_in_a_cluster() {
    let node = Node::connect().await;
    steps!(
        &node,
        lifecycle::the_chart_installs_and_serves_namespaces,
        lifecycle::the_webhooks_answer,
        lifecycle::the_pods_are_confined,
        lifecycle::the_api_server_reaches_the_service,
        monitoring::prometheus_scrapes_both_replicas,
        monitoring::filling_the_pool_fires_its_alert,
        lifecycle::widening_the_full_pool_needs_no_restart,
        monitoring::the_alert_clears,
        tenants::one_tenant_cannot_read_the_others_file,
        lifecycle::a_rolling_upgrade_misses_no_namespace,
        monitoring::every_dashboard_query_returns_data,
        monitoring::every_alert_evaluates_over_real_series,
        lifecycle::reinstalling_changes_no_value,
        lifecycle::the_plain_manifests_take_over,
    );
}
