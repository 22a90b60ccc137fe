//! Reads dumps, manifests and configurations from files, folders and standard input.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::Result;
use crate::{
    k8s::config_map::CONFIG_KEY,
    model::{config::Config, namespace::Namespace, text::escaped},
};

const LARGEST_FILE: u64 = 256 << 20;
/// The JSON parser's own limit, so both formats have the same.
const DEEPEST: usize = 128;

/// How messages name `path`.
pub fn name(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { escaped(&path.display().to_string()) }
}

/// Puts the file's name before a cause.
pub fn blame<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> String {
    move |cause| format!("{}: {}", name(path), escaped(&cause.to_string()))
}

fn text(path: &Path) -> io::Result<String> {
    let too_large = || io::Error::other(format!("it is larger than the limit of {} MiB", LARGEST_FILE >> 20));
    let input: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else if fs::metadata(path)?.len() > LARGEST_FILE {
        return Err(too_large());
    } else {
        Box::new(File::open(path)?)
    };
    let mut bytes = Vec::new();
    if input.take(LARGEST_FILE + 1).read_to_end(&mut bytes)? as u64 > LARGEST_FILE {
        return Err(too_large());
    }
    // Follows a byte-order mark, which is how PowerShell's UTF-16 is read.
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn documents(text: &str) -> Result<Vec<Value>> {
    // JSON is YAML too, but has a far faster parser, and may come as several values with no `---`.
    let inner = text
        .trim_start()
        .strip_prefix(['{', '['])
        .map(|rest| rest.trim_start_matches(['{', '[', ' ', '\t', '\r', '\n']));
    if inner.is_some_and(|inner| !inner.starts_with(char::is_alphabetic)) {
        return Ok(serde_json::Deserializer::from_str(text)
            .into_iter()
            .collect::<serde_json::Result<_>>()?);
    }
    // The size is limited already. The limits on aliases stay, since those multiply it.
    let budget = serde_saphyr::budget! {
        max_depth: DEEPEST,
        max_documents: usize::MAX,
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_total_scalar_bytes: usize::try_from(LARGEST_FILE)?,
    };
    let options = serde_saphyr::options! { budget: budget, strict_booleans: true, with_snippet: false };
    Ok(serde_saphyr::from_multiple_with_options(text, options)?)
}

fn files_under(path: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let path = entry.path();
        let has_ending = |ending| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending));
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type()?.is_dir() {
            files_under(&path, files)?;
        } else if ["json", "yaml", "yml"].into_iter().any(has_ending) {
            files.push(path);
        }
    }
    Ok(())
}

/// Shows `visit` each object in a file or folder, with its kind. Lists are opened.
pub fn for_each_object(path: &Path, mut visit: impl FnMut(&str, &Value) -> Result<()>) -> Result<()> {
    let mut files = Vec::new();
    if path.is_dir() {
        files_under(path, &mut files).map_err(blame(path))?;
        files.sort();
    } else {
        files.push(path.into());
    }
    for file in &files {
        let documents = documents(&text(file).map_err(blame(file))?).map_err(blame(file))?;
        documents.iter().try_for_each(|document| open(document, "", &mut visit)).map_err(blame(file))?;
    }
    Ok(())
}

/// The API server leaves the kind out of a typed list's items.
fn open(value: &Value, listed_kind: &str, visit: &mut impl FnMut(&str, &Value) -> Result<()>) -> Result<()> {
    let kind = value["kind"].as_str().unwrap_or(listed_kind);
    match (value.as_array().or(value["items"].as_array()), kind.strip_suffix("List")) {
        (Some(items), item_kind) => {
            items.iter().try_for_each(|item| open(item, item_kind.unwrap_or_default(), visit))
        }
        (None, _) => visit(kind, value),
    }
}

/// The namespaces of a dump.
pub fn namespaces(path: &Path) -> Result<Vec<Namespace>> {
    let mut namespaces = Vec::new();
    for_each_object(path, |kind, object| namespace(kind, object).map(|found| namespaces.extend(found)))?;
    if namespaces.is_empty() {
        return Err(
            blame(path)("it has no namespaces; make a dump with `kubectl get namespaces -o yaml`").into()
        );
    }
    Ok(namespaces)
}

/// Nothing for another kind of object. A value that YAML took for a number or a boolean is read as text.
pub fn namespace(kind: &str, object: &Value) -> Result<Option<Namespace>> {
    if !matches!(kind, "Namespace" | "Project") {
        return Ok(None);
    }
    let metadata = &object["metadata"];
    let text = |value: &Value| {
        (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), Into::into))
    };
    let map = |key: &str| {
        let entries = metadata[key].as_object()?.iter();
        Some(entries.map(|(key, value)| (key.clone(), text(value).unwrap_or_default())).collect())
    };
    let name = Some(text(&metadata["name"]).ok_or("a Namespace has no metadata.name")?);
    let meta =
        ObjectMeta { name, labels: map("labels"), annotations: map("annotations"), ..ObjectMeta::default() };
    Ok(Some(Namespace { terminating: !metadata["deletionTimestamp"].is_null(), ..Namespace::from(&meta) }))
}

/// The configuration in a file that is either `config.yaml` or the ConfigMap around it.
pub fn config(path: &Path) -> Result<Config> {
    let text = text(path).map_err(blame(path))?;
    let documents = documents(&text).unwrap_or_default();
    let wrapped = documents.iter().find_map(|document| document["data"][CONFIG_KEY].as_str());
    Ok(Config::parse(wrapped.unwrap_or(&text)).map_err(|error| format!("{}: {error}", name(path)))?)
}
