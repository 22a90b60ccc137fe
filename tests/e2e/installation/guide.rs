//! `docs/guide.md`

use testbed::programs;
use tokio::process::Command;

use crate::{node::Node, page};

#[tokio::test]
async fn its_commands_print_what_it_shows() {
    let node = &Node::bare().await;
    let shell = |script: &str| {
        let mut shell = Command::new("bash");
        shell.args(["-c", &format!("PATH=$PROGRAMS:$PATH; {script}")]);
        shell.env("PROGRAMS", programs::search_path()).env("IMAGE", "nsalloc");
        shell.env("KUBECONFIG", node.kubeconfig().path());
        shell
    };
    let shown = page::run("docs/guide.md", shell).await;
    assert!(shown.contains("Permission denied") && shown.contains("passed   shared volumes"));
}
