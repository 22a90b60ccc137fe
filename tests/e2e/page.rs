//! Runs a page of the manual, taken from its file.
//!
//! Each `sh` block is run. A `text` block after it has lines that it must print, in that order.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use testbed::repository;
use tokio::process::Command;

struct Step {
    commands: String,
    shown: String,
}

fn steps(page: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut events = Parser::new(page);
    while let Some(event) = events.next() {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event else { continue };
        let Some(Event::Text(text)) = events.next() else { panic!("the page has an empty block") };
        match &*language {
            "sh" => steps.push(Step { commands: text.into_string(), shown: String::new() }),
            "text" => steps.last_mut().unwrap().shown = text.into_string(),
            other => panic!("the page has a block of {other:?}, which would go untested"),
        }
    }
    steps
}

/// `shell` makes the command that runs a script. Returns all that the page shows.
pub async fn run(page: &str, shell: impl Fn(&str) -> Command) -> String {
    let steps = steps(&repository::read(page));
    for Step { commands, shown } in &steps {
        let output = shell(&format!("set -e; exec 2>&1\n{commands}")).output().await.unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();

        let is_meant_to_fail = shown.contains("exit code");
        assert_eq!(output.status.success(), !is_meant_to_fail, "{commands}printed:\n{printed}");
        let mut lines = printed.lines();
        for line in shown.lines().filter(|&line| line != "...") {
            assert!(lines.any(|other| other == line), "{commands}did not print {line:?}, but:\n{printed}");
        }
    }
    steps.into_iter().map(|step| step.shown).collect()
}
