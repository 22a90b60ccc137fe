//! `nsalloc reassign`

use std::{
    io::{self, Write},
    time::Duration,
};

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{Api, Client, api::ListParams};
use serde::Serialize;
use tokio::time::{Instant, timeout};

use super::{
    Outcome, Result,
    connect::Connection,
    list::Row,
    output::{ODD, Output, Report},
    table,
};
use crate::{
    cluster::{
        FIELD_MANAGER,
        allocator::{Allocator, Reservation, Window},
        api::{ApiError, call},
        pods::for_each_running,
    },
    model::{
        holdings::Holder,
        ids::IdRange,
        namespace::Namespace,
        problem::Problem,
        reassignment::{Reassignment, Target},
        text::{counted, quoted},
        values::{Key, Written},
    },
    telemetry::metrics::Metrics,
};

/// None of these applies a manifest again.
const HARMLESS_MANAGERS: [&str; 5] =
    [FIELD_MANAGER, "kubectl-annotate", "kubectl-create", "kubectl-edit", "kubectl-patch"];

#[derive(clap::Args)]
#[command(
    after_help = "Files keep their owners: stop the namespace's pods first, and change the owners of its volumes after.\n\n\
                        Exit status: 0 if it is done or a dry run, 1 if you decline, 2 for an error."
)]
pub struct Args {
    /// The namespace to change. Without an option it gets a new block from its pool
    #[arg(value_name = "NAMESPACE")]
    name: String,
    /// Give it this UID range
    #[arg(long, value_name = "START/SIZE")]
    to: Option<IdRange>,
    /// Give it the values of this namespace, and mark it as shared
    #[arg(long, value_name = "OTHER", conflicts_with = "to")]
    share_with: Option<String>,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Change {
    old: Row,
    new: Row,
    warnings: Vec<String>,
    applied: bool,
}

impl Report for Change {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let rows = [("old", &self.old), ("new", &self.new)].map(|(when, row)| {
            let [range, groups, level] =
                [&row.range, &row.groups, &row.level].map(|text| text.clone().unwrap_or_default());
            [when.into(), range, groups, level, row.shared.to_string()]
        });
        table::write(out, ["VALUES", "RANGE", "GROUPS", "LEVEL", "SHARED"], rows)?;
        self.warnings.iter().try_for_each(|warning| writeln!(out, "{ODD}warning:{ODD:#} {warning}"))?;
        writeln!(
            out,
            "Namespace {:?} {}.",
            self.old.name,
            if self.applied { "is reassigned" } else { "is not changed yet" }
        )
    }
}

pub async fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let client = connection.connect().await?;
    let home = &connection.namespace;
    connection
        .ledger(&client)
        .await
        .map_err(|error| format!("reassign needs nsalloc's ledger, in namespace {home}: {error}"))?;
    let allocator = Allocator::start(&client, home, Window::STANDARD, Metrics::new()?);
    let old = find(&allocator, &args.name).await?;
    let other = match &args.share_with {
        Some(other) => Some(find(&allocator, other).await?),
        None => None,
    };
    let target = match (&other, args.to) {
        (Some(other), _) if other.name == old.name => {
            return Err("a namespace cannot share with itself".into());
        }
        (Some(other), _) if other.written.is_empty() => {
            return Err(format!("namespace {:?} has no values", other.name).into());
        }
        (Some(other), _) => Target::SameAs(other),
        (None, Some(range)) => Target::Range(range),
        (None, None) => Target::NewBlock,
    };

    let ledger = timeout(Duration::from_mins(2), allocator.until_ready()).await;
    let ledger = ledger.map_err(|_| "cannot list and watch the namespaces and the ledger")?;
    let plan =
        Reassignment::plan(&old, &target, &allocator.index.holdings(), ledger.geometry()).map_err(refusal)?;
    let preview = plan.fill.pool.as_ref().map(|pool| allocator.preview(&old, pool)).transpose()?;
    let change = |written: Written, warnings, applied| {
        let new = Namespace { written, ..plan.wanted.namespace.clone() };
        Change {
            old: Row::new(&old, ledger.geometry()),
            new: Row::new(&new, ledger.geometry()),
            warnings,
            applied,
        }
    };
    let mut proposal =
        change(plan.values(preview.as_ref()), warnings(&client, &allocator, &old).await, false);
    if args.dry_run {
        args.output.print(&proposal)?;
        return Ok(Outcome::Good);
    }
    if !args.yes {
        if !confirm(&proposal).await? {
            return Ok(Outcome::Bad);
        }
        proposal.warnings.clear();
    }
    let written = apply(&allocator, &old, &plan).await;
    allocator.store.flush().await;
    args.output.print(&change(written?, proposal.warnings, true))?;
    Ok(Outcome::Good)
}

