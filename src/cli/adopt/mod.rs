//! `nsalloc adopt`: one plan and one question, and then each tenant in turn.

mod reading;
mod rehearsal;
mod report;
mod root_pod;
mod steps;
mod tenant;
mod transaction;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use report::{MoveResult, Moves, TenantMove};
use steps::Steps;
use tenant::TenantApi;
use transaction::Extent;

use super::{
    Outcome, Result,
    connect::{Connection, Pools},
    output::{Consent, Output, confirm, note},
};
use crate::{
    k8s::{Depth, Namespaces, Part, Reader, RunLock, Workloads},
    model::{
        assess::pods::TenantView,
        cluster::{Contents, Snapshot, Why},
        moves::{Goal, Move, MoveOptions, Original, Plan, Position, Step},
        text::quoted,
        values::Ids,
    },
};

#[derive(clap::Args)]
#[command(
    after_help = "Only the workloads that must are stopped, and the others roll. A tenant that does not get ready \
                  again is moved back. If it is interrupted, run it again.\n\n\
                  Exit status: 0 if it is done or could be, 1 for an obstacle or if you decline, 2 for an error."
)]
pub struct Args {
    /// The tenants to move
    #[arg(value_name = "NAMESPACE", required_unless_present = "selector")]
    names: Vec<String>,
    /// Move the namespaces with these labels too
    #[arg(long, short = 'l', value_name = "LABELS")]
    selector: Option<String>,
    /// The mode to move to
    #[arg(long, value_name = "MODE", value_parser = goal(), default_value = "isolate")]
    mode: Goal,
    /// Give the files back to their former owners, and restore the label
    #[arg(long, conflicts_with_all = ["mode", "keep_open"])]
    undo: bool,
    /// Take over a copy: files with the IDs of this namespace or range, on the tenant's own volumes, become its own
    #[arg(long, value_name = "NAMESPACE|RANGE", conflicts_with = "undo")]
    from: Option<Original>,
    /// After a failure, leave the tenant as it is then
    #[arg(long)]
    no_rollback: bool,
    /// Leave this claim's files as they are. It may be given several times
    #[arg(long, value_name = "CLAIM")]
    skip_claim: Vec<String>,
    /// Let this claim's several owners and groups become one, for good. It may be given several times
    #[arg(long, value_name = "CLAIM")]
    merge_owners: Vec<String>,
    /// With --undo or --mode contain, who gets the tenant's files on this claim. It may be given several times
    #[arg(long, value_name = "CLAIM=UID:GID", value_parser = claim_and_owner)]
    owner: Vec<(String, Ids)>,
    /// Leave everyone else's access to the top folder of each volume as it is
    #[arg(long)]
    keep_open: bool,
    /// How long to wait for pods to stop, or for the next to get ready. Re-owning the files takes as long as it takes
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    output: Output,
}

fn goal() -> impl TypedValueParser<Value = Goal> {
    PossibleValuesParser::new(["isolate", "contain"])
        .map(|name| if name == "contain" { Goal::Contain } else { Goal::Isolate })
}

fn claim_and_owner(text: &str) -> std::result::Result<(String, Ids), &'static str> {
    let (claim, ids) = text.split_once('=').ok_or("expected CLAIM=UID:GID, such as data=999:999")?;
    Ok((claim.into(), ids.parse()?))
}

impl Args {
    fn options(&self) -> Result<MoveOptions> {
        let goal = if self.undo { Goal::Undo } else { self.mode };
        if goal == Goal::Isolate && !self.owner.is_empty() {
            return Err(
                "--owner goes with --undo or --mode contain; under isolate the files become the tenant's"
                    .into(),
            );
        }
        if goal != Goal::Isolate && self.from.is_some() {
            return Err(
                "--from goes with the mode isolate; under contain a copy's files need no new owner".into()
            );
        }
        Ok(MoveOptions {
            goal,
            from: self.from.clone(),
            skipped: self.skip_claim.clone(),
            merged: self.merge_owners.clone(),
            owners: self.owner.iter().cloned().collect(),
            keep_open: self.keep_open,
            no_rollback: self.no_rollback,
        })
    }

    /// In the order in which they were given, and each once.
    async fn tenants(&self, reader: &Reader) -> Result<Vec<String>> {
        let mut names = self.names.clone();
        if let Some(selector) = &self.selector {
            // An unset variable of a shell would otherwise stop every namespace.
            if selector.trim().is_empty() {
                return Err("--selector is empty; name a label".into());
            }
            names.extend(Namespaces::new(&reader.client).names_matching(selector).await?);
            if names.is_empty() {
                return Err(format!("no namespace has the labels {}", quoted(selector)).into());
            }
        }
        let mut seen = BTreeSet::new();
        names.retain(|name| seen.insert(name.clone()));
        Ok(names)
    }
}

