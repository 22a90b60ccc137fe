//! The manual's links lead somewhere, and its reference lacks nothing that the product has.

#![allow(clippy::unwrap_used, reason = "test code: a panic is how it reports a failure")]

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::Value;
use testbed::repository::{files_under, path, read};

fn markdown(text: &str) -> Parser<'_> {
    Parser::new_ext(text, Options::ENABLE_TABLES)
}

/// What stands between backticks.
fn code_in(text: &str) -> Vec<String> {
    let code = |event| if let Event::Code(code) = event { Some(code.into_string()) } else { None };
    markdown(text).filter_map(code).collect()
}

/// The anchor of each heading, as GitHub makes it.
fn anchors(page: &Path) -> Vec<String> {
    let (mut anchors, mut words) = (Vec::new(), String::new());
    for event in markdown(&fs::read_to_string(page).unwrap()) {
        match event {
            Event::Start(Tag::Heading { .. }) => words.clear(),
            Event::Text(text) | Event::Code(text) => words.push_str(&text),
            Event::End(TagEnd::Heading(_)) => {
                let anchor = words.to_lowercase().replace(' ', "-");
                anchors.push(anchor.chars().filter(|&c| c.is_alphanumeric() || "-_".contains(c)).collect());
            }
            _ => {}
        }
    }
    anchors
}

