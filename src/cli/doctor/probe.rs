//! `doctor --probe`: runs the pods of `model::assess::probe`, one at a time.

use std::{
    io::{self, Write},
    time::Duration,
};

use serde::Serialize;

use crate::{
    cli::{
        Result,
        output::{Report, confirm, note},
    },
    daemon::stop_signal,
    k8s::{Probe, Reader, RunLock},
    model::{
        allocation::Holdings,
        assess::{
            Outcome,
            doctor::Line,
            probe::{
                choose_nodes, is_new_disk, nfs_server_of,
                pods::{ProbePods, VolumeUse},
                probe_of, results, why_unfit,
            },
        },
        cluster::{Read, Snapshot, Unread},
        storage::Sharing,
        text::{escaped, quoted},
        volumes::Volume,
    },
};

#[derive(clap::Args)]
#[command(next_help_heading = "Probe")]
#[group(skip)]
pub struct Args {
    /// Also start real pods, in two throwaway namespaces, and report what they see
    #[arg(long)]
    pub probe: bool,
    /// Probe this node [default: one of each kind of kubelet, runtime and kernel]
    #[arg(long = "node", value_name = "NAME", requires = "probe")]
    nodes: Vec<String>,
    /// Also write to a new volume of this class
    #[arg(long = "storage-class", value_name = "NAME", requires = "probe")]
    class: Option<String>,
    /// How long to wait for each pod
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration, default_value = "2m", requires = "probe")]
    timeout: Duration,
    /// Do not ask
    #[arg(long, short, requires = "probe")]
    yes: bool,
}

#[derive(Serialize)]
struct Proposal<'a> {
    nodes: &'a [String],
    class: Option<&'a str>,
}

impl Report for Proposal<'_> {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(
            out,
            "The probe makes two namespaces, with a copy of nsalloc's pull secrets if it has any."
        )?;
        writeln!(
            out,
            "It starts three small pods on each of these nodes: {}.",
            escaped(&self.nodes.join(", "))
        )?;
        if let Some(class) = self.class {
            writeln!(out, "It starts three more on a new 1 GiB volume of the class {}.", quoted(class))?;
        }
        writeln!(out, "Then it removes all that, and whatever an earlier probe has left.")
    }
}

fn lines_on(subject: &str, outcomes: impl IntoIterator<Item = (&'static str, Read<Outcome>)>) -> Vec<Line> {
    outcomes
        .into_iter()
        .map(|(name, outcome)| Line { on: Some(subject.into()), ..Line::new(name, outcome) })
        .collect()
}

async fn probe_node(probe: &Probe, pods: &ProbePods, node: &str) -> Vec<Line> {
    let tenant = probe.run(&probe.tenant, &pods.as_tenant(node)).await;
    let intruder = probe.run(&probe.bench, &pods.as_intruder(node)).await;
    let contained = probe.run(&probe.bench, &pods.in_user_namespace(node)).await;
    let outcomes = [
        ("IDs", results::own_ids(&tenant, &pods.tenant)),
        ("image groups", results::image_groups(&intruder)),
        ("level", results::level(&tenant, &intruder, &pods.tenant)),
        ("user namespace", results::user_namespace(&contained)),
    ];
    lines_on(&format!("node {node}"), outcomes)
}

async fn probe_class(probe: &Probe, pods: &ProbePods, class: &str, node: Option<&str>) -> Result<Vec<Line>> {
    let subject = format!("class {class}");
    probe.create_claim(class).await?;
    let looker = probe.run(&probe.bench, &pods.on_volume(node, &VolumeUse::Look)).await;
    let volumes = probe.volumes().await?;
    let (Ok(seen), Some(volume)) =
        (&looker, volumes.iter().find(|volume| probe_of(volume) == Some(&probe.bench)))
    else {
        return Ok(lines_on(&subject, [("owners", results::owners(&looker, &pods.bench))]));
    };
    let has_files = seen.volume.as_ref().and_then(|volume| volume.has_files);
    if has_files != Some(false) && !is_new_disk(volume) {
        return Ok(lines_on(&subject, [("owners", results::left_alone(has_files.is_some()))]));
    }
    let mut holdings = Holdings::default();
    for each in &volumes {
        holdings.insert_volume(each.into());
    }
    if Sharing::new(&holdings, &probe.bench).other_owner(&Volume::from(volume)).is_none() {
        probe.mark_as_empty(volume).await?;
    }

    let nfs_server = nfs_server_of(volume);
    let writer = probe.run(&probe.bench, &pods.on_volume(node, &VolumeUse::Write { nfs_server })).await;
    let contained = probe.run(&probe.bench, &pods.on_volume(node, &VolumeUse::LookFromUserNamespace)).await;
    let outcomes = [
        ("owners", results::owners(&writer, &pods.bench)),
        ("top folder", results::top_folder(&writer)),
        ("mount in a user namespace", results::mount_in_user_namespace(&contained)),
        ("NFS server", results::nfs_server(&writer, nfs_server)),
    ];
    Ok(lines_on(&subject, outcomes))
}

/// Nothing if the user declines.
pub async fn run(args: &Args, reader: &Reader, cluster: &Snapshot) -> Result<Option<Vec<Line>>> {
    let probe = Probe::new(reader.client.clone(), args.timeout);
    let (own, ledger) = (cluster.installation.deployment.clone()?, cluster.ledger.clone()?);
    let (nodes, mut class, mut skipped) =
        (choose_nodes(&probe.nodes().await?, &args.nodes)?, args.class.as_deref(), Vec::new());
    if let Some(name) = class
        && let Some(why) = why_unfit(name, cluster)?
    {
        skipped = lines_on(&format!("class {name}"), [("owners", Err(Unread::skipped(why)))]);
        class = None;
    }
    if !args.yes && !confirm(&Proposal { nodes: &nodes, class }, "Go on?").await? {
        return Ok(None);
    }

    // Each run removes whatever it finds of another.
    let lock = RunLock::for_probe(&reader.client, &cluster.home).await?;
    let interrupt = stop_signal()?;
    let probing = async {
        let (pods, mut lines) = (probe.set_up(&cluster.home, &own, &ledger).await?, Vec::new());
        for node in &nodes {
            eprintln!("Probing node {}", escaped(node));
            lines.extend(probe_node(&probe, &pods, node).await);
        }
        if let Some(class) = class {
            eprintln!("Probing class {}", escaped(class));
            lines.extend(probe_class(&probe, &pods, class, args.nodes.first().map(String::as_str)).await?);
        }
        lines.extend(skipped);
        Ok(Some(lines))
    };
    let probing_and_removing = async {
        let outcome = interrupt.run_until_cancelled(Box::pin(probing)).await;
        remove_all(&probe).await;
        outcome.unwrap_or_else(|| Err("interrupted".into()))
    };
    lock.hold_during(Box::pin(probing_and_removing), note).await?
}

async fn remove_all(probe: &Probe) {
    eprintln!("Removing what the probe has made");
    let on_kept = |name: &str| {
        note(format_args!("the storage behind volume {name} is kept, since it was not seen to be empty"));
    };
    if let Err(error) = probe.remove_all(on_kept).await {
        note(format_args!("the next probe removes what is left: {error}"));
    }
}
