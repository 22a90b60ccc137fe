//! `nsalloc status`

use std::{
    collections::HashMap,
    io::{self, Write},
};

use k8s_openapi::{
    api::{
        coordination::v1::Lease,
        core::v1::{ConfigMap, Event},
    },
    jiff::Timestamp,
};
use kube::{Api, Client, api::ListParams};
use serde::Serialize;

use super::{
    Outcome, Result,
    connect::Connection,
    output::{BAD, GOOD, ODD, Output, Report},
    table,
    view::{Pools, View},
};
use crate::{
    allocator::{NoLedger, StoreError},
    k8s::{
        CONFIG_NAME, LEASE_NAME,
        api::{ApiError, call},
        config_map::DesiredConfig,
        installation,
    },
    model::{
        allocation::{
            decision::{Decision, decide},
            ledger::Ledger,
            problem::Problem,
            volumes::VolumeHolds,
        },
        text::{counted, escaped},
    },
};

const BAR_WIDTH: u64 = 20;
const MOST_WAITING_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pools: Pools,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    installed: bool,
    leader: Option<String>,
    config_in_force: bool,
    /// Why there is no ledger, or why the configuration is not in force.
    trouble: Option<String>,
    pools: Vec<PoolStatus>,
    namespaces: usize,
    waiting: Vec<Waiting>,
    /// Namespaces with a conflict or a bad value.
    problems: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PoolStatus {
    name: String,
    uid_range: String,
    closed: bool,
    taken: u64,
    resting: u64,
    free: u64,
    set_aside: u64,
    /// Those of the taken blocks that no namespace has.
    held_by_volumes: usize,
    next_free: Option<String>,
}

#[derive(Serialize)]
struct Waiting {
    name: String,
    why: String,
}

impl PoolStatus {
    /// `#` taken, `~` resting, `.` free.
    fn bar(&self) -> String {
        if self.closed {
            return "closed".into();
        }
        let usable = (self.taken + self.resting + self.free).max(1);
        let [taken, used] =
            [self.taken, self.taken + self.resting].map(|count| (count * BAR_WIDTH).div_ceil(usable));
        let cells = (0..BAR_WIDTH).map(|cell| {
            if cell < taken {
                '#'
            } else if cell < used {
                '~'
            } else {
                '.'
            }
        });
        format!("[{}] {:>3}%", cells.collect::<String>(), (self.taken + self.resting) * 100 / usable)
    }
}

impl Report for Status {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let trouble = self.trouble.as_deref().unwrap_or_default();
        if self.installed {
            match &self.leader {
                Some(leader) => writeln!(out, "Leader:         {}", escaped(leader))?,
                None => writeln!(out, "Leader:         {BAD}none{BAD:#}")?,
            }
            if self.config_in_force {
                writeln!(out, "Configuration:  {GOOD}in force{GOOD:#}")?;
            } else {
                writeln!(out, "Configuration:  {BAD}not in force{BAD:#}: {trouble}")?;
            }
        } else {
            writeln!(out, "{ODD}{trouble}{ODD:#}")?;
        }
        writeln!(out, "Namespaces:     {}\n", self.namespaces)?;

        let rows = self.pools.iter().map(|pool| {
            let [taken, resting, free] = [pool.taken, pool.resting, pool.free].map(|count| count.to_string());
            [
                pool.name.clone(),
                pool.uid_range.clone(),
                pool.bar(),
                taken,
                resting,
                free,
                pool.next_free.clone().unwrap_or_default(),
            ]
        });
        table::write(out, ["POOL", "UID RANGE", "USED", "TAKEN", "RESTING", "FREE", "NEXT FREE"], rows)?;
        if !self.waiting.is_empty() {
            writeln!(out)?;
            let rows = self
                .waiting
                .iter()
                .take(MOST_WAITING_SHOWN)
                .map(|each| [each.name.clone(), each.why.clone()]);
            table::write(out, ["WAITING", "WHY"], rows)?;
            if self.waiting.len() > MOST_WAITING_SHOWN {
                writeln!(out, "... and {} more; -o json lists all", self.waiting.len() - MOST_WAITING_SHOWN)?;
            }
        }
        for pool in self.pools.iter().filter(|pool| pool.held_by_volumes > 0) {
            let blocks = counted(pool.held_by_volumes, "block");
            writeln!(
                out,
                "\n{ODD}Volumes hold {blocks} of pool {}{ODD:#}; `nsalloc audit` lists them",
                pool.name
            )?;
        }
        if self.problems > 0 {
            writeln!(
                out,
                "\n{BAD}{} with a conflict or a bad value{BAD:#}; run `nsalloc audit`",
                counted(self.problems, "namespace")
            )?;
        }
        Ok(())
    }
}

