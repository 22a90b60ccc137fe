//! `docs/guide.md`, taken from the page.
//!
//! Each `sh` block is run. A `text` block after it has lines that it must print, in that order.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use testbed::{programs, repository};
use tokio::process::Command;

use crate::node::Node;

struct Step {
    commands: String,
    shown: String,
}

fn steps(page: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut events = Parser::new(page);
    while let Some(event) = events.next() {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event else { continue };
        let Some(Event::Text(text)) = events.next() else { panic!("the guide has an empty block") };
        match &*language {
            "sh" => steps.push(Step { commands: text.into_string(), shown: String::new() }),
            "text" => steps.last_mut().unwrap().shown = text.into_string(),
            other => panic!("the guide has a block of {other:?}, which would go untested"),
        }
    }
    steps
}

pub async fn its_commands_print_what_it_shows(node: &Node) {
    let steps = steps(&repository::read("docs/guide.md"));
    assert!(steps.iter().any(|step| step.shown.contains("Permission denied")));
    for Step { commands, shown } in steps {
        let mut shell = Command::new("bash");
        shell.args(["-e", "-c", &format!("PATH=$PROGRAMS:$PATH; exec 2>&1\n{commands}")]);
        shell.env("PROGRAMS", programs::search_path()).env("IMAGE", "nsalloc");
        let output = shell.env("KUBECONFIG", node.kubeconfig().path()).output().await.unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();

        let is_meant_to_fail = shown.contains("exit code");
        assert_eq!(output.status.success(), !is_meant_to_fail, "{commands}printed:\n{printed}");
        let mut lines = printed.lines();
        for line in shown.lines().filter(|&line| line != "...") {
            assert!(lines.any(|other| other == line), "{commands}did not print {line:?}, but:\n{printed}");
        }
    }

    // The next steps expect a cluster that nsalloc has never seen.
    for name in node.all_values().await.keys() {
        node.strip(name).await;
    }
}
