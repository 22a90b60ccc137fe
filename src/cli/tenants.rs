//! `nsalloc tenants`. The judging is in `model::reports::tenants`.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde::Serialize;

use super::{
    Outcome, Result,
    connect::Connection,
    output::{BAD, GOOD, Report, SheetOutput, counter},
    table,
    view::{Pools, View},
};
use crate::{
    k8s::{
        api::{ApiError, for_each_listed},
        pods::for_each_running,
        webhook_configurations::{self, coverage, selects},
        workloads::{for_each_source_of_pods, own_deployment},
    },
    model::{
        allocation::holdings::Holdings,
        reports::{
            doctor::{
                CheckStatus,
                installation::default_mode,
                webhooks::{self, InstalledWebhook},
            },
            tenants::{Breach, Census, Coverage, Misfit, Standing, Storage, TenantReport},
        },
        storage::adoption::WorkloadKind,
        text::{counted, escaped, joined},
        values::pod_mode::PodMode,
    },
};

const MOST_SHOWN: usize = 5;
/// Each namespace takes ten requests.
const MOST_READ_ONE_BY_ONE: usize = 10;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if no namespace is unprotected, exposed or unknown, 1 if one is, 2 for an error."
)]
pub struct Args {
    /// The namespaces to show [default: all]
    #[arg(value_name = "NAMESPACE")]
    names: Vec<String>,
    #[command(flatten)]
    output: SheetOutput,
}

#[derive(Serialize)]
struct Tenants {
    tenants: Vec<TenantReport>,
}

fn pod_line(Breach { name, cause }: &Breach) -> String {
    format!("Pod/{name}: {cause}")
}

fn obstacle_line(Misfit { mode, object, cause }: &Misfit) -> String {
    format!("not for {mode}: {object}: {cause}")
}

/// The lines beneath a tenant's own.
fn details(tenant: &TenantReport) -> Vec<String> {
    let mut lines = tenant.causes.clone();
    let mut add_some = |all: Vec<String>| {
        let rest = all.len().saturating_sub(MOST_SHOWN);
        lines.extend(all.into_iter().take(MOST_SHOWN));
        lines.extend((rest > 0).then(|| format!("... and {rest} more; -o json lists all")));
    };
    add_some(tenant.pods.iter().map(pod_line).collect());
    for mode in PodMode::ALL {
        add_some(tenant.obstacles.iter().filter(|misfit| misfit.mode == mode).map(obstacle_line).collect());
    }
    lines.extend(tenant.exceptions.iter().map(|exception| format!("exception: {exception}")));
    lines
}

impl Report for Tenants {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let rows = self.tenants.iter().map(|tenant| {
            (
                [tenant.name.to_string(), tenant.mode.into(), tenant.standing.to_string(), tenant.summary()],
                details(tenant),
            )
        });
        table::write_with_details(out, ["NAMESPACE", "MODE", "STANDING", "SUMMARY"], rows)?;
        let count =
            |is_it: fn(Standing) -> bool| self.tenants.iter().filter(|tenant| is_it(tenant.standing)).count();
        let (protected, bad) = (count(|standing| standing == Standing::Protected), count(Standing::is_bad));
        let style = if bad > 0 { BAD } else { GOOD };
        if protected > 0 {
            writeln!(
                out,
                "`nsalloc doctor --probe` shows whether the nodes enforce levels, and the storage keeps owners."
            )?;
        }
        let all = counted(self.tenants.len(), "namespace");
        writeln!(out, "{all}: {protected} protected, {style}{bad} unprotected, exposed or unknown{style:#}")
    }
}

const HEADINGS: [&str; 10] =
    ["name", "mode", "standing", "pods", "exposedTo", "causes", "exceptions", "fits", "obstacles", "command"];

fn cells(tenant: &TenantReport) -> [String; 10] {
    [
        tenant.name.to_string(),
        tenant.mode.into(),
        tenant.standing.to_string(),
        joined(tenant.pods.iter().map(pod_line), ". "),
        joined(&tenant.exposed_to, " "),
        tenant.causes.join(". "),
        tenant.exceptions.join(". "),
        joined(&tenant.fits, " "),
        joined(tenant.obstacles.iter().map(obstacle_line), ". "),
        tenant.command.clone().unwrap_or_default(),
    ]
}

/// What could not be read. It is no error, since the rest may show that a tenant is exposed.
#[derive(Default)]
struct Unread(Vec<String>);

