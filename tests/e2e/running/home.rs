//! Under `isolate`, what a program keeps under its home outlives its pod, or the write fails.

use futures::future::join_all;
use serde_json::json;

use crate::{
    node::Node,
    pods::{Source, folder, script},
};

struct Case {
    name: &'static str,
    /// The image's own user.
    uid: u32,
    claim_at: &'static str,
    file: &'static str,
    home: Option<&'static str>,
}

/// Adds a line to the file in one pod, and again in another, whose root is read-only. Gives what each printed.
async fn write_twice(
    node: &Node,
    namespace: &str,
    Case { name, uid, claim_at, file, home }: &Case,
) -> [String; 2] {
    node.claim_volume(namespace, name, Source::Local, &folder(&format!("{namespace}-{name}"))).await;
    let write = format!("echo row >>{file} && mkdir -p ~/.cache && echo x >~/.cache/x && cat {file}");
    let mut pod = script("users:e2e", Some(name), &write);
    let container = &mut pod["spec"]["containers"][0];
    container["volumeMounts"][0]["mountPath"] = (*claim_at).into();
    container["securityContext"] = json!({"runAsUser": (*uid != 0).then_some(uid)});
    container["env"] = home.iter().map(|home| json!({"name": "HOME", "value": home})).collect();
    let first = node.run(namespace, &pod).await;
    pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"] = true.into();
    [first, node.run(namespace, &pod).await]
}

#[tokio::test]
async fn data_under_the_home_lands_on_its_volume() {
    let node = &Node::shared().await;
    node.open_tenant("homes").await;
    let cases = [
        Case { name: "beneath", uid: 1000, claim_at: "/home/node/.flows", file: "~/.flows/db", home: None },
        Case { name: "at", uid: 1000, claim_at: "/home/node", file: "~/db", home: None },
        Case { name: "root", uid: 0, claim_at: "/root/.models", file: "~/.models/db", home: None },
        Case { name: "told", uid: 998, claim_at: "/var/lib/app", file: "~/db", home: Some("/var/lib/app") },
    ];
    let outputs = join_all(cases.iter().map(|case| write_twice(node, "homes", case))).await;
    for (case, output) in cases.iter().zip(outputs) {
        assert_eq!(output, ["row\n", "row\nrow\n"], "{}", case.name);
        let stored = std::fs::read_to_string(folder(&format!("homes-{}", case.name)).join("db"));
        assert_eq!(stored.unwrap(), "row\nrow\n");
    }
}

#[tokio::test]
async fn where_no_mount_shows_the_home_the_write_fails() {
    let node = &Node::shared().await;
    node.open_tenant("homeless").await;
    let case = Case { name: "data", uid: 998, claim_at: "/var/lib/app", file: "~/db", home: None };
    let [first, second] = write_twice(node, "homeless", &case).await;
    assert!(
        first.contains("Permission denied") && second.contains("Read-only file system"),
        "{first}{second}"
    );
}

#[tokio::test]
async fn ssh_finds_its_key_and_a_program_with_a_file_capability_starts() {
    let node = &Node::shared().await;
    let own = node.open_tenant("keys").await;
    node.claim_volume("keys", "work", Source::Local, &folder("keys")).await;
    // With that proxy it connects to nothing.
    let find_key = "mkdir ~/.ssh && ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519 && ssh -v -o ProxyCommand=true host";
    let mut ssh = script("tools:e2e", Some("work"), find_key);
    ssh["spec"]["containers"][0]["volumeMounts"][0]["mountPath"] = "/work".into();
    ssh["spec"]["containers"][0]["env"] = json!([{"name": "HOME", "value": "/work"}]);
    let capable = script("users:e2e", None, "/usr/bin/id -u");
    let mut dropping = capable.clone();
    dropping["spec"]["containers"][0]["securityContext"] = json!({"capabilities": {"drop": ["ALL"]}});

    let (ssh, capable, dropping) =
        tokio::join!(node.run("keys", &ssh), node.run("keys", &capable), node.run("keys", &dropping));
    assert!(ssh.contains("identity file /work/.ssh/id_ed25519 type 3"), "{ssh}");
    assert_eq!(capable, format!("{own}\n"));
    assert!(dropping.contains("Operation not permitted"), "{dropping}");
}
