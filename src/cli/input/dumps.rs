//! Finds the namespaces in a dump, a must-gather or a Velero backup.

use std::{collections::HashSet, path::Path};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{FromObject, Tally, blame, for_each_found, name_of};
use crate::{
    cli::Result,
    model::{
        text::quoted,
        values::{Namespace, tree::Part},
    },
};

/// Each once, although a Velero backup has them twice, and a Project repeats its Namespace.
pub fn namespaces(path: &Path, tally: &mut Tally) -> Result<Vec<Namespace>> {
    let mut namespaces = Vec::<Namespace>::new();
    for_each_found(path, tally, could_hold_namespaces, |_, found| namespaces.extend(found.wanted))?;
    if namespaces.is_empty() {
        return Err(
            blame(path)("it has no namespaces; make a dump with `kubectl get namespaces -o yaml`").into()
        );
    }
    let mut seen = HashSet::new();
    let is_first: Vec<bool> =
        namespaces.iter().map(|each| seen.insert((&each.name, &each.written, each.shared))).collect();
    Ok(namespaces
        .into_iter()
        .zip(is_first)
        .filter_map(|(namespace, is_first)| is_first.then_some(namespace))
        .collect())
}

/// By where a must-gather or a Velero backup keeps them. In any other layout, every file could.
fn could_hold_namespaces(file: &Path) -> bool {
    let parts: Vec<&str> = file.iter().filter_map(|part| part.to_str()).collect();
    let is_about_them = |part: &str| part.starts_with("namespaces") || part.starts_with("projects");
    for start in 0..parts.len() {
        match parts[start..] {
            ["resources", resource, "cluster" | "namespaces", _, ..]
            | ["resources", resource, _, "cluster" | "namespaces", _, ..] => {
                return is_about_them(resource);
            }
            ["cluster-scoped-resources", group, resource, ..] => {
                return matches!(group, "core" | "project.openshift.io") && is_about_them(resource);
            }
            ["namespaces", _, _] => return true,
            ["namespaces", _, group, _, ..]
                if group.contains('.') || MUST_GATHER_FOLDERS.contains(&group) =>
            {
                return false;
            }
            // A must-gather's top folder is named after its image.
            [image, topic, _, ..]
                if image.contains("-sha256-")
                    && !matches!(topic, "namespaces" | "cluster-scoped-resources") =>
            {
                return false;
            }
            _ => {}
        }
    }
    true
}

/// Those under a namespace's folder that have no dot in their name.
const MUST_GATHER_FOLDERS: [&str; 6] = ["apps", "autoscaling", "batch", "core", "pods", "policy"];

impl FromObject for Namespace {
    const WHY_SKIPPED: &str = "it is no namespace";

    fn reads(_: &str) -> bool {
        false
    }

    /// A label or an annotation that YAML took for a number or a boolean is read as text.
    fn pick(kind: &str, object: &Part) -> std::result::Result<Option<Self>, String> {
        let (metadata, line) = (&object["metadata"], object.line);
        let group =
            object["apiVersion"].text().and_then(|version| version.split_once('/')).map(|(group, _)| group);
        match (group, kind) {
            (None, "Namespace") | (None | Some("project.openshift.io"), "Project") => {}
            (None, misspelt) if misspelt.trim().eq_ignore_ascii_case("Namespace") => {
                let [name, kind] = [&name_of(object), misspelt].map(quoted);
                return Err(format!("line {line}: {name} has the kind {kind}; write Namespace"));
            }
            _ => return Ok(None),
        }
        metadata["name"].read::<String>("metadata.name").map_err(|cause| cause.to_string())?;
        let name = name_of(object);
        if name.is_empty() {
            return Err(format!("line {line}: a Namespace has no metadata.name"));
        }
        let map = |key: &str| {
            let entries = metadata[key].entries();
            Some(entries.map(|(key, value)| (key.into(), value.spelling().unwrap_or_default())).collect())
        };
        let meta = ObjectMeta {
            name: Some(name),
            uid: metadata["uid"].spelling(),
            labels: map("labels"),
            annotations: map("annotations"),
            ..ObjectMeta::default()
        };
        Ok(Some(Self { terminating: !metadata["deletionTimestamp"].is_null(), ..Self::from(&meta) }))
    }
}
