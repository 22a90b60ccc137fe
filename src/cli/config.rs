//! `nsalloc config check`

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Serialize;

use super::{
    Outcome, Result,
    connect::Connection,
    input,
    output::{BAD, GOOD, ODD, Output, Report, note},
    table,
};
use crate::{
    k8s::Part,
    model::{
        allocation::{Holdings, Ledger},
        assess::{
            forecast::{PoolForecast, forecast},
            slices::meetings,
        },
        cluster::Why,
        config::Config,
        values::{Key, Section},
    },
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Validate a configuration, and show what it would do to the cluster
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
    closed: bool,
    /// How many new namespaces it can serve.
    capacity: usize,
    first_range: String,
    first_level: Option<String>,
    /// Unknown without a cluster.
    #[serde(flatten)]
    forecast: Option<PoolForecast>,
}

impl PoolSummary {
    fn of(section: Section<'_>) -> Self {
        let (pool, first) = (section.pool, section.block(section.number(section.pool.first_offset)));
        Self {
            name: pool.name.clone(),
            uid_range: pool.uids.to_string(),
            closed: pool.is_closed,
            capacity: pool.pickable().len(),
            first_range: first.uids.to_string(),
            first_level: first.written.get(Key::Level).map(Into::into),
            forecast: None,
        }
    }
}

#[derive(Serialize)]
struct ConfigReport {
    pools: Vec<PoolSummary>,
    /// Unknown without an installation.
    accepted: Option<bool>,
    refusal: Option<String>,
    warnings: Vec<String>,
}

impl ConfigReport {
    fn offline(config: &Config) -> Self {
        let pools = config.geometry.sections().map(PoolSummary::of).collect();
        Self { pools, accepted: None, refusal: None, warnings: config.warnings() }
    }

    fn foresee(&mut self, config: &Arc<Config>, ledger: Option<&Ledger>, holdings: &Holdings) {
        // A change that is refused does nothing.
        for (pool, forecast) in
            self.pools.iter_mut().zip(forecast(config, ledger, holdings).unwrap_or_default())
        {
            self.warnings.extend(forecast.warnings(&pool.name));
            pool.forecast = Some(forecast);
        }
    }
}

impl Report for ConfigReport {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let rows = self.pools.iter().map(|pool| {
            let level = pool.first_level.clone().unwrap_or_default();
            [
                pool.name.clone(),
                pool.uid_range.clone(),
                if pool.closed { "closed".into() } else { pool.capacity.to_string() },
                pool.first_range.clone(),
                level,
                pool.forecast.as_ref().map(|forecast| forecast.free.to_string()).unwrap_or_default(),
            ]
        });
        table::write(out, ["POOL", "UID RANGE", "CAPACITY", "FIRST RANGE", "FIRST LEVEL", "FREE"], rows)?;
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
    report: ConfigReport,
}

#[derive(Serialize)]
struct Overlap {
    files: [String; 2],
    message: String,
}

impl Report for Comparison {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        for ComparedFile { file, report } in &self.files {
            writeln!(out, "{file}:")?;
            report.write_text(out)?;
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
    let config = Arc::new(input::config(file)?);
    let mut report = ConfigReport::offline(&config);
    if !offline && let Err(error) = ask_the_cluster(&config, &mut report, connection).await {
        let what = if report.accepted.is_some() { "the cluster's namespaces" } else { "a cluster" };
        note(format_args!("not checked against {what}: {error}"));
    }
    output.print(&report)?;
    Ok(Outcome::bad_if(report.refusal.is_some()))
}

async fn ask_the_cluster(
    config: &Arc<Config>,
    report: &mut ConfigReport,
    connection: &Connection,
) -> Result<()> {
    let cluster = connection.reader().await?.snapshot(&[Part::Volumes], None).await;
    let ledger = match &cluster.ledger {
        Ok(ledger) => Some(ledger),
        Err(unread) if unread.why == Why::Missing => {
            note(format_args!(
                "nsalloc has no ledger in {}, so this is checked as a first install",
                cluster.home
            ));
            None
        }
        Err(unread) => return Err(unread.clone().into()),
    };
    if let Some(ledger) = ledger {
        report.refusal = ledger.check_change(&config.geometry).err().map(|refusal| refusal.to_string());
        report.accepted = Some(report.refusal.is_none());
    }
    cluster.namespaces.as_ref().map_err(Clone::clone)?;
    cluster.volumes_read.as_ref().err().into_iter().for_each(note);
    report.foresee(config, ledger, &cluster.holdings);
    Ok(())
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
        comparison.files.push(ComparedFile { file: name.clone(), report: ConfigReport::offline(&config) });
        earlier.push((name, config));
    }
    output.print(&comparison)?;
    Ok(Outcome::bad_if(!comparison.overlaps.is_empty()))
}
