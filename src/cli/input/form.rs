//! What a file's name says of its contents.

use std::{
    io::{self, BufReader, Read},
    path::Path,
};

use flate2::bufread::MultiGzDecoder;
use liblzma::{
    bufread::XzDecoder,
    stream::{CONCATENATED, Stream},
};

/// `xz -9` needs 65 MiB.
const MOST_XZ_MEMORY: u64 = 128 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    Manifests,
    Archive,
    SomethingElse,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Packing {
    None,
    Gzip,
    Xz,
    Unsupported,
}

#[derive(Clone, Copy)]
pub struct Form {
    pub holds: Holds,
    packing: Packing,
}

impl Form {
    pub fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let mut endings = name.rsplit('.').take(name.matches('.').count());
        let last = endings.next();
        let (packing, ending) = match last {
            Some("tgz") => (Packing::Gzip, Some("tar")),
            Some("txz") => (Packing::Xz, Some("tar")),
            Some("7z" | "rar" | "tbz" | "tbz2" | "tzst" | "zip") => (Packing::Unsupported, Some("tar")),
            Some("gz") => (Packing::Gzip, endings.next()),
            Some("xz") => (Packing::Xz, endings.next()),
            Some("br" | "bz2" | "lz" | "lz4" | "lzma" | "z" | "zst") => {
                (Packing::Unsupported, endings.next())
            }
            _ => (Packing::None, last),
        };
        let holds = match ending {
            Some("json" | "yaml" | "yml") => Holds::Manifests,
            Some("tar") => Holds::Archive,
            _ => Holds::SomethingElse,
        };
        Self { holds, packing }
    }

    pub fn unpack<'a>(self, bytes: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        let bytes = BufReader::new(bytes);
        Ok(match self.packing {
            Packing::None => Box::new(bytes),
            Packing::Gzip => Box::new(MultiGzDecoder::new(bytes)),
            Packing::Xz => Box::new(XzDecoder::new_stream(
                bytes,
                Stream::new_stream_decoder(MOST_XZ_MEMORY, CONCATENATED)?,
            )),
            Packing::Unsupported => {
                return Err(io::Error::other("only tar, gzip and xz are read; unpack it"));
            }
        })
    }
}