impl Unread {
    fn unless<T>(&mut self, read: std::result::Result<T, impl ToString>) -> Option<T> {
        read.map_err(|error| self.0.push(escaped(&error.to_string()))).ok()
    }
}

/// Only with the selectors as they are shipped do a namespace's name and mode tell whether it is covered.
fn check_selectors(all: &[InstalledWebhook], default_mode: PodMode) -> std::result::Result<(), String> {
    let checks = [
        webhooks::selectors(all),
        webhooks::default_mode(default_mode, |name, labels| selects(all, name, labels)),
    ];
    match checks.into_iter().find(|check| check.status == CheckStatus::Failed) {
        Some(failed) => Err(format!("cannot tell which namespaces the webhooks cover: {}", failed.message)),
        None => Ok(()),
    }
}

async fn read_storage(
    client: &Client,
    storage: &mut Storage,
    holdings: &mut Holdings,
) -> std::result::Result<(), ApiError> {
    for_each_listed("list volumes", &Api::all(client.clone()), ListParams::default(), |volume| {
        storage.add_volume(volume);
        holdings.volumes.insert(volume.into());
    })
    .await?;
    let drivers = Api::all(client.clone());
    for_each_listed("list CSI drivers", &drivers, ListParams::default(), |driver| storage.add_driver(driver))
        .await?;
    Ok(())
}

/// Of one namespace, or of all.
async fn read_objects(
    client: &Client,
    namespace: Option<&str>,
    census: &mut Census<'_>,
) -> std::result::Result<(), ApiError> {
    let claims: Api<PersistentVolumeClaim> = namespace
        .map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace));
    for_each_listed("list volume claims", &claims, ListParams::default(), |claim| {
        census.add_claim(&claim.namespace().unwrap_or_default(), &claim.into());
    })
    .await?;
    for_each_source_of_pods(client, namespace, &WorkloadKind::ALL, |workload| census.add_template(workload))
        .await?;
    let progress = counter("pods");
    for_each_running(client, namespace, |pod| {
        progress.inc(1);
        census.add_pod(&pod);
    })
    .await
}

pub async fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let view = View::read(connection, &Pools::default()).await?;
    let (client, mut unread) = (&view.client, Unread::default());
    for name in &args.names {
        view.tenant(name)?;
    }
    let webhooks = unread.unless(webhook_configurations::all(client).await);
    unread.unless(view.ledger.as_ref());
    let deployment = unread.unless(own_deployment(client, &connection.namespace).await);
    let default_mode = deployment.as_ref().map_or(PodMode::Off, default_mode);
    if let Some(webhooks) = webhooks.as_deref().filter(|all| !all.is_empty() && deployment.is_some()) {
        unread.unless(check_selectors(webhooks, default_mode));
    }
    let (mut storage, mut holdings) = (Storage::default(), view.namespaces.iter().cloned().collect());
    unread.unless(read_storage(client, &mut storage, &mut holdings).await);

    let subjects = view.namespaces.iter().map(|namespace| {
        let coverage = webhooks.as_ref().map_or(Coverage::Covered, |all| coverage(all, &namespace.name));
        (namespace, coverage)
    });
    let mut census = Census::new(subjects, default_mode, &view.config, &storage);
    let nodes = Api::all(client.clone());
    unread.unless(
        for_each_listed("list nodes", &nodes, ListParams::default(), |node| census.add_node(node)).await,
    );
    // A neighbour's pods matter as much as a tenant's own.
    let neighbours = args.names.iter().flat_map(|name| storage.neighbours_of(name));
    let needed: BTreeSet<&str> = args.names.iter().map(String::as_str).chain(neighbours).collect();
    if needed.is_empty() || needed.len() > MOST_READ_ONE_BY_ONE {
        unread.unless(read_objects(client, None, &mut census).await);
    } else {
        for name in needed {
            unread.unless(read_objects(client, Some(name), &mut census).await);
        }
    }

    let is_wanted = |name: &str| args.names.is_empty() || args.names.iter().any(|wanted| wanted == name);
    let report = Tenants { tenants: census.finish(is_wanted, &holdings, &unread.0) };
    args.output.print(&report, HEADINGS, report.tenants.iter().map(cells))?;
    Ok(Outcome::bad_if(report.tenants.iter().any(|tenant| tenant.standing.is_bad())))
}
