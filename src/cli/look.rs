//! `nsalloc look`, which only the pods of `doctor --probe` and `adopt` run. It prints what its own process sees.

use std::{
    fs,
    io::{self, Write},
    net::{TcpStream, ToSocketAddrs},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::process::{getegid, geteuid, getgroups};

use super::{Outcome, Result, output};
use crate::model::{
    assess::probe::{IMAGE_GROUP, Observation, VolumeObservation},
    values::Ids,
};

const OF_THE_FILE_SYSTEM: [&str; 3] = ["lost+found", ".snapshot", ".zfs"];
const NFS_PORT: u16 = 2049;
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    volume: Option<PathBuf>,
    /// Write a file to the volume, and remove it
    #[arg(long)]
    write: bool,
    #[arg(long)]
    nfs_server: Option<String>,
}

fn owner_of_new_file(folder: &Path) -> io::Result<Ids> {
    let path = folder.join("nsalloc-probe");
    let mut file = fs::File::create_new(&path)?;
    file.write_all(b"probe\n")?;
    file.sync_all()?;
    let stored = file.metadata()?;
    drop(file);
    fs::remove_file(path)?;
    Ok(Ids { uid: stored.uid(), gid: stored.gid() })
}

fn look_at(folder: &Path, should_write: bool) -> io::Result<VolumeObservation> {
    let entries = fs::read_dir(folder).ok();
    Ok(VolumeObservation {
        mode: fs::metadata(folder)?.mode() & 0o7777,
        has_files: entries.map(|all| {
            all.flatten().any(|entry| OF_THE_FILE_SYSTEM.iter().all(|&name| entry.file_name() != name))
        }),
        written: should_write.then(|| owner_of_new_file(folder).map_err(|error| error.to_string())),
    })
}

/// Nothing if the pod cannot resolve its name, which says nothing of its address.
fn reaches(server: &str) -> Option<bool> {
    let mut addresses = (server.trim_matches(['[', ']']), NFS_PORT).to_socket_addrs().ok()?;
    Some(addresses.any(|address| TcpStream::connect_timeout(&address, PATIENCE).is_ok()))
}

pub fn run(args: &Args) -> Result<Outcome> {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let observation = Observation {
        ids: Ids { uid: geteuid().as_raw(), gid: getegid().as_raw() },
        groups: getgroups()?.into_iter().map(rustix::process::Gid::as_raw).collect(),
        has_image_group: read("/etc/group").contains(&format!(":{IMAGE_GROUP}:")),
        label: read("/proc/self/attr/current").trim_end_matches(['\0', '\n']).into(),
        reads_first_process: !read("/proc/1/status").is_empty(),
        node_uid_of_root: read("/proc/self/uid_map")
            .split_whitespace()
            .nth(1)
            .and_then(|id| id.parse().ok())
            .unwrap_or(0),
        volume: args.volume.as_deref().map(|folder| look_at(folder, args.write)).transpose()?,
        reaches_server: args.nfs_server.as_deref().and_then(reaches),
    };
    output::print(format!("{}\n", serde_json::to_string(&observation)?).as_bytes())?;
    Ok(Outcome::Good)
}
