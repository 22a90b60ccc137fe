//! `nsalloc doctor`. The reading is in `examination`, and the judging in `model::reports::doctor`.

mod examination;
mod probe;
mod rig;

use std::io::{self, Write};

use anstyle::Style;
use examination::Examination;
use serde::Serialize;

use super::{
    Outcome, Result,
    connect::Connection,
    output::{BAD, GOOD, ODD, Output, Report},
};
use crate::model::{
    reports::doctor::{CheckStatus, Diagnosis, cluster},
    text::{counted, escaped},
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
struct Check {
    name: &'static str,
    /// The node or the class that was probed.
    #[serde(skip_serializing_if = "Option::is_none")]
    on: Option<String>,
    #[serde(flatten)]
    verdict: Diagnosis,
}

#[derive(Serialize)]
struct Doctor {
    checks: Vec<Check>,
    failed: usize,
    skipped: usize,
}

impl Report for Doctor {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        for Check { name, on, verdict } in &self.checks {
            let (style, word) = match verdict.status {
                CheckStatus::Passed => (GOOD, "passed"),
                CheckStatus::Warning => (ODD, "warning"),
                CheckStatus::Failed => (BAD, "failed"),
                CheckStatus::Skipped => (ODD, "skipped"),
                CheckStatus::Unknown => (Style::new(), "unknown"),
            };
            let on = on.as_ref().map(|subject| format!(" on {}", escaped(subject))).unwrap_or_default();
            writeln!(out, "{style}{word:7}{style:#}  {name}{on}: {}", escaped(&verdict.message))?;
            if let Some(way_out) = verdict.way_out {
                writeln!(out, "         way out: {way_out}")?;
            }
        }
        let warnings =
            self.checks.iter().filter(|check| check.verdict.status == CheckStatus::Warning).count();
        if warnings > 0 {
            writeln!(out, "{ODD}{}{ODD:#}", counted(warnings, "warning"))?;
        }
        writeln!(out, "{} checks: {} failed, {} skipped", self.checks.len(), self.failed, self.skipped)
    }
}

pub async fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let verdicts = Examination::begin(connection).await?.verdicts().await;
    let mut checks: Vec<Check> =
        verdicts.into_iter().map(|(name, verdict)| Check { name, on: None, verdict }).collect();
    if args.probe.probe {
        let Some(probed) = probe::run(&args.probe, connection).await? else { return Ok(Outcome::Bad) };
        checks.retain(|check| check.verdict != cluster::selinux());
        checks.extend(probed);
    }
    let [failed, skipped] = [CheckStatus::Failed, CheckStatus::Skipped]
        .map(|status| checks.iter().filter(|check| check.verdict.status == status).count());
    args.output.print(&Doctor { checks, failed, skipped })?;
    Ok(Outcome::bad_if(failed > 0))
}
