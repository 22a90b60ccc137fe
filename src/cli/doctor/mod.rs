//! `nsalloc doctor`. The reading is in `examination`, and the judging in `model::reports::doctor`.

mod examination;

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
    reports::doctor::{CheckStatus, Diagnosis},
    text::escaped,
};

#[derive(clap::Args)]
#[command(
    after_help = "It changes nothing.\n\nExit status: 0 if no check fails, 1 if one does, 2 for an error."
)]
pub struct Args {
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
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
        for Check { name, verdict } in &self.checks {
            let (style, word) = match verdict.status {
                CheckStatus::Passed => (GOOD, "passed"),
                CheckStatus::Warning => (ODD, "warning"),
                CheckStatus::Failed => (BAD, "failed"),
                CheckStatus::Skipped => (ODD, "skipped"),
                CheckStatus::Unknown => (Style::new(), "unknown"),
            };
            writeln!(out, "{style}{word:7}{style:#}  {name}: {}", escaped(&verdict.message))?;
            if let Some(way_out) = verdict.way_out {
                writeln!(out, "         way out: {way_out}")?;
            }
        }
        writeln!(out, "{} checks: {} failed, {} skipped", self.checks.len(), self.failed, self.skipped)
    }
}

pub async fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let verdicts = Examination::begin(connection).await?.verdicts().await;
    let checks: Vec<Check> = verdicts.into_iter().map(|(name, verdict)| Check { name, verdict }).collect();
    let [failed, skipped] = [CheckStatus::Failed, CheckStatus::Skipped]
        .map(|status| checks.iter().filter(|check| check.verdict.status == status).count());
    args.output.print(&Doctor { checks, failed, skipped })?;
    Ok(Outcome::bad_if(failed > 0))
}
