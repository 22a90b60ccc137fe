//! Prints what the pod rules would do to a pod, for `audit --pods` and `check`.

use std::io::{self, Write};

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::output::{BAD, GOOD, ODD};
use crate::model::{
    assess::pods::PodReport,
    text::{escaped, joined},
    values::PodMode,
};

pub fn mode_parser() -> impl TypedValueParser<Value = PodMode> {
    let refusing = PodMode::ALL.into_iter().filter(|mode| mode.refuses_pods());
    PossibleValuesParser::new(refusing.map(PodMode::name)).try_map(|name| name.parse::<PodMode>())
}

fn details(pod: &PodReport) -> impl Iterator<Item = &String> {
    let violations = pod.violations.iter().map(|violation| &violation.message);
    violations.chain(pod.replaced.iter().flatten()).chain(pod.foreign_ids()).chain(&pod.homes)
}

/// For a cell of a sheet.
pub fn summary(pod: &PodReport) -> String {
    let fills = pod.fills.iter().map(|field| format!("{field} is filled"));
    format!("{}: {}", pod.name, joined(details(pod).cloned().chain(fills), ". "))
}

/// `place` says where its manifest is.
pub fn write(pod: &PodReport, place: Option<&String>, out: &mut impl Write) -> io::Result<()> {
    let PodReport { kind, namespace, name, .. } = pod;
    let subject = escaped(&match namespace {
        Some(namespace) => format!("{kind} {namespace}/{name}"),
        None => format!("{kind} {name}"),
    });
    match &pod.replaced {
        _ if !pod.violations.is_empty() => writeln!(out, "{BAD}refused{BAD:#} {subject}")?,
        Some(replaced) if !replaced.is_empty() => writeln!(out, "{ODD}replaced{ODD:#} {subject}")?,
        _ if !pod.is_changed => writeln!(out, "{GOOD}passes{GOOD:#}  {subject}")?,
        // Under the modes that replace values, the fields are much the same for every pod.
        Some(_) => writeln!(out, "{ODD}filled{ODD:#}  {subject}")?,
        None => {
            let fields = pod.fills.iter().map(|field| field.trim_start_matches("securityContext."));
            writeln!(out, "{ODD}filled{ODD:#}  {subject}: {}", joined(fields, ", "))?;
        }
    }
    for line in place.into_iter().chain(details(pod)).chain(&pod.advice) {
        writeln!(out, "  {line}")?;
    }
    for warning in &pod.warnings {
        writeln!(out, "  {ODD}warning:{ODD:#} {warning}")?;
    }
    if pod.running.as_ref().is_some_and(|running| running.needs_new_owner) {
        writeln!(
            out,
            "  {BAD}its UID would change, and it has a persistent volume{BAD:#}: move it with `nsalloc adopt`"
        )?;
    }
    Ok(())
}
