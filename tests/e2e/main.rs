//! The image and the chart on a real node, which `make e2e` starts.
//!
//! There is one cluster, so there is one test. Each step starts from what the one before it left.

#![allow(clippy::panic, clippy::unwrap_used, reason = "test code: a panic is how it reports a failure")]

mod adopt;
mod files;
mod guide;
mod isolation;
mod lifecycle;
mod monitoring;
mod node;
mod pods;
mod postgres;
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
        guide::its_commands_print_what_it_shows,
        lifecycle::the_chart_installs_and_serves_namespaces,
        lifecycle::the_webhooks_answer,
        lifecycle::the_pods_are_confined,
        lifecycle::the_api_server_reaches_the_service,
        monitoring::prometheus_scrapes_both_replicas,
        monitoring::filling_the_pool_fires_its_alert,
        lifecycle::widening_the_full_pool_needs_no_restart,
        monitoring::the_alert_clears,
        lifecycle::doctor_finds_nothing_wrong,
        tenants::one_tenant_cannot_read_the_others_file,
        isolation::two_tenants_share_a_folder,
        isolation::group_0_opens_no_file,
        isolation::an_image_gets_no_other_tenants_ids,
        isolation::an_fs_group_takes_over_no_shared_volume,
        isolation::ordinary_programs_have_a_user_name_and_a_home,
        isolation::the_audit_reads_the_ids_that_the_node_reports,
        postgres::it_runs_unchanged_in_two_namespaces_and_keeps_its_rows,
        postgres::neither_can_read_the_others_folder,
        postgres::under_enforce_a_restart_breaks_it,
        files::scan_says_whose_files_are_there_and_who_can_reach_them,
        files::chown_keeps_what_it_is_told_to_and_says_so,
        files::chown_stays_within_the_tree,
        files::chown_fails_loudly_where_it_may_not,
        adopt::postgres_keeps_its_rows,
        adopt::a_second_run_finishes_a_first_move,
        adopt::a_second_run_finishes_what_was_interrupted,
        lifecycle::a_rolling_upgrade_misses_no_namespace,
        monitoring::every_dashboard_query_returns_data,
        monitoring::every_alert_evaluates_over_real_series,
        lifecycle::reinstalling_changes_no_value,
        lifecycle::the_plain_manifests_take_over,
    );
}
