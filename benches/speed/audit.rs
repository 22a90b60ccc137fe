//! `nsalloc audit -f`, from start to exit.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};
use testbed::{Values, programs};

use crate::{measure, median};

type Shape = fn(u32) -> Values;

/// As `kubectl get namespaces` prints them.
fn dump(count: u32, values: Shape) -> Value {
    let item = |index: u32| {
        json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {
                "annotations": values(index).annotations(),
                "creationTimestamp": "2025-01-01T00:00:00Z",
                "labels": {"kubernetes.io/metadata.name": format!("n-{index}")},
                "name": format!("n-{index}"),
                "resourceVersion": index.to_string(),
                "uid": format!("{index:08x}-0000-4000-8000-000000000000"),
            },
            "spec": {"finalizers": ["kubernetes"]},
            "status": {"phase": "Active"},
        })
    };
    json!({"apiVersion": "v1", "items": (0..count).map(item).collect::<Value>(), "kind": "List"})
}

fn audit(what: &str, file: &Path, count: u32) {
    let rounds: Vec<_> =
        (0..3).map(|_| measure(Command::new(programs::nsalloc()).args(["audit", "-f"]).arg(file))).collect();
    assert!(rounds[0].output.contains(&format!("{count} namespaces")), "{}", rounds[0].output);
    let (seconds, lines) =
        (median(rounds.iter().map(|round| round.seconds).collect()), rounds[0].output.lines().count());
    println!("  {what}: {seconds:.2} s, peak {:.0} MiB, {lines} lines", rounds[0].peak_mebibytes);
}

pub fn by_size() {
    let folder = tempfile::tempdir().unwrap();
    let [as_json, as_yaml, packed] =
        ["dump.json", "dump.yaml", "dump.tar.gz"].map(|name| folder.path().join(name));
    for count in [10_000, 100_000] {
        println!("Audit of {count}");
        let distinct = dump(count, Values::block);
        fs::write(&as_json, format!("{distinct:#}")).unwrap();
        fs::write(&as_yaml, serde_saphyr::to_string(&distinct).unwrap()).unwrap();
        assert!(
            Command::new("tar")
                .args(["-czf", "dump.tar.gz", "dump.json"])
                .current_dir(&folder)
                .status()
                .unwrap()
                .success()
        );
        audit("JSON", &as_json, count);
        audit("YAML", &as_yaml, count);
        audit("archive", &packed, count);

        let overlapping =
            |index| Values { range: format!("{}/1000000", 1_000_000_000 + index), ..Values::block(index) };
        fs::write(&as_json, format!("{:#}", dump(count, overlapping))).unwrap();
        audit("JSON, all overlapping", &as_json, count);
    }
}
