//! `nsalloc doctor`. The checks are in `model::assess`.

mod probe;

use std::io::{self, Write};

use anstyle::Style;
use serde::Serialize;

use super::{
    Outcome, Result,
    connect::Connection,
    output::{BAD, GOOD, ODD, Output, Report},
};
use crate::{
    k8s::Part,
    model::{
        assess::doctor::{Line, SELINUX, Status, examine},
        text::{counted, escaped},
    },
};

#[derive(clap::Args)]
#[command(after_help = "Without --probe, it changes nothing.\n\n\
                  Exit status: 0 if no check fails, 1 if one does or you decline, 2 for an error.")]
pub struct Args {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    probe: probe::Args,
}

#[derive(Serialize)]
struct Doctor {
    checks: Vec<Line>,
    failed: usize,
    skipped: usize,
}

fn count(checks: &[Line], status: Status) -> usize {
    checks.iter().filter(|check| check.status == status).count()
}

impl Report for Doctor {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        for Line { name, on, status, message, way_out, .. } in &self.checks {
            let style = match status {
                Status::Passed => GOOD,
                Status::Warning | Status::Skipped => ODD,
                Status::Failed => BAD,
                Status::Unknown => Style::new(),
            };
            let on = on.as_ref().map(|subject| format!(" on {}", escaped(subject))).unwrap_or_default();
            writeln!(out, "{style}{status:7}{style:#}  {name}{on}: {}", escaped(message))?;
            if let Some(way_out) = way_out {
                writeln!(out, "         way out: {}", escaped(way_out))?;
            }
        }
        let warnings = count(&self.checks, Status::Warning);
        if warnings > 0 {
            writeln!(out, "{ODD}{}{ODD:#}", counted(warnings, "warning"))?;
        }
        writeln!(
            out,
            "{}: {} failed, {} skipped",
            counted(self.checks.len(), "check"),
            self.failed,
            self.skipped
        )
    }
}

pub async fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let reader = connection.reader().await?;
    let cluster = reader.snapshot(Part::ALL, None).await;
    let mut checks = examine(&cluster, &reader.trials(&cluster).await);
    if args.probe.probe {
        let Some(probed) = probe::run(&args.probe, &reader, &cluster).await? else { return Ok(Outcome::Bad) };
        checks.retain(|check| check.name != SELINUX);
        checks.extend(probed);
    }
    let [failed, skipped] = [Status::Failed, Status::Skipped].map(|status| count(&checks, status));
    args.output.print(&Doctor { checks, failed, skipped })?;
    Ok(Outcome::bad_if(failed > 0))
}
