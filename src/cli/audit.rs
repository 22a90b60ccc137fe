//! `nsalloc audit`

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::{
    Outcome, Result,
    connect::Connection,
    input::{self, Listing, Tally},
    output::{BAD, GOOD, ODD, Report, SheetOutput},
    pods::{self, PodFinding},
    view::{Pools, View},
};
use crate::model::{
    reports::audit::{Finding, SafeOffset, Source, Subject, audit, audit_volumes, safe_offsets},
    text::{counted, escaped, joined},
    values::pod_mode::PodMode,
};

const MOST_SHOWN: usize = 20;
const MOST_NAMES: usize = 8;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 for nothing or only notes, 1 for an overlap or a malformed value, 2 for an error."
)]
pub struct Args {
    /// Read a dump instead of the cluster: `kubectl get ns` as JSON or YAML, a folder, an archive, or - for standard input.
    /// Give several to see what a restore would collide with
    #[arg(long = "filename", short = 'f', value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Read the cluster as well as the dumps
    #[arg(long)]
    live: bool,
    /// Also list the cluster's pods that a mode would change or refuse, and workloads that have no pod now
    #[arg(long)]
    pods: bool,
    /// The mode to try on those pods. With isolate or contain, also what it would replace, and who needs files re-owned
    #[arg(long, value_parser = pods::mode_parser(), default_value = "isolate", requires = "pods")]
    mode: PodMode,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    pools: Pools,
    #[command(flatten)]
    output: SheetOutput,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Audit {
    sources: Vec<String>,
    namespaces: usize,
    faults: usize,
    notes: usize,
    findings: Vec<Finding>,
    /// Only for several sources.
    safe_offsets: Vec<SafeOffset>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pods: Option<Vec<PodFinding>>,
    /// Only for dumps.
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<Tally>,
}

impl Audit {
    /// One for each namespace of each finding, and for each pod.
    fn rows(&self) -> impl Iterator<Item = [String; 6]> {
        let of_namespaces =
            self.findings.iter().flat_map(|Finding { kind, namespaces, message, way_out }| {
                namespaces.iter().map(move |Subject { name, source }| {
                    [
                        kind.to_string(),
                        kind.is_fault().to_string(),
                        name.to_string(),
                        source.to_string(),
                        message.clone(),
                        (*way_out).into(),
                    ]
                })
            });
        let of_pods = self.pods.iter().flatten().map(|pod| {
            [
                "pod".into(),
                "false".into(),
                pod.namespace.clone().unwrap_or_default(),
                "cluster".into(),
                pod.summary(),
                String::new(),
            ]
        });
        of_namespaces.chain(of_pods)
    }

    fn names(&self, subjects: &[Subject]) -> String {
        let name = |Subject { name, source }: &Subject| {
            escaped(&if self.sources.len() > 1 { format!("{name} ({source})") } else { name.to_string() })
        };
        let more = (subjects.len() > MOST_NAMES).then(|| format!("and {} more", subjects.len() - MOST_NAMES));
        joined(subjects.iter().take(MOST_NAMES).map(name).chain(more), ", ")
    }
}

impl Report for Audit {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        for alike in self.findings.chunk_by(|a, b| a.kind == b.kind) {
            let Finding { kind, way_out, .. } = &alike[0];
            let style = if kind.is_fault() { BAD } else { ODD };
            for finding in alike.iter().take(MOST_SHOWN) {
                writeln!(
                    out,
                    "{style}{kind}{style:#} {}: {}",
                    self.names(&finding.namespaces),
                    finding.message
                )?;
            }
            if alike.len() > MOST_SHOWN {
                writeln!(out, "... and {} more; -o json lists all", alike.len() - MOST_SHOWN)?;
            }
            writeln!(out, "  way out: {way_out}\n")?;
        }
        if let Some(pods) = &self.pods {
            pods::write_all(pods, out)?;
        }
        for SafeOffset { pool, first_offset } in &self.safe_offsets {
            match first_offset {
                Some(offset) => writeln!(
                    out,
                    "Pool {pool}: firstOffset: {offset} keeps new namespaces clear of all of these."
                )?,
                None => writeln!(
                    out,
                    "Pool {pool}: its last block is held, so no firstOffset is safe; extend it."
                )?,
            }
        }
        if let Some(input) = &self.input {
            input.write_text(out)?;
        }
        let style = if self.faults > 0 { BAD } else { GOOD };
        let [faults, notes] = [counted(self.faults, "fault"), counted(self.notes, "note")];
        writeln!(out, "{}: {style}{faults}{style:#}, {notes}", counted(self.namespaces, "namespace"))
    }
}

fn read_dump(path: &Path, tally: &mut Tally) -> Result<Source> {
    Ok(Source { name: input::name(path).into(), namespaces: input::namespaces(path, tally)? })
}

pub async fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let mut tally = Tally::new(&args.listing);
    let mut sources =
        args.files.iter().map(|path| read_dump(path, &mut tally)).collect::<Result<Vec<_>>>()?;
    let mut of_volumes = Vec::new();
    let (config, pods) = if sources.is_empty() || args.live || args.pods {
        let view = View::read(connection, &args.pools).await?;
        let pods = if args.pods { Some(pods::audit(&view, args.mode).await?) } else { None };
        let holdings = view.holdings().await;
        sources.insert(0, Source { name: "cluster".into(), namespaces: view.namespaces });
        of_volumes = audit_volumes(&sources[0].name, &holdings, &sources[1..], &view.config.geometry);
        (view.config, pods)
    } else {
        (args.pools.config(None)?, None)
    };

    let mut findings = [audit(&sources, &config.geometry), of_volumes].concat();
    findings.sort_by_key(|finding| finding.kind);
    let faults = findings.iter().filter(|finding| finding.kind.is_fault()).count();
    let report = Audit {
        sources: sources.iter().map(|source| source.name.to_string()).collect(),
        namespaces: sources.iter().map(|source| source.namespaces.len()).sum(),
        faults,
        notes: findings.len() - faults,
        findings,
        safe_offsets: if sources.len() > 1 { safe_offsets(&sources, &config.geometry) } else { Vec::new() },
        pods,
        input: (!args.files.is_empty()).then_some(tally),
    };
    args.output.print(
        &report,
        ["kind", "fault", "namespace", "source", "message", "wayOut"],
        report.rows(),
    )?;
    Ok(Outcome::bad_if(faults > 0))
}
