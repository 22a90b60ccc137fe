//! A used volume is handed over and never set free, and ordinary use goes on.

use std::fs;

use serde_json::{Value, json};
use testbed::{Finished, Values, eventually};

use super::{MODE, shop::*};
use crate::{
    admission::{assert_refused, manifest, with_label},
    volumes::says,
};

const LABEL: &str = "metadata.labels.nsalloc\\.dev/guarded";

impl Shop {
    async fn patch_volume(&self, name: &str, patch: Value) -> Finished {
        self.admin(&format!("patch pv {name} --type=merge -p {patch}"), NONE).await
    }

    async fn release(&self, name: &str) {
        self.await_field(&format!("pv {name}"), LABEL, "true").await;
        self.run(&format!("delete pvc {name}"), NONE).await.success();
        self.await_field(&format!("pv {name}"), "status.phase", "Released").await;
    }

    async fn open_other(&self, name: &str, values: &Values, mode: &str) {
        self.admin("create -f -", &with_label(manifest(name, values), MODE, mode)).await.success();
    }

    /// Makes a claim that names the volume, and waits until it is bound.
    async fn take(&self, namespace: &str, name: &str, volume: &str) {
        let claim = naming_volume(claim(name, "disks"), volume);
        self.admin(&format!("-n {namespace} create -f -"), &claim).await.success();
        self.await_field(&format!("-n {namespace} pvc {name}"), "status.phase", "Bound").await;
    }

    async fn await_standing(&self, code: i32, words: &[&str]) {
        says(&self.guarded.cluster, &["tenants", "shop"], code, words).await;
    }
}

#[tokio::test]
async fn a_released_volume_is_not_set_free_and_each_way_on_works() {
    let shop = Shop::open().await;
    shop.contain().await;
    shop.open_other("blog", &Values::block(99), "contain").await;
    shop.bind("data", "disks").await;
    shop.release("data").await;
    shop.admin("-n blog create -f -", &naming_volume(claim("data", "disks"), "data")).await.success();
    let free = json!({"spec": {"claimRef": null}});
    let ways = ["nsalloc-volumes", "remove only claimRef.uid", "name the next claim", "in the same write"];
    assert_refused(&shop.patch_volume("data", free.clone()).await, &ways);
    let as_controller = "--as=system:serviceaccount:kube-system:persistent-volume-binder --dry-run=server";
    let mut recycled: Value =
        serde_json::from_str(&shop.admin("get pv data -o json", NONE).await.success()).unwrap();
    recycled["spec"]["claimRef"].take();
    shop.admin(&format!("replace -f - {as_controller}"), &recycled).await.success();

    // The tenant gets its own volume back.
    shop.patch_volume("data", json!({"spec": {"claimRef": {"uid": null}}})).await.success();
    shop.create(&claim("data", "disks")).await.success();
    shop.await_bound("data", "data").await;
    shop.await_standing(0, &["1 protected"]).await;
    shop.release("data").await;

    // Set free with its files, it goes to the neighbour that was waiting for it.
    let unlabelled =
        json!({"metadata": {"labels": {"nsalloc.dev/guarded": null}}, "spec": {"claimRef": null}});
    shop.patch_volume("data", unlabelled.clone()).await.success();
    shop.await_field("-n blog pvc data", "status.phase", "Bound").await;
    shop.await_standing(1, &["exposed to blog"]).await;
    shop.patch_volume("data", json!({"metadata": {"annotations": {"nsalloc.dev/uid-range": null}}}))
        .await
        .success();
    shop.await_standing(0, &["1 protected"]).await;

    // A disk that is wiped and offered again: by hand, and as the local static provisioner does.
    shop.bind("disk", "disks").await;
    shop.release("disk").await;
    shop.patch_volume("disk", unlabelled).await.success();
    shop.await_standing(1, &["exposed", "its files are on volume \"disk\", which is free"]).await;
    shop.patch_volume("disk", json!({"metadata": {"annotations": {"nsalloc.dev/uid-range": null}}}))
        .await
        .success();
    shop.take("blog", "by-hand", "disk").await;
    shop.admin("-n blog delete pvc by-hand", NONE).await.success();
    shop.admin("delete pv disk", NONE).await.success();
    shop.offer("disk", "disks", None).await;
    shop.take("shop", "again", "disk").await;
    says(&shop.guarded.cluster, &["tenants", "shop", "blog"], 0, &["2 protected"]).await;

    // Under neither mode, its volumes meet no refusal.
    shop.await_field("pv disk", LABEL, "true").await;
    shop.guarded.cluster.patch("shop", json!({"labels": {MODE: "off"}})).await;
    shop.await_field("pv disk", LABEL, "").await;
    shop.patch_volume("disk", free).await.success();
}

#[tokio::test]
async fn restores_populators_and_helm_go_on() {
    let shop = Shop::open().await;
    shop.contain().await;

    // A populator fills a volume by a claim in its own namespace, and then names the tenant's.
    shop.open_other("populator", &Values::block(99), "off").await;
    shop.offer("prime", "disks", None).await;
    shop.take("populator", "prime", "prime").await;
    shop.await_field("pv prime", "metadata.annotations.nsalloc\\.dev/namespace", "populator").await;
    let target: Value = serde_json::from_str(&shop.create(&claim("data", "disks")).await.success()).unwrap();
    let next = json!({"namespace": "shop", "name": "data", "uid": target["metadata"]["uid"], "resourceVersion": null});
    shop.patch_volume("prime", json!({"spec": {"claimRef": next}})).await.success();
    shop.await_bound("data", "prime").await;
    shop.admin("-n populator delete pvc prime", NONE).await.success();
    shop.await_field("pv prime", LABEL, "true").await;
    shop.await_standing(0, &["1 protected"]).await;

    let chart = tempfile::tempdir().unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}").unwrap();
    for (file, object) in [("claim", claim("rows", "disks")), ("pod", using("rows"))] {
        fs::write(chart.path().join(format!("templates/{file}.yaml")), object.to_string()).unwrap();
    }
    shop.offer("rows", "disks", Some("rows")).await;
    shop.tenant.helm(&["install", "-n=shop", "app", chart.path().to_str().unwrap()]).await.success();
    shop.await_bound("rows", "rows").await;
    shop.tenant.helm(&["uninstall", "-n=shop", "app", "--wait"]).await.success();
    shop.await_field("pv rows", "status.phase", "Released").await;

    // The label outlasts the namespace. The tenant comes back with its values, under its own name and another.
    let mut former = "shop";
    for name in ["shop", "renamed"] {
        shop.admin(&format!("delete namespace {former}"), NONE).await.success();
        shop.await_field("pv prime", "status.phase", "Released").await;
        assert_refused(
            &shop.patch_volume("prime", json!({"spec": {"claimRef": null}})).await,
            &["nsalloc-volumes"],
        );
        let namespace = with_label(manifest(name, &Values::block(98)), MODE, "contain");
        eventually("the restore", async || {
            let finished = shop.admin("create -f -", &namespace).await;
            if finished.code == Some(0) { Ok(()) } else { Err(finished) }
        })
        .await;
        let next = json!({"namespace": name, "name": "data", "uid": null, "resourceVersion": null});
        shop.patch_volume("prime", json!({"spec": {"claimRef": next}})).await.success();
        shop.take(name, "data", "prime").await;
        says(&shop.guarded.cluster, &["tenants", name], 0, &["1 protected"]).await;
        former = name;
    }
    says(&shop.guarded.cluster, &["tenants", "renamed"], 0, &["it has IDs of the files on volume \"rows\""])
        .await;
}
