//! Opens a file, a folder, an archive or standard input as a series of texts. Nothing is unpacked to disk.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet, HashSet},
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{
    blame,
    form::{Form, Holds},
    links::{Links, inner_path},
};
use crate::cli::Result;

const LARGEST_FILE: u64 = 256 << 20;
const LARGEST_ARCHIVE: u64 = 16 << 30;
/// The tar crate keeps an entry's long name and attributes in memory, whatever size they state.
const LARGEST_HEADER: u64 = 1 << 20;
const MOST_NESTED_ARCHIVES: usize = 4;

const NO_MANIFEST: &str = "its name does not end in .json, .yaml or .yml";
const READ_ALREADY: &str = "a link leads to it, or from it, and it is read once";
const LEADS_NOWHERE: &str = "it is a link that leads to no file of the archive";

pub enum InputFile<'a> {
    /// In UTF-8.
    Text(&'a mut dyn Read),
    Broken(io::Error),
    Skipped(&'static str),
}

type Visit<'a> = &'a mut dyn FnMut(&Path, InputFile<'_>) -> Result<()>;

fn too_large() -> io::Error {
    io::Error::other(format!("it is larger than the limit of {} MiB", LARGEST_FILE >> 20))
}

fn header_too_large() -> io::Error {
    io::Error::other(format!("an entry's header is larger than the limit of {} MiB", LARGEST_HEADER >> 20))
}

/// Fails where `Read::take` would end in silence.
struct Limited<'a, R> {
    bytes: R,
    room: &'a Cell<u64>,
    error: fn() -> io::Error,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.room.set(self.room.get().checked_sub(count as u64).ok_or_else(self.error)?);
        Ok(count)
    }
}

/// Shows `visit` every file at or under `path`. A file that is named here is read whatever its name.
pub fn for_each(path: &Path, visit: Visit<'_>) -> Result<()> {
    let mut walk = Walk { visit, seen: HashSet::new(), unpacked: 0, archives: 0 };
    if path == "-" {
        walk.stream(path, &mut io::stdin().lock(), 0).map(drop)
    } else if path.is_dir() {
        walk.folder(path)
    } else {
        walk.file(path)
    }
}

/// The files of an archive that only a link names as manifests, each with that link.
type Linked = BTreeMap<PathBuf, PathBuf>;

struct Walk<'a> {
    visit: Visit<'a>,
    /// The real paths of what has been read, so that a loop of links ends.
    seen: HashSet<PathBuf>,
    unpacked: u64,
    /// How many are open around the present file.
    archives: usize,
}

