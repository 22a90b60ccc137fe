//! No private claim and no copy gets files that another tenant has.

use serde_json::{Value, json};
use testbed::{Finished, eventually};

use super::{MODE, shop::*, spec_in};
use crate::{
    admission::{assert_refused, assert_warned},
    volumes::says,
};

fn clone_of(original: &str) -> Value {
    let mut clone = claim("clone", "disks");
    clone["spec"]["dataSource"] = json!({"kind": "PersistentVolumeClaim", "name": original});
    clone
}

impl Shop {
    async fn try_to_create(&self, object: &Value) -> Finished {
        self.run("create --dry-run=server -o json -f -", object).await
    }

    /// For a rule that goes by a watch.
    async fn await_refusal(&self, object: &Value, words: &str) {
        eventually("a refusal", async || {
            let finished = self.try_to_create(object).await;
            if finished.code == Some(1) && finished.stderr.contains(words) { Ok(()) } else { Err(finished) }
        })
        .await;
    }

    /// `blog` gets a volume at `path`, and a claim that binds it.
    async fn give_blog(&self, path: &str, mode: &str) {
        self.guarded.cluster.create_from(json!({"name": "blog", "labels": {MODE: mode}})).await;
        self.admin("create -f -", &volume("theirs", "disks", path, "blog/data")).await.success();
        self.admin("-n blog create -f -", &claim("data", "disks")).await.success();
        self.await_field("-n blog pvc data", "status.phase", "Bound").await;
        self.await_field("pv theirs", "metadata.annotations.nsalloc\\.dev/namespace", "blog").await;
    }
}

