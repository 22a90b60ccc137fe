//! What protects a tenant on NFS.

use std::path::PathBuf;

use testbed::{Page, Values, eventually};

use super::{deployment_on_guest, in_guest, on_guest, shell};
use crate::{node::Node, pods::Source, running::adopt::adopt};

pub(super) async fn export(name: &str, option: &str) -> PathBuf {
    in_guest(&format!(
        "mkdir -m 755 /srv/{name}; exportfs -o rw,no_subtree_check,{option} $SERVER:/srv/{name}"
    ))
    .await;
    format!("/srv/{name}").into()
}

/// Two tenants mount a whole export, in which a provisioner has made the folder `own` for the first.
async fn a_folder_is_open_until_chown_closes_it(name: &str, option: &str) {
    let (node, share) = (&Node::shared().await, export(name, option).await);
    in_guest(&format!("mkdir -m 777 /srv/{name}/own")).await;
    let [owner, other] = ["owner", "other"].map(|role| format!("{name}-{role}"));
    for tenant in [&owner, &other] {
        node.open_tenant(tenant).await;
        node.claim_volume(tenant, "share", Source::Nfs, &share).await;
        node.start_on_guest(tenant, "share").await;
    }
    let own = node.own_uid(&owner).await;
    let write = "cd /data/own; rm -f *; echo secret | tee plain one two >/dev/null; chmod 600 one two; stat -c '%u %g' plain";
    let read = "cat /data/own/plain";
    let attempts = format!(
        "{read}; rm /data/own/one && echo deleted; echo forged >/data/own/new && mv -f /data/own/new /data/own/two && echo replaced"
    );
    assert_eq!(node.exec(&owner, "share", write).await, format!("{own} {own}\n"));
    assert_eq!(node.exec(&other, "share", &attempts).await, "secret\ndeleted\nreplaced\n");

    node.exec(&owner, "share", write).await;
    let found = in_guest(&format!("nsalloc scan /srv/{name} || echo status $?")).await;
    assert!(
        found.contains(&format!("writable /srv/{name}/own: mode 0777")) && found.contains("status 1"),
        "{found}"
    );
    in_guest(&format!("nsalloc chown --yes {owner} /srv/{name}/own && nsalloc scan /srv/{name}")).await;
    eventually("the node to forget the folder's old mode", async || {
        let output = node.exec(&other, "share", read).await;
        if output.contains("Permission denied") { Ok(()) } else { Err(output) }
    })
    .await;
    let denied = node.exec(&other, "share", &attempts).await;
    assert!(
        denied.lines().count() == 3 && denied.lines().all(|line| line.contains("Permission denied")),
        "{denied}"
    );
    assert_eq!(node.exec(&owner, "share", "cd /data/own; cat plain one two").await, "secret\n".repeat(3));
    for tenant in [&owner, &other] {
        node.kubectl(&format!("delete -n {tenant} pod/share"), "").await;
    }
}

#[tokio::test]
#[ignore = "needs the guest: `make e2e-vm`"]
async fn a_closed_folder_keeps_others_out_where_root_is_squashed() {
    a_folder_is_open_until_chown_closes_it("squashed", "root_squash").await;
}

#[tokio::test]
#[ignore = "needs the guest: `make e2e-vm`"]
async fn a_closed_folder_keeps_others_out_where_root_is_not_squashed() {
    a_folder_is_open_until_chown_closes_it("unsquashed", "no_root_squash").await;
}