fn pages() -> Vec<PathBuf> {
    let mut pages = files_under("docs");
    pages.retain(|file| file.extension().is_some_and(|extension| extension == "md"));
    pages.extend(["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(path));
    pages
}

fn source() -> String {
    let mut files = files_under("src");
    files.retain(|file| !file.ends_with("tests.rs") && !file.parent().unwrap().ends_with("tests"));
    files.iter().map(|file| fs::read_to_string(file).unwrap()).collect()
}

/// Each string in the source that is one name and begins with `prefix`.
fn names_in_source(prefix: &str) -> Vec<String> {
    let (source, opening) = (source(), format!("\"{prefix}"));
    let rests = source.split(&opening).skip(1).filter_map(|rest| rest.split('"').next());
    let is_name = |rest: &&str| rest.chars().all(|c| c.is_ascii_lowercase() || "-_".contains(c));
    rests.filter(is_name).map(|rest| format!("{prefix}{rest}")).collect()
}

/// Each of `names` must stand in backticks, alone or before its argument or labels.
fn assert_lists(reference: &str, text: &str, names: &[String]) {
    let code = code_in(text);
    let listed: Vec<_> = code.iter().filter_map(|code| code.split([' ', '{']).next()).collect();
    let missing: Vec<_> = names.iter().filter(|name| !listed.contains(&name.as_str())).collect();
    assert!(!names.is_empty(), "found nothing to look for in {reference}");
    assert!(missing.is_empty(), "{reference} lacks {missing:?}");
}

fn assert_page_lists(page: &str, names: &[String]) {
    assert_lists(page, &read(page), names);
}

/// The dotted path to each setting in a JSON Schema.
fn keys(schema: &Value, prefix: &str) -> Vec<String> {
    if schema["items"]["properties"].is_object() {
        return keys(&schema["items"], &format!("{prefix}[]"));
    }
    let Some(properties) = schema["properties"].as_object() else { return vec![prefix.into()] };
    let dot = if prefix.is_empty() { "" } else { "." };
    properties.iter().flat_map(|(key, inner)| keys(inner, &format!("{prefix}{dot}{key}"))).collect()
}

fn keys_of(schema: &str) -> Vec<String> {
    keys(&serde_json::from_str(&read(schema)).unwrap(), "")
}

/// Each command at or below `command`, with its flags, from `--help`.
fn commands(command: &[&str]) -> Vec<(String, Vec<String>)> {
    let help = Command::new(env!("CARGO_BIN_EXE_nsalloc")).args(command).arg("--help").output().unwrap();
    let help = String::from_utf8(help.stdout).unwrap();
    let Some((_, listing)) = help.split_once("Commands:\n") else {
        let options = help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
        let flags = options.filter_map(|line| line.split([' ', '[']).find(|word| word.starts_with("--")));
        return vec![(command.join(" "), flags.filter(|&flag| flag != "--help").map(Into::into).collect())];
    };
    let entries = listing.lines().take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let names = entries.filter_map(|line| line.split_whitespace().next());
    let names = names.filter(|name| !["help", "completions"].contains(name));
    names.flat_map(|name| commands(&[command, &[name]].concat())).collect()
}

#[test]
fn every_link_within_the_repository_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        for event in markdown(&fs::read_to_string(&page).unwrap()) {
            let Event::Start(Tag::Link { dest_url: link, .. }) = event else { continue };
            if link.contains("://") {
                continue;
            }
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || (!anchor.is_empty() && !anchors(&target).contains(&anchor.into())) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_leads_to_every_page() {
    let readme = read("README.md");
    for page in pages().iter().filter(|page| !page.ends_with("README.md")) {
        let link = format!("({})", page.strip_prefix(path("")).unwrap().display());
        assert!(readme.contains(&link), "the README lacks {link}");
    }
}

/// `make e2e` runs the guide.
#[test]
fn the_readmes_commands_and_output_are_the_guides() {
    let (readme, guide) = (read("README.md"), read("docs/guide.md"));
    let shown =
        readme.split("```console\n").skip(1).flat_map(|rest| rest.split("```").next().unwrap().lines());
    let shown: Vec<_> = shown.map(|line| line.trim_start_matches("$ ")).collect();
    assert!(!shown.is_empty());
    for line in shown {
        assert!(guide.lines().any(|other| other == line), "the guide lacks: {line}");
    }
}

#[test]
fn the_reference_has_every_command_and_flag() {
    let page = read("docs/commands.md");
    let section =
        |title: &str| page.split("\n## ").find(|section| section.starts_with(&format!("{title}\n")));
    let common = section("Common flags").unwrap();
    let commands = commands(&[]);
    assert!(commands.iter().any(|(name, _)| name == "config check"), "{commands:?}");
    for (command, flags) in commands {
        let own = section(&command);
        assert!(own.is_some(), "docs/commands.md lacks the section {command}");
        assert_lists(
            &format!("docs/commands.md, under {command},"),
            &[common, own.unwrap()].concat(),
            &flags,
        );
    }
}

#[test]
fn the_reference_has_every_chart_value() {
    assert_page_lists("docs/chart.md", &keys_of("manifests/chart/values.schema.json"));
}

#[test]
fn the_reference_has_every_configuration_key() {
    assert_page_lists("docs/configuration.md", &keys_of("config/schema.json"));
}

#[test]
fn the_reference_has_every_metric() {
    assert_page_lists("docs/monitoring.md", &names_in_source("nsalloc_"));
}

#[test]
fn the_reference_has_every_label_and_annotation() {
    let mut keys = names_in_source("nsalloc.dev/");
    // This one names the reporter of Events.
    keys.retain(|key| key != "nsalloc.dev/nsalloc");
    assert_page_lists("docs/labels.md", &keys);
}

#[test]
fn every_quoted_refusal_is_in_the_source() {
    // A long string goes on in the next line, after a backslash.
    let mut source: String = source().split("\\\n").map(str::trim_start).collect();
    source += &read("manifests/chart/templates/policies.yaml");
    let page = read("docs/refusals.md");
    let (own, _) = page.split_once("## Messages from Kubernetes").unwrap();
    let first_cells = own.lines().filter_map(|row| row.strip_prefix("| ")?.split(" | ").next());
    let quotes: Vec<_> = first_cells.flat_map(code_in).collect();
    assert!(!quotes.is_empty());
    for quote in quotes {
        assert!(source.contains(&quote), "no message says: {quote}");
    }
}
