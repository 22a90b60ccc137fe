//! `nsalloc reassign`

use std::{
    io::{self, Write},
    time::Duration,
};

use serde::Serialize;
use tokio::time::timeout;

use super::{
    Outcome, Result,
    connect::Connection,
    list::Row,
    output::{Consent, ODD, Output, Report, confirm, note},
    table,
};
use crate::{
    allocator::{AgreeError, Allocator, Permit, STANDARD_WINDOW, TransactionError, WriteError},
    k8s::{Depth, FIELD_MANAGER, Namespaces, Reader, Volumes},
    model::{
        allocation::{FormerLevel, Holdings, Reassignment, Target, WriteOutcome},
        moves::TenantIds,
        text::{counted, quoted},
        values::{IdRange, Namespace},
    },
    telemetry::Metrics,
};

/// None of these applies a manifest again.
const HARMLESS_MANAGERS: [&str; 5] =
    [FIELD_MANAGER, "kubectl-annotate", "kubectl-create", "kubectl-edit", "kubectl-patch"];

#[derive(clap::Args)]
#[command(after_help = "Files keep their owners, and running pods their IDs: it says what to run next.\n\n\
                        Exit status: 0 if it is done or a dry run, 1 if you decline, 2 for an error.")]
pub struct Args {
    /// The namespace to change. Without an option it gets a new block, or a new level if only that overlaps another
    #[arg(value_name = "NAMESPACE")]
    name: String,
    /// Give it this UID range, and the level that the range had before, if that is free
    #[arg(long, value_name = "START/SIZE")]
    to: Option<IdRange>,
    /// Give it the values of this namespace, and mark it as shared
    #[arg(long, value_name = "OTHER", conflicts_with = "to")]
    share_with: Option<String>,
    #[command(flatten)]
    consent: Consent,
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
    let transport = connection.cluster().connect().await?;
    let client = transport.client().clone();
    let home = &connection.namespace;
    let reader = Reader { client: client.clone(), home: home.clone() };
    reader
        .ledger()
        .await
        .map_err(|error| format!("reassign needs nsalloc's ledger, in namespace {home}: {error}"))?;
    let volumes = Volumes::new(&client);
    let volumes = volumes.list().await.inspect_err(|error| note(error)).is_ok().then_some(volumes);
    let allocator = Allocator::start(&transport, home, STANDARD_WINDOW, volumes, Metrics::new()?);
    let namespaces = Namespaces::new(&client);
    let old = find(&namespaces, &args.name).await?;
    let other = match &args.share_with {
        Some(other) => Some(find(&namespaces, other).await?),
        None => None,
    };

    let ledger = timeout(Duration::from_mins(2), allocator.until_ready()).await;
    let ledger = ledger.map_err(|_| "cannot list and watch the namespaces and the ledger")?;
    let mut warnings = Vec::new();
    let target = match (&other, args.to) {
        (Some(other), _) => Target::SameAs(other),
        (None, Some(range)) => {
            let history = reader.history().await.inspect_err(|unread| note(unread)).unwrap_or_default();
            let former =
                FormerLevel::find(&old.name, range, &history, &allocator.holdings(), ledger.geometry());
            warnings.extend(former.warning(range));
            Target::Range(range, if let FormerLevel::Free(level) = former { Some(level) } else { None })
        }
        (None, None) => Target::unless_given(&old, &allocator.holdings(), ledger.geometry()),
    };
    let reassignment = Reassignment::new(&old, &target, ledger.geometry())?;
    let preview = allocator.preview_write(&reassignment.intent).map_err(|error| explain(error.into()))?;
    if let Some(no_block) = preview.shortfall {
        return Err(no_block.into());
    }
    let new = reassignment.apply(&preview.values);
    let next_step = step_for_files(&old, &new, &allocator.holdings());
    warnings.extend(look_for_trouble(&reader, &old.name, next_step).await);
    let mut change = Change {
        old: Row::new(&old, ledger.geometry()),
        new: Row::new(&new, ledger.geometry()),
        warnings,
        applied: false,
    };
    if args.consent.dry_run {
        args.output.print(&change)?;
        return Ok(Outcome::Good);
    }
    if !args.consent.yes {
        if !confirm(&change, "Reassign it?").await? {
            return Ok(Outcome::Bad);
        }
        change.warnings.clear();
    }

