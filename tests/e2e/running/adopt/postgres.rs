//! A real PostgreSQL keeps its rows.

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
    assert!(!shop.kubectl("get statefulset/db -o yaml").await.contains("nsalloc"));
    shop.remove().await;
}

#[tokio::test]
async fn it_keeps_its_rows_in_every_mode_and_wherever_its_data_is() {
    let node = &Node::shared().await;
    tokio::join!(through_every_mode(node), with_its_data_at_the_top(node));
}
