//! A real PostgreSQL keeps its rows.

use testbed::Page;

use super::*;
use crate::{node::DISKS, running::postgres::stateful_set};

impl<'a> Tenant<'a> {
    async fn with_postgres(node: &'a Node, name: &str, prepare: impl FnOnce(&mut Value, &Path)) -> Self {
        let (tenant, mut set) = (Self::empty(node, name).await, stateful_set());
        set["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = DISKS.into();
        prepare(&mut set["spec"]["template"]["spec"], &tenant.folder);
        node.offer_volume(name, "data-db-0", Source::Disk, &tenant.folder).await;
        tenant.create(&set).await;
        node.sql(name, "create table rows as select 'kept' as text").await;
        tenant
    }

    async fn assert_has_its_rows(&self, label: &str, uid: u32) {
        assert_eq!(self.node.sql(&self.name, "select * from rows").await, "kept\n");
        assert_eq!(self.kubectl("exec db-0 -- id -u").await, format!("{uid}\n"));
        assert_eq!(self.label().await, label);
        let has_the_nodes_ids =
            self.kubectl("exec db-0 -- cat /proc/self/uid_map").await.contains("4294967295");
        assert_eq!(has_the_nodes_ids, label != "contain");
    }

    /// Restores the volume of `original` as a backup tool does: with its owners, and into a top folder of its own.
    async fn restore_copy(&self, original: &Self) {
        let copied =
            Command::new("cp").arg("-a").arg(original.folder.join("pg")).arg(&self.folder).status().await;
        assert!(copied.unwrap().success());
        self.node.claim_volume(&self.name, "data-db-0", Source::Disk, &self.folder).await;
        self.kubectl("wait pvc/data-db-0 --for=jsonpath={.status.phase}=Bound").await;
    }

    async fn pod_uid(&self) -> String {
        self.kubectl("get pod/db-0 -o jsonpath={.metadata.uid}").await
    }
}

async fn through_every_mode(node: &Node) {
    let shop = Tenant::with_postgres(node, "every-mode", |pod, _| {
        pod["securityContext"]["fsGroupChangePolicy"] = "OnRootMismatch".into();
    })
    .await;
    let (own, top) = (node.own_uid(&shop.name).await, state_of(&shop.folder));
    for (flags, label, uid) in [
        (&[][..], "isolate", own),
        (&["--undo"], "", 999),
        (&["--mode=contain"], "contain", 999),
        (&[], "isolate", own),
        (&["--mode=contain"], "contain", 999),
    ] {
        let moved = shop.adopt(flags).await;
        assert_eq!(moved.code, Some(0), "{moved:?}");
        shop.assert_has_its_rows(label, uid).await;
        assert_eq!(state_of(&shop.folder) == top, label != "isolate");

        let pod = shop.pod_uid().await;
        assert_says(&shop.adopt(flags).await.success(), &["nothing to do"]);
        assert_eq!(shop.pod_uid().await, pod);
    }
    shop.remove().await;
}

async fn with_its_data_at_the_top(node: &Node) {
    let shop = Tenant::with_postgres(node, "at-the-top", |pod, folder| {
        pod["securityContext"]["fsGroup"] = Value::Null;
        pod["containers"][0]["env"][0]["value"] = "/data".into();
        chown(folder, Some(999), Some(999)).unwrap();
    })
    .await;
    let own = node.own_uid(&shop.name).await;
    shop.adopt(&[]).await.success();
    shop.assert_has_its_rows("isolate", own).await;
    shop.kubectl("scale statefulset/db --replicas=0").await;
    shop.await_no_pods().await;
    shop.kubectl("scale statefulset/db --replicas=1").await;
    shop.assert_has_its_rows("isolate", own).await;

    // As for a tenant that release 0.1.0 has moved.
    node.kubectl(&format!("delete -n {} configmap/nsalloc-move-at-the-top", testbed::HOME), "").await;
    let unknown = shop.adopt(&["--undo"]).await;
    assert_eq!(unknown.code, Some(1));
    assert_says(&unknown.stdout, &["pass --owner data-db-0=999:999"]);
    shop.adopt(&["--undo", "--owner=data-db-0=999:999"]).await.success();
    shop.assert_has_its_rows("off", 999).await;
    // With no record, the annotation may be an administrator's.
    assert!(shop.kubectl("get pv/at-the-top-data-db-0 -o yaml").await.contains("fs-group"));
    assert!(!shop.kubectl("get statefulset/db -o yaml").await.contains("nsalloc"));
    shop.remove().await;
}

/// By the commands of `docs/tasks/backup.md`.
async fn restored_under_other_ids(node: &Node) {
    let shop = Tenant::with_postgres(node, "shop", |_, _| {}).await;
    shop.adopt(&[]).await.success();
    shop.kubectl("scale statefulset/db --replicas=0").await;
    shop.await_no_pods().await;
    let original = trees::list(&shop.folder);
    let mut page = Page::read("docs/tasks/backup.md", node.kubeconfig().shell(&[]));
    page.skip_until("Restore a copy under another name");

    let copy = Tenant::empty(node, "shop-copy").await;
    copy.restore_copy(&shop).await;
    let refused = copy.adopt(&[]).await;
    assert_eq!(refused.code, Some(1), "{refused:?}");
    assert_says(&refused.stdout, &["pass --from shop"]);
    page.run_until("Restore a whole cluster").await;

    // From another cluster, in which it had the block of `shop`.
    let labels = json!({"nsalloc.dev/pods": "isolate"});
    let metadata =
        json!({"name": "abroad", "labels": labels, "annotations": node.values("shop").await.annotations()});
    let backup = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    fs::write(node.kubeconfig().folder().join("tenants.yaml"), backup.to_string()).unwrap();
    page.run_until("Give them their files").await;
    let abroad = Tenant { node, name: "abroad".into(), folder: folder("abroad") };
    abroad.restore_copy(&shop).await;
    page.run_to_end().await;

    for tenant in [copy, abroad] {
        tenant.create(&stateful_set()).await;
        tenant.assert_has_its_rows("isolate", node.own_uid(&tenant.name).await).await;
        tenant.remove().await;
    }
    trees::assert_has(&shop.folder, &original);
    shop.kubectl("scale statefulset/db --replicas=1").await;
    shop.assert_has_its_rows("isolate", node.own_uid("shop").await).await;
    shop.remove().await;
}

#[tokio::test]
async fn it_keeps_its_rows_in_every_mode_and_wherever_its_data_is() {
    let node = &Node::shared().await;
    tokio::join!(through_every_mode(node), with_its_data_at_the_top(node), restored_under_other_ids(node));
}
