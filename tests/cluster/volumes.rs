//! Promise 10: neither a block nor its level is picked again while a volume of its former holder exists.

use serde_json::{Value, json};
use testbed::{Cluster, DEFAULT_CONFIG, HOME, Values, eventually, eventually_eq};

use crate::{
    SHORT_WINDOW,
    admission::{Guarded, assert_says, assert_warned, bare},
    running,
};

const HOLDING: [&str; 1] = [SHORT_WINDOW];
const NOT_HOLDING: [&str; 2] = [SHORT_WINDOW, "--hold-volumes=false"];
const ONE_SPARE_BLOCK: &str =
    "pools: [{name: tiny, uidRange: 1000000000-1000059999/10000, firstOffset: 0}]\nquarantine: 1s";

/// No controller runs here, so the test sets the phase.
pub async fn set_phase(cluster: &Cluster, volume: &str, phase: &str) {
    let patch = json!({"status": {"phase": phase}});
    cluster.kubectl(&format!("patch pv {volume} --subresource=status --type=merge -p {patch}"), "").await;
}

/// `spec` has its source.
pub fn volume(name: &str, mut spec: Value) -> Value {
    spec["accessModes"] = json!(["ReadWriteOnce"]);
    spec["capacity"] = json!({"storage": "1Gi"});
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
}

pub fn local(path: &str) -> Value {
    let on_one_node = json!([{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["one"]}]}]);
    json!({"local": {"path": path}, "nodeAffinity": {"required": {"nodeSelectorTerms": on_one_node}}})
}

/// To the claim `data`.
pub async fn bind_source(cluster: &Cluster, name: &str, namespace: &str, mut spec: Value) {
    spec["claimRef"] = json!({"namespace": namespace, "name": "data"});
    cluster.kubectl("create -f -", &volume(name, spec).to_string()).await;
    set_phase(cluster, name, "Bound").await;
}

pub async fn bind(cluster: &Cluster, name: &str, namespace: &str, host_path: &str) {
    bind_source(cluster, name, namespace, json!({"hostPath": {"path": host_path}})).await;
}

async fn await_annotation(cluster: &Cluster, volume: &str, key: &str, text: &str) {
    let marked = async || {
        let volume: Value =
            serde_json::from_str(&cluster.kubectl(&format!("get pv {volume} -o json"), "").await).unwrap();
        volume["metadata"]["annotations"][key].clone()
    };
    eventually_eq("the volume's mark", json!(text), marked).await;
}

pub async fn await_mark(cluster: &Cluster, volume: &str, ranges: &str) {
    await_annotation(cluster, volume, "nsalloc.dev/uid-range", ranges).await;
}

pub async fn await_level(cluster: &Cluster, volume: &str, levels: &str) {
    await_annotation(cluster, volume, "nsalloc.dev/mcs", levels).await;
}

pub async fn says(cluster: &Cluster, args: &[&str], code: i32, words: &[&str]) {
    eventually("the command's answer", async || {
        let finished = cluster.kubeconfig().nsalloc(args).await;
        let has_all = finished.code == Some(code) && words.iter().all(|word| finished.stdout.contains(word));
        if has_all { Ok(()) } else { Err(finished) }
    })
    .await;
}

#[tokio::test]
async fn a_retained_volume_holds_its_block_for_a_restore_until_it_is_deleted() {
    // Bound before nsalloc holds volumes, as on an upgrade.
    let (cluster, replica) = running(ONE_SPARE_BLOCK, &NOT_HOLDING).await;
    let shop = cluster.allocate("shop").await;
    bind(&cluster, "shop-data", "shop", "/shop-data").await;
    replica.stop().await;
    let replica = cluster.run(&HOLDING).await;
    await_mark(&cluster, "shop-data", &shop.range).await;

    cluster.delete("shop").await;
    set_phase(&cluster, "shop-data", "Released").await;
    cluster.create("next").await;
    cluster.await_problem("next", "PoolFull", &["volumes such as shop-data"]).await;
    replica.await_metric("nsalloc_blocks_held_by_volumes{pool=tiny}", 1).await;
    says(&cluster, &["whois", "1000050007"], 1, &["\"shop\" had it from 2", "Volume \"shop-data\""]).await;
    says(&cluster, &["whois", &shop.level], 1, &["\"shop\" had it", "Volume \"shop-data\""]).await;
    says(&cluster, &["status"], 0, &["Volumes hold 1 block", "volumes such as shop-data"]).await;
    says(&cluster, &["audit"], 0, &["held-by-volume shop: volume \"shop-data\"", "restore the tenant"]).await;

    // A lost ledger forces a sweep, which would release the block, and the quarantine is only a second.
    replica.stop().await;
    cluster.delete_config_map(testbed::LEDGER).await;
    let replica = cluster.run(&HOLDING).await;
    replica.await_metric_above("nsalloc_sweeps_total", 0.0).await;
    cluster.create("later").await;
    cluster.await_problem("later", "PoolFull", &["volumes such as shop-data"]).await;
    replica.await_blocks("taken", 6).await;
    cluster.delete("later").await;
    assert_eq!(cluster.values("next").await, Values::default());

    cluster.create_with("shop", &shop).await;
    replica.await_metric("nsalloc_blocks_held_by_volumes{pool=tiny}", 0).await;
    cluster.delete("shop").await;
    replica.await_metric("nsalloc_blocks_held_by_volumes{pool=tiny}", 1).await;
    cluster.kubectl("patch pv shop-data --type=merge -p {\"metadata\":{\"finalizers\":null}}", "").await;
    cluster.kubectl("delete pv shop-data", "").await;
    assert_eq!(cluster.served("next").await, shop);
}

