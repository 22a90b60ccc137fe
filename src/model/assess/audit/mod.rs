//! Whose values overlap these, whose level dominates, and what else is wrong with namespaces' values? They may come
//! from the cluster and from several dumps.
//!
//! Overlaps are reported as groups and not as pairs, so the work and the report stay near n log n even when
//! every namespace overlaps every other.

mod dominance;
mod overlaps;
#[cfg(test)]
mod tests;
pub mod volumes;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use super::Finding;
use crate::model::{
    allocation::{Problem, check_for_isolate, is_complete},
    cluster::{Read, Snapshot},
    text::joined,
    values::{Geometry, Key, Name, Namespace, PodMode, Values},
};

const CLUSTER: &str = "cluster";
const REASSIGN: &str = "run `nsalloc reassign NAME`";
/// The IDs of the findings, gravest first.
const ORDER: &str = "overlap volume-overlap dominance no-own-group malformed differs twins root no-categories missing \
                     outside-pools held-by-volume foreign-volume unmarked-volume";

/// The namespaces of one cluster or dump.
pub struct Source {
    pub name: Name,
    pub namespaces: Vec<Namespace>,
}

impl Source {
    pub fn of(cluster: &Snapshot) -> Read<Self> {
        Ok(Self { name: CLUSTER.into(), namespaces: cluster.namespaces()?.cloned().collect() })
    }
}

/// A namespace, with where it was found.
struct Listed<'a> {
    source: &'a Name,
    namespace: &'a Namespace,
    values: Values,
}

impl Finding {
    fn of_all<'a>(mut self, subjects: impl IntoIterator<Item = &'a Listed<'a>>) -> Self {
        (self.namespaces, self.sources) =
            subjects.into_iter().map(|listed| (listed.namespace.name.clone(), listed.source.clone())).unzip();
        self
    }
}

/// With a `cluster`, that is the first of the `sources`, and the others are judged as if they were restored there.
pub fn audit(sources: &[Source], cluster: Option<&Snapshot>, geometry: &Geometry) -> Vec<Finding> {
    let default = cluster.map_or(PodMode::Isolate, likely_default);
    let (mut findings, mut all, mut seen) = (Vec::new(), Vec::<Listed<'_>>::new(), HashMap::new());
    for source in sources {
        for namespace in &source.namespaces {
            let listed = Listed { source: &source.name, namespace, values: namespace.written.values() };
            let malformed = malformed(namespace);
            // A namespace and its own backup are one.
            let likeness = (&namespace.name, listed.values.clone(), malformed.is_some(), namespace.shared);
            if let Some(earlier) = all.get(*seen.entry(likeness).or_insert(all.len())) {
                findings.extend(twins(earlier, &listed));
                continue;
            }
            let own = malformed.map_or_else(|| notes(&listed, geometry), |finding| vec![finding]);
            let own = own.into_iter().chain(no_own_group(namespace, default, geometry));
            findings.extend(own.map(|finding| finding.of_all([&listed])));
            all.push(listed);
        }
    }
    findings.extend(namesakes(&all));
    all.retain(|listed| !listed.namespace.shared);
    findings.extend(overlaps::find(&all, geometry));
    findings.extend(dominance::find(&all));
    if let Some(cluster) = cluster {
        findings.extend(volumes::find(&cluster.holdings, &sources[1..], geometry));
    }
    findings.sort_by_cached_key(|finding| ORDER.split(' ').position(|id| id == finding.id));
    findings
}

/// Whether it says that a namespace can reach another's files by its values.
pub fn is_conflict(finding: &Finding) -> bool {
    matches!(finding.id, "overlap" | "volume-overlap" | "dominance")
}

pub fn conflicts(cluster: &Snapshot) -> Read<Vec<Finding>> {
    let mut findings = audit(&[Source::of(cluster)?], Some(cluster), &cluster.config.geometry);
    findings.retain(is_conflict);
    Ok(findings)
}

/// The namespaces that can reach the files of `name` by their values or a mark. `findings` are those that name it.
pub fn rivals_of<'a>(
    cluster: &Snapshot,
    name: &str,
    findings: impl Iterator<Item = &'a Finding>,
) -> BTreeSet<Name> {
    let mut rivals = BTreeSet::new();
    for finding in findings.filter(|finding| is_conflict(finding)) {
        if finding.id == "volume-overlap" {
            // The second has a volume with files of the first.
            rivals.extend(finding.namespaces.last().cloned());
        } else if finding.id != "overlap" {
            // These name the one that can reach the others first.
            rivals.extend(finding.namespaces.first().cloned());
        } else if let Some(holder) = cluster.holdings.get(name) {
            // Ranges that chain together make one finding, although not each meets each.
            rivals.extend(
                cluster.holdings.conflicts(&holder, &cluster.config.geometry).map(|overlap| overlap.other),
            );
        }
    }
    rivals.remove(name);
    rivals
}

