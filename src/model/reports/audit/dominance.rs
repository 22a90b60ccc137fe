//! Levels whose categories include all of another's. A process at such a level can read the other's files.

use std::collections::BTreeMap;

use super::{Entry, Finding, FindingKind, finding};
use crate::model::text::counted;

/// One level can dominate all others, so only this many of their namespaces are looked for.
const MOST_NAMED: usize = 10;

/// Categories, highest first, as paths from the root.
#[derive(Default)]
struct Trie<'a> {
    holders: Vec<&'a Entry<'a>>,
    children: BTreeMap<u16, Self>,
}

impl<'a> Trie<'a> {
    /// Collects the holders of levels made of fewer than `size` of `categories`.
    fn subsets(&self, categories: &[u16], size: usize, found: &mut Vec<&'a Entry<'a>>) {
        for (index, category) in categories.iter().enumerate() {
            if size == 1 || found.len() > MOST_NAMED {
                return;
            }
            if let Some(child) = self.children.get(category) {
                found.extend(child.holders.iter().take(MOST_NAMED + 1));
                child.subsets(&categories[index + 1..], size - 1, found);
            }
        }
    }
}

pub fn find(entries: &[Entry<'_>]) -> Vec<Finding> {
    let (mut trie, mut by_level) = (Trie::default(), BTreeMap::<_, Vec<_>>::new());
    for (entry, level) in entries.iter().filter_map(|entry| Some((entry, entry.values.level.as_ref()?))) {
        let node = level
            .categories()
            .iter()
            .fold(&mut trie, |node, &category| node.children.entry(category).or_default());
        node.holders.push(entry);
        by_level.entry(level).or_default().push(entry);
    }
    let findings = by_level.into_iter().filter_map(|(level, holders)| {
        let mut dominated = Vec::new();
        trie.subsets(level.categories(), level.categories().len(), &mut dominated);
        dominated.retain(|entry| holders.iter().any(|holder| holder.namespace.name != entry.namespace.name));
        let name = &holders.first().filter(|_| !dominated.is_empty())?.namespace.name;
        let whom = if dominated.len() > MOST_NAMED {
            format!("more than {MOST_NAMED} namespaces")
        } else {
            counted(dominated.len(), "other namespace")
        };
        dominated.truncate(MOST_NAMED);
        let message = format!("the level of {name:?} dominates that of {whom}, so it can read their files");
        let way_out =
            "run `nsalloc reassign NAME` for the first, or annotate it with nsalloc.dev/shared=true";
        Some(finding(FindingKind::Dominance, holders.into_iter().chain(dominated), message, way_out))
    });
    findings.collect()
}
