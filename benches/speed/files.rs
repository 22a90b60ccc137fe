//! `scan` beside `find`, and `chown` beside `chown -R`, on a million files in the temporary folder.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};
use testbed::{Values, programs};

use crate::{measure, median};

const FOLDERS: usize = 1000;
const FILES_IN_EACH: usize = 1000;
const ROUNDS: u32 = 5;

fn report(name: &str, other: &str, rounds: &[[f64; 3]]) {
    let column = |index: usize| median(rounds.iter().map(|round| round[index]).collect());
    println!(
        "  {name}: {:.2} s against {:.2} s for {other}, peak {:.1} MiB",
        column(0),
        column(1),
        column(2)
    );
}

fn make_tree(top: &Path) {
    for index in 0..FOLDERS {
        let folder = top.join(index.to_string());
        fs::create_dir_all(&folder).unwrap();
        (0..FILES_IN_EACH).for_each(|file| fs::write(folder.join(format!("file-{file}")), "").unwrap());
    }
}

pub fn beside_the_usual_tools() {
    if !rustix::process::geteuid().is_root() {
        return println!("A million files: left out, since only root can change their owners");
    }
    println!("A million files");
    let folder = tempfile::tempdir().unwrap();
    let (top, dump) = (folder.path().join("share"), folder.path().join("dump.json"));
    make_tree(&top);
    assert!(Command::new("chmod").arg("700").arg(&top).status().unwrap().success());
    let shop = json!({"kind": "Namespace", "metadata": {"name": "shop", "annotations": Values::block(0).annotations()}});
    fs::write(&dump, shop.to_string()).unwrap();

    let (mut scans, mut chowns) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let theirs = measure(Command::new("chown").args(["-R", "999:999"]).arg(&top));
        let to_shop = ["chown", "--to=1000000000/10000", "--from=999", "--yes", "-o=json"];
        let ours = measure(Command::new(programs::nsalloc()).args(to_shop).arg(&top));
        let done: Value = serde_json::from_str(&ours.output).unwrap();
        assert_eq!(done["changed"], FOLDERS * FILES_IN_EACH + FOLDERS + 1);
        chowns.push([done["seconds"].as_f64().unwrap(), theirs.seconds, ours.peak_mebibytes]);

        let theirs = measure(Command::new("find").arg(&top).args(["-fprintf", "/dev/null", "%U %G %s\n"]));
        let ours = measure(Command::new(programs::nsalloc()).args(["scan", "-f"]).args([&dump, &top]));
        assert!(ours.output.contains("1001001"), "{}", ours.output);
        scans.push([ours.seconds, theirs.seconds, ours.peak_mebibytes]);
    }
    report("scan", "find", &scans);
    report("chown's changing pass", "chown -R", &chowns);
}
