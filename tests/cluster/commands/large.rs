//! Large and hostile files cost no more memory and output than their size. `make bench` has their time.

use std::io::Read;

use serde_json::{Value, json};
use testbed::{
    Measured,
    large::{SHAPES, contexts_under_a_long_key, crowded_pod, custom, run},
};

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
        let Measured { peak_mebibytes, output, .. } = measured;
        assert!(output.contains(words), "{index}: no {words:?} in {output:.1000}");
        assert!(peak_mebibytes < 256.0, "{index}: {peak_mebibytes} MiB");
    }
}

/// Output that grew with the square would be a hundred times as much.
#[test]
fn ten_times_the_input_gives_about_ten_times_the_output() {
    for (name, shape) in SHAPES {
        let [small, large] = [1, 10].map(|scale| run("check -f", "a.yaml", shape(scale)));
        assert!(large.output.len() < 11 * small.output.len(), "{name}");
    }
}
