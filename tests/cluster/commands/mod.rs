//! What each command prints, and how it ends.

mod answers;
mod archives;
mod cluster;
mod doctor;
mod dumps;
mod explain;
mod kubeconfigs;
mod large;
mod manifests;
mod reassign;
pub mod spellings;
mod start;
mod tenants;

use serde_json::Value;
use testbed::{Finished, Kubeconfig};

use crate::admission::assert_says;

/// Splits `line` at spaces.
async fn nsalloc(kubeconfig: &Kubeconfig, line: &str, input: impl AsRef<[u8]>) -> Finished {
    kubeconfig.nsalloc_reading(&line.split(' ').collect::<Vec<_>>(), input.as_ref()).await
}

/// With a kubeconfig that leads nowhere.
async fn offline(line: &str, input: impl AsRef<[u8]>) -> Finished {
    let silent = testbed::Port::reserve();
    nsalloc(&Kubeconfig::new(&format!("http://{}", silent.address()), None, "token"), line, input).await
}

#[track_caller]
fn assert_prints(finished: &Finished, code: i32, words: &[&str]) {
    assert_eq!(finished.code, Some(code), "{finished:?}");
    // Columns are as wide as their contents.
    assert_says(
        &finished.stdout.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "),
        words,
    );
}

#[track_caller]
fn assert_error(finished: &Finished, words: &[&str]) {
    assert_eq!(finished.code, Some(2), "{finished:?}");
    assert_says(&finished.stderr, &[&["error: "], words].concat());
}

/// Without the line that counts the files and objects.
fn findings_in(finished: &Finished) -> Vec<String> {
    finished.stdout.lines().filter(|line| !line.starts_with("input: ")).map(Into::into).collect()
}

#[track_caller]
fn json_in(finished: &Finished) -> Value {
    serde_json::from_str(&finished.stdout).unwrap_or_else(|error| panic!("{error}: {finished:?}"))
}
