//! nsalloc's own ConfigMaps.

use serde_json::{Value, json};
use testbed::{CONFIG, DEFAULT_CONFIG, HOME, LEDGER};

use super::{Guarded, assert_refused};

pub fn config(text: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": CONFIG, "namespace": HOME}, "data": {"config.yaml": text}})
}

pub const DELETE_LEDGER: &str = "delete configmap nsalloc-ledger -n nsalloc-system --wait=false";

#[tokio::test]
async fn a_bad_or_unsafe_configuration_is_refused_in_both_forms() {
    let guarded = Guarded::start(1).await;
    let write = async |text: &str| guarded.kubectl("replace -f -", &config(text)).await;
    let openshift = |range| format!("securityAllocator: {{uidAllocatorRange: {range}}}");
    assert_refused(
        &write(&DEFAULT_CONFIG.replace("/10000", "/0")).await,
        &["line 5", "pools[0].uidRange", "block size"],
    );
    assert_refused(&write(&openshift("1000")).await, &["securityAllocator.uidAllocatorRange \"1000\""]);
    for moved in
        [DEFAULT_CONFIG.replace("1000000000-", "1500000000-"), openshift("1500000000-1999999999/10000")]
    {
        assert_refused(
            &write(&moved).await,
            &["5 blocks taken or resting", "to 1500000000-1999999999/10000", "add another pool"],
        );
    }
    write(&openshift("1000000000-2009999999/10000")).await.success();
    guarded.replicas[0].await_blocks("free", 100_995).await;
    let misspelt = write(&format!("{DEFAULT_CONFIG}onConflikt: warn")).await;
    assert_refused(&misspelt, &["line 7: unknown key \"onConflikt\"; the nearest is onConflict"]);

    guarded.cluster.delete_config_map(CONFIG).await;
    assert_refused(&guarded.kubectl("create -f -", &config("pools: []")).await, &["at least one pool"]);
}

#[tokio::test]
async fn the_ledger_is_deleted_only_on_purpose() {
    let guarded = Guarded::start(1).await;
    let cluster = &guarded.cluster;
    for line in [DELETE_LEDGER, "delete --raw /api/v1/namespaces/nsalloc-system/configmaps"] {
        let words = ["5 namespaces (default, kube-node-lease,", "nsalloc.dev/confirm-deletion=true"];
        assert_refused(&guarded.kubectl(line, &Value::Null).await, &words);
    }

    // The mark must outlast nsalloc's own writes.
    cluster
        .kubectl(&format!("annotate configmap {LEDGER} -n {HOME} nsalloc.dev/confirm-deletion=true"), "")
        .await;
    cluster.allocate("shop").await;
    cluster.kubectl(DELETE_LEDGER, "").await;
    cluster.await_warning("LedgerLost", &[]).await;
    assert_refused(&guarded.kubectl(DELETE_LEDGER, &Value::Null).await, &["confirm-deletion"]);

    cluster.begin_deleting(HOME).await;
    cluster.kubectl(DELETE_LEDGER, "").await;
}
