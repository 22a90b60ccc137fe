//! `explain`, for what needs no node: why a workload has no pods, and who its next pod would be.

use serde_json::json;
use testbed::Values;

use super::{assert_error, assert_prints, json_in, nsalloc};
use crate::admission::Guarded;

#[tokio::test]
async fn it_says_why_a_workload_has_no_pods_and_who_they_would_be() {
    let guarded = Guarded::start(1).await;
    let cluster = &guarded.cluster;
    let labels = json!({"nsalloc.dev/pods": "isolate"});
    cluster
        .create_from(
            json!({"name": "shop", "labels": labels, "annotations": Values::block(98).annotations()}),
        )
        .await;
    let explain = async |line: &str| nsalloc(cluster.kubeconfig(), &format!("explain {line}"), "").await;
    let set_user = async |uid: u32| {
        let patch = json!({"spec": {"template": {"spec": {"securityContext": {"runAsUser": uid}}}}});
        cluster.kubectl(&format!("patch deployment web -n shop -p {patch}"), "").await;
    };
    cluster.kubectl("create deployment web -n shop --image=web --replicas=0", "").await;
    set_user(1001).await;
    let words = [
        "Deployment/web in namespace shop, which has the mode isolate",
        "It has no pods, since it is scaled to 0",
        "the next pod that it would make",
        "runs as: UID 1000980000, group 1000980000, groups 0 1000980000",
        "why: it is the namespace's own, from 1000980000/10000",
        "home: \"/tmp\"; nsalloc chose it",
        "pod: runAsUser 1001 becomes 1000980000",
    ];
    for name in ["deploy/web", "Deployment/web", "deployments.apps/web"] {
        assert_prints(&explain(&format!("{name} -n shop")).await, 0, &words);
    }

    cluster.kubectl("scale deployment web -n shop --replicas=1", "").await;
    assert_prints(
        &explain("deploy/web -n shop").await,
        1,
        &["it has no pods, although one would be admitted"],
    );
    set_user(0).await;
    assert_prints(
        &explain("deploy/web -n shop").await,
        1,
        &["obstacle: a dry run of its pod fails", "runAsUser is 0"],
    );

    cluster.kubectl("run app -n shop --image=app --env=HOME=/data", "").await;
    assert_error(&explain("app").await, &["namespace \"default\" has no Pod \"app\"; --namespace"]);
    cluster.kubectl("config set-context --current --namespace=shop", "").await;
    let container = &json_in(&explain("app -o json").await)["containers"][0];
    assert_eq!(
        (&container["uid"], &container["home"]),
        (&json!(1_000_980_000), &json!("\"/data\", which is its HOME"))
    );
    let rejected = json!({"status": {"phase": "Failed", "reason": "SupplementalGroupsPolicyNotSupported"}});
    cluster.kubectl(&format!("patch pod app --subresource=status --type=merge -p {rejected}"), "").await;
    assert_prints(&explain("app").await, 1, &["Pod/app has failed: SupplementalGroupsPolicyNotSupported"]);
    assert_error(&explain("rollout/web").await, &["or name one of its pods"]);
}
