//! Opens a file, a folder, an archive or standard input as a series of texts. Nothing is unpacked to disk.

use std::{
    cell::Cell,
    fs::{self, File},
    io::{self, BufReader, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use liblzma::{
    bufread::XzDecoder,
    stream::{CONCATENATED, Stream},
};

use super::blame;
use crate::cli::Result;

const LARGEST_FILE: u64 = 256 << 20;
const LARGEST_ARCHIVE: u64 = 16 << 30;
/// The tar crate keeps an entry's long name and attributes in memory, whatever size they state.
const LARGEST_HEADER: u64 = 1 << 20;
/// `xz -9` needs 65 MiB.
const MOST_XZ_MEMORY: u64 = 128 << 20;

/// Gets the path of a file, and its text or the reason why there is none.
pub type Visit<'a> = &'a mut dyn FnMut(&Path, io::Result<&mut dyn Read>) -> Result<()>;

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    endings.iter().any(|ending| name.ends_with(ending))
}

/// Hidden files are an editor's, or the `._` files that macOS adds to archives.
fn is_manifest(path: &Path) -> bool {
    !is_hidden(path) && has_ending(path, &[".json", ".yaml", ".yml"])
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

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

/// `size` is 0 if it is unknown. Follows a byte-order mark, which is how PowerShell's UTF-16 is read.
fn visit_text(path: &Path, bytes: impl Read, size: u64, visit: Visit<'_>) -> Result<()> {
    if size > LARGEST_FILE {
        return visit(path, Err(too_large()));
    }
    let mut decoding = DecodeReaderBytesBuilder::new();
    decoding.encoding(Some(encoding_rs::UTF_8)).bom_override(true).strip_bom(true);
    let room = Cell::new(LARGEST_FILE);
    visit(path, Ok(&mut decoding.build(Limited { bytes, room: &room, error: too_large })))
}

pub fn for_each(path: &Path, visit: Visit<'_>) -> Result<()> {
    if path == "-" {
        return visit_text(path, io::stdin().lock(), 0, visit);
    }
    if path.is_dir() {
        return for_each_in_folder(path, visit);
    }
    let file = File::open(path).map_err(blame(path))?;
    let (size, file) = (file.metadata().map_err(blame(path))?.len(), BufReader::new(file));
    if has_ending(path, &[".tar"]) {
        for_each_in_archive(path, file, visit)
    } else if has_ending(path, &[".tar.gz", ".tgz"]) {
        for_each_in_archive(path, MultiGzDecoder::new(file), visit)
    } else if has_ending(path, &[".tar.xz"]) {
        let decoder = Stream::new_stream_decoder(MOST_XZ_MEMORY, CONCATENATED)?;
        for_each_in_archive(path, XzDecoder::new_stream(file, decoder), visit)
    } else if has_ending(path, &[".gz"]) {
        visit_text(path, MultiGzDecoder::new(file), 0, visit)
    } else {
        visit_text(path, file, size, visit)
    }
}

fn for_each_in_folder(folder: &Path, visit: Visit<'_>) -> Result<()> {
    let mut entries =
        fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(blame(folder))?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        if entry.file_type().map_err(blame(&path))?.is_dir() {
            if !is_hidden(&path) {
                for_each_in_folder(&path, visit)?;
            }
        } else if is_manifest(&path) {
            match File::open(&path).and_then(|file| Ok((file.metadata()?.len(), file))) {
                Ok((size, file)) => visit_text(&path, file, size, visit)?,
                Err(error) => visit(&path, Err(error))?,
            }
        }
    }
    Ok(())
}

fn for_each_in_archive(path: &Path, bytes: impl Read, visit: Visit<'_>) -> Result<()> {
    let room = Cell::new(LARGEST_HEADER);
    let mut archive = tar::Archive::new(Limited { bytes, room: &room, error: header_too_large });
    let mut unpacked = 0_u64;
    for entry in archive.entries().map_err(blame(path))? {
        let entry = entry.map_err(blame(path))?;
        let (inner, size) = (entry.path().map_err(blame(path))?.into_owned(), entry.size());
        unpacked = unpacked.saturating_add(size);
        if unpacked > LARGEST_ARCHIVE {
            return Err(blame(path)(format!(
                "it unpacks to more than the limit of {} GiB",
                LARGEST_ARCHIVE >> 30
            ))
            .into());
        }
        room.set(size + LARGEST_HEADER);
        if entry.header().entry_type().is_file() && is_manifest(&inner) {
            visit_text(&path.join(inner.strip_prefix("/").unwrap_or(&inner)), entry, size, visit)?;
        }
    }
    // The checksum comes last.
    io::copy(&mut archive.into_inner().bytes.take(LARGEST_FILE), &mut io::sink()).map_err(blame(path))?;
    Ok(())
}
