//! `nsalloc scan`

use std::{
    io::{self, Write},
    path::PathBuf,
};

use serde::Serialize;

use super::{
    Outcome, Result,
    connect::{Connection, Pools},
    input,
    output::{BAD, GOOD, Output, Report, note},
    table, walking,
};
use crate::{
    files::{self, FileNotes, Gaps},
    k8s::Part,
    model::{
        allocation::FormerHolders,
        storage::files::{Owners, Tally},
        text::counted,
    },
};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 for no finding, 1 if a folder mixes tenants or every tenant can reach or delete a file, \
                        2 for an error."
)]
pub struct Args {
    /// A mounted share, or a folder of one
    path: PathBuf,
    /// Take the namespaces from a dump instead of the cluster, as `audit` does
    #[arg(long = "filename", short = 'f', value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Share {
    owner: String,
    kind: &'static str,
    #[serde(flatten)]
    tally: Tally,
}

#[derive(Serialize)]
struct Scan {
    owners: Vec<Share>,
    mixed: FileNotes,
    open: FileNotes,
    writable: FileNotes,
    #[serde(flatten)]
    gaps: Gaps,
}

impl Scan {
    fn has_findings(&self) -> bool {
        self.mixed.count + self.open.count + self.writable.count > 0
    }
}

impl Report for Scan {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let row = |Share { owner, kind, tally: Tally { files, bytes, open } }: &Share| {
            [owner.clone(), (*kind).into(), files.to_string(), bytes.to_string(), open.to_string()]
        };
        table::write(out, ["OWNER", "KIND", "FILES", "BYTES", "OPEN TO ALL"], self.owners.iter().map(row))?;
        writeln!(out)?;
        walking::write_findings(out, BAD, "mixed", &self.mixed)?;
        walking::write_findings(out, BAD, "open", &self.open)?;
        walking::write_findings(out, BAD, "writable", &self.writable)?;
        walking::write_gaps(out, &self.gaps)?;
        let style = if self.has_findings() { BAD } else { GOOD };
        let (mixed, open) = (counted(self.mixed.count, "mixed folder"), counted(self.open.count, "file"));
        let writable = counted(self.writable.count, "folder");
        writeln!(
            out,
            "{style}{mixed}, {open} open to every tenant, {writable} that every tenant can empty{style:#}"
        )
    }
}

async fn owners(args: &Args, connection: &Connection) -> Result<Owners> {
    if args.files.is_empty() {
        let (reader, cluster) = connection.read(&[Part::Volumes], &Pools::default()).await?;
        let history = reader.history().await.inspect_err(|unread| note(unread)).unwrap_or_default();
        let former = FormerHolders::new(&history, cluster.holdings.volumes().iter());
        return Ok(Owners { holdings: cluster.holdings, former });
    }
    let dumps = args
        .files
        .iter()
        .map(|path| input::namespaces(path, &mut input::Tally::default()))
        .collect::<Result<Vec<_>>>()?;
    Ok(Owners { holdings: dumps.into_iter().flatten().collect(), former: FormerHolders::default() })
}

pub async fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let tree = walking::open(&args.path)?;
    let owners = owners(&args, connection).await?;
    let (found, gaps) = walking::with_progress(&tree, None, || files::scan(&tree, &owners))?;
    let shares = found.census.by_owner(&owners).into_iter();
    let shares = shares.map(|(owner, tally)| Share { owner: owner.to_string(), kind: owner.kind(), tally });
    let scan = Scan {
        owners: shares.collect(),
        mixed: found.mixed,
        open: found.open,
        writable: found.writable,
        gaps,
    };
    args.output.print(&scan)?;
    walking::check_complete(&scan.gaps)?;
    Ok(Outcome::bad_if(scan.has_findings()))
}
