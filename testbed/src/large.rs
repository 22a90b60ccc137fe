//! Files that could cost more than their size.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::{Measured, programs};

/// Makes a file whose size grows with a scale.
pub type Shape = fn(usize) -> String;

pub const SHAPES: [(&str, Shape); 3] = [
    ("many pods", |scale| format!("{}\n---\n", crowded_pod(2, 0)).repeat(300 * scale)),
    ("one crowded pod", |scale| crowded_pod(100 * scale, 1900 * scale)),
    ("contexts under a long key", contexts_under_a_long_key),
];

/// Runs `command` on a file with these contents.
pub fn run(command: &str, name: &str, contents: impl AsRef<[u8]>) -> Measured {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), contents).unwrap();
    Measured::run(Command::new(programs::nsalloc()).args(command.split(' ')).arg(name).current_dir(&folder))
}

pub fn custom(spec: &Value) -> String {
    json!({"apiVersion": "example.test/v1", "kind": "Thing", "metadata": {"name": "it"}, "spec": spec})
        .to_string()
}

pub fn crowded_pod(containers: usize, groups: usize) -> String {
    let containers: Value = (0..containers).map(|index| json!({"name": format!("c{index}")})).collect();
    let context = json!({"supplementalGroups": (1..=groups).collect::<Value>()});
    json!({"kind": "Pod", "spec": {"containers": containers, "securityContext": context}}).to_string()
}

pub fn contexts_under_a_long_key(scale: usize) -> String {
    custom(&json!({"k".repeat(13_000 * scale): vec![json!({"runAsUser": 0}); 800 * scale]}))
}
