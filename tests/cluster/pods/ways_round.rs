//! Ways by which a tenant could get round `isolate`.

use serde_json::{Value, json};
use testbed::{DEFAULT_CONFIG, USERS, eventually_eq};

use super::{MODE, pod, with_container_field, with_volume};
use crate::admission::{Guarded, assert_refused, assert_says, bare, kubectl, with_label};

async fn isolated_shop(chart_values: &[&str]) -> Guarded {
    let config = format!("{DEFAULT_CONFIG}pods: {{strictGroups: false}}");
    let guarded = Guarded::with(&config, chart_values, &[], 1).await;
    guarded.open_shop("isolate").await;
    guarded
}

#[tokio::test]
async fn a_label_that_is_no_mode_is_refused_and_admits_no_pods() {
    let mut guarded = isolated_shop(&[]).await;
    let (tenant, none) = (guarded.editor(USERS[0], &[]).await, &Value::Null);
    let label = |name: &str, mode: &str| format!("label --overwrite namespace {name} {MODE}={mode}");
    let names_the_modes = "which is not a mode; set it to one of off, warn, fill, enforce, isolate";
    guarded.cluster.create("blog").await;
    for typo in ["Isolate", ""] {
        assert_refused(&guarded.kubectl(&label("blog", typo), none).await, &[names_the_modes]);
        assert_refused(&kubectl(&tenant, &label("shop", typo), none).await, &[names_the_modes]);
        assert_refused(
            &guarded.kubectl("create -f -", &with_label(bare("new"), MODE, typo)).await,
            &[names_the_modes],
        );
    }

    guarded.stop_replicas().await;
    assert_refused(&kubectl(&tenant, &label("shop", "ISOLATE"), none).await, &["update.nsalloc.dev"]);
    guarded.kubectl(&label("shop", "ISOLATE"), none).await.success();
    let _replica = guarded.service.run(&guarded.cluster, &[]).await;
    for spec in [json!({}), with_volume("hostPath", &json!({"path": "/"}))] {
        assert_refused(&guarded.try_pod(&pod("app", &spec)).await, &["\"ISOLATE\"", names_the_modes]);
    }
    assert_says(&guarded.cluster.kubeconfig().nsalloc(&["audit"]).await.stdout, &["malformed shop"]);
    assert_says(
        &guarded.cluster.kubeconfig().nsalloc(&["doctor"]).await.stdout,
        &["labels: shop: ", "is not a mode"],
    );
    kubectl(&tenant, "label namespace shop team=a", none).await.success();
    assert_refused(&kubectl(&tenant, &label("shop", "enforce"), none).await, &["needs the verb assign"]);
    kubectl(&tenant, &label("shop", "isolate"), none).await.success();
    eventually_eq("pods", Some(0), async || guarded.try_pod(&pod("app", &json!({}))).await.code).await;
}

#[tokio::test]
async fn a_pod_that_is_too_large_or_odd_to_judge_is_not_left_to_the_failure_policy() {
    let mut guarded = isolated_shop(&["pods.failurePolicy=Ignore"]).await;
    let as_root = |field: &str, value: Value| {
        let mut pod = pod("app", &with_container_field(field, &value));
        pod["spec"]["securityContext"] = json!({"runAsUser": 0});
        pod
    };
    let variables =
        |text: String| (0..4).map(|index| json!({"name": format!("V{index}"), "value": text})).collect();
    let pods = [
        (
            as_root("securityContext", json!({"capabilities": {"drop": vec!["KILL"; 20_001]}})),
            "20000 volumes",
        ),
        (as_root("env", variables(",".repeat(100_001))), "length limit exceeded"),
        // The API server writes each of these as six bytes.
        (as_root("env", variables("<".repeat(360_000))), "length limit exceeded"),
    ];
    // As it is, since kubectl would write the six bytes too, and be refused for its size.
    let create = "create --raw /api/v1/namespaces/shop/pods?dryRun=All -f -";
    let mut open = Vec::new();
    for (pod, cause) in &pods {
        let answer = guarded.kubectl(create, pod).await;
        if !answer.stderr.contains("could not judge") || !answer.stderr.contains(cause) {
            open.push((cause, answer.code, answer.stderr));
        }
    }
    assert_eq!(open, []);

    // An outage is still the policy's to decide.
    guarded.stop_replicas().await;
    for (pod, _) in &pods {
        guarded.kubectl(create, pod).await.success();
    }
}