#[tokio::test]
async fn after_a_reassign_a_volume_holds_both_ranges_and_an_unmarked_one_is_reported() {
    let (cluster, replica) = running(DEFAULT_CONFIG, &HOLDING).await;
    let old = cluster.allocate("shop").await;
    bind(&cluster, "shop-data", "shop", "/shop-data").await;
    await_mark(&cluster, "shop-data", &old.range).await;
    cluster.kubeconfig().nsalloc(&["reassign", "shop", "--yes"]).await.success();
    await_mark(&cluster, "shop-data", &format!("{},{}", old.range, cluster.values("shop").await.range)).await;
    replica.await_metric("nsalloc_blocks_held_by_volumes{pool=default}", 1).await;
    says(
        &cluster,
        &["whois", "1000050000", "-o", "json"],
        1,
        &["\"former\": [\n    {\n      \"name\": \"shop\""],
    )
    .await;

    bind(&cluster, "orphan", "long-gone", "/orphan").await;
    set_phase(&cluster, "orphan", "Released").await;
    says(&cluster, &["audit"], 0, &["unmarked-volume long-gone"]).await;
    cluster.kubectl("annotate pv orphan nsalloc.dev/uid-range=5000/100", "").await;
    says(&cluster, &["audit"], 0, &["unmarked-volume long-gone", "names no level"]).await;

    // As when a marked volume is restored just before a new namespace gets its block.
    let newcomer = cluster.allocate("newcomer").await;
    let mark = format!("nsalloc.dev/namespace=long-gone nsalloc.dev/uid-range={}", newcomer.range);
    let unreported = cluster.kubeconfig().nsalloc(&["audit"]).await.success();
    assert!(!unreported.contains("foreign-volume"), "{unreported}");
    cluster.kubectl(&format!("annotate --overwrite pv orphan {mark}"), "").await;
    says(&cluster, &["audit"], 0, &["foreign-volume newcomer: it has IDs of the files on volume \"orphan\""])
        .await;
}

#[tokio::test]
async fn with_holding_switched_off_it_needs_no_new_permission() {
    let cluster = Cluster::installed(DEFAULT_CONFIG).await;
    cluster.apply_chart(HOME, &["webhooks.enabled=false", "holdVolumes=false"]).await;
    let account = cluster.kubeconfig_of(testbed::NSALLOC);
    eventually_eq("the narrower role", Some(1), async || account.kubectl(&["get", "pv"], "").await.code)
        .await;
    let refused = account.nsalloc(&["run", "--metrics-addr=127.0.0.1:0"]).await;
    assert_says(&refused.stderr, &["lacks these permissions", "list persistentvolumes"]);

    let replica = cluster.run(&NOT_HOLDING).await;
    cluster.allocate("shop").await;
    cluster.delete("shop").await;
    replica.await_blocks("resting", 1).await;
    assert_eq!(replica.metric("nsalloc_errors_total{category=history}").await, Some(0.0));
}

#[tokio::test]
async fn a_volume_holds_the_level_of_a_tenant_whose_range_lies_in_no_pool() {
    let pool = "pools: [{name: own, uidRange: 600000000-600069999/10000, firstOffset: 0}]\nquarantine: 1s";
    let guarded = Guarded::with(pool, &[], &HOLDING, 2).await;
    let (cluster, replica, shop) = (&guarded.cluster, &guarded.replicas[0], Values::block(5));
    let retire = async || {
        cluster.delete("shop").await;
        set_phase(cluster, "shop-data", "Released").await;
        replica.await_metric("nsalloc_blocks_held_by_volumes", 1).await;
    };
    cluster.create_with("shop", &shop).await;
    replica.await_log(&format!("born namespace=\"shop\" values={}, {}", shop.range, shop.level)).await;
    says(cluster, &["whois", "600050000"], 1, &["\"shop\" holds its block, by its level"]).await;
    bind(cluster, "shop-data", "shop", "/shop").await;
    await_level(cluster, "shop-data", &shop.level).await;
    retire().await;
    says(cluster, &["audit"], 0, &["held-by-volume shop: volume \"shop-data\"", &shop.level]).await;

    // The one other block goes round through a sweep, which has then passed over the volume's.
    let spare = cluster.allocate("brief").await;
    cluster.create("next").await;
    cluster.await_problem("next", "PoolFull", &["volumes such as shop-data"]).await;
    cluster.delete("brief").await;
    assert_eq!(cluster.served("next").await, spare);
    cluster.create_with("shop", &shop).await;
    replica.await_metric("nsalloc_blocks_held_by_volumes", 0).await;

    // Made again without its values, and with no history to go by.
    retire().await;
    cluster.set_config(&pool.replace("600069999", "600079999")).await;
    replica.await_blocks("free", 1).await;
    assert_warned(
        &guarded.kubectl("create -f -", &bare("shop")).await,
        &["reassign shop --to 1000050000/10000"],
    );
    cluster.kubectl("delete configmap nsalloc-history -n nsalloc-system --ignore-not-found", "").await;
    cluster.kubeconfig().nsalloc(&["reassign", "shop", "--to", &shop.range, "--yes"]).await.success();
    assert_eq!(cluster.values("shop").await, shop);
    cluster
        .await_problem(
            "shop",
            "Reassigned",
            &["from 600070000/10000, s0:c8,c7 to 1000050000/10000, s0:c7,c4"],
        )
        .await;

    // The manual's cleanup leaves the level on the volume, and frees its block all the same.
    retire().await;
    cluster.kubectl("annotate pv shop-data nsalloc.dev/namespace- nsalloc.dev/uid-range-", "").await;
    replica.await_blocks("free", 2).await;
}
