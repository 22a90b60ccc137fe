//! Runs a page of the manual, taken from its file.
//!
//! Each `sh` block is run, and its questions are answered with yes. A `text` block after it has lines that it must print,
//! in that order. The IDs and levels in those are examples, and stand for any.

use std::{collections::VecDeque, os::unix::fs::symlink, path::Path};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use tokio::process::Command;

use crate::{Kubeconfig, programs, repository};

enum Part {
    Heading(String),
    Block { language: String, text: String },
}

pub struct Page<S> {
    parts: VecDeque<Part>,
    shell: S,
}

impl<S: Fn(&str) -> Command> Page<S> {
    /// `shell` makes the command that runs a script.
    pub fn read(page: &str, shell: S) -> Self {
        let (page, mut parts) = (repository::read(page), VecDeque::new());
        let mut events = Parser::new(&page).peekable();
        while let Some(event) = events.next() {
            let Event::Start(tag @ (Tag::Heading { .. } | Tag::CodeBlock(_))) = event else { continue };
            let mut text = String::new();
            while let Some(Event::Text(piece)) = events.next_if(|event| matches!(event, Event::Text(_))) {
                text.push_str(&piece);
            }
            parts.push_back(match tag {
                Tag::CodeBlock(CodeBlockKind::Fenced(language)) => {
                    Part::Block { language: language.to_string(), text }
                }
                _ => Part::Heading(text),
            });
        }
        Self { parts, shell }
    }

    /// Runs the commands before `heading`, and returns what they printed.
    pub async fn run_until(&mut self, heading: &str) -> String {
        let parts = self.take_until(heading);
        self.run(parts).await
    }

    pub fn skip_until(&mut self, heading: &str) {
        self.take_until(heading);
    }

    pub async fn run_to_end(mut self) -> String {
        let parts = std::mem::take(&mut self.parts);
        self.run(parts).await
    }

    fn take_until(&mut self, heading: &str) -> VecDeque<Part> {
        let place = self.parts.iter().position(|part| matches!(part, Part::Heading(text) if text == heading));
        self.parts.drain(..place.unwrap_or_else(|| panic!("no heading {heading:?} is ahead"))).collect()
    }

    async fn run(&self, mut parts: VecDeque<Part>) -> String {
        let mut all = String::new();
        while let Some(part) = parts.pop_front() {
            let Part::Block { language, text: commands } = part else { continue };
            assert_eq!(language, "sh", "this block would go untested:\n{commands}");
            let shown = match parts.front() {
                Some(Part::Block { language, text }) if language == "text" => text.clone(),
                _ => String::new(),
            };
            if !shown.is_empty() {
                parts.pop_front();
            }
            all.push_str(&self.run_block(&commands, &shown).await);
        }
        assert!(!all.is_empty(), "this part of the page printed nothing");
        all
    }

    async fn run_block(&self, commands: &str, shown: &str) -> String {
        let output =
            (self.shell)(&format!("set -e; exec 2>&1\nyes | (\n{commands})")).output().await.unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        let is_meant_to_fail = shown.contains("exit code") || commands.contains("# ends with status 1");
        assert_eq!(output.status.code(), Some(is_meant_to_fail.into()), "{commands}printed:\n{printed}");
        let mut lines = printed.lines().map(without_ids);
        for line in shown.lines().filter(|&line| line != "...") {
            assert!(
                lines.any(|other| other == without_ids(line)),
                "{commands}did not print {line:?}, but:\n{printed}"
            );
        }
        printed
    }
}

/// Puts a `#` for each number that is an ID of the default pool, or a level's category.
fn without_ids(line: &str) -> String {
    let mut masked = String::new();
    for run in line.as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit()) {
        let is_id =
            run[0].is_ascii_digit() && (run.len() == 10 || masked.ends_with(":c") || masked.ends_with(",c"));
        masked.push_str(if is_id { "#" } else { str::from_utf8(run).unwrap() });
    }
    masked
}

impl Kubeconfig {
    /// For a `Page`. It works in this user's `folder`, which looks like the top of the repository.
    pub fn shell(&self, variables: &[(&str, &str)]) -> impl Fn(&str) -> Command {
        for name in
            ["config", "docs", "manifests"].into_iter().filter(|name| !self.folder().join(name).exists())
        {
            symlink(repository::path(name), self.folder().join(name)).unwrap();
        }
        move |script| {
            let mut bash = self.command(Path::new("bash"));
            bash.args(["-c", &format!("PATH=$PROGRAMS:$PATH; {script}")]).current_dir(self.folder());
            bash.env("PROGRAMS", programs::search_path()).envs(variables.iter().copied());
            bash.into()
        }
    }
}
