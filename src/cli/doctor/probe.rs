//! `doctor --probe`: runs the pods of `model::reports::probe`, one at a time.

use std::{
    io::{self, Write},
    time::Duration,
};

use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume},
    storage::v1::StorageClass,
};
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde::Serialize;

use super::{
    Check,
    rig::{Rig, is_new_disk},
};
use crate::{
    cli::{
        Result,
        connect::Connection,
        output::{Report, confirm, note},
    },
    daemon::stop_signal,
    k8s::api::list_all,
    model::{
        reports::{
            doctor::Diagnosis,
            probe::{
                free_volume_of, nfs_server_of, one_of_each_kind,
                pods::{ProbePods, VolumeUse},
                verdicts,
            },
        },
        storage::sharing::VolumeFiles,
        text::{escaped, quoted},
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

async fn choose_nodes(client: &Client, named: &[String]) -> Result<Vec<String>> {
    let all = list_all("list nodes", &Api::<Node>::all(client.clone()), ListParams::default()).await?;
    if let Some(missing) = named.iter().find(|&name| all.iter().all(|node| node.name_any() != *name)) {
        return Err(format!("node {} does not exist", quoted(missing)).into());
    }
    let chosen = if named.is_empty() { one_of_each_kind(&all) } else { named.into() };
    if chosen.is_empty() {
        return Err("no Linux node is ready, so there is none to probe".into());
    }
    Ok(chosen)
}

async fn all_volumes(client: &Client) -> Result<Vec<PersistentVolume>> {
    Ok(list_all("list volumes", &Api::all(client.clone()), ListParams::default()).await?)
}

/// The probe must not get a volume that somebody has prepared, or has files on.
async fn why_unfit(client: &Client, class: &str) -> Result<Option<String>> {
    let classes =
        list_all("list storage classes", &Api::<StorageClass>::all(client.clone()), ListParams::default())
            .await?;
    let Some(stored) = classes.iter().find(|each| each.name_any() == class) else {
        return Err(format!("storage class {} does not exist", quoted(class)).into());
    };
    if stored.provisioner == "kubernetes.io/no-provisioner" {
        return Ok(Some(
            "it makes no new volumes; `nsalloc scan` shows the owners on those that it has".into(),
        ));
    }
    let volumes = all_volumes(client).await?;
    Ok(free_volume_of(class, &volumes)
        .map(|free| format!("a claim would take the free volume {}, and no new one", quoted(free))))
}

type Verdict = std::result::Result<Diagnosis, Diagnosis>;

fn checks_on(subject: &str, verdicts: impl IntoIterator<Item = (&'static str, Verdict)>) -> Vec<Check> {
    let check = |(name, verdict): (_, Verdict)| Check {
        name,
        on: Some(subject.into()),
        verdict: verdict.unwrap_or_else(|it| it),
    };
    verdicts.into_iter().map(check).collect()
}

async fn probe_node(rig: &Rig, pods: &ProbePods, node: &str) -> Vec<Check> {
    let tenant = rig.run(&rig.tenant, &pods.as_tenant(node)).await;
    let intruder = rig.run(&rig.bench, &pods.as_intruder(node)).await;
    let contained = rig.run(&rig.bench, &pods.in_user_namespace(node)).await;
    let verdicts = [
        ("IDs", verdicts::own_ids(&tenant, &pods.tenant)),
        ("image groups", verdicts::image_groups(&intruder)),
        ("level", verdicts::level(&tenant, &intruder, &pods.tenant)),
        ("user namespace", Ok(verdicts::user_namespace(&contained))),
    ];
    checks_on(&format!("node {node}"), verdicts)
}

async fn probe_class(rig: &Rig, pods: &ProbePods, class: &str, node: Option<&str>) -> Result<Vec<Check>> {
    let subject = format!("class {class}");
    rig.create_claim(class).await?;
    let looker = rig.run(&rig.bench, &pods.on_volume(node, &VolumeUse::Look)).await;
    let volumes = all_volumes(&rig.client).await?;
    let (Ok(sight), Some(volume)) = (&looker, rig.own_volume(&volumes)) else {
        return Ok(checks_on(&subject, [("owners", verdicts::owners(&looker, &pods.bench))]));
    };
    let has_files = sight.volume.as_ref().and_then(|volume| volume.has_files);
    if has_files != Some(false) && !is_new_disk(volume) {
        return Ok(checks_on(&subject, [("owners", Ok(verdicts::left_alone(has_files.is_some())))]));
    }
    if volumes.iter().collect::<VolumeFiles>().other_tenant_of(volume).is_none() {
        rig.mark_as_empty(volume).await?;
    }

    let nfs_server = nfs_server_of(volume);
    let writer = rig.run(&rig.bench, &pods.on_volume(node, &VolumeUse::Write { nfs_server })).await;
    let contained = rig.run(&rig.bench, &pods.on_volume(node, &VolumeUse::LookFromUserNamespace)).await;
    let verdicts = [
        ("owners", verdicts::owners(&writer, &pods.bench)),
        ("top folder", verdicts::top_folder(&writer)),
        ("mount in a user namespace", Ok(verdicts::mount_in_user_namespace(&contained))),
        ("NFS server", verdicts::nfs_server(&writer, nfs_server)),
    ];
    Ok(checks_on(&subject, verdicts))
}

/// Nothing if the user declines.
pub async fn run(args: &Args, connection: &Connection) -> Result<Option<Vec<Check>>> {
    let (client, mut class, mut skipped) = (connection.connect().await?, args.class.as_deref(), Vec::new());
    let nodes = choose_nodes(&client, &args.nodes).await?;
    if let Some(name) = class
        && let Some(why) = why_unfit(&client, name).await?
    {
        skipped = checks_on(&format!("class {name}"), [("owners", Ok(Diagnosis::skipped(why)))]);
        class = None;
    }
    if !args.yes && !confirm(&Proposal { nodes: &nodes, class }, "Go on?").await? {
        return Ok(None);
    }

    let (rig, interrupt) = (Rig::new(client, args.timeout), stop_signal()?);
    let probing = async {
        let (pods, mut checks) = (rig.set_up(connection).await?, Vec::new());
        for node in &nodes {
            eprintln!("Probing node {}", escaped(node));
            checks.extend(probe_node(&rig, &pods, node).await);
        }
        if let Some(class) = class {
            eprintln!("Probing class {}", escaped(class));
            checks.extend(probe_class(&rig, &pods, class, args.nodes.first().map(String::as_str)).await?);
        }
        checks.extend(skipped);
        Ok(Some(checks))
    };
    let outcome =
        interrupt.run_until_cancelled(Box::pin(probing)).await.unwrap_or_else(|| Err("interrupted".into()));
    eprintln!("Removing what the probe has made");
    if let Err(error) = rig.remove_all().await {
        note(format_args!("the next probe removes what is left: {error}"));
    }
    outcome
}
