//! `scan` and `chown`, as root, on trees that a tenant has prepared.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use testbed::{Finished, Values, programs};

use crate::node::Node;

const OWN: u32 = 1_003_000_000;
const OTHER: u32 = 1_003_010_000;
const TO_OWN: [&str; 4] = ["chown", "--to=1003000000/10000", "--from=0/1000", "--yes"];

/// Runs `script` in a new folder, and returns that.
fn prepare(name: &str, script: &str) -> PathBuf {
    let folder = Path::new("/run/e2e/files").join(name);
    fs::create_dir_all(&folder).unwrap();
    let script = format!("umask 077; own={OWN} other={OTHER}; {script}");
    assert!(Command::new("bash").args(["-ec", &script]).current_dir(&folder).status().unwrap().success());
    folder
}

fn ids(path: &Path) -> (u32, u32) {
    let metadata = fs::symlink_metadata(path).unwrap();
    (metadata.uid(), metadata.gid())
}

impl Node {
    async fn on_tree(&self, args: &[&str], tree: &Path) -> (Finished, Value) {
        let finished =
            self.kubeconfig().nsalloc(&[args, &["-o=json", tree.to_str().unwrap()]].concat()).await;
        let report = serde_json::from_str(&finished.stdout).unwrap_or_default();
        (finished, report)
    }
}

pub async fn scan_says_whose_files_are_there_and_who_can_reach_them(node: &Node) {
    node.create_with("files", &Values::block(300)).await;
    node.create_with("neighbour", &Values::block(301)).await;
    let share = prepare(
        "share",
        "chmod 755 .; mkdir a b; echo 1234 >a/one; echo >a/hidden; chmod 666 a/hidden; echo >b/two; echo >old
         chown -R $own:$own a; chown -R $other:$other b; chown 999:999 old",
    );
    let (clean, report) = node.on_tree(&["scan"], &share).await;
    assert_eq!(clean.code, Some(0), "{clean:?}");
    let owners = report["owners"].as_array().unwrap();
    assert_eq!(owners[0], json!({"owner": "files", "kind": "namespace", "files": 3, "bytes": 6, "open": 0}));
    assert_eq!((&owners[3]["owner"], &owners[3]["kind"]), (&json!("999"), &json!("unknown")));

    prepare("share", "chown $other a/one; chgrp 0 b b/two; chmod 710 b; chmod 640 b/two; chmod 604 old");
    let (found, report) = node.on_tree(&["scan"], &share).await;
    assert_eq!(
        (found.code, &report["mixed"]["examples"][0]["detail"]),
        (Some(1), &json!("files, neighbour"))
    );
    let open = report["open"]["examples"].to_string();
    assert!(
        report["open"]["count"] == 2 && open.contains("through group 0") && open.contains("its last digit"),
        "{open}"
    );

    let (refused, _) = node.on_tree(&["chown", "files", "--yes"], &share).await;
    assert!(refused.code == Some(2) && refused.stderr.contains("\"neighbour\""), "{refused:?}");
    assert_eq!(ids(&share.join("old")), (999, 999));
    node.on_tree(&["chown", "files", "--yes", "--from=1003010000/10000"], &share).await.0.success();
    assert_eq!([ids(&share.join("b/two")), ids(&share.join("old"))], [(OWN, 0), (999, 999)]);
    node.on_tree(&["chown", "files", "--yes"], &share).await.0.success();
    assert_eq!([ids(&share.join("b/two")), ids(&share.join("old"))], [(OWN, OWN); 2]);
}

pub async fn chown_keeps_what_it_is_told_to_and_says_so(node: &Node) {
    let tree = prepare("kept", "touch granted foreign; chown 999:60 granted; chown 1001:1001 foreign");
    let (finished, report) = node.on_tree(&[&TO_OWN[..], &["--keep-group=60"]].concat(), &tree).await;
    assert_eq!((finished.code, &report["otherOwners"]), (Some(0), &json!({"1001": 1})));
    assert_eq!([ids(&tree.join("granted")), ids(&tree.join("foreign"))], [(OWN, 60), (1001, 1001)]);
}

pub async fn chown_stays_within_the_tree(node: &Node) {
    let both = prepare(
        "hostile",
        r"mkdir -p outside tree/mount; echo >outside/secret; cd tree
          ln -s ../outside link; ln ../outside/secret stolen; mount --bind ../outside mount
          echo >one; ln one two; echo >$'caf\xe9'; mkfifo pipe; echo >program; chmod 4750 program
          touch -d 2001-01-01 one
          python3 -c 'import os
for _ in range(10000): os.mkdir(str(1)); os.mkdir(str(2)); os.chdir(str(1))'",
    );
    let (tree, before) = (both.join("tree"), fs::metadata(both.join("tree/one")).unwrap());
    let (_, report) = node.on_tree(&[&TO_OWN[..], &["--dry-run"]].concat(), &tree).await;
    assert_eq!((&report["files"], ids(&tree)), (&json!(20_008), (0, 0)));

    let (finished, report) = node.on_tree(&TO_OWN, &tree).await;
    let counts = ["hardLinked", "mounts", "lostSetId", "errors"].map(|key| report[key]["count"].clone());
    assert_eq!(
        (finished.code, json!(counts), &report["changed"]),
        (Some(1), json!([1, 1, 1, 0]), &json!(20_006))
    );
    assert_eq!([ids(&both.join("outside")), ids(&both.join("outside/secret"))], [(0, 0); 2]);
    assert_eq!([ids(&tree.join("link")), ids(&tree.join("two"))], [(OWN, OWN); 2]);
    let after = fs::metadata(tree.join("one")).unwrap();
    assert_eq!((after.mode(), after.mtime(), after.atime()), (before.mode(), before.mtime(), before.atime()));
    assert_eq!(node.on_tree(&TO_OWN, &tree).await.1["changed"], 0);
}

pub async fn chown_fails_loudly_where_it_may_not(node: &Node) {
    let read_only = prepare("read-only", "mkdir tree; echo >tree/file; mount --bind -o ro tree tree");
    let (failed, _) = node.on_tree(&TO_OWN, &read_only.join("tree")).await;
    assert!(failed.code == Some(2) && failed.stderr.contains("the mount is read-only"), "{failed:?}");

    // Root without its capabilities is what a server that squashes root sees.
    for (name, script) in [("squashed", "echo >file"), ("unreadable", "mkdir closed; chown 5 closed")] {
        let tree = prepare(name, script);
        let mut squashed = Command::new("setpriv");
        squashed.arg("--bounding-set=-all").arg(programs::nsalloc()).args(TO_OWN).arg(&tree);
        let output = squashed.output().unwrap();
        assert!(
            output.status.code() == Some(2)
                && String::from_utf8_lossy(&output.stderr).contains("squash root"),
            "{output:?}"
        );
    }
}
