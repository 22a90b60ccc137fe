//! Large and hostile files end soon, and cost no more than their size.

use std::{fs, io::Read, process::Command};

use serde_json::{Value, json};
use testbed::{Measured, programs};

/// The limit is for a release build. Without optimization, the same inputs take about 20 times as long.
const MOST_CPU_SECONDS: f64 = if cfg!(debug_assertions) { 60.0 } else { 10.0 };

/// Runs `command` on a file with these contents.
fn run(command: &str, name: &str, contents: impl AsRef<[u8]>) -> Measured {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), contents).unwrap();
    Measured::run(Command::new(programs::nsalloc()).args(command.split(' ')).arg(name).current_dir(&folder))
}

fn custom(spec: &Value) -> String {
    json!({"apiVersion": "example.test/v1", "kind": "Thing", "metadata": {"name": "it"}, "spec": spec})
        .to_string()
}

fn crowded_pod(containers: usize, groups: u32) -> String {
    let containers: Value = (0..containers).map(|index| json!({"name": format!("c{index}")})).collect();
    let context = json!({"supplementalGroups": (1..=groups).collect::<Value>()});
    json!({"kind": "Pod", "spec": {"containers": containers, "securityContext": context}}).to_string()
}

fn contexts_under_a_long_key(scale: usize) -> String {
    custom(&json!({"k".repeat(13_000 * scale): vec![json!({"runAsUser": 0}); 800 * scale]}))
}

#[test]
fn each_ends_with_a_result_or_names_its_limit() {
    let long = "x".repeat(200_000);
    let many = |value: Value| (0..3000).map(|index| (format!("k{index}"), value.clone())).collect::<Value>();
    let mut beside_long_text = many(json!({"runAsUser": 0}));
    beside_long_text["image"] = long.as_str().into();
    beside_long_text["metadata"] = json!({"annotations": {"a": long}});
    let long_name = custom(&many(json!({"runAsUser": 0}))).replace("\"it\"", &format!("\"{long}\""));
    let repeated_text = format!("kind: Thing\na: &a {long}\nb: [{}]", "*a, ".repeat(50_000));
    let mut archive =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    let mut header = tar::Header::new_gnu();
    header.set_size(20 << 20);
    archive.append_data(&mut header, "config.yaml", std::io::repeat(b'a').take(20 << 20)).unwrap();
    let archive = archive.into_inner().unwrap().finish().unwrap();

    let config = "config check --offline";
    let cases = [
        (run("check -f", "a.json", contexts_under_a_long_key(10)), "1 refused"),
        (run("check -f", "a.json", custom(&beside_long_text)), "1 refused"),
        (run("check -f", "a.json", long_name), "1 refused"),
        (run("check -f", "a.json", crowded_pod(5000, 5000)), "more than 1000 containers"),
        (run("check -f", "a.json", crowded_pod(1000, 19_000)), "1 refused"),
        (run("check -f", "a.yaml", repeated_text), "limit of 128 MiB"),
        (run(config, "a.tar.gz", archive), "no folder or archive"),
        (run(config, "a.yaml", "- 0\n".repeat(5 << 20)), "limit of 1 MiB"),
    ];
    for (index, (measured, words)) in cases.into_iter().enumerate() {
        let Measured { cpu_seconds, peak_mebibytes, output, .. } = measured;
        assert!(output.contains(words), "{index}: no {words:?} in {output:.1000}");
        assert!(
            cpu_seconds < MOST_CPU_SECONDS && peak_mebibytes < 256.0,
            "{index}: {cpu_seconds} s, {peak_mebibytes} MiB"
        );
    }
}

/// A cost that grew with the square would be a hundred times as much.
#[test]
fn ten_times_the_input_costs_about_ten_times_as_much() {
    let pods = |scale: usize| format!("{}\n---\n", crowded_pod(2, 0)).repeat(300 * scale);
    let crowded = |scale: usize| crowded_pod(100 * scale, u32::try_from(1900 * scale).unwrap());
    let inputs: [&dyn Fn(usize) -> String; 3] = [&pods, &crowded, &contexts_under_a_long_key];
    for (index, input) in inputs.into_iter().enumerate() {
        let [small, large] = [1, 10].map(|scale| run("check -f", "a.yaml", input(scale)));
        // The kernel counts in steps of 10 ms.
        assert!(
            large.cpu_seconds < 25.0 * (small.cpu_seconds + 0.02),
            "{index}: {} s, then {}",
            small.cpu_seconds,
            large.cpu_seconds
        );
        assert!(large.output.len() < 11 * small.output.len(), "{index}");
    }
}
