//! `nsalloc config check`

use std::{
    io::{self, Write},
    path::PathBuf,
};

use serde::Serialize;

use super::{
    Outcome, Result,
    connect::Connection,
    input,
    output::{BAD, GOOD, ODD, Output, Report, note},
    table,
};
use crate::model::values::{Key, geometry::Section};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Validate a configuration, show its capacity, and ask the cluster whether it would be accepted
    #[command(
        after_help = "Exit status: 0 if it is valid, 1 if the cluster would refuse the change, 2 if it is invalid."
    )]
    Check {
        /// config.yaml, the ConfigMap around it, or - for standard input
        file: PathBuf,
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

pub async fn run(
    Command::Check { file, offline, output }: Command,
    connection: &Connection,
) -> Result<Outcome> {
    let config = input::config(&file)?;
    let ledger = async { Result::Ok(connection.ledger(&connection.connect().await?).await?) };
    let ledger = if offline {
        None
    } else {
        ledger.await.inspect_err(|error| note(format_args!("not checked against a cluster: {error}"))).ok()
    };
    let change = ledger.map(|ledger| ledger.check_change(&config.geometry));
    let verdict = Verdict {
        pools: config.geometry.sections().map(PoolSummary::of).collect(),
        warnings: config.warnings(),
        accepted: change.as_ref().map(std::result::Result::is_ok),
        refusal: change.and_then(std::result::Result::err).map(|refusal| refusal.to_string()),
    };
    output.print(&verdict)?;
    Ok(Outcome::bad_if(verdict.refusal.is_some()))
}