impl Walk<'_> {
    fn is_new(&mut self, path: &Path) -> Result<bool> {
        Ok(self.seen.insert(path.canonicalize().map_err(blame(path))?))
    }

    fn folder(&mut self, folder: &Path) -> Result<()> {
        if !self.is_new(folder)? {
            return (self.visit)(folder, InputFile::Skipped(READ_ALREADY));
        }
        let mut entries =
            fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(blame(folder))?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for path in entries.iter().map(fs::DirEntry::path) {
            match fs::metadata(&path) {
                Ok(target) if target.is_dir() => self.folder(&path)?,
                _ if Form::of(&path).holds == Holds::SomethingElse => {
                    (self.visit)(&path, InputFile::Skipped(NO_MANIFEST))?;
                }
                Ok(target) if !target.is_file() => {
                    (self.visit)(&path, InputFile::Broken(io::Error::other("it is a pipe or a device")))?;
                }
                Ok(_) if self.is_new(&path)? => self.file(&path)?,
                Ok(_) => (self.visit)(&path, InputFile::Skipped(READ_ALREADY))?,
                Err(error) => (self.visit)(&path, InputFile::Broken(error))?,
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &Path) -> Result<()> {
        let (size, mut file) = match File::open(path).and_then(|file| Ok((file.metadata()?.len(), file))) {
            Ok(opened) => opened,
            Err(error) => return (self.visit)(path, InputFile::Broken(error)),
        };
        let linked = self.stream(path, &mut file, size)?;
        if linked.is_empty() {
            return Ok(());
        }
        // A link may come after its target, so this takes a second pass.
        let again = File::open(path).and_then(|file| Form::of(path).unpack(file)).map_err(blame(path))?;
        self.entries(path, again, &mut |walk, inner, entry| match linked.get(&inner) {
            Some(link) => walk.packed_file(&path.join(link), entry),
            None => Ok(()),
        })
    }

    /// `size` is 0 if it is unknown.
    fn stream(&mut self, path: &Path, bytes: &mut dyn Read, size: u64) -> Result<Linked> {
        let form = Form::of(path);
        match form.unpack(bytes) {
            Ok(bytes) if form.holds == Holds::Archive => return self.archive(path, bytes),
            Ok(_) if size > LARGEST_FILE => (self.visit)(path, InputFile::Broken(too_large()))?,
            Ok(bytes) => {
                // A byte-order mark is followed, which is how PowerShell's UTF-16 is read.
                let mut decoding = DecodeReaderBytesBuilder::new();
                decoding.encoding(Some(encoding_rs::UTF_8)).bom_override(true).strip_bom(true);
                let bytes = Limited { bytes, room: &Cell::new(LARGEST_FILE), error: too_large };
                (self.visit)(path, InputFile::Text(&mut decoding.build(bytes)))?;
            }
            Err(error) => (self.visit)(path, InputFile::Broken(error))?,
        }
        Ok(Linked::new())
    }

    fn archive(&mut self, path: &Path, bytes: Box<dyn Read + '_>) -> Result<Linked> {
        let (mut read, mut unread, mut links) = (BTreeSet::new(), BTreeSet::new(), Links::default());
        self.entries(path, bytes, &mut |walk, inner, entry| {
            let kind = entry.header().entry_type();
            if kind.is_symlink() || kind.is_hard_link() {
                let target = entry.link_name().map_err(blame(path))?.unwrap_or_default();
                links.insert(inner, &target, kind.is_hard_link());
            } else if Form::of(&inner).holds == Holds::SomethingElse {
                unread.insert(inner);
            } else {
                walk.packed_file(&path.join(&inner), entry)?;
                read.insert(inner);
            }
            Ok(())
        })?;
        let mut linked = Linked::new();
        for (link, end) in links.ends() {
            let entry = match end {
                _ if Form::of(link).holds == Holds::SomethingElse => InputFile::Skipped(NO_MANIFEST),
                Some(file) if unread.remove(&file) => {
                    read.insert(file.clone());
                    linked.insert(file, link.into());
                    continue;
                }
                Some(file) if read.contains(&file) => InputFile::Skipped(READ_ALREADY),
                _ => InputFile::Broken(io::Error::other(LEADS_NOWHERE)),
            };
            (self.visit)(&path.join(link), entry)?;
        }
        for file in unread {
            (self.visit)(&path.join(file), InputFile::Skipped(NO_MANIFEST))?;
        }
        Ok(linked)
    }

    fn packed_file(&mut self, path: &Path, entry: &mut TarEntry<'_, '_>) -> Result<()> {
        let size = entry.size();
        for link in self.stream(path, entry, size)?.values() {
            let cause = "it is a link in an archive within another; unpack the outer one";
            (self.visit)(&path.join(link), InputFile::Broken(io::Error::other(cause)))?;
        }
        Ok(())
    }

    /// Shows `each` all of an archive but its folders.
    fn entries(&mut self, path: &Path, bytes: Box<dyn Read + '_>, each: EachEntry<'_, Self>) -> Result<()> {
        if self.archives == MOST_NESTED_ARCHIVES {
            return Err(blame(path)(format!(
                "archives nest deeper than the limit of {MOST_NESTED_ARCHIVES}"
            ))
            .into());
        }
        self.archives += 1;
        let room = Cell::new(LARGEST_HEADER);
        let mut archive = tar::Archive::new(Limited { bytes, room: &room, error: header_too_large });
        // Two archives that `cat` has joined have an end in the middle.
        archive.set_ignore_zeros(true);
        for entry in archive.entries().map_err(blame(path))? {
            let mut entry = entry.map_err(blame(path))?;
            self.unpacked = self.unpacked.saturating_add(entry.size());
            if self.unpacked > LARGEST_ARCHIVE {
                let cause = format!("it unpacks to more than the limit of {} GiB", LARGEST_ARCHIVE >> 30);
                return Err(blame(path)(cause).into());
            }
            room.set(entry.size() + LARGEST_HEADER);
            let kind = entry.header().entry_type();
            if !kind.is_dir() && !kind.is_pax_global_extensions() {
                each(self, inner_path(&entry.path().map_err(blame(path))?), &mut entry)?;
            }
        }
        self.archives -= 1;
        Ok(())
    }
}

type TarEntry<'a, 'b> = tar::Entry<'a, Limited<'b, Box<dyn Read + 'b>>>;
type EachEntry<'a, W> = &'a mut dyn FnMut(&mut W, PathBuf, &mut TarEntry<'_, '_>) -> Result<()>;
