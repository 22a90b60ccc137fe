//! A reserved block whose write does not go as planned.

use testbed::{Action, Request, Values, eventually};

use crate::{SHORT_WINDOW, proxied};

fn patch_of(name: &'static str) -> impl Fn(&Request) -> bool {
    move |request| request.patched_namespace() == Some(name)
}

#[tokio::test]
async fn a_write_that_loses_a_race_is_retried_or_rolled_back() {
    let (cluster, proxy, replica) = proxied(&[]).await;

    // A 409 on a namespace that is still bare: the same block again.
    let admin = cluster.admin();
    let raced = proxy.once(patch_of("labelled"), async move {
        admin.patch("labelled", serde_json::json!({"labels": {"team": "a"}})).await;
        Action::Pass
    });
    assert_eq!(cluster.allocate("labelled").await, Values::block(5));
    raced.await;
    assert!(proxy.patches_of("labelled") > 1);
    replica.await_metric("nsalloc_rollbacks_total", 0).await;

    let admin = cluster.admin();
    let raced = proxy.once(patch_of("deleted"), async move {
        admin.delete("deleted").await;
        Action::Pass
    });
    cluster.create("deleted").await;
    raced.await;
    replica.await_metric("nsalloc_rollbacks_total", 1).await;
    replica.await_blocks("taken", 6).await;
    assert!(cluster.namespaces().get_opt("deleted").await.unwrap().is_none(), "the write brought it back");

    let admin = cluster.admin();
    let raced = proxy.once(patch_of("annotated"), async move {
        admin.annotate("annotated", &Values::block(70)).await;
        Action::Pass
    });
    cluster.create("annotated").await;
    raced.await;
    replica.await_metric("nsalloc_rollbacks_total", 2).await;
    replica.await_blocks("taken", 7).await;
    assert_eq!(cluster.values("annotated").await, Values::block(70));

    // A 409 from another namespace of the same name.
    let admin = cluster.admin();
    let raced = proxy.once(patch_of("replaced"), async move {
        admin.delete("replaced").await;
        admin.create("replaced").await;
        Action::Pass
    });
    cluster.create("replaced").await;
    raced.await;
    assert_eq!(cluster.served("replaced").await, Values::block(9));
    replica.await_metric("nsalloc_rollbacks_total", 3).await;
    replica.await_blocks("taken", 8).await;
    replica.await_blocks("resting", 0).await;
}

const FREEZE: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: freeze}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [namespaces]}
  validations:
    - {expression: "!object.metadata.name.startsWith('frozen')", message: this namespace is frozen}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: freeze}
spec: {policyName: freeze, validationActions: [Deny]}
"#;

#[tokio::test]
async fn a_refused_write_is_reported_and_retried_without_draining_the_pool() {
    let (cluster, proxy, replica) = proxied(&[]).await;
    cluster.allocate("frozen-probe").await;
    cluster.kubectl("create -f -", FREEZE).await;
    eventually("the policy to be in force", async || {
        let label = ["label", "--dry-run=server", "namespace", "frozen-probe", "a=b"];
        let tried = cluster.kubeconfig().kubectl(&label, "").await;
        if tried.stderr.contains("is frozen") { Ok(()) } else { Err(tried) }
    })
    .await;

    cluster.create("frozen").await;
    cluster.await_problem("frozen", "WriteFailed", &["this namespace is frozen"]).await;
    replica.await_metric_above("nsalloc_rollbacks_total", 3.0).await;
    crate::assert_backs_off(&cluster, &proxy, "frozen").await;
    replica.await_metric_above("nsalloc_errors_total{category=write}", 3.0).await;

    cluster.allocate("other").await;
    replica.await_blocks("taken", 7).await;
    replica.await_blocks("resting", 0).await;
    assert_eq!(cluster.values("frozen").await, Values::default());

    cluster.kubectl("delete -f -", FREEZE).await;
    cluster.served("frozen").await;
    replica.await_blocks("taken", 8).await;
    assert!(proxy.patches_of("frozen") > 4);

    // A policy may answer with the status of a lost race, although the namespace has not changed.
    proxy.hook(async |request| if patch_of("odd")(&request) { Action::Answer(409) } else { Action::Pass });
    cluster.create("odd").await;
    cluster.await_problem("odd", "WriteFailed", &["the proxy says no"]).await;
}

#[tokio::test]
async fn a_write_whose_reply_was_lost_is_not_rolled_back() {
    let (cluster, proxy, replica) = proxied(&[]).await;
    let lost = proxy.once(patch_of("landed"), async { Action::DropReply });
    assert_eq!(cluster.allocate("landed").await, Values::block(5));
    lost.await;

    // The ledger's own write can lose its reply too.
    let lost = proxy.once(Request::writes_ledger, async { Action::DropReply });
    assert_eq!(cluster.allocate("reserved").await, Values::block(6));
    lost.await;

    // A 5xx says nothing about the write, so the retry brings the same block.
    let failed = proxy.once(patch_of("retried"), async { Action::Answer(500) });
    assert_eq!(cluster.allocate("retried").await, Values::block(7));
    failed.await;

    replica.await_blocks("taken", 8).await;
    assert_eq!(replica.metric("nsalloc_rollbacks_total").await, Some(0.0));
}

#[tokio::test]
async fn a_block_that_may_have_been_written_is_released_only_by_a_sweep() {
    let (cluster, proxy, replica) = proxied(&[SHORT_WINDOW]).await;
    for (name, action) in
        [("broken", Action::DropReply), ("busy", Action::Answer(503)), ("late", Action::Answer(504))]
    {
        let admin = cluster.admin();
        let raced = proxy.once(patch_of(name), async move {
            admin.delete(name).await;
            action
        });
        cluster.create(name).await;
        raced.await;
    }
    // The retry meets a definite 404, which must not erase the doubt about the first attempt.
    let first = proxy.once(patch_of("doubted"), async { Action::Answer(503) });
    cluster.create("doubted").await;
    first.await;
    let admin = cluster.admin();
    let delete_first = async move {
        admin.delete("doubted").await;
        Action::Pass
    };
    proxy.once(patch_of("doubted"), delete_first).await;

    replica.await_metric_above("nsalloc_sweeps_total", 0.0).await;
    replica.await_blocks("taken", 5).await;
    // The watch has shown that none of the writes landed.
    replica.await_blocks("resting", 0).await;
    assert_eq!(replica.metric("nsalloc_rollbacks_total").await, Some(0.0));
}
