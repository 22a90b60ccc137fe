//! The commands agree with each other and with the webhooks. The finer cases are table tests in `model::assess`.

use serde_json::json;
use testbed::{Cluster, DEFAULT_CONFIG, Finished};

use super::{assert_prints, nsalloc};
use crate::admission::Guarded;

async fn run(cluster: &Cluster, line: &str) -> Finished {
    nsalloc(cluster.kubeconfig(), line, "").await
}

#[tokio::test]
async fn a_default_mode_gives_the_same_standings_as_labels() {
    let guarded =
        Guarded::with(DEFAULT_CONFIG, &["pods.defaultMode=isolate"], &["--default-pod-mode=isolate"], 1)
            .await;
    let cluster = &guarded.cluster;
    cluster.create("unlabelled").await;
    for mode in ["isolate", "off"] {
        cluster.create_from(json!({"name": mode, "labels": {"nsalloc.dev/pods": mode}})).await;
    }
    let words = [
        "unlabelled isolate protected",
        "isolate isolate protected",
        "off off not-moved",
        "kube-system off exempt",
    ];
    assert_prints(&run(cluster, "tenants").await, 0, &words);
}
