//! Clusters whose policies get in nsalloc's way.

use serde_json::{Value, json};
use testbed::{Cluster, DEFAULT_CONFIG, HOME, RANGE, Values, eventually};

use crate::{
    SHORT_WINDOW,
    admission::{Guarded, assert_says, bare, shared, values_in},
    other_webhooks::start_dropper,
    proxied,
};

/// Refuses each `operation` on a namespace for which `expression` is false, and waits until that refuses `probe`.
async fn forbid(cluster: &Cluster, operation: &str, expression: &str, probe: &str, input: &Value) {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": ["namespaces"]});
    for (kind, spec) in [
        (
            "ValidatingAdmissionPolicy",
            json!({
                "matchConstraints": {"resourceRules": [rule]},
                "validations": [{"expression": expression, "message": "the platform says no"}],
            }),
        ),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": "host", "validationActions": ["Deny"]})),
    ] {
        let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "host"}, "spec": spec});
        cluster.kubectl("create -f -", &object.to_string()).await;
    }
    eventually("the policy to be in force", async || {
        let tried = crate::admission::kubectl(cluster.kubeconfig(), probe, input).await;
        if tried.stderr.contains("the platform says no") { Ok(()) } else { Err(tried) }
    })
    .await;
}

#[tokio::test]
async fn without_the_birth_webhook_a_policy_against_new_annotations_is_no_obstacle() {
    let cluster = Cluster::installed(DEFAULT_CONFIG).await;
    let mut service = cluster.enable_webhooks(&["webhooks.birth=false"]).await;
    let replica = cluster.run(&[&format!("--webhook-addr={}", service.add_endpoint().await)]).await;
    let guarded = Guarded { replicas: vec![replica], service, cluster };
    guarded.cluster.all_served().await;
    let has_no_range = format!("!object.metadata.?annotations[?'{RANGE}'].hasValue()");
    let brings_values = crate::admission::manifest("probe", &Values::block(70));
    forbid(&guarded.cluster, "CREATE", &has_no_range, "create --dry-run=server -f -", &brings_values).await;

    // The second passes the claim webhook, which must not fill it either.
    for (name, manifest) in [("shop", bare("shop")), ("twin", shared(bare("twin")))] {
        assert_eq!(values_in(guarded.kubectl("create -o json -f -", &manifest).await), Values::default());
        guarded.cluster.served(name).await;
    }
}

#[tokio::test]
async fn an_exempt_namespace_that_cannot_be_patched_is_reported_once_and_keeps_no_alert_firing() {
    let cluster = Cluster::installed(DEFAULT_CONFIG).await;
    for name in ["managed-exempt", "managed-other"] {
        cluster.create(name).await;
    }
    let is_unmanaged = "!object.metadata.name.startsWith('managed')";
    forbid(
        &cluster,
        "UPDATE",
        is_unmanaged,
        "label --dry-run=server namespace managed-other a=b",
        &Value::Null,
    )
    .await;

    let replica = cluster.run(&["--exempt-namespaces=kube-system,managed-exempt"]).await;
    cluster.await_problem("managed-exempt", "WriteFailed", &["the platform says no"]).await;
    cluster.await_problem("managed-other", "WriteFailed", &["webhooks.exemptNamespaces"]).await;
    replica.await_metric("nsalloc_namespaces_waiting", 1).await;
    replica.await_metric_above("nsalloc_rollbacks_total", 3.0).await;

    cluster.kubectl("delete namespace managed-other --wait=false", "").await;
    for gauge in ["nsalloc_namespaces_waiting", "nsalloc_longest_wait_seconds", "nsalloc_problems"] {
        replica.await_metric(gauge, 0).await;
    }
    let events = cluster.events("default").await;
    assert_eq!(events.iter().filter(|(_, note)| note.contains("managed-exempt")).count(), 1, "{events:?}");
}

#[tokio::test]
async fn values_that_another_webhook_drops_are_reported_and_tried_again_on_the_same_block() {
    let (cluster, proxy, replica) = proxied(&[SHORT_WINDOW]).await;
    let _dropper = start_dropper(&cluster).await;
    for (name, dropped, offset) in [("all", "openshift.io", 5), ("range", "uid-range", 6)] {
        cluster.create_from(json!({"name": name, "labels": {"drop": dropped}})).await;
        cluster.await_problem(name, "WriteFailed", &[RANGE, "another mutating webhook"]).await;
        eventually("four tries", async || {
            (proxy.patches_of(name) >= 4).then_some(()).ok_or(proxy.patches_of(name))
        })
        .await;
        crate::assert_backs_off(&cluster, &proxy, name).await;
        replica.await_metric("nsalloc_namespaces_waiting", 1).await;
        assert!(!replica.log().contains(&format!("annotated namespace={name:?}")));

        cluster.patch(name, json!({"labels": {"drop": null}})).await;
        assert_eq!(cluster.served(name).await, Values::block(offset));
        replica.await_metric("nsalloc_problems", 0).await;
    }
    assert_says(&replica.log(), &["annotated namespace=\"all\""]);

    cluster.patch("all", json!({"labels": {"drop": "nsalloc.dev"}})).await;
    let reassigned = cluster.kubeconfig().nsalloc(&["reassign", "all", "--share-with=range", "--yes"]).await;
    assert_eq!(reassigned.code, Some(2), "{reassigned:?}");
    assert_says(&reassigned.stderr, &["nsalloc.dev/shared", "another mutating webhook"]);
}

#[tokio::test]
async fn a_barrier_that_another_webhook_drops_proves_nothing() {
    let guarded = Guarded::start(1).await;
    let cluster = &guarded.cluster;
    let _dropper = start_dropper(cluster).await;
    let values = cluster.allocate("shop").await;
    cluster.delete("shop").await;
    cluster.patch(HOME, json!({"labels": {"drop": "nsalloc.dev"}})).await;
    let restore = guarded.kubectl("create -f -", &crate::admission::manifest("shop", &values)).await;
    crate::admission::assert_refused(&restore, &["nsalloc.dev/watch-probe", "another mutating webhook"]);
}