pub async fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let options = args.options()?;
    let (reader, cluster) = connection.read(Part::ALL, &Pools::default()).await?;
    let tenants = plan_all(&args.tenants(&reader).await?, &reader, &cluster, &options).await?;
    let mut moves =
        Moves { tenants, is_list: args.selector.is_some() || args.names.len() > 1, shows_plans: true };

    let take_all = async |moves: &mut Moves, extent| {
        for tenant in moves.tenants.iter_mut().filter(|tenant| tenant.result == MoveResult::Planned) {
            let outcome = move_alone(tenant, &reader, &options, args.timeout, extent).await;
            outcome.map_err(|error| blame(&tenant.namespace, &*error))?;
        }
        Result::Ok(())
    };
    if !args.consent.dry_run && !args.consent.yes {
        take_all(&mut moves, Extent::Preview).await?;
    }
    if args.consent.dry_run || !moves.has(MoveResult::Planned) {
        args.output.print(&moves)?;
        return Ok(Outcome::bad_if(moves.has(MoveResult::Blocked)));
    }
    if !args.consent.yes && !confirm(&moves, "Move?").await? {
        return Ok(Outcome::Bad);
    }

    let outcome =
        take_all(&mut moves, if args.consent.yes { Extent::Unasked } else { Extent::Confirmed }).await;
    moves.shows_plans = false;
    args.output.print(&moves)?;
    outcome?;
    Ok(Outcome::bad_if(moves.has(MoveResult::Blocked)))
}

fn blame(namespace: &str, cause: &dyn std::fmt::Display) -> String {
    format!("namespace {}: {cause}", quoted(namespace))
}

/// It changes nothing.
async fn plan<'a>(
    name: &str,
    reader: &Reader,
    cluster: &'a Snapshot,
    options: &MoveOptions,
) -> Result<(Move<'a>, Plan, Contents)> {
    // A move needs these for its pods and its label, and must not stop anything before it knows them.
    if let Err(unread) = &cluster.ledger
        && unread.why != Why::Missing
    {
        return Err(unread.clone().into());
    }
    cluster.installation.deployment.clone()?;
    cluster.installation.default_mode()?;
    let (namespace, contents) = (cluster.namespace(name)?, reader.contents(name, Depth::Everything).await?);
    let view = TenantView::new(cluster, namespace, &contents, cluster.with_volumes()?)?;
    let mut moving = Move::new(cluster, namespace, &view, options)?;
    let mut plan = Plan::new(&view, &moving)?;
    if Position::first(&moving.journal) == Position::Forward(Step::Read) {
        let found =
            rehearsal::rehearse(&Workloads::new(&reader.client, name), &view, &mut moving, &plan).await?;
        plan = Plan::new(&view, &moving)?;
        plan.obstacles.extend(found);
    }
    Ok((moving, plan, contents))
}

async fn plan_all(
    names: &[String],
    reader: &Reader,
    cluster: &Snapshot,
    options: &MoveOptions,
) -> Result<Vec<TenantMove>> {
    let (mut tenants, mut claims) = (Vec::new(), BTreeSet::new());
    for name in names {
        cluster.namespace(name)?;
        let (moving, plan, _) =
            plan(name, reader, cluster, options).await.map_err(|error| blame(name, &*error))?;
        claims.extend(moving.options.named_claims().map(|(_, claim)| claim.clone()));
        tenants.push(TenantMove::planned(&moving, plan));
    }
    let unknown = options.unknown_claims(&claims);
    for tenant in tenants.iter_mut().filter(|_| !unknown.is_empty()) {
        tenant.block(unknown.clone());
    }
    Ok(tenants)
}

/// While no other run works on this tenant.
async fn move_alone(
    shown: &mut TenantMove,
    reader: &Reader,
    options: &MoveOptions,
    timeout: Duration,
    extent: Extent,
) -> Result<()> {
    let namespace =
        Namespaces::new(&reader.client).get(&shown.namespace).await?.ok_or("it does not exist")?;
    let lock = RunLock::for_move(&reader.client, &reader.home, &namespace).await?;
    let lost = match lock
        .hold_during(Box::pin(plan_again_and_move(shown, reader, options, timeout, extent)), note)
        .await
    {
        Ok(outcome) => return outcome,
        Err(lost) => lost,
    };
    shown.conclude(MoveResult::Unfinished);
    Err(format!("{lost}\nIts workloads may be stopped. Finish with the same command, or undo with --undo.")
        .into())
}

/// The question, and the tenants before this one, may have taken hours.
async fn plan_again_and_move(
    shown: &mut TenantMove,
    reader: &Reader,
    options: &MoveOptions,
    timeout: Duration,
    extent: Extent,
) -> Result<()> {
    let cluster = reader.snapshot(Part::ALL, None).await;
    let (moving, mut plan, contents) = plan(&shown.namespace, reader, &cluster, options).await?;
    let mut obstacles = std::mem::take(&mut plan.obstacles);
    obstacles.extend(plan.claims.iter().filter_map(|claim| claim.check_among(&shown.plan.claims).err()));
    if !obstacles.is_empty() {
        shown.block(obstacles);
        return Ok(());
    }
    let name = &moving.namespace.name;
    let api = TenantApi { reader, name, workloads: Workloads::new(&reader.client, name), timeout };
    let steps = Steps { api, moving, plan, contents, nodes: BTreeMap::new(), losses: Vec::new() };
    Box::pin(transaction::carry_out(steps, extent, shown)).await
}
