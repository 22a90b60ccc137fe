//! `docs/tasks/backup.md`. Its restores under other IDs need a node, and are with the tests of `adopt`.

use std::fs;

use testbed::{Cluster, DEFAULT_CONFIG, Page};

use super::{assert_owns, bind_volume, write_files};

#[tokio::test]
async fn its_commands_bring_back_a_tenant() {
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
    page.run_until("Restore a copy under another name").await;
    assert_eq!(cluster.values("shop").await, shop);
}