#[tokio::test]
#[ignore = "needs the guest: `make e2e-vm`"]
async fn a_pod_under_contain_cannot_mount_it() {
    let (node, share) = (&Node::shared().await, export("unmapped", "no_root_squash").await);
    node.create("unmapped").await;
    node.set_mode("unmapped", "contain").await;
    node.claim_volume("unmapped", "share", Source::NfsAsDisk, &share).await;
    node.kubectl("create -n unmapped -f -", &on_guest("share", "true").to_string()).await;
    eventually("the mount to fail", async || {
        let events = node.kubectl("get -n unmapped events", "").await;
        if events.contains("MOUNT_ATTR_IDMAP") { Ok(()) } else { Err(events) }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the guest: `make e2e-vm`"]
async fn the_commands_of_the_page_on_shared_storage_work() {
    let node = &Node::shared().await;
    export("share", "no_root_squash").await;
    in_guest("mkdir /mnt/share; mount -t nfs $SERVER:/srv/share /mnt/share").await;
    node.create_with("shop", &Values::block(500)).await;
    for tenant in ["blog", "ann", "shop-staging"] {
        node.create(tenant).await;
    }
    for tenant in ["shop", "blog", "ann"] {
        node.set_mode(tenant, "isolate").await;
    }
    in_guest("mkdir -m 777 /srv/share/common; echo before >/srv/share/common/old; chown 999:999 /srv/share/common/old").await;
    Page::read("docs/tasks/shared-storage.md", shell).run_to_end().await;

    assert_eq!(node.run("shop", &on_guest("data", "echo kept >/data/file; cat /data/file")).await, "kept\n");
    assert_eq!(
        in_guest("stat -c '%a %u' /srv/share/shop /srv/share/shop/file").await,
        "770 1005000000\n644 1005000000\n"
    );

    // The pods ask for no group, and have the usual umask.
    for (tenant, commands, output) in [
        ("shop", "mkdir /data/sub; echo shop | tee -a /data/old >/data/sub/a", ""),
        ("blog", "echo blog | tee -a /data/old /data/sub/a >/data/sub/b", ""),
        (
            "shop",
            "echo shop >>/data/sub/b; cd /data; cat old sub/a sub/b | xargs",
            "before shop blog shop blog blog shop\n",
        ),
    ] {
        assert_eq!(node.run(tenant, &on_guest("common", commands)).await, output);
    }
    let standings = node.kubeconfig().nsalloc(&["tenants", "blog"]).await.success();
    assert!(
        standings.contains("1 protected") && standings.contains("common folder with shop"),
        "{standings}"
    );
    node.claim_volume("ann", "common", Source::Nfs, "/srv/share/common".as_ref()).await;
    let denied = node.run("ann", &on_guest("common", "cat /data/old; ls /data; touch /data/new")).await;
    assert_eq!(denied.matches("Permission denied").count(), 3, "{denied}");

    let person = node.kubectl("run -n ann app --image=app --dry-run=server -o yaml", "").await;
    assert!(person.contains("tenant:x:20417:7000:"), "{person}");
}

#[tokio::test]
#[ignore = "needs the guest: `make e2e-vm`"]
async fn adopt_leaves_a_tenant_running_where_root_is_squashed_and_its_steps_finish_the_move() {
    let (node, share) = (&Node::shared().await, export("legacy", "root_squash").await);
    in_guest("cd /srv/legacy; echo kept >secret; chmod 600 secret; chmod 700 .; chown -R 999:999 .").await;
    node.create("legacy").await;
    node.claim_volume("legacy", "data", Source::Nfs, &share).await;
    node.kubectl("create -n legacy -f -", &deployment_on_guest("data", "sleep 86400").to_string()).await;
    node.kubectl("rollout status -n legacy deployment/app", "").await;
    let reading = async || node.exec("legacy", "deployment/app", "id -u; cat /data/secret").await;

    let failed = adopt(node, &["legacy"]).await;
    assert_eq!((failed.code, reading().await), (Some(1), "999\nkept\n".into()), "{failed:?}");
    let message = failed.stdout.split_once("obstacle: ").unwrap().1;
    let commands: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    let [stop, chown, finish] = commands[..] else { panic!("{message}") };
    let run = async |command: &str| {
        adopt(node, &command.strip_prefix("nsalloc adopt ").unwrap().split(' ').collect::<Vec<_>>()).await
    };
    assert_eq!(run(stop).await.code, Some(2));
    // A pod that has ended is listed until its kubelet has cleaned up.
    let running = "get -n legacy pods -l app=app --field-selector=status.phase=Running -o name";
    assert_eq!(node.kubectl(running, "").await, "");
    in_guest(&format!("{chown} --yes")).await;
    run(finish).await.success();
    assert_eq!(reading().await, format!("{}\nkept\n", node.own_uid("legacy").await));
    node.kubectl("delete -n legacy deployment/app", "").await;
}
