//! `docs/tasks/end-a-conflict.md`

use testbed::{Cluster, DEFAULT_CONFIG, Page, Values};

use super::{assert_owns, await_mark, bind_volume, write_files};

#[tokio::test]
async fn its_commands_part_two_namespaces_and_their_files() {
    let cluster = &Cluster::installed(DEFAULT_CONFIG).await;
    let replica = cluster.run(&[]).await;
    cluster.all_served().await;
    let (share, variables) = (cluster.kubeconfig().folder().join("share"), [("SHARE", "share")]);
    for name in ["shop", "shop-copy"] {
        cluster.create_with(name, &Values::block(5)).await;
        write_files(&share.join(name), &Values::block(5));
        bind_volume(cluster, name).await;
    }
    replica.await_metric("nsalloc_conflicts", 2).await;

    let mut page = Page::read("docs/tasks/end-a-conflict.md", cluster.kubeconfig().shell(&variables));
    page.run_until("Give one side a new block").await;
    replica.await_metric("nsalloc_conflicts", 0).await;
    cluster.kubectl("annotate namespace shop-copy nsalloc.dev/shared-", "").await;
    page.run_until("Re-own its files").await;
    replica.await_metric("nsalloc_conflicts", 1).await;
    page.run_to_end().await;
    replica.await_metric("nsalloc_conflicts", 0).await;
    await_mark(cluster, "shop-copy", &Values::block(6).range).await;
    assert_owns(&share.join("shop"), &Values::block(5));
    assert_owns(&share.join("shop-copy"), &Values::block(6));
}
