//! A mount does not outlive its claim. No kubelet runs here, so a pod that is deleted with a grace period stays.

use axum::http::Request;
use serde_json::{Value, json};
use testbed::{Finished, eventually, eventually_eq};

use super::{MODE, shop::*, spec_in};
use crate::admission::assert_refused;

const NO_FINALIZERS: &str = r#"--type=merge -p {"metadata":{"finalizers":null}}"#;
const FORCE: &str = "--force --grace-period=0 --wait=false";
const STATIC_DISK: &[&str] = &["static-disks.nsalloc.dev", "static disk"];

/// On a node, with the claim of the same name.
fn running(name: &str, grace_period: u32) -> Value {
    let mut pod = using(name);
    pod["metadata"]["name"] = name.into();
    (pod["spec"]["nodeName"], pod["spec"]["terminationGracePeriodSeconds"]) =
        ("one".into(), grace_period.into());
    pod
}

fn set_phase(pod: &str, phase: &str) -> String {
    format!("patch pod {pod} --subresource=status --type=merge -p {}", json!({"status": {"phase": phase}}))
}

impl Shop {
    async fn evict(&self, pod: &str, grace_period: u32) -> Finished {
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod},
            "deleteOptions": {"gracePeriodSeconds": grace_period},
        });
        self.run(&format!("create --raw /api/v1/namespaces/shop/pods/{pod}/eviction -f -"), &eviction).await
    }

    /// Waits until the policies go by the label, and every replica knows that the pod has a static disk.
    async fn guard(&self, mode: &str, pod: &str) {
        self.guarded.cluster.patch("shop", json!({"labels": {MODE: mode}})).await;
        let is_refused =
            async || self.run(&format!("delete pod {pod} {FORCE} --dry-run=server"), NONE).await.code;
        eventually_eq("the mode", Some(1), is_refused).await;
    }

    async fn assert_pod_stays(&self, pod: &str) {
        let collection =
            format!("delete --raw /api/v1/namespaces/shop/pods?fieldSelector=metadata.name={pod}");
        for line in [
            format!("delete pod {pod} {FORCE}"),
            format!("{collection}&gracePeriodSeconds=0"),
            set_phase(pod, "Failed"),
            set_phase(pod, "Succeeded"),
        ] {
            assert_refused(&self.run(&line, NONE).await, STATIC_DISK);
        }
        assert_refused(&self.evict(pod, 0).await, &["nsalloc-evictions", "ask for 1 or more"]);
        self.run(&format!("get pod {pod}"), NONE).await.success();
    }
}

#[tokio::test]
async fn a_tenant_cannot_free_a_static_disk_under_its_running_pod() {
    let shop = Shop::open().await;
    // It is from before the label, and so keeps its grace period.
    shop.bind("old", "disks").await;
    shop.create(&running("old", 0)).await.success();
    for mode in ["isolate", "contain"] {
        shop.bind(mode, "disks").await;
        shop.guard(mode, "old").await;
        shop.create(&running(mode, 600)).await.success();
        shop.assert_pod_stays(mode).await;
        shop.run(&format!("delete pod {mode} --wait=false"), NONE).await.success();
        shop.assert_pod_stays(mode).await;

        shop.run(&format!("delete pvc {mode} --wait=false"), NONE).await.success();
        let mut stripped: Value =
            serde_json::from_str(&shop.run(&format!("get pvc {mode} -o json"), NONE).await.success())
                .unwrap();
        stripped["metadata"]["finalizers"] = json!([]);
        for line in [
            format!("patch pvc {mode} {NO_FINALIZERS}"),
            format!("patch pvc {mode} --subresource=status {NO_FINALIZERS}"),
            "replace -f -".into(),
        ] {
            assert_refused(&shop.run(&line, &stripped).await, &["nsalloc-claims", "keeps the finalizer"]);
        }
        shop.await_field(&format!("pv {mode}"), "status.phase", "Bound").await;
    }
    for line in
        ["delete pod old", "delete --raw /api/v1/namespaces/shop/pods?fieldSelector=metadata.name=old"]
    {
        assert_refused(&shop.run(line, NONE).await, STATIC_DISK);
    }
    assert_eq!(spec_in(shop.create(&running("later", 0)).await)["terminationGracePeriodSeconds"], 1);
    assert_refused(&shop.run(&set_phase("later", "Failed"), NONE).await, STATIC_DISK);

    // Without its owner, Kubernetes would let an ephemeral volume's claim go under the pod.
    shop.offer("scratch", "disks", Some("job-data")).await;
    let mut job = with_ephemeral("job", &claim("", "disks"));
    job["spec"]["nodeName"] = "one".into();
    shop.create(&job).await.success();
    shop.await_field("pv scratch", "metadata.annotations.nsalloc\\.dev/namespace", "shop").await;
    shop.assert_pod_stays("job").await;
    let disown = r#"patch pvc job-data --type=merge -p {"metadata":{"ownerReferences":null}}"#;
    assert_refused(&shop.run(disown, NONE).await, &["keep its ownerReferences"]);
    let disguise = r#"patch pvc job-data --type=json -p [{"op":"replace","path":"/metadata/ownerReferences/0/kind","value":"Other"}]"#;
    shop.run(disguise, NONE).await.success();
    assert_refused(&shop.run(disown, NONE).await, &["keep its ownerReferences"]);
    let collector = "--as=system:serviceaccount:kube-system:generic-garbage-collector";
    assert_refused(
        &shop.admin(&format!("-n shop {disown} {collector}"), NONE).await,
        &["keep its ownerReferences"],
    );
    shop.admin(&format!("-n shop {disown}"), NONE).await.success();
}