pub fn malformed(namespace: &Namespace) -> Option<Finding> {
    let (values, unparsed) = namespace.written.parse();
    let mut causes: Vec<String> = unparsed.iter().map(ToString::to_string).collect();
    causes.extend(namespace.named_group(&values).err().map(|error| error.to_string()));
    causes.extend(namespace.pods.clone().and_then(Result::err).map(|error| error.to_string()));
    (!causes.is_empty()).then(|| {
        Finding::fault("malformed", joined(causes, "; ")).of(&namespace.name).remedy("correct or remove it")
    })
}

/// Unless the default is `contain`, a namespace without the label may have `isolate`, or be about to get it.
pub fn likely_default(cluster: &Snapshot) -> PodMode {
    if cluster.installation.default_mode() == Ok(PodMode::Contain) {
        PodMode::Contain
    } else {
        PodMode::Isolate
    }
}

pub fn no_own_group(namespace: &Namespace, default: PodMode, geometry: &Geometry) -> Option<Finding> {
    let cause = check_for_isolate(namespace, &namespace.written.values(), default, geometry).err()?;
    let finding = Finding::fault("no-own-group", Problem::from(cause)).of(&namespace.name);
    Some(finding.remedy("give it a group of its own, or label it with another mode"))
}

fn notes(Listed { namespace, values, .. }: &Listed<'_>, geometry: &Geometry) -> Vec<Finding> {
    let mut notes = Vec::new();
    if !namespace.terminating && !is_complete(&namespace.written, geometry) {
        let missing =
            Key::ALL.into_iter().filter(|&key| namespace.written.get(key).is_none()).map(Key::annotation);
        let message = if namespace.written.is_empty() {
            "it has no values".into()
        } else {
            format!("it lacks {}", joined(missing, ", "))
        };
        notes.push(
            Finding::note("missing", message)
                .remedy("nsalloc fills these in; `nsalloc status` says why it has not"),
        );
    }
    if let Some(range) = values.range {
        if values.includes_root() {
            notes.push(Finding::note("root", format!("{range} includes root (UID 0)")).remedy(REASSIGN));
        } else if geometry.pooled(range).next().is_none() {
            let note = Finding::note("outside-pools", format!("{range} lies outside every pool"));
            notes.push(note.remedy("nothing, if that is meant; otherwise add a pool"));
        }
    }
    if let Some(level) = values.level.as_ref().filter(|level| level.categories().is_empty()) {
        let message = format!("level {level} has no categories, so every level dominates it");
        notes.push(Finding::note("no-categories", message).remedy(REASSIGN));
    }
    notes
}

/// Clusters that were given the same manifests in the same order once gave each name the same block.
fn twins<'a>(one: &'a Listed<'a>, other: &'a Listed<'a>) -> Option<Finding> {
    let uids = [&one.namespace.uid, &other.namespace.uid];
    if uids[0] == uids[1] || uids.iter().any(|uid| uid.is_empty()) || one.values == Values::default() {
        return None;
    }
    let message = format!("they are different namespaces, and both have {}", one.values);
    let remedy = "nothing, if one was restored from the other, or they share no storage; otherwise run `nsalloc reassign NAME` on one";
    Some(Finding::note("twins", message).of_all([one, other]).remedy(remedy))
}

/// One name with different values in different sources.
fn namesakes(all: &[Listed<'_>]) -> Vec<Finding> {
    let mut by_name: BTreeMap<&Name, Vec<&Listed<'_>>> = BTreeMap::new();
    for listed in all.iter().filter(|listed| listed.values != Values::default()) {
        by_name.entry(&listed.namespace.name).or_default().push(listed);
    }
    let differing = by_name.into_values().filter_map(|same| {
        let other = same.iter().find(|listed| listed.values != same[0].values)?;
        let message = format!("one name has both {} and {}", same[0].values, other.values);
        let remedy = "restored files keep their owners: give the namespace the backup's range with `nsalloc reassign --to`";
        Some(Finding::note("differs", message).of_all(same).remedy(remedy))
    });
    differing.collect()
}

#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SafeOffset {
    pub pool: String,
    /// None if the pool's last block is held.
    pub first_offset: Option<u32>,
}

/// For each open pool in use, the `firstOffset` that keeps new namespaces clear of every source.
pub fn safe_offsets(sources: &[Source], geometry: &Geometry) -> Vec<SafeOffset> {
    let values: Vec<Values> =
        sources.iter().flat_map(|source| &source.namespaces).map(|each| each.written.values()).collect();
    let held = geometry.held_by(&values);
    let offsets = geometry.sections().filter(|section| !section.pool.is_closed).filter_map(|section| {
        let next = section.offset(held.range(section.numbers()).next_back()?) + 1;
        Some(SafeOffset {
            pool: section.pool.name.clone(),
            first_offset: (next < section.pool.uids.blocks()).then_some(next),
        })
    });
    offsets.collect()
}
