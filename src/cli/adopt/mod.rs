//! `nsalloc adopt`: the plan, and the question. `steps` does the work.

mod rehearsal;
mod steps;

use std::{
    io::{self, Write},
    time::Duration,
};

use serde::Serialize;
use steps::Adoption;

use super::{
    Outcome, Result,
    connect::Connection,
    output::{BAD, Consent, GOOD, ODD, Output, Report, confirm},
    table,
    view::{Pools, View},
};
use crate::{
    k8s::workloads::{Workloads, own_image},
    model::{
        adoption::{Plan, Tenant, ids_of_no_other_tenant},
        holdings::Holdings,
        pods::Rules,
        text::{escaped, quoted},
    },
};

#[derive(clap::Args)]
#[command(
    after_help = "The workloads are down while the files change. If it is interrupted, run it again.\n\n\
                        Exit status: 0 if it is done or could be, 1 for an obstacle or if you decline, 2 for an error."
)]
pub struct Args {
    /// The tenant to move
    #[arg(value_name = "NAMESPACE")]
    name: String,
    /// Leave this claim's files as they are. It may be given several times
    #[arg(long, value_name = "CLAIM")]
    skip_claim: Vec<String>,
    /// How long to wait for pods to stop or start. Re-owning the files takes as long as it takes
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Adopt {
    namespace: String,
    range: String,
    #[serde(flatten)]
    plan: Plan,
    applied: bool,
}

impl Report for Adopt {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { namespace, range, plan, applied } = self;
        if *applied {
            return writeln!(out, "{GOOD}Namespace {namespace:?} runs under isolate, with {range}.{GOOD:#}");
        }
        let workloads = plan.workloads.iter().map(|workload| {
            let replicas = workload.replicas.map(|count| count.to_string()).unwrap_or_default();
            [workload.name.clone(), replicas, workload.replaced.join("; ")]
        });
        table::write(out, ["TO RESTART", "REPLICAS", "REPLACED"], workloads)?;
        writeln!(out)?;
        let claims =
            plan.claims.iter().map(|claim| [claim.name.clone(), claim.volume.clone(), range.clone()]);
        table::write(out, ["TO RE-OWN", "VOLUME", "NEW OWNER"], claims)?;
        writeln!(out)?;
        for warning in &plan.warnings {
            writeln!(out, "{ODD}warning:{ODD:#} {}", escaped(warning))?;
        }
        for obstacle in &plan.obstacles {
            writeln!(out, "{BAD}obstacle:{BAD:#} {}", escaped(obstacle))?;
        }
        writeln!(out, "Namespace {namespace:?} is not changed yet.")
    }
}

pub async fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let view = View::read(connection, &Pools::default()).await?;
    let namespace = view.tenant(&args.name)?;
    let blame = |cause: &dyn std::fmt::Display| format!("namespace {}: {cause}", quoted(&args.name));
    let rules = Rules::new(namespace, &view.config).map_err(|error| blame(&error))?;
    let own = rules.own_ids().map_err(|error| blame(&error))?;
    let holdings: Holdings = view.namespaces.iter().cloned().collect();
    let adoption = Adoption {
        client: &view.client,
        workloads: Workloads::new(&view.client, &args.name),
        namespace,
        config: &view.config,
        image: own_image(&view.client, &connection.namespace).await?,
        range: rules.range(),
        own,
        from: ids_of_no_other_tenant(&namespace.name, &holdings),
        timeout: args.timeout,
    };

    let fs_group = if namespace.fs_group_off { None } else { Some(own.gid) };
    let tenant = Tenant { rules: &rules, fs_group, may_take: &adoption.from };
    let mut plan = Plan::new(&adoption.workloads.inventory().await?, &tenant, &args.skip_claim);
    let has_files_left = !adoption.has_reowned().await?;
    if has_files_left {
        plan.obstacles.extend(adoption.rehearse(&plan.claims).await?);
    } else {
        plan.resume();
    }
    let is_blocked = !plan.obstacles.is_empty();
    let mut report =
        Adopt { namespace: args.name.clone(), range: rules.range().to_string(), plan, applied: false };
    if args.consent.dry_run || is_blocked {
        args.output.print(&report)?;
        return Ok(Outcome::bad_if(is_blocked));
    }
    if args.consent.yes {
        report.write_text(&mut anstream::stderr())?;
    } else if !confirm(&report, "Stop its workloads and adopt it?").await? {
        return Ok(Outcome::Bad);
    }

    let finish = async {
        if has_files_left {
            adoption.stop_and_reown(&report.plan.claims).await?;
        }
        adoption.start().await
    };
    finish.await.map_err(|error| {
        format!("{error}\nWorkloads may be stopped. Mend this and run the command again.")
    })?;
    report.applied = true;
    args.output.print(&report)?;
    Ok(Outcome::Good)
}
