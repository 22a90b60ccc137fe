//! What each request gets while nsalloc is down.

use serde_json::{Value, json};
use testbed::{DEFAULT_CONFIG, RANGE, USERS, Values};

use super::{
    Guarded, assert_refused, bare,
    guards::{DELETE_LEDGER, config},
    kubectl, manifest, shared, values_in, with_label,
};

#[tokio::test]
async fn with_nsalloc_down_only_what_needs_it_is_refused() {
    let values = ["webhooks.exemptNamespaces={platform}", "pods.defaultMode=warn"];
    let mut guarded = Guarded::with(DEFAULT_CONFIG, &values, &["--default-pod-mode=warn"], 1).await;
    let (tenant, holder) =
        (guarded.editor(USERS[0], &[]).await, guarded.editor(USERS[1], &["nsalloc-assign"]).await);
    guarded.cluster.create_from(json!({"name": "shop", "labels": {"nsalloc.dev/pods": "enforce"}})).await;
    let weak = with_label(bare("weak"), "nsalloc.dev/pods", "off");
    assert_refused(&kubectl(&tenant, "create -f -", &weak).await, &["from warn to off", "assign"]);
    guarded.stop_replicas().await;

    let run = async |line: &str| guarded.kubectl(line, &Value::Null).await;
    assert_eq!(values_in(kubectl(&tenant, "create -o json -f -", &bare("late")).await), Values::default());
    for line in ["create namespace brief", "label namespace brief a=b", "annotate namespace shop a=b"] {
        kubectl(&tenant, line, &Value::Null).await.success();
    }
    guarded.cluster.delete("brief").await;

    for privileged in [manifest("restored", &Values::block(70)), shared(bare("twin")), weak] {
        assert_refused(&guarded.kubectl("create -f -", &privileged).await, &["claim.nsalloc.dev"]);
    }
    assert_refused(&run(&format!("annotate namespace shop {RANGE}-")).await, &["restore.nsalloc.dev"]);
    for change in [format!("{RANGE}=5/1"), "nsalloc.dev/shared=true".into()] {
        assert_refused(
            &run(&format!("annotate --overwrite namespace shop {change}")).await,
            &["update.nsalloc.dev"],
        );
    }
    let switch_off = "label --overwrite namespace shop nsalloc.dev/pods=off";
    assert_refused(&kubectl(&tenant, switch_off, &Value::Null).await, &["update.nsalloc.dev"]);
    kubectl(&holder, switch_off, &Value::Null).await.success();
    kubectl(&tenant, "label --overwrite namespace shop nsalloc.dev/pods=fill", &Value::Null).await.success();

    guarded.kubectl("create -f -", &manifest("platform", &Values::block(80))).await.success();
    run("annotate namespace kube-system nsalloc.dev/shared=true").await.success();
    run(&format!("{DELETE_LEDGER} --dry-run=server")).await.success();
    guarded.kubectl("replace -f -", &config("pools: []")).await.success();

    let _replica = guarded.service.run(&guarded.cluster, &[]).await;
    guarded.cluster.await_warning("ConfigRefused", &["at least one pool"]).await;
    assert_eq!(guarded.cluster.served("late").await, Values::block(6));
}
