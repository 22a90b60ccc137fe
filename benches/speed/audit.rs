//! `nsalloc audit -f`, from start to exit.

use serde_json::{Value, json};
use testbed::{Kubeconfig, Values};

use crate::{median, timed};

type Shape = fn(u32) -> Values;

pub async fn by_size() {
    let nowhere = Kubeconfig::new("http://127.0.0.1:1", None, "");
    let shapes: [(&str, Shape); 3] = [
        ("all distinct", Values::block),
        ("all the same", |_| Values::block(7)),
        ("all overlapping", |index| Values {
            range: format!("{}/1000000", 1_000_000_000 + index),
            ..Values::block(index)
        }),
    ];
    for (shape, values) in shapes {
        println!("Audit, {shape}");
        for count in [12_500, 25_000, 50_000, 100_000] {
            let item = |index| json!({"metadata": {"name": format!("n-{index}"), "annotations": values(index).annotations()}});
            let dump =
                json!({"kind": "NamespaceList", "items": (0..count).map(item).collect::<Vec<Value>>()})
                    .to_string();
            let (mut samples, mut lines) = (Vec::new(), 0);
            for _ in 0..3 {
                let audit = async {
                    let finished = nowhere.nsalloc_reading(&["audit", "-f", "-"], dump.as_bytes()).await;
                    assert!(finished.stdout.contains(&format!("{count} namespaces")), "{finished:?}");
                    lines = finished.stdout.lines().count();
                };
                samples.push(timed(audit).await.as_secs_f64());
            }
            let (seconds, count) = (median(samples), f64::from(count));
            println!(
                "  {count:>6}: {seconds:.2} s, {:.0} ns per n log2 n, {lines} lines",
                seconds * 1e9 / (count * count.log2())
            );
        }
    }
}
