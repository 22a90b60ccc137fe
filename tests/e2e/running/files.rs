//! `scan` and `chown`, as root, on trees that a tenant has prepared.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    thread,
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

#[tokio::test]
async fn scan_says_whose_files_are_there_and_who_can_reach_them() {
    let node = &Node::shared().await;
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
    prepare("share", "touch second; chown 998 second");
    let (merging, _) = node.on_tree(&["chown", "files", "--yes"], &share).await;
    assert!(merging.code == Some(2) && merging.stderr.contains("the UIDs 998, 999"), "{merging:?}");
    prepare("share", "rm second");
    node.on_tree(&["chown", "files", "--yes"], &share).await.0.success();
    assert_eq!([ids(&share.join("b/two")), ids(&share.join("old"))], [(OWN, OWN); 2]);
}

#[tokio::test]
async fn chown_keeps_what_it_is_told_to_and_says_so() {
    let node = &Node::shared().await;
    let tree = prepare("kept", "touch granted foreign; chown 999:60 granted; chown 1001:1001 foreign");
    let (finished, report) = node.on_tree(&[&TO_OWN[..], &["--keep-group=60"]].concat(), &tree).await;
    assert_eq!((finished.code, &report["otherOwners"]), (Some(0), &json!({"1001": 1})));
    assert_eq!([ids(&tree.join("granted")), ids(&tree.join("foreign"))], [(OWN, 60), (1001, 1001)]);
}

#[tokio::test]
async fn the_pod_of_adopt_changes_only_the_tree_that_was_read_and_the_owners_that_it_had() {
    let node = &Node::shared().await;
    let [read, other] = ["read", "swapped"].map(|name| prepare(name, "touch file; mkdir lost+found"));
    let survey = node.kubeconfig().nsalloc(&["survey", read.to_str().unwrap()]).await.success();
    let survey = &serde_json::from_str::<Value>(&survey).unwrap()["Ok"];
    assert_eq!((&survey["files"], &survey["error"]), (&json!({"0:0:0600": 1}), &Value::Null));
    let table = json!({"uids": {"0": OWN}, "gids": {"0": OWN}});
    let renumbering =
        json!({"identity": survey["identity"], "table": table, "topFrom": "0:0", "topTo": "1:1:0700"});
    let outcome = async |tree: &Path| {
        let args = ["renumber", tree.to_str().unwrap(), &renumbering.to_string()];
        (node.kubeconfig().nsalloc(&args).await.code, ids(&tree.join("file")).0, ids(tree).0)
    };
    assert_eq!(outcome(&other).await, (Some(2), 0, 0));
    prepare("read", "touch later; chown 33 later");
    assert_eq!(outcome(&read).await, (Some(2), 0, 0));
    prepare("read", "chown 0 later");
    assert_eq!(outcome(&read).await, (Some(0), OWN, 1));
}

#[tokio::test]
async fn chown_stays_within_the_tree() {
    let node = &Node::shared().await;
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

#[tokio::test]
async fn chown_fails_loudly_where_it_may_not() {
    let node = &Node::shared().await;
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

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o7777
}

#[tokio::test]
async fn scan_finds_a_folder_that_others_can_empty_and_chown_closes_it() {
    let node = &Node::shared().await;
    let own = node.open_tenant("provisioned").await;
    let share = prepare(
        "provisioned",
        &format!(
            "chmod 755 .; mkdir -m 777 open empty; mkdir -m 1777 sticky; touch open/db sticky/db; chown {own} */db"
        ),
    );
    let (found, report) = node.on_tree(&["scan"], &share).await;
    assert_eq!((found.code, &report["writable"]["count"]), (Some(1), &json!(1)));
    assert_eq!(report["writable"]["examples"][0]["path"], json!(share.join("open")));

    node.on_tree(&["chown", "provisioned", "--yes", "--keep-open"], &share.join("open")).await.0.success();
    assert_eq!(mode(&share.join("open")), 0o777);
    node.on_tree(&["chown", "provisioned", "--yes"], &share.join("open")).await.0.success();
    assert_eq!(mode(&share.join("open")), 0o770);
    node.on_tree(&["scan"], &share).await.0.success();
}

#[tokio::test]
async fn chown_leaves_a_top_folder_that_it_keeps_untouched() {
    let node = &Node::shared().await;
    let tree = prepare("not-ours", "chmod 700 .; chown 7000:7000 .");
    let args = [&TO_OWN[..], &["--fs-group=1003000000", tree.to_str().unwrap()]].concat();
    let printed = node.kubeconfig().nsalloc(&args).await.success();
    assert!(printed.contains("the top folder's group and mode, since it belongs to UID 7000"), "{printed}");
    assert_eq!((ids(&tree), mode(&tree)), ((7000, 7000), 0o700));
}

#[test]
fn chown_finishes_a_very_deep_tree_in_little_memory() {
    let tree = prepare(
        "deep",
        "python3 -c 'import os
for _ in range(10000): os.mkdir(255 * chr(97)); os.chdir(255 * chr(97))
for name in range(120): os.close(os.open(str(name), os.O_CREAT)); os.chmod(str(name), 0o4755)'",
    );
    let mut capped = Command::new("prlimit");
    let output =
        capped.arg("--data=268435456").arg(programs::nsalloc()).args(TO_OWN).arg(&tree).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains("Changed 10121 of 10121"), "{:?}", output.stderr);
}

#[test]
fn chown_never_ends_well_if_it_skipped_a_folder_that_was_being_renamed() {
    for round in 0..100 {
        let tree = prepare(&format!("renamed-{round}"), "mkdir here; touch here/file");
        let is_done = AtomicBool::new(false);
        let status = thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    fs::rename(tree.join("here"), tree.join("there")).unwrap();
                    fs::rename(tree.join("there"), tree.join("here")).unwrap();
                }
            });
            let output = Command::new(programs::nsalloc()).args(TO_OWN).arg(&tree).output();
            is_done.store(true, Ordering::Relaxed);
            output.unwrap().status
        });
        assert!(
            status.code() == Some(2) || ids(&tree.join("here/file")) == (OWN, OWN),
            "{status} in round {round}"
        );
    }
}