#[tokio::test]
async fn a_claim_without_its_finalizer_is_not_deleted_until_it_has_that_back() {
    let mut shop = Shop::open().await;
    shop.bind("data", "disks").await;
    shop.create(&running("data", 30)).await.success();
    shop.guard("isolate", "data").await;
    // The tenant wins the race every time now.
    shop.guarded.cluster.run_controllers("namespace");
    let mut plain = naming_volume(claim("data", "disks"), "data");
    plain["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
    shop.run("replace -f -", &plain).await.success();
    let collector = "--as=system:serviceaccount:kube-system:generic-garbage-collector";
    for refused in [
        shop.run("delete pvc data", NONE).await,
        shop.run("delete --raw /api/v1/namespaces/shop/persistentvolumeclaims", NONE).await,
        shop.admin(&format!("-n shop delete pvc data {collector}"), NONE).await,
    ] {
        assert_refused(&refused, &["lacks the finalizer", "try again"]);
    }
    shop.admin("-n shop delete pvc data --dry-run=server", NONE).await.success();

    shop.guarded.cluster.run_controllers(CONTROLLERS);
    shop.await_field("-n shop pvc data", "metadata.finalizers[0]", "kubernetes.io/pvc-protection").await;
    shop.run("delete pvc data --wait=false", NONE).await.success();
}

#[tokio::test]
async fn other_pods_and_other_callers_can_force_as_ever_also_while_nsalloc_is_down() {
    let mut shop = Shop::open().await;
    for (name, class) in [("static", "disks"), ("made", "made"), ("off", "disks")] {
        shop.bind(name, class).await;
        shop.create(&running(name, 30)).await.success();
    }
    shop.run("delete pvc off --wait=false", NONE).await.success();
    shop.run(&format!("patch pvc off {NO_FINALIZERS}"), NONE).await.success();
    shop.evict("off", 0).await.success();

    shop.guard("contain", "static").await;
    shop.run(&format!("delete pod made {FORCE}"), NONE).await.success();
    shop.create(&running("pending", 30)).await.success();
    shop.run(&format!("delete pod pending {FORCE}"), NONE).await.success();
    let mut without_claim = running("plain", 0);
    without_claim["spec"]["volumes"].take();
    assert_eq!(spec_in(shop.create(&without_claim).await)["terminationGracePeriodSeconds"], 0);
    shop.create(&running("second", 30)).await.success();

    shop.guarded.stop_replicas().await;
    shop.run(&format!("delete pod plain {FORCE}"), NONE).await.success();
    shop.evict("static", 1).await.success();
    for (user, group) in [
        ("system:node:one", "system:nodes"),
        ("system:serviceaccount:kube-system:pod-garbage-collector", "system:serviceaccounts"),
        ("admin", "system:masters"),
    ] {
        let delete =
            format!("-n shop delete pod static {FORCE} --dry-run=server --as={user} --as-group={group}");
        shop.admin(&delete, NONE).await.success();
        // kubectl would read the status first, which the first two may not.
        let request = Request::patch("/api/v1/namespaces/shop/pods/static/status?dryRun=All")
            .header("content-type", "application/merge-patch+json")
            .header("impersonate-user", user)
            .header("impersonate-group", group)
            .body(json!({"status": {"phase": "Failed"}}).to_string().into_bytes());
        shop.guarded.cluster.client().request_text(request.unwrap()).await.unwrap();
    }

    // Promise 6. The kubelet ends each pod once it has stopped.
    shop.admin("delete namespace shop --wait=false", NONE).await.success();
    let kubelet = "--as=system:node:one --as-group=system:nodes";
    for pod in ["static", "second"] {
        shop.admin(&format!("-n shop delete pod {pod} {FORCE} {kubelet}"), NONE).await.success();
    }
    eventually("the namespace to go", async || {
        let left = shop.guarded.cluster.namespaces().get_opt("shop").await.unwrap();
        left.map_or(Ok(()), Err)
    })
    .await;
}
