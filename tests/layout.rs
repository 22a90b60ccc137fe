//! Imports point one way: between the folders of `src/`, and between the rooms of `src/model/`.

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
const ROOMS: [&[&str]; 7] = [
    &["text"],
    &["values"],
    &["config"],
    &["allocation"],
    &["pods"],
    &["storage", "certificate"],
    &["reports"],
];

/// The names that lead from the crate's root to a module or an item.
type Names = Vec<String>;

/// Collects what a module names through `crate` and `super`.
struct Imports {
    module: Names,
    found: Vec<Names>,
}

impl Imports {
    fn of(module: &[String], source: &str) -> Vec<Names> {
        let mut imports = Self { module: module.to_vec(), found: Vec::new() };
        imports.visit_file(&syn::parse_file(source).unwrap());
        imports.found
    }

    fn add(&mut self, names: &[String]) {
        let levels_up = names.iter().take_while(|name| *name == "super").count();
        if levels_up > 0 {
            self.found.push([&self.module[..self.module.len() - levels_up], &names[levels_up..]].concat());
        } else if names.first().is_some_and(|name| name == "crate") {
            self.found.push(names[1..].to_vec());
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

/// For each module directly within `parent`, those beside it that it imports from.
fn imports_within(parent: &[&str]) -> BTreeMap<String, Vec<String>> {
    let child = |names: &[String]| {
        let is_within = names.iter().zip(parent).all(|(name, expected)| name == expected);
        // Every room's tests use the fixtures.
        names.get(parent.len()).filter(|name| is_within && *name != "fixtures").cloned()
    };
    let mut siblings = BTreeMap::<String, Vec<String>>::new();
    for file in files_under("src") {
        let inner = file.strip_prefix(path("src")).unwrap().with_extension("");
        let names = inner.iter().map(|name| name.to_str().unwrap().to_owned());
        let module: Names = names.filter(|name| !["mod", "lib", "main"].contains(&name.as_str())).collect();
        let Some(own) = child(&module) else { continue };
        let imports = Imports::of(&module, &fs::read_to_string(&file).unwrap());
        let others = imports.iter().filter_map(|names| child(names)).filter(|other| *other != own);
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
    let source = "use crate::{a::{x, y}, k8s::z}; use std::io; fn f() { super::g() } mod tests { use super::super::h; }";
    let imports = Imports::of(&["model".into(), "pods".into()], source);
    let imports: Vec<String> = imports.iter().map(|names| names.join("::")).collect();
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
fn the_modules_of_admission_import_each_other_in_no_circle() {
    let mut left = imports_within(&["admission"]);
    while let Some((leaf, _)) =
        left.iter().find(|(_, others)| others.iter().all(|other| !left.contains_key(other)))
    {
        left.remove(&leaf.clone());
    }
    assert!(left.is_empty(), "a circle is among {:?}", left.keys());
}