#[tokio::test]
async fn under_contain_the_later_of_two_volumes_is_refused_and_its_files_are_kept() {
    let shop = Shop::open().await;
    shop.contain().await;
    shop.admin("create -f -", &volume("old", "disks", "/data", "shop/former")).await.success();
    shop.admin(r#"patch pv old --type=merge -p {"spec":{"claimRef":{"uid":"gone"}}}"#, NONE).await.success();
    shop.await_field("pv old", "status.phase", "Released").await;
    shop.give_blog("/data", "contain").await;
    let mut later = volume("later", "made", "/data", "shop/data");
    later["spec"]["persistentVolumeReclaimPolicy"] = "Delete".into();
    shop.admin("create -f -", &later).await.success();
    let cause = "whose files another namespace can mount";
    assert_refused(&shop.create(&naming_volume(claim("data", "made"), "later")).await, &[cause]);
    shop.create(&claim("data", "made")).await.success();
    shop.guarded.cluster.await_event("shop", "BindingRefused", &[cause]).await;
    shop.guarded.cluster.await_event("default", "VolumeRetained", &["volume \"later\" has files of"]).await;
    shop.await_field("pv later", "spec.persistentVolumeReclaimPolicy", "Retain").await;
    assert_eq!(shop.binding_of("data").await, "Pending:");

    // An older volume that is handed over comes later all the same.
    shop.create(&claim("former", "disks")).await.success();
    shop.admin(r#"patch pv old --type=merge -p {"spec":{"claimRef":{"uid":null}}}"#, NONE).await.success();
    shop.guarded.cluster.await_event("shop", "BindingRefused", &["\"old\"", cause]).await;
    shop.admin("-n blog create -f -", &using("data")).await.success();

    // A claim that names its volume from the start is bound by its phase, which its tenant can write.
    shop.offer("early", "disks", Some("nobody")).await;
    shop.create(&naming_volume(claim("named", "disks"), "early")).await.success();
    shop.admin("delete pv early", NONE).await.success();
    shop.admin("create -f -", &volume("early", "disks", "/data/sub", "shop/named")).await.success();
    let forge = r#"patch pvc named --subresource=status --type=merge -p {"status":{"phase":"Bound"}}"#;
    assert_refused(&shop.run(forge, NONE).await, &[cause]);
    assert_refused(&shop.create(&using("named")).await, &[cause]);

    let mut by_name = class("made", "rancher.io/local-path");
    by_name["parameters"] = json!({"pathPattern": "{{ .PVC.Name }}"});
    shop.admin("replace --force -f -", &by_name).await.success();
    shop.await_refusal(&claim("new", "made"), "parameter pathPattern can give two tenants the same folder")
        .await;

    let both = json!({"apiVersion": "v1", "kind": "List", "items": [
        volume("static", "disks", "/static", "shop/static"), naming_volume(claim("static", "disks"), "static"),
    ]});
    let dry_run = shop.admin("-n shop apply --server-side --dry-run=server -f -", &both).await;
    assert_warned(&dry_run, &["\"static\", which does not exist"]);
}

fn definition(group: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

#[tokio::test]
async fn a_claim_with_anothers_files_gets_no_copy_and_no_fs_group_and_its_tenant_is_shared() {
    let shop = Shop::open().await;
    let (one, group) = ("snapshot.storage.k8s.io", "groupsnapshot.storage.k8s.io");
    for (group, kind) in [(one, "VolumeSnapshot"), (group, "VolumeGroupSnapshot")] {
        shop.admin("create -f -", &definition(group, kind)).await.success();
    }
    shop.admin("wait crd --all --for=condition=Established", NONE).await.success();
    let snapshot = |group: &str, kind: &str, source: Value| json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": "copy"}, "spec": {"source": source}});
    let snapshot_of =
        |claim: &str| snapshot(one, "VolumeSnapshot", json!({"persistentVolumeClaimName": claim}));
    let of_all = snapshot(group, "VolumeGroupSnapshot", json!({"selector": {}}));
    for (name, class) in [("share", "disks"), ("own", "disks"), ("other-class", "nfs")] {
        shop.bind(name, class).await;
    }
    shop.give_blog("/share", "isolate").await;
    for copy in [clone_of("share"), snapshot_of("share"), of_all.clone()] {
        shop.try_to_create(&copy).await.success();
    }

    shop.guarded.cluster.patch("shop", json!({"labels": {MODE: "isolate"}})).await;
    for copy in [clone_of("share"), snapshot_of("share"), of_all] {
        shop.await_refusal(&copy, "claim \"share\" has files of another tenant").await;
    }
    let mut restore = claim("restore", "disks");
    restore["spec"]["dataSource"] = json!({"apiGroup": one, "kind": "VolumeSnapshot", "name": "share"});
    for copy in [clone_of("own"), clone_of("other-class"), snapshot_of("own"), restore] {
        shop.try_to_create(&copy).await.success();
    }
    let mut with_secret = using("share");
    let secret = json!({"name": "key", "secret": {"secretName": "key", "defaultMode": 0o400}});
    with_secret["spec"]["volumes"].as_array_mut().unwrap().push(secret);
    let spec = spec_in(shop.try_to_create(&with_secret).await);
    assert_eq!(
        (&spec["securityContext"]["fsGroup"], &spec["volumes"][1]["secret"]["defaultMode"]),
        (NONE, &json!(0o440))
    );

    let cluster = &shop.guarded.cluster;
    says(
        cluster,
        &["tenants", "shop"],
        0,
        &["shared", "with blog on volume \"share\"", "0 protected, 1 shared"],
    )
    .await;
    says(cluster, &["tenants", "--strict"], 0, &[]).await;
    shop.create(&with_secret).await.success();
    says(cluster, &["tenants", "--strict"], 1, &["2 shared, 0 unprotected"]).await;
    shop.admin("annotate pv share theirs pv.beta.kubernetes.io/gid=5000", NONE).await.success();
    says(cluster, &["tenants", "--strict"], 0, &["2 protected", "is a common folder with blog"]).await;

    shop.contain().await;
    assert_refused(
        &shop.try_to_create(&clone_of("other-class")).await,
        &["is a clone of claim \"other-class\""],
    );
    shop.try_to_create(&clone_of("own")).await.success();
}
