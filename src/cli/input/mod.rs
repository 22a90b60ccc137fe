//! Reads dumps, manifests and configurations from files, folders, archives and standard input.

mod documents;
mod dumps;
mod files;

use std::path::Path;

pub use documents::{Found, FromObject};
pub use dumps::namespaces;
use serde_json::Value;

use super::{Result, output::note};
use crate::{
    k8s::config_map::CONFIG_KEY,
    model::{
        config::Config,
        text::{counted, escaped},
    },
};

/// How messages name `path`.
pub fn name(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { escaped(&path.display().to_string()) }
}

/// Puts the file's name before a cause.
pub fn blame<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> String {
    move |cause| format!("{}: {}", name(path), escaped(&cause.to_string()))
}

/// Shows `visit` what each file under `path` has. A broken one is an error if it `could_hold` what is wanted.
pub fn for_each_found<T: FromObject>(
    path: &Path,
    could_hold: impl Fn(&Path) -> bool,
    mut visit: impl FnMut(&Path, Found<T>) -> Result<()>,
) -> Result<()> {
    let (mut broken, mut example) = (0, None);
    files::for_each(path, &mut |file, text| match text.map_err(Into::into).and_then(documents::read) {
        Ok(found) => visit(file, found),
        Err(error) if file == path || could_hold(file) => Err(blame(file)(error).into()),
        Err(error) => {
            broken += 1;
            example.get_or_insert_with(|| blame(file)(error));
            Ok(())
        }
    })?;
    if let Some(example) = example {
        note(format_args!(
            "passed over {} that could not matter, such as {example}",
            counted(broken, "broken file")
        ));
    }
    Ok(())
}

/// The configuration's text in its ConfigMap.
struct Wrapped(String);

impl FromObject for Wrapped {
    fn reads(key: &str) -> bool {
        key == "data"
    }

    fn pick(_: &str, object: &Value) -> std::result::Result<Option<Self>, String> {
        Ok(object["data"][CONFIG_KEY].as_str().map(|text| Self(text.into())))
    }
}

/// The configuration in a file that is either `config.yaml` or the ConfigMap around it.
pub fn config(path: &Path) -> Result<Config> {
    if path.is_dir() {
        return Err(blame(path)("it is a folder").into());
    }
    let mut text = String::new();
    files::for_each(path, &mut |_, file| {
        file.and_then(|file| file.read_to_string(&mut text)).map_err(blame(path))?;
        Ok(())
    })?;
    let wrapped = documents::read(text.as_bytes()).unwrap_or_default().wanted.into_iter().next();
    let text = wrapped.map_or(text, |Wrapped(inner)| inner);
    Ok(Config::parse(&text).map_err(|error| format!("{}: {error}", name(path)))?)
}
