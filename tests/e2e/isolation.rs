//! Promise 8 on a real node. Each way to another tenant's files is first shown to work under `enforce`.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::{
    node::Node,
    pods::{Source, folder, script},
};

/// scripts/e2e-images.sh builds its hostile images for these two.
const A: u32 = 1_000_980_000;
const B: u32 = 1_000_990_000;
const BUSYBOX: &str = "busybox:e2e";

pub async fn two_tenants_share_a_folder(node: &Node) {
    let shared = folder("shared");
    for (name, offset) in [("a", 98), ("b", 99)] {
        node.open_tenant(name, offset).await;
        node.claim_volume(name, "shared", Source::HostPath, &shared).await;
    }
}

/// Has `a` write a file with umask 007, and returns its owner and group.
async fn write_secret(node: &Node, file: &str) -> String {
    let write = format!("umask 007; echo secret >/data/{file}; stat -c '%u %g' /data/{file}");
    node.run("a", &script(BUSYBOX, Some("shared"), &write)).await
}

async fn read_and_write(node: &Node, image: &str, file: &str) -> String {
    node.run(
        "b",
        &script(image, Some("shared"), &format!("cat /data/{file}; true >>/data/{file} && echo written")),
    )
    .await
}

#[track_caller]
fn assert_denied(output: &str) {
    assert!(output.matches("Permission denied").count() == 2 && !output.contains("secret"), "{output}");
}

async fn set_both(node: &Node, mode: &str) {
    for tenant in ["a", "b"] {
        node.set_mode(tenant, mode).await;
    }
}

pub async fn group_0_opens_no_file(node: &Node) {
    set_both(node, "enforce").await;
    assert_eq!(write_secret(node, "under-enforce").await, format!("{A} 0\n"));
    assert_eq!(read_and_write(node, BUSYBOX, "under-enforce").await, "secret\nwritten\n");

    set_both(node, "isolate").await;
    assert_eq!(write_secret(node, "file").await, format!("{A} {A}\n"));
    assert_denied(&read_and_write(node, BUSYBOX, "file").await);
}

pub async fn an_image_gets_no_other_tenants_ids(node: &Node) {
    let attempts = async || {
        let set_uid = script("set-uid:e2e", Some("shared"), "/as-a/id -u; /as-a/cat /data/file");
        tokio::join!(
            read_and_write(node, "passwd:e2e", "file"),
            read_and_write(node, "group:e2e", "file"),
            node.run("b", &set_uid),
        )
    };
    node.set_mode("b", "enforce").await;
    let (by_passwd, by_group, by_set_uid) = attempts().await;
    assert_eq!([by_passwd, by_group], ["secret\nwritten\n"; 2]);
    assert_eq!(by_set_uid, format!("{A}\nsecret\n"));

    node.set_mode("b", "isolate").await;
    let (by_passwd, by_group, by_set_uid) = attempts().await;
    assert_denied(&by_passwd);
    assert_denied(&by_group);
    assert!(
        by_set_uid.starts_with(&format!("{B}\n")) && by_set_uid.contains("Permission denied"),
        "{by_set_uid}"
    );
}

pub async fn an_fs_group_takes_over_no_shared_volume(node: &Node) {
    let attempt = async |volume: &str| {
        let path = folder(volume);
        for tenant in ["a", "b"] {
            node.claim_volume(tenant, volume, Source::Local, &path).await;
        }
        node.run("a", &script(BUSYBOX, Some(volume), "echo secret >/data/file; chmod 600 /data/file")).await;
        let mut read = script(BUSYBOX, Some(volume), "cat /data/file");
        read["spec"]["securityContext"] = json!({"fsGroup": B});
        let output = node.run("b", &read).await;
        let file = path.join("file").metadata().unwrap();
        (output, file.gid(), file.mode() & 0o777)
    };
    set_both(node, "enforce").await;
    assert_eq!(attempt("local-enforce").await, ("secret\n".into(), B, 0o660));

    for tenant in ["a", "b"] {
        node.patch(tenant, json!({"labels": {"nsalloc.dev/fs-group": "off"}})).await;
    }
    set_both(node, "isolate").await;
    let (output, group, mode) = attempt("local-isolate").await;
    assert!(output.contains("Permission denied"), "{output}");
    assert_eq!((group, mode), (A, 0o600));
}

pub async fn ordinary_programs_have_a_user_name_and_a_home(node: &Node) {
    let programs = [
        "whoami",
        "ssh-keygen -q -t ed25519 -N '' -f /tmp/key",
        "initdb --no-sync /tmp/db && pg_ctl -D /tmp/db -o '-k /tmp' -l /tmp/log start",
        "psql -h /tmp postgres -c 'select current_user'",
        "python3 -c 'import getpass; getpass.getuser()'",
        "git config --global user.name Tenant",
    ];
    let each = programs
        .map(|program| format!("if ({program}) >/tmp/output 2>&1; then echo works; else echo fails; fi"));
    let pod = script("tools:e2e", None, &each.join("\n"));
    node.set_mode("b", "enforce").await;
    assert_eq!(node.run("b", &pod).await, "fails\n".repeat(programs.len()));
    node.set_mode("b", "isolate").await;
    assert_eq!(node.run("b", &pod).await, "works\n".repeat(programs.len()));
}

pub async fn the_audit_reads_the_ids_that_the_node_reports(node: &Node) {
    node.set_mode("b", "enforce").await;
    node.kubectl("run -n b hostile --image=group:e2e", "").await;
    node.kubectl("wait -n b pod/hostile --for=condition=Ready --timeout=90s", "").await;
    let audit = node.kubeconfig().nsalloc(&["audit", "--pods", "--mode=isolate"]).await.success();
    let flagged =
        format!("container \"hostile\": runs with IDs that are not the tenant's: primary group 0, group {A}");
    assert!(audit.contains(&flagged), "{audit}");
    node.kubectl("delete -n b pod/hostile --grace-period=1 --wait=false", "").await;
}
