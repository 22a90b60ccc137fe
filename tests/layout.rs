//! Imports point one way: between the folders of `src/`, and between the rooms of `src/model/`, which does no I/O.

#![allow(clippy::unwrap_used, reason = "test code: a panic is how it reports a failure")]

use std::{collections::BTreeMap, fs};

use syn::{UseTree, visit::Visit};
use testbed::repository::{files_under, path};

/// A folder may import only from those in an earlier entry.
const LAYERS: [&[&str]; 7] = [
    &["model"],
    &["telemetry"],
    &["k8s", "files"],
    &["allocator"],
    &["controller", "admission"],
    &["daemon"],
    &["cli"],
];
const ROOMS: [&[&str]; 10] = [
    &["text"],
    &["values"],
    &["config"],
    &["volumes"],
    &["allocation"],
    &["pods"],
    &["storage", "certificate"],
    &["cluster"],
    &["assess"],
    &["moves"],
];
/// What the model must not name: it decides, and its callers bring the cluster, the files, the time and chance.
const IMPURE: [&str; 14] = [
    "kube",
    "tokio",
    "futures",
    "rustix",
    "tracing",
    "rand",
    "std::env",
    "std::fs",
    "std::io::stdin",
    "std::io::stdout",
    "std::net::TcpStream",
    "std::process",
    "std::thread",
    "now",
];

/// The names that lead from the crate's root to a module or an item.
type Names = Vec<String>;

/// Collects what a module names, outside its tests.
#[derive(Default)]
struct Imports {
    module: Names,
    /// Through `crate` and `super`.
    found: Vec<Names>,
    others: Vec<Names>,
}

impl Imports {
    fn of(module: &[String], source: &str) -> Self {
        let mut imports = Self { module: module.to_vec(), ..Self::default() };
        imports.visit_file(&syn::parse_file(source).unwrap());
        imports
    }

    fn impure(&self) -> Vec<String> {
        let paths = self.others.iter().filter(|names| names.len() > 1).map(|names| names.join("::"));
        paths
            .filter(|path| IMPURE.iter().any(|name| format!("::{path}::").contains(&format!("::{name}::"))))
            .collect()
    }

    fn add(&mut self, names: &[String]) {
        let levels_up = names.iter().take_while(|name| *name == "super").count();
        if levels_up > 0 {
            self.found.push([&self.module[..self.module.len() - levels_up], &names[levels_up..]].concat());
        } else if names.first().is_some_and(|name| name == "crate") {
            self.found.push(names[1..].to_vec());
        } else {
            self.others.push(names.to_vec());
        }
    }

    fn add_tree(&mut self, above: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [above, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(step) => self.add_tree(&with(&step.ident), &step.tree),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.add_tree(above, tree)),
            UseTree::Name(leaf) => self.add(&with(&leaf.ident)),
            UseTree::Rename(leaf) => self.add(&with(&leaf.ident)),
            UseTree::Glob(_) => self.add(above),
        }
    }
}

impl Visit<'_> for Imports {
    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if module.ident == "tests" {
            return;
        }
        self.module.push(module.ident.to_string());
        syn::visit::visit_item_mod(self, module);
        self.module.pop();
    }

    fn visit_use_tree(&mut self, tree: &UseTree) {
        self.add_tree(&[], tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add(&path.segments.iter().map(|segment| segment.ident.to_string()).collect::<Names>());
        syn::visit::visit_path(self, path);
    }
}

/// Of each file within `parent` that is not for tests.
fn all_imports(parent: &[&str]) -> Vec<Imports> {
    let read = |file: std::path::PathBuf| {
        let inner = file.strip_prefix(path("src")).unwrap().with_extension("");
        let names = inner.iter().map(|name| name.to_str().unwrap().to_owned());
        let module: Names = names.filter(|name| !["mod", "lib", "main"].contains(&name.as_str())).collect();
        Imports::of(&module, &fs::read_to_string(&file).unwrap())
    };
    let is_for_tests = |name: &String| ["tests", "fixtures", "protocol"].contains(&name.as_str());
    let all = files_under(format!("src/{}", parent.join("/"))).into_iter().map(read);
    all.filter(|imports| !imports.module.iter().any(is_for_tests)).collect()
}

/// For each module directly within `parent`, those beside it that it imports from.
fn imports_within(parent: &[&str]) -> BTreeMap<String, Vec<String>> {
    let child = |names: &[String]| {
        let is_within = names.iter().zip(parent).all(|(name, expected)| name == expected);
        names.get(parent.len()).filter(|_| is_within).cloned()
    };
    let mut siblings = BTreeMap::<String, Vec<String>>::new();
    for imports in all_imports(parent) {
        let Some(own) = child(&imports.module) else { continue };
        let others = imports.found.iter().filter_map(|names| child(names)).filter(|other| *other != own);
        siblings.entry(own.clone()).or_default().extend(others);
    }
    siblings
}

fn assert_ordered(parent: &[&str], order: &[&[&str]]) {
    let rank = |name: &str| order.iter().position(|entry| entry.contains(&name));
    let imports = imports_within(parent);
    assert_eq!(imports.len(), order.concat().len(), "the modules are {:?}", imports.keys());
    for (module, others) in imports {
        assert!(rank(&module).is_some(), "{module} has no place in the order");
        for other in others {
            assert!(rank(&other) < rank(&module), "{module} imports from {other}");
        }
    }
}

#[test]
fn the_reader_of_imports_finds_nested_relative_and_inline_ones() {
    let source = "use crate::{a::{x, y}, k8s::z}; use std::io; fn f() { super::g() } mod inner { use super::super::h; }";
    let imports = Imports::of(&["model".into(), "pods".into()], source);
    let imports: Vec<String> = imports.found.iter().map(|names| names.join("::")).collect();
    assert_eq!(imports, ["a::x", "a::y", "k8s::z", "model::g", "model::h"]);
}

#[test]
fn a_folder_imports_only_from_those_below_it() {
    assert_ordered(&[], &LAYERS);
}

#[test]
fn a_room_of_the_model_imports_only_from_those_before_it() {
    assert_ordered(&["model"], &ROOMS);
}

#[test]
fn the_model_does_no_io() {
    let sample =
        Imports::of(&[], "use {kube::Api, std::{fmt, fs}}; fn f(now: u8) { g(now, SystemTime::now()) }");
    assert_eq!(sample.impure(), ["kube::Api", "std::fs", "SystemTime::now"]);
    for imports in all_imports(&["model"]) {
        assert_eq!(imports.impure(), [""; 0], "in {}", imports.module.join("::"));
    }
}

#[test]
fn modules_import_each_other_in_no_circle() {
    let folders: [&[&str]; 6] = [
        &["admission"],
        &["cli", "adopt"],
        &["model", "allocation"],
        &["model", "cluster"],
        &["model", "assess"],
        &["model", "moves"],
    ];
    for folder in folders {
        let mut left = imports_within(folder);
        while let Some((leaf, _)) =
            left.iter().find(|(_, others)| others.iter().all(|other| !left.contains_key(other)))
        {
            left.remove(&leaf.clone());
        }
        assert!(left.is_empty(), "a circle is among {:?} in {folder:?}", left.keys());
    }
}
