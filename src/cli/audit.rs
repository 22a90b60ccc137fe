//! `nsalloc audit`

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{
    Outcome, Result,
    connect::{Connection, Pools},
    input::{self, Listing, Tally},
    output::{BAD, GOOD, ODD, Report, SheetOutput, counter},
    pods,
};
use crate::{
    k8s::{Depth, Part, Reader},
    model::{
        assess::{
            Finding,
            audit::{SafeOffset, Source, audit, safe_offsets},
            pods::{PodReport, audit_pods},
        },
        cluster::Snapshot,
        text::{counted, escaped, joined},
        values::PodMode,
    },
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
    #[serde(serialize_with = "with_sources")]
    findings: Vec<Finding>,
    /// Only for several sources.
    safe_offsets: Vec<SafeOffset>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pods: Option<Vec<PodReport>>,
    /// Only for dumps.
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<Tally>,
}

fn with_sources<S: Serializer>(findings: &[Finding], serializer: S) -> std::result::Result<S::Ok, S::Error> {
    let entry = |Finding { id, namespaces, sources, message, remedy, .. }: &Finding| {
        let subjects = namespaces.iter().zip(sources);
        let subjects: Value =
            subjects.map(|(name, source)| json!({"name": name, "source": source})).collect();
        json!({"kind": id, "namespaces": subjects, "message": message, "wayOut": remedy})
    };
    serializer.collect_seq(findings.iter().map(entry))
}

impl Audit {
    /// One for each namespace of each finding, and for each pod.
    fn rows(&self) -> impl Iterator<Item = [String; 6]> {
        let of_namespaces = self.findings.iter().flat_map(|finding| {
            let (is_fault, remedy) =
                (finding.is_fault().to_string(), finding.remedy.as_deref().unwrap_or_default());
            let subjects = finding.namespaces.iter().zip(&finding.sources);
            subjects.map(move |(name, source)| {
                [finding.id, &is_fault, name, source, &finding.message, remedy].map(Into::into)
            })
        });
        let of_pods = self.pods.iter().flatten().map(|pod| {
            let namespace = pod.namespace.as_deref().unwrap_or_default();
            ["pod", "false", namespace, "cluster", &pods::summary(pod), ""].map(Into::into)
        });
        of_namespaces.chain(of_pods)
    }

    fn names(&self, Finding { namespaces, sources, .. }: &Finding) -> String {
        let named = namespaces.iter().zip(sources).take(MOST_NAMES).map(|(name, source)| {
            escaped(&if self.sources.len() > 1 { format!("{name} ({source})") } else { name.to_string() })
        });
        let more =
            (namespaces.len() > MOST_NAMES).then(|| format!("and {} more", namespaces.len() - MOST_NAMES));
        joined(named.chain(more), ", ")
    }
}

impl Report for Audit {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        for alike in self.findings.chunk_by(|a, b| a.id == b.id) {
            let style = if alike[0].is_fault() { BAD } else { ODD };
            for finding in alike.iter().take(MOST_SHOWN) {
                writeln!(out, "{style}{}{style:#} {}: {}", finding.id, self.names(finding), finding.message)?;
            }
            if alike.len() > MOST_SHOWN {
                writeln!(out, "... and {} more; -o json lists all", alike.len() - MOST_SHOWN)?;
            }
            writeln!(out, "  way out: {}\n", alike[0].remedy.as_deref().unwrap_or_default())?;
        }
        self.pods.iter().flatten().try_for_each(|pod| pods::write(pod, None, out))?;
        for SafeOffset { pool, first_offset } in &self.safe_offsets {
            let advice = match first_offset {
                Some(offset) => format!("firstOffset: {offset} keeps new namespaces clear of all of these"),
                None => "its last block is held, so no firstOffset is safe; extend it".into(),
            };
            writeln!(out, "Pool {pool}: {advice}.")?;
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

async fn audit_all_pods(reader: &Reader, cluster: &Snapshot, mode: PodMode) -> Result<Vec<PodReport>> {
    let (progress, mut pods) = (counter("namespaces"), Vec::new());
    let depth = if mode.needs_private_claims() { Depth::Claims } else { Depth::Workloads };
    let judged = reader.map_contents(cluster.namespaces()?.collect(), depth, |namespace, contents| {
        progress.inc(1);
        audit_pods(cluster, namespace, &contents?, mode)
    });
    for of_namespace in judged.await.into_values() {
        pods.extend(of_namespace?);
    }
    Ok(pods)
}

pub async fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let mut tally = Tally::new(&args.listing);
    let mut sources =
        args.files.iter().map(|path| read_dump(path, &mut tally)).collect::<Result<Vec<_>>>()?;
    let (mut cluster, mut pods) = (None, None);
    if sources.is_empty() || args.live || args.pods {
        let for_pods: &[Part] = if args.pods { &[Part::Drivers, Part::Nodes, Part::Classes] } else { &[] };
        let (reader, read) =
            connection.read(&[&[Part::Installation, Part::Volumes], for_pods].concat(), &args.pools).await?;
        if args.pods {
            pods = Some(audit_all_pods(&reader, &read, args.mode).await?);
        }
        sources.insert(0, Source::of(&read)?);
        cluster = Some(read);
    }
    let config = match &cluster {
        Some(cluster) => cluster.config.clone(),
        None => args.pools.offline()?.into(),
    };

    let findings = audit(&sources, cluster.as_ref(), &config.geometry);
    let faults = findings.iter().filter(|finding| finding.is_fault()).count();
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
