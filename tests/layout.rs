//! Imports between the folders of `src/` point one way.

#![allow(clippy::unwrap_used, reason = "test code: a panic is how it reports a failure")]

use std::fs;

use testbed::repository::{files_under, path};

/// Highest first. A folder may import only from the layers after its own.
const LAYERS: [&[&str]; 7] = [
    &["cli"],
    &["daemon"],
    &["controller", "admission"],
    &["allocator"],
    &["k8s", "files"],
    &["telemetry"],
    &["model"],
];

/// The first name of each path that starts with `crate::`, also within `crate::{...}`.
fn folders_named_in(source: &str) -> Vec<String> {
    let first_name = |path: &str| path.trim_start().chars().take_while(char::is_ascii_alphanumeric).collect();
    let mut folders = Vec::new();
    for path in source.split("crate::").skip(1) {
        if !path.starts_with('{') {
            folders.push(first_name(path));
            continue;
        }
        let mut depth = 0;
        for (at, character) in path.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            if depth == 0 {
                break;
            }
            if depth == 1 && matches!(character, '{' | ',') {
                folders.push(first_name(&path[at + 1..]));
            }
        }
    }
    folders.retain(|name: &String| !name.is_empty());
    folders
}

#[test]
fn the_reader_of_imports_finds_nested_ones() {
    let source = "use crate::{\n a::{x, y},\n k8s::z,\n};\nfn f() { crate::c::g() }";
    assert_eq!(folders_named_in(source), ["a", "k8s", "c"]);
}

#[test]
fn a_folder_imports_only_from_those_below_it() {
    let layer = |name: &str| LAYERS.iter().position(|layer| layer.contains(&name));
    let root = path("src");
    for file in files_under(&root).iter().filter(|file| file.parent() != Some(&root)) {
        let own = file.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap();
        assert!(layer(own).is_some(), "src/{own} has no layer");
        for imported in folders_named_in(&fs::read_to_string(file).unwrap()) {
            assert!(
                imported == own || layer(&imported) > layer(own),
                "{} imports {imported}",
                file.display()
            );
        }
    }
}
