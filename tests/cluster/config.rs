//! The configuration, and changing it under a running nsalloc.

use testbed::{CONFIG, Cluster, DEFAULT_CONFIG, HOME, LEDGER, Options, Values};

use crate::{SHORT_WINDOW, assert_unchanged, running};

#[tokio::test]
async fn safe_changes_take_effect_at_once() {
    let main =
        |end| format!("{{name: main, uidRange: 1000000000-{end}/10000, firstOffset: 0, default: true}}");
    let extra = |range| format!("{{name: extra, uidRange: {range}, firstOffset: 0, mcsOffset: 500000}}");
    let (cluster, replica) = running(&format!("pools: [{}]", main("1000049999")), &[]).await;
    let before = cluster.all_values().await;
    cluster.create("waiting").await;
    cluster.await_problem("waiting", "PoolFull", &[]).await;

    for (change, pools, free) in [
        ("extend", vec![main("1000199999")], 14),
        ("shrink", vec![main("1000099999")], 4),
        ("add", vec![main("1000099999"), extra("5000-5999/100")], 14),
        ("move and resize an unused pool", vec![main("1000099999"), extra("7000-7999/50")], 24),
        ("remove", vec![main("1000099999")], 4),
        ("add in front", vec![extra("9000-9299/100"), main("1000099999")], 7),
    ] {
        println!("{change}");
        cluster.set_config(&format!("pools: [{}]", pools.join(", "))).await;
        replica.await_blocks("free", free).await;
    }
    cluster.create_in_pool("legacy", "extra").await;
    assert_eq!(cluster.served("legacy").await, Values::new("9000/100", "9000/100", "s0:c1000,c500"));
    assert_eq!(cluster.served("waiting").await, Values::block(5));
    assert_eq!(cluster.allocate("next").await, Values::block(6));
    assert_unchanged(&before, &cluster.all_values().await);
    assert_eq!(cluster.events(HOME).await, []);
}

#[tokio::test]
async fn an_invalid_or_unsafe_change_is_refused_and_the_last_good_one_stays() {
    let (cluster, replica) = running(DEFAULT_CONFIG, &[]).await;
    let edited = |from, to| DEFAULT_CONFIG.replace(from, to);
    let extended = |more| format!("{DEFAULT_CONFIG}{more}");
    let cases: [(String, &[&str]); 12] = [
        (edited("1000000000-", "1100000000-"), &["uidRange", "1100000000-1999999999/10000"]),
        (edited("/10000", "/20000"), &["uidRange", "1000000000-1999999999/20000"]),
        (edited("1999999999", "1000019999"), &["cannot shrink", "1000019999"]),
        (edited("name: default", "name: other"), &["\"default\"", "removed"]),
        (extended("mcs: {labelsPerBlock: 4}"), &["labelsPerBlock 4"]),
        (extended("mcs: {range: 's0:/3'}"), &["mcs", "s0:/3"]),
        (extended("mcs: null"), &["mcs", "to null"]),
        (extended("    mcsOffset: 7"), &["mcsOffset", "to 7"]),
        (extended("quarantene: 1h"), &["line 7", "\"quarantene\""]),
        (extended("quarantine: soon"), &["quarantine \"soon\""]),
        (edited("1000000000-1999999999/10000", "lots"), &["uidRange \"lots\""]),
        ("pools: [".into(), &["not valid YAML"]),
    ];
    for (offset, (text, words)) in (5..).zip(cases) {
        cluster.set_config(&text).await;
        cluster.await_warning("ConfigRefused", words).await;
        replica.await_metric("nsalloc_config_in_force", 0).await;
        assert_eq!(cluster.allocate(&format!("n{offset}")).await, Values::block(offset), "{text}");
    }
    cluster.set_config(DEFAULT_CONFIG).await;
    replica.await_metric("nsalloc_config_in_force", 1).await;
}

#[tokio::test]
async fn the_last_good_configuration_outlives_its_config_map_and_a_restart() {
    let config = "pools: [{name: own, uidRange: 5000-9999/100, firstOffset: 0}]";
    let (cluster, replica) = running(config, &[]).await;
    cluster.delete_config_map(CONFIG).await;
    cluster.await_warning("ConfigMissing", &[]).await;
    assert_eq!(cluster.allocate("deleted").await.range, "5500/100");

    replica.stop().await;
    let replica = cluster.run(&[]).await;
    assert_eq!(cluster.allocate("deleted-and-restarted").await.range, "5600/100");

    replica.stop().await;
    cluster.set_config("pools: 7").await;
    let replica = cluster.run(&["--require-config"]).await;
    assert_eq!(cluster.allocate("invalid-and-restarted").await.range, "5700/100");
    replica.await_metric("nsalloc_config_in_force", 0).await;
}

#[tokio::test]
async fn without_a_config_map_openshifts_defaults_apply() {
    let cluster = Cluster::start(Options::default()).await;
    cluster.install(HOME, None).await;
    let replica = cluster.run(&[]).await;
    replica.await_blocks("taken", 5).await;
    replica.await_blocks("free", 99_995).await;
    replica.await_metric("nsalloc_config_in_force", 1).await;
}

#[tokio::test]
async fn each_form_of_the_configuration_is_read() {
    let (cluster, replica) = running("securityAllocator: {}", &[]).await;
    assert_eq!(cluster.allocate("shop").await, Values::block(5));

    // Each has its own size, which shows that it is in force.
    for (text, blocks) in [
        ("securityAllocator: {uidAllocatorRange: 1000000000-1000099999/10000, mcsLabelsPerProject: 5}", 10),
        (
            "kind: OpenShiftControllerManagerConfig\nsecurityAllocator: {uidAllocatorRange: 1000000000-1000199999/10000}",
            20,
        ),
        (
            "\u{feff}---\r\n# ours\r\npools:\r\n- name: default\r\n  uidRange: 1000000000-1000299999/10000\r\n",
            30,
        ),
        (
            r#"{"mcs": {"labelsPerBlock": "5"}, "pools": [{"name": "default", "uidRange": "1000000000-1000399999/10000"}]}"#,
            40,
        ),
        ("pools: [{name: default, uidRange: ' 1_000_000_000-1_000_499_999/10_000 '}]", 50),
    ] {
        cluster.set_config(text).await;
        replica.await_blocks("free", blocks - 6).await;
    }
    assert_eq!(cluster.allocate("bank").await, Values::block(6));
}

#[tokio::test]
async fn with_require_config_nothing_is_written_until_a_good_one_arrives() {
    let cluster = Cluster::start(Options::default()).await;
    cluster.install(HOME, None).await;
    let replica = cluster.spawn(&["--require-config", SHORT_WINDOW]);
    cluster.await_warning("ConfigMissing", &[]).await;
    cluster.set_config("pools: [{name: own, uidRange: lots}]").await;
    cluster.await_warning("ConfigRefused", &["uidRange \"lots\""]).await;
    replica.await_answer("/readyz", 503, &[]).await;
    assert!(cluster.all_values().await.values().all(|values| *values == Values::default()));
    assert!(cluster.config_maps().get_opt(LEDGER).await.unwrap().is_none());

    cluster.set_config("mcs: null\npools: [{name: own, uidRange: 5000-9999/100, firstOffset: 0}]").await;
    let replica = replica.ready().await;
    replica.await_blocks("taken", 5).await;
    cluster.create("shop").await;
    cluster.await_values("shop", &Values::new("5500/100", "5500/100", "")).await;
}
