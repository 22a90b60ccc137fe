//! Reads dumps, manifests and configurations from files, folders, archives and standard input.
//!
//! ```text
//! files (by form, through links) ──▶ documents ──▶ found ──▶ the command, and the tally of what it did not get
//! ```

mod documents;
mod dumps;
mod files;
mod form;
mod found;
mod links;
mod tally;

use std::{io::Read, path::Path};

pub use dumps::namespaces;
use files::InputFile;
use form::{Form, Holds};
pub use found::{Found, FromObject, name_of};
pub use tally::{Listing, Tally};

use super::{Result, output::note};
use crate::{
    k8s::config_map::CONFIG_KEY,
    model::{
        config::Config,
        text::{counted, escaped, shortened},
        values::tree::Part,
    },
};

const LONGEST_PATH: usize = 1000;
/// With its ConfigMap and other objects around it.
const LARGEST_CONFIG_FILE: usize = 1 << 20;

/// How messages name `path`.
pub fn name(path: &Path) -> String {
    if path == "-" {
        return "standard input".into();
    }
    escaped(&shortened(&path.to_string_lossy(), LONGEST_PATH))
}

/// Puts the file's name before a cause.
pub fn blame<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> String {
    move |cause| format!("{}: {}", name(path), escaped(&cause.to_string()))
}

/// The `._` files that macOS adds to archives, and the `.#` locks of Emacs.
fn is_litter(path: &Path) -> bool {
    path.file_name().is_some_and(|name| matches!(name.as_encoded_bytes(), [b'.', b'_' | b'#', ..]))
}

/// Shows `visit` what each file under `path` has. A broken one is an error if it `could_hold` what is wanted.
pub fn for_each_found<T: FromObject>(
    path: &Path,
    tally: &mut Tally,
    could_hold: impl Fn(&Path) -> bool,
    mut visit: impl FnMut(&Path, Found<T>),
) -> Result<()> {
    let (mut broken, mut example) = (0, None);
    files::for_each(path, &mut |file, entry| {
        let found = match entry {
            InputFile::Text(text) => documents::read(text),
            InputFile::Broken(cause) => Err(cause.to_string()),
            InputFile::Skipped(reason) => {
                tally.count_skipped(file, reason);
                return Ok(());
            }
        };
        match found {
            Ok(found) => {
                tally.count_read(file, &found);
                visit(file, found);
            }
            Err(cause) if file == path || (could_hold(file) && !is_litter(file)) => {
                return Err(blame(file)(cause).into());
            }
            Err(cause) => {
                broken += 1;
                tally.count_skipped(file, &escaped(&cause));
                example.get_or_insert_with(|| blame(file)(cause));
            }
        }
        Ok(())
    })?;
    if let Some(example) = example {
        note(format_args!(
            "skipped {} that could not matter, such as {example}",
            counted(broken, "broken file")
        ));
    }
    Ok(())
}

/// The configuration's text in its ConfigMap.
struct Wrapped(String);

impl FromObject for Wrapped {
    const WHY_SKIPPED: &str = "it has no configuration";

    fn reads(key: &str) -> bool {
        key == "data"
    }

    fn pick(_: &str, object: &Part) -> std::result::Result<Option<Self>, String> {
        Ok(object["data"][CONFIG_KEY].text().map(|text| Self(text.into())))
    }
}

/// The configuration in a file that is either `config.yaml` or the ConfigMap around it.
pub fn config(path: &Path) -> Result<Config> {
    if path.is_dir() || Form::of(path).holds == Holds::Archive {
        return Err(blame(path)("a configuration is a single file, and no folder or archive").into());
    }
    let mut bytes = Vec::new();
    files::for_each(path, &mut |_, entry| {
        match entry {
            InputFile::Text(text) => {
                text.take(LARGEST_CONFIG_FILE as u64 + 1).read_to_end(&mut bytes).map_err(blame(path))?
            }
            InputFile::Broken(cause) => return Err(blame(path)(cause).into()),
            InputFile::Skipped(reason) => return Err(blame(path)(reason).into()),
        };
        Ok(())
    })?;
    if bytes.len() > LARGEST_CONFIG_FILE {
        let cause =
            format!("it is larger than the limit of {} MiB for a configuration", LARGEST_CONFIG_FILE >> 20);
        return Err(blame(path)(cause).into());
    }
    let text = match documents::read(bytes.as_slice()).unwrap_or_default().wanted.into_iter().next() {
        Some(Wrapped(inner)) => inner,
        None => String::from_utf8(bytes)?,
    };
    Ok(Config::parse(&text).map_err(|error| format!("{}: {error}", name(path)))?)
}
