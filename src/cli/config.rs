//! `nsalloc config check`

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::{
    Outcome, Result,
    connect::Connection,
    input,
    output::{BAD, GOOD, ODD, Output, Report, note},
    table,
};
use crate::model::{
    config::Config,
    reports::slices::meetings,
    values::{Key, geometry::Section},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Validate a configuration, show its capacity, and ask the cluster whether it would be accepted
    #[command(
        after_help = "Exit status: 0 if it is valid, 1 if the cluster would refuse the change or several files overlap, \
 2 if it is invalid."
    )]
    Check {
        /// config.yaml, the ConfigMap around it, or - for standard input. Several are compared, with no cluster
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        /// Do not ask the cluster
        #[arg(long)]
        offline: bool,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PoolSummary {
    name: String,
    uid_range: String,
    /// How many namespaces it can serve.
    capacity: u32,
    first_range: String,
    first_level: Option<String>,
}

impl PoolSummary {
    fn of(section: Section<'_>) -> Self {
        let (pool, first) = (section.pool, section.block(section.number(section.pool.first_offset)));
        Self {
            name: pool.name.clone(),
            uid_range: pool.uids.to_string(),
            capacity: pool.uids.blocks() - pool.first_offset,
            first_range: first.uids.to_string(),
            first_level: first.written.get(Key::Level).map(Into::into),
        }
    }
}

#[derive(Serialize)]
struct Verdict {
    pools: Vec<PoolSummary>,
    /// Unknown without a cluster.
    accepted: Option<bool>,
    refusal: Option<String>,
    warnings: Vec<String>,
}

impl Verdict {
    fn offline(config: &Config) -> Self {
        let pools = config.geometry.sections().map(PoolSummary::of).collect();
        Self { pools, accepted: None, refusal: None, warnings: config.warnings() }
    }
}

impl Report for Verdict {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let rows = self.pools.iter().map(|pool| {
            let level = pool.first_level.clone().unwrap_or_default();
            [
                pool.name.clone(),
                pool.uid_range.clone(),
                pool.capacity.to_string(),
                pool.first_range.clone(),
                level,
            ]
        });
        table::write(out, ["POOL", "UID RANGE", "CAPACITY", "FIRST RANGE", "FIRST LEVEL"], rows)?;
        for warning in &self.warnings {
            writeln!(out, "{ODD}warning:{ODD:#} {warning}")?;
        }
        match (&self.refusal, self.accepted) {
            (Some(refusal), _) => {
                writeln!(out, "\nValid, but {BAD}the cluster would refuse it{BAD:#}: {refusal}")
            }
            (None, Some(_)) => writeln!(out, "\n{GOOD}Valid, and the cluster would accept it.{GOOD:#}"),
            (None, None) => writeln!(out, "\n{GOOD}Valid.{GOOD:#}"),
        }
    }
}

#[derive(Serialize)]
struct Comparison {
    files: Vec<ComparedFile>,
    overlaps: Vec<Overlap>,
}

#[derive(Serialize)]
struct ComparedFile {
    file: String,
    #[serde(flatten)]
    verdict: Verdict,
}

#[derive(Serialize)]
struct Overlap {
    files: [String; 2],
    message: String,
}

impl Report for Comparison {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        for ComparedFile { file, verdict } in &self.files {
            writeln!(out, "{file}:")?;
            verdict.write_text(out)?;
            writeln!(out)?;
        }
        for Overlap { files: [one, other], message } in &self.overlaps {
            writeln!(out, "{BAD}overlap{BAD:#} {one}, {other}: {message}")?;
        }
        if self.overlaps.is_empty() {
            return writeln!(out, "{GOOD}No two of them can hand out the same UID, group or level.{GOOD:#}");
        }
        writeln!(
            out,
            "  way out: give all the same start, block size and mcs, and each its own firstOffset and end"
        )
    }
}

pub async fn run(
    Command::Check { files, offline, output }: Command,
    connection: &Connection,
) -> Result<Outcome> {
    match &files[..] {
        [file] => check(file, offline, &output, connection).await,
        several => compare(several, &output),
    }
}

async fn check(file: &Path, offline: bool, output: &Output, connection: &Connection) -> Result<Outcome> {
    let config = input::config(file)?;
    let ledger = async { Result::Ok(connection.ledger(&connection.connect().await?).await?) };
    let ledger = if offline {
        None
    } else {
        ledger.await.inspect_err(|error| note(format_args!("not checked against a cluster: {error}"))).ok()
    };
    let change = ledger.map(|ledger| ledger.check_change(&config.geometry));
    let verdict = Verdict {
        accepted: change.as_ref().map(std::result::Result::is_ok),
        refusal: change.and_then(std::result::Result::err).map(|refusal| refusal.to_string()),
        ..Verdict::offline(&config)
    };
    output.print(&verdict)?;
    Ok(Outcome::bad_if(verdict.refusal.is_some()))
}

fn compare(files: &[PathBuf], output: &Output) -> Result<Outcome> {
    let mut comparison = Comparison { files: Vec::new(), overlaps: Vec::new() };
    let mut earlier: Vec<(String, Config)> = Vec::new();
    for file in files {
        let (name, config) = (input::name(file), input::config(file)?);
        for (other_name, other) in &earlier {
            comparison.overlaps.extend(meetings(&other.geometry, &config.geometry).iter().map(|meeting| {
                Overlap { files: [other_name.clone(), name.clone()], message: meeting.to_string() }
            }));
        }
        comparison.files.push(ComparedFile { file: name.clone(), verdict: Verdict::offline(&config) });
        earlier.push((name, config));
    }
    output.print(&comparison)?;
    Ok(Outcome::bad_if(!comparison.overlaps.is_empty()))
}
