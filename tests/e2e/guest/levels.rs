//! What a level protects, where SELinux is enforcing.

use super::{folder, in_guest, on_guest};
use crate::{node::Node, pods::Source};

/// The readers mount the folder as a host path, which is not relabelled. So they differ in nothing but the tenant.
async fn a_level_closes_a_file_that_its_mode_opens(mode: &str) {
    let (node, path) = (&Node::shared().await, folder(mode).await);
    let [owner, other] = ["owner", "other"].map(|role| format!("{mode}-{role}"));
    // Under `contain`, nsalloc would refuse the other a volume with the same path. It cannot see through a link.
    let link = path.with_extension("link");
    in_guest(&format!("ln -s {} {}", path.display(), link.display())).await;
    for (tenant, path) in [(&owner, &path), (&other, &link)] {
        node.create(tenant).await;
        node.set_mode(tenant, mode).await;
        node.claim_volume(tenant, "view", Source::HostPathAsDisk, path).await;
    }
    node.claim_volume(&owner, "disk", Source::Disk, &path).await;
    let write = "echo secret >/data/file; chmod 666 /data/file";
    assert_eq!(node.run(&owner, &on_guest("disk", write)).await, "");
    let stored = in_guest(&format!("cd {}; stat -c '%a %C' . file", path.display())).await;
    let [of_folder, of_file] = stored.lines().collect::<Vec<_>>()[..] else { panic!("{stored}") };
    // An `fsGroup` adds the set-group-ID bit.
    assert!(of_folder.trim_start_matches('2').starts_with("777 ") && of_file.starts_with("666 "), "{stored}");
    let level = node.values(&owner).await.level;
    assert!(
        level["s0:".len()..]
            .split(',')
            .all(|category| of_file.split([':', ',']).any(|part| part == category)),
        "{stored}"
    );

    let read = on_guest("view", "cat /data/file");
    let denied = node.run(&other, &read).await;
    assert!(denied.contains("Permission denied"), "{denied}");
    assert_eq!(node.run(&owner, &read).await, "secret\n");
    assert_eq!(in_guest(&format!("cat {}/file", link.display())).await, "secret\n");
}

#[tokio::test]
#[ignore = "needs the guest: `make e2e-vm`"]
async fn under_isolate_it_closes_a_0666_file() {
    a_level_closes_a_file_that_its_mode_opens("isolate").await;
}

#[tokio::test]
#[ignore = "needs the guest: `make e2e-vm`"]
async fn under_contain_it_closes_a_0666_file() {
    a_level_closes_a_file_that_its_mode_opens("contain").await;
}

#[tokio::test]
#[ignore = "needs the guest: `make e2e-vm`"]
async fn tenants_that_share_a_local_volume_start_in_turn_and_keep_their_own_files() {
    let (node, path) = (&Node::shared().await, folder("in-turn").await);
    let mut uids = Vec::new();
    for tenant in ["first", "second"] {
        uids.push(node.open_tenant(tenant).await);
        node.claim_volume(tenant, "disk", Source::Local, &path).await;
    }
    node.start_on_guest("first", "disk").await;
    assert_eq!(
        node.exec("first", "disk", "umask 077; echo one >/data/first; cat /data/first").await,
        "one\n"
    );
    let printed = node
        .run("second", &on_guest("disk", "umask 077; echo two >/data/second; cat /data/second /data/first"))
        .await;
    assert!(printed.starts_with("two\n") && printed.contains("Permission denied"), "{printed}");

    // The second mount has relabelled it all, which is what `doctor` warns of.
    assert!(node.exec("first", "disk", "cat /data/first").await.contains("Permission denied"));
    let report = node.kubeconfig().nsalloc(&["doctor"]).await.stdout;
    assert!(
        report.contains("warning  relabelling") && report.contains("volume \"first-disk\" locks second out"),
        "{report}"
    );
    node.kubectl("delete -n first pod/disk", "").await;
    let printed = node.run("first", &on_guest("disk", "cat /data/first /data/second")).await;
    assert!(printed.starts_with("one\n") && printed.contains("Permission denied"), "{printed}");
    let stored = in_guest("cd /srv/in-turn; stat -c '%a %u %g' first second").await;
    assert_eq!(stored, format!("600 {0} {0}\n600 {1} {1}\n", uids[0], uids[1]));
}