async fn find(allocator: &Allocator, name: &str) -> Result<Namespace> {
    match allocator.namespaces.get(name).await? {
        Some(namespace) if namespace.terminating => {
            Err(format!("namespace {} is being deleted", quoted(name)).into())
        }
        Some(namespace) => Ok(namespace),
        None => Err(format!("namespace {} does not exist", quoted(name)).into()),
    }
}

fn refusal(problem: Problem) -> String {
    match problem {
        Problem::Overlap(overlap) => {
            format!(
                "{} overlaps {:?}; choose another range, or use --share-with {1}",
                overlap.value, overlap.other
            )
        }
        other => other.to_string(),
    }
}

async fn warnings(client: &Client, allocator: &Allocator, namespace: &Namespace) -> Vec<String> {
    let name = &*namespace.name;
    let mut running = 0;
    let pods = for_each_running(client, Some(name), |_, _, _| running += 1).await.map(|()| {
        (running > 0)
            .then(|| format!("{} will keep the old values until restarted", counted(running, "running pod")))
    });
    let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), name);
    let volumes =
        call("list volume claims", claims.list_metadata(&ListParams::default())).await.map(|claims| {
            let count = claims.items.len();
            (count > 0).then(|| {
                format!(
                    "files in {} will keep their old owner, and may become unreadable",
                    counted(count, "volume claim")
                )
            })
        });
    let managers =
        call("read the field managers", allocator.namespaces.api().get(name)).await.map(|object| {
            let owner = object.metadata.managed_fields.into_iter().flatten().find(|entry| {
                let annotations =
                    entry.fields_v1.as_ref().map(|fields| &fields.0["f:metadata"]["f:annotations"]);
                let owns = |key: Key| {
                    annotations.is_some_and(|owned| owned.get(format!("f:{}", key.annotation())).is_some())
                };
                !HARMLESS_MANAGERS.contains(&entry.manager.as_deref().unwrap_or_default())
                    && Key::ALL.into_iter().any(owns)
            });
            let manager = quoted(&owner?.manager?);
            Some(format!(
                "the field manager {manager} set these values and may put them back; change its manifest too"
            ))
        });
    // What cannot be checked is worth a warning too.
    [pods, volumes, managers]
        .into_iter()
        .filter_map(|found| found.unwrap_or_else(|error| Some(error.to_string())))
        .collect()
}

async fn confirm(proposal: &Change) -> Result<bool> {
    let mut prompt = anstream::stderr();
    proposal.write_text(&mut prompt)?;
    write!(prompt, "Reassign it? [y/N] ")?;
    // On another thread, so that the watches go on while the question stands.
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await?;
    let answer = answer.ok_or("there is nobody to answer; pass --yes")??;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

async fn apply(allocator: &Allocator, old: &Namespace, plan: &Reassignment) -> Result<Written> {
    let send_by = allocator.window.send_by();
    let wanted = Holder::new(Namespace { written: plan.values(None), ..plan.wanted.namespace.clone() }, None);
    let listed = allocator.claim(&wanted, &old.written.values()).await?;
    if let Some(overlap) = allocator.conflict(&wanted, &listed)? {
        return Err(refusal(Problem::Overlap(overlap)).into());
    }
    let reservation = match &plan.fill.pool {
        Some(pool) => Some(allocator.reserve(old, pool).await?),
        None => None,
    };
    if Instant::now() >= send_by {
        return Err(
            "the API server was too slow for this to be safe, and nothing is changed; try again".into()
        );
    }
    let values = plan.values(reservation.as_ref().map(Reservation::block));
    let outcome = allocator.namespaces.assign(old, &values, Some(plan.wanted.namespace.shared)).await;
    allocator.settle(reservation, !outcome.as_ref().is_err_and(ApiError::is_refusal)).await;
    match outcome {
        Ok(new) => Ok(new.written),
        Err(error) if error.is_outdated() => Err(format!("{error}; run the command again").into()),
        Err(error) => Err(error.into()),
    }
}