pub async fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let view = View::read(connection, &args.pools).await?;
    let (home, geometry) = (&connection.namespace, &view.config.geometry);
    let holdings = view.holdings().await;
    let ledger =
        view.ledger().cloned().unwrap_or_else(|| Ledger::new(view.config.clone(), &holdings.held(geometry)));
    let lease =
        call("read the Lease", Api::<Lease>::namespaced(view.client.clone(), home).get_opt(LEASE_NAME)).await;
    let lease = lease.ok().flatten();
    let installed = lease.is_some() || view.ledger.is_ok();
    let leader = lease.and_then(leader);
    let trouble =
        if installed { config_trouble(&view, home).await } else { Some(absence(&view, home).await) };

    let holds = VolumeHolds::new(&holdings, geometry);
    let (mut waiting, mut problems) = (Vec::new(), 0);
    let failures = write_failures(&view.client).await;
    for holder in holdings.iter() {
        let namespace = &holder.namespace;
        let why = match decide(&holder, &holdings, geometry) {
            Decision::Nothing => continue,
            Decision::Report(problem @ Problem::NoPool(_)) => problem.to_string(),
            Decision::Report(_) => {
                problems += 1;
                continue;
            }
            Decision::Fill(fill) => {
                match (fill.pool.map(|pool| ledger.check_room(&pool)), failures.get(&*namespace.uid)) {
                    (Some(Err(refusal)), _) => refusal.naming(&holds, geometry).to_string(),
                    _ if leader.is_none() => "no nsalloc is leading".into(),
                    (_, Some(failure)) => failure.clone(),
                    _ => "it is in the queue".into(),
                }
            }
        };
        waiting.push(Waiting { name: namespace.name.to_string(), why });
    }

    let pools = ledger.usages().map(|(pool, usage)| PoolStatus {
        name: pool.name.clone(),
        uid_range: pool.uids.to_string(),
        closed: pool.is_closed,
        taken: usage.taken,
        resting: usage.resting,
        free: usage.free,
        set_aside: usage.set_aside,
        held_by_volumes: holds.in_pool(&pool.name, geometry).count(),
        next_free: usage.next_free.map(|at| humantime::format_rfc3339_seconds(at).to_string()),
    });
    let (pools, namespaces, config_in_force) = (pools.collect(), view.namespaces.len(), trouble.is_none());
    args.output.print(&Status {
        installed,
        leader,
        config_in_force,
        trouble,
        pools,
        namespaces,
        waiting,
        problems,
    })?;
    Ok(Outcome::Good)
}

/// One reading has only the clock to go by, so a Lease gets twice its duration.
pub fn leader(lease: Lease) -> Option<String> {
    let spec = lease.spec?;
    let silence = Timestamp::now().as_second() - spec.renew_time?.0.as_second();
    spec.holder_identity.filter(|holder| {
        !holder.is_empty() && silence <= 2 * i64::from(spec.lease_duration_seconds.unwrap_or(0))
    })
}

async fn absence(view: &View, home: &str) -> String {
    match (&view.ledger, installation::homes(&view.client).await.unwrap_or_default().first()) {
        (_, Some(elsewhere)) => {
            format!("nsalloc is installed in {elsewhere}, not in {home}; pass --namespace {elsewhere}")
        }
        (Err(StoreError::NoLedger(NoLedger::Missing)), None) => {
            format!(
                "nsalloc is not installed in {home}; the pools are OpenShift's default, or those of --config"
            )
        }
        _ => format!("cannot tell whether nsalloc is installed in {home}"),
    }
}

async fn config_trouble(view: &View, home: &str) -> Option<String> {
    match &view.ledger {
        Ok(ledger) => {
            why_not_in_force(&view.client, home, ledger).await.unwrap_or_else(|error| Some(error.to_string()))
        }
        Err(error) => Some(error.to_string()),
    }
}

/// Of the configuration in the ConfigMap.
pub async fn why_not_in_force(
    client: &Client,
    home: &str,
    ledger: &Ledger,
) -> std::result::Result<Option<String>, ApiError> {
    let config_maps = Api::<ConfigMap>::namespaced(client.clone(), home);
    let stored = call("read the configuration", config_maps.get_opt(CONFIG_NAME)).await?;
    let desired = DesiredConfig::read(stored.as_ref(), false);
    Ok(Some(match &desired {
        _ if desired.is_in_force(ledger) => return Ok(None),
        DesiredConfig::Invalid(error) => error.to_string(),
        DesiredConfig::Valid(config) => ledger
            .check_change(&config.geometry)
            .map_or_else(|change| change.to_string(), |()| "the leader has yet to apply it".into()),
        _ => format!("the ConfigMap {CONFIG_NAME} does not exist"),
    }))
}

/// By the namespace's uid. Only the leader knows of these, and it tells through Events.
async fn write_failures(client: &Client) -> HashMap<String, String> {
    let failed = ListParams::default().fields("reason=WriteFailed,involvedObject.kind=Namespace");
    let events = call("list Events", Api::<Event>::namespaced(client.clone(), "default").list(&failed)).await;
    events.into_iter().flatten().filter_map(|event| event.involved_object.uid.zip(event.message)).collect()
}
