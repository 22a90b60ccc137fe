//! `docs/tasks/backup.md`

use std::fs;

use serde_json::json;
use testbed::{Cluster, DEFAULT_CONFIG, Page, Values};

use super::{assert_owns, bind_volume, write_files};

const TENANTS: u32 = 30;

#[tokio::test]
async fn its_commands_bring_back_a_tenant_a_copy_and_a_whole_cluster() {
    let cluster = &Cluster::installed(DEFAULT_CONFIG).await;
    let mut service = cluster.enable_webhooks(&[]).await;
    let _replica = service.run(cluster, &[]).await;
    cluster.all_served().await;
    let (home, variables) = (cluster.kubeconfig().folder(), [("SHARE", "share")]);
    let share = home.join("share");
    let mut page = Page::read("docs/tasks/backup.md", cluster.kubeconfig().shell(&variables));
    let shop = cluster.allocate("shop").await;
    write_files(&share.join("shop"), &shop);
    bind_volume(cluster, "shop").await;

    page.run_until("Restore a tenant").await;
    cluster.delete("shop").await;
    fs::remove_dir_all(share.join("shop")).unwrap();
    page.run_until("If the namespace was not backed up").await;
    assert_eq!(cluster.values("shop").await, shop);
    assert_owns(&share.join("shop"), &shop);

    cluster.delete("shop").await;
    // As the volume controller would. One that stayed bound would be marked with the new namespace's range.
    cluster
        .kubectl(
            r#"patch pv shop-data --subresource=status --type=merge -p {"status":{"phase":"Released"}}"#,
            "",
        )
        .await;
    page.run_until("Restore a whole cluster").await;
    assert_eq!(cluster.values("shop").await, shop);
    assert_eq!(cluster.values("shop-copy").await, Values::block(7));
    assert_owns(&share.join("shop-copy"), &Values::block(7));

    cluster.create_many("living", TENANTS as usize).await;
    let mut items = Vec::new();
    for offset in 0..TENANTS {
        let (name, values) = (format!("restored-{offset}"), Values::block(offset));
        write_files(&share.join("restored").join(&name), &values);
        let metadata = json!({
            "name": name, "resourceVersion": "7", "labels": {"nsalloc.dev/pods": "isolate"},
            "annotations": values.annotations(),
        });
        items.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    }
    fs::write(
        home.join("tenants.yaml"),
        json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
    )
    .unwrap();
    page.run_to_end().await;
    for name in (0..TENANTS).map(|offset| format!("restored-{offset}")) {
        assert_owns(&share.join("restored").join(&name), &cluster.values(&name).await);
    }
    cluster.kubeconfig().nsalloc(&["audit"]).await.success();
}