    let written =
        allocator.write(&reassignment.intent, |permit| patch(&namespaces, &reassignment, permit)).await;
    allocator.flush().await;
    let new = Row::new(&written.map_err(explain)?, ledger.geometry());
    args.output.print(&Change { new, applied: true, ..change })?;
    Ok(Outcome::Good)
}

async fn patch(
    namespaces: &Namespaces,
    reassignment: &Reassignment,
    permit: Permit,
) -> WriteOutcome<Namespace, WriteError> {
    let new = match permit.values() {
        Ok(values) => reassignment.apply(values),
        Err(too_late) => return WriteOutcome::Refused(too_late),
    };
    match namespaces.reassign(&new).await {
        Ok(patched) => WriteOutcome::Landed(patched),
        Err(error) => error.into(),
    }
}

async fn find(namespaces: &Namespaces, name: &str) -> Result<Namespace> {
    match namespaces.get(name).await? {
        Some(namespace) if namespace.terminating => {
            Err(format!("namespace {} is being deleted", quoted(name)).into())
        }
        Some(namespace) => Ok(namespace),
        None => Err(format!("namespace {} does not exist", quoted(name)).into()),
    }
}

/// Adds this command's way out.
fn explain(error: TransactionError) -> String {
    match error {
        TransactionError::Agree(AgreeError::Overlap(overlap)) if overlap.volume.is_some() => {
            format!("{overlap}; choose another range, or first run `nsalloc adopt {}`", overlap.other)
        }
        TransactionError::Agree(AgreeError::Overlap(overlap)) => {
            format!("{overlap}; choose another range, or use --share-with {}", overlap.other)
        }
        TransactionError::Write(WriteError::Api(error)) if error.is_outdated() => {
            format!("{error}; run the command again")
        }
        other => other.to_string(),
    }
}

/// How its files get their new owner. Nothing if its IDs stay.
fn step_for_files(old: &Namespace, new: &Namespace, holdings: &Holdings) -> Option<String> {
    let (name, values) = (&old.name, new.written.values());
    let ids = TenantIds::new(name, &values, holdings)?;
    match old.written.values().range {
        Some(from) if from == ids.range => None,
        Some(from) if !ids.can_reach(from) => Some(format!("run `nsalloc adopt {name} --from {from}` next")),
        _ => Some(format!("run `nsalloc adopt {name}` next")),
    }
}

/// What cannot be read is worth a warning too.
async fn look_for_trouble(reader: &Reader, name: &str, step_for_files: Option<String>) -> Vec<String> {
    let mut warnings = Vec::new();
    let contents = reader.contents(name, Depth::Claims).await;
    match contents.as_ref().map(|contents| contents.running_pods().count()) {
        Ok(0) => {}
        Ok(count) => warnings
            .push(format!("{} will keep the old values until restarted", counted(count, "running pod"))),
        Err(unread) => warnings.push(unread.to_string()),
    }
    match (step_for_files, contents.map(|contents| contents.claims)) {
        (Some(step), Ok(Ok(claims))) if !claims.is_empty() => {
            let claims = counted(claims.len(), "volume claim");
            warnings.push(format!(
                "files in {claims} will keep their old owner, and may become unreadable; {step}"
            ));
        }
        (Some(_), Ok(Err(unread))) => warnings.push(unread.to_string()),
        _ => {}
    }
    match Namespaces::new(&reader.client).managers_of_values(name).await {
        Ok(managers) => {
            if let Some(manager) = managers.iter().find(|name| !HARMLESS_MANAGERS.contains(&name.as_str())) {
                let manager = quoted(manager);
                warnings.push(format!(
                    "the field manager {manager} set these values and may put them back; change its manifest too"
                ));
            }
        }
        Err(error) => warnings.push(error.to_string()),
    }
    warnings
}
