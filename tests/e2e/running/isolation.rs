//! Promise 8 on a real node. Each way to another tenant's files is first shown to work under `enforce`.

use std::os::unix::fs::MetadataExt;

use serde_json::json;
use testbed::Values;

use crate::{
    node::Node,
    pods::{Source, folder, script},
};

const BUSYBOX: &str = "busybox:e2e";

/// Two tenants, who both have one folder as the claim `shared`.
struct Neighbours {
    node: Node,
    a: String,
    b: String,
}

impl Neighbours {
    /// With the blocks at `offset` and after it.
    async fn new(name: &str, offset: u32) -> Self {
        let (node, [a, b]) = (Node::shared().await, ["a", "b"].map(|tenant| format!("{name}-{tenant}")));
        for (tenant, offset) in [&a, &b].into_iter().zip(offset..) {
            node.create_with(tenant, &Values::block(offset)).await;
            node.claim_volume(tenant, "shared", Source::HostPath, &folder(name)).await;
        }
        Self { node, a, b }
    }

    async fn set_modes(&self, mode: &str) {
        for tenant in [&self.a, &self.b] {
            self.node.set_mode(tenant, mode).await;
        }
    }

    async fn uids(&self) -> [u32; 2] {
        [self.node.own_uid(&self.a).await, self.node.own_uid(&self.b).await]
    }

    /// Has `a` write a file with umask 007, and returns its owner and group.
    async fn write_secret(&self, file: &str) -> String {
        let write = format!("umask 007; echo secret >/data/{file}; stat -c '%u %g' /data/{file}");
        self.node.run(&self.a, &script(BUSYBOX, Some("shared"), &write)).await
    }

    /// Has `b` try.
    async fn read_and_write(&self, image: &str, file: &str) -> String {
        let attempt = format!("cat /data/{file}; true >>/data/{file} && echo written");
        self.node.run(&self.b, &script(image, Some("shared"), &attempt)).await
    }
}

#[track_caller]
fn assert_denied(output: &str) {
    assert!(output.matches("Permission denied").count() == 2 && !output.contains("secret"), "{output}");
}

#[tokio::test]
async fn group_0_opens_no_file() {
    let both = Neighbours::new("group-0", 400).await;
    let [a, _] = both.uids().await;
    both.set_modes("enforce").await;
    assert_eq!(both.write_secret("under-enforce").await, format!("{a} 0\n"));
    assert_eq!(both.read_and_write(BUSYBOX, "under-enforce").await, "secret\nwritten\n");

    both.set_modes("isolate").await;
    assert_eq!(both.write_secret("file").await, format!("{a} {a}\n"));
    assert_denied(&both.read_and_write(BUSYBOX, "file").await);
}

#[tokio::test]
async fn an_image_gets_no_other_tenants_ids_and_the_audit_finds_one_that_has_them() {
    // scripts/e2e-images.sh builds its hostile images for these two blocks.
    let both = Neighbours::new("images", 98).await;
    let (node, [a, b]) = (&both.node, both.uids().await);
    both.set_modes("isolate").await;
    both.write_secret("file").await;
    let attempts = async || {
        let set_uid = script("set-uid:e2e", Some("shared"), "/as-a/id -u; /as-a/cat /data/file");
        tokio::join!(
            both.read_and_write("passwd:e2e", "file"),
            both.read_and_write("group:e2e", "file"),
            node.run(&both.b, &set_uid),
        )
    };
    node.set_mode(&both.b, "enforce").await;
    let (by_passwd, by_group, by_set_uid) = attempts().await;
    assert_eq!([by_passwd, by_group], ["secret\nwritten\n"; 2]);
    assert_eq!(by_set_uid, format!("{a}\nsecret\n"));

    node.kubectl(&format!("run -n {} hostile --image=group:e2e", both.b), "").await;
    node.kubectl(&format!("wait -n {} pod/hostile --for=condition=Ready --timeout=90s", both.b), "").await;
    let audit = node.kubeconfig().nsalloc(&["audit", "--pods", "--mode=isolate"]).await.stdout;
    let flagged =
        format!("container \"hostile\": runs with IDs that are not the tenant's: primary group 0, group {a}");
    assert!(audit.contains(&flagged), "{audit}");

    node.set_mode(&both.b, "isolate").await;
    let (by_passwd, by_group, by_set_uid) = attempts().await;
    assert_denied(&by_passwd);
    assert_denied(&by_group);
    assert!(
        by_set_uid.starts_with(&format!("{b}\n")) && by_set_uid.contains("Permission denied"),
        "{by_set_uid}"
    );
}

#[tokio::test]
async fn an_fs_group_takes_over_no_shared_volume() {
    let both = Neighbours::new("fs-group", 402).await;
    let (node, [a, b]) = (&both.node, both.uids().await);
    let attempt = async |volume: &str| {
        let path = folder(volume);
        for tenant in [&both.a, &both.b] {
            node.claim_volume(tenant, volume, Source::Local, &path).await;
        }
        node.run(&both.a, &script(BUSYBOX, Some(volume), "echo secret >/data/file; chmod 600 /data/file"))
            .await;
        let mut read = script(BUSYBOX, Some(volume), "cat /data/file");
        read["spec"]["securityContext"] = json!({"fsGroup": b});
        let output = node.run(&both.b, &read).await;
        let file = path.join("file").metadata().unwrap();
        (output, file.gid(), file.mode() & 0o777)
    };
    both.set_modes("enforce").await;
    assert_eq!(attempt("local-enforce").await, ("secret\n".into(), b, 0o660));

    both.set_modes("isolate").await;
    let (output, group, mode) = attempt("local-isolate").await;
    assert!(output.contains("Permission denied"), "{output}");
    assert_eq!((group, mode), (a, 0o600));
}

#[tokio::test]
async fn ordinary_programs_have_a_user_name_and_a_home() {
    let node = Node::shared().await;
    node.create("programs").await;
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
    node.set_mode("programs", "enforce").await;
    assert_eq!(node.run("programs", &pod).await, "fails\n".repeat(programs.len()));
    node.set_mode("programs", "isolate").await;
    assert_eq!(node.run("programs", &pod).await, "works\n".repeat(programs.len()));
}
