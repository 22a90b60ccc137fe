//! `-o table|json|yaml`, colour and progress.

use std::io::{self, BufWriter, Write};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::Result;
use crate::model::text::{escaped, joined};

pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const ODD: Style = AnsiColor::Yellow.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();

pub trait Report: Serialize {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()>;
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
}

#[derive(clap::Args)]
pub struct Output {
    /// How to print the result
    #[arg(long = "output", short = 'o', value_name = "FORMAT", value_enum, default_value = "table")]
    format: Format,
}

impl Output {
    pub fn print(&self, report: &impl Report) -> Result<()> {
        let mut text = Vec::new();
        match self.format {
            Format::Table => report.write_text(&mut text)?,
            Format::Json => writeln!(text, "{}", json(report, escape_for_json)?)?,
            Format::Yaml => write!(text, "{}", yaml(report)?)?,
        }
        Ok(print(&text)?)
    }
}

/// Whether a terminal would act on it, although JSON and YAML allow it as it is.
fn is_unprintable(character: char) -> bool {
    character > '~' && character.escape_debug().len() > 1
}

fn escape_for_json(character: char) -> String {
    joined(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")), "")
}

fn json(report: &impl Serialize, escape: fn(char) -> String) -> Result<String> {
    let mut text = String::new();
    for character in serde_json::to_string_pretty(report)?.chars() {
        if is_unprintable(character) {
            text.push_str(&escape(character));
        } else {
            text.push(character);
        }
    }
    Ok(text)
}

fn yaml(report: &impl Serialize) -> Result<String> {
    let text = serde_saphyr::to_string(report)?;
    if !text.contains(is_unprintable) {
        return Ok(text);
    }
    // Only double quotes allow an escape. JSON has them around all text, and is YAML too.
    Ok(json(report, |character| format!("\\U{:08x}", u32::from(character)))? + "\n")
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SheetFormat {
    Table,
    Json,
    Yaml,
    Csv,
}

/// For a report that also makes a spreadsheet.
#[derive(clap::Args)]
pub struct SheetOutput {
    /// How to print the result
    #[arg(long = "output", short = 'o', value_name = "FORMAT", value_enum, default_value = "table")]
    format: SheetFormat,
}

impl SheetOutput {
    pub fn print<const N: usize>(
        &self,
        report: &impl Report,
        headings: [&str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) -> Result<()> {
        let format = match self.format {
            SheetFormat::Table => Format::Table,
            SheetFormat::Json => Format::Json,
            SheetFormat::Yaml => Format::Yaml,
            SheetFormat::Csv => {
                let mut sheet = csv::Writer::from_writer(Vec::new());
                sheet.write_record(headings)?;
                for row in rows {
                    sheet.write_record(row.map(|cell| as_text(&cell)))?;
                }
                return Ok(print(&sheet.into_inner()?)?);
            }
        };
        Output { format }.print(report)
    }
}

/// A spreadsheet runs a cell that begins like a formula.
fn as_text(cell: &str) -> String {
    let cell = escaped(cell);
    if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell }
}

/// Drops colours unless they are wanted. A reader that has left, as `head` does, is no error.
pub fn print(text: &[u8]) -> io::Result<()> {
    let mut out = BufWriter::new(anstream::stdout().lock());
    match out.write_all(text).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// For a command that changes something.
#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
    /// Only show what would change
    #[arg(long)]
    pub dry_run: bool,
}

/// Shows `proposal` on standard error, and asks.
pub async fn confirm(proposal: &impl Report, question: &str) -> Result<bool> {
    let mut prompt = anstream::stderr();
    proposal.write_text(&mut prompt)?;
    write!(prompt, "{question} [y/N] ")?;
    // On another thread, so that watches go on while the question stands.
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await?;
    let answer = answer.ok_or("there is nobody to answer; pass --yes")??;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Says something beside the result.
pub fn note(message: impl std::fmt::Display) {
    drop(writeln!(anstream::stderr(), "{ODD}note:{ODD:#} {message}"));
}

/// A count on standard error, at a terminal only. It is cleared when it is dropped.
pub fn counter(things: &'static str) -> ProgressBar {
    let style =
        ProgressStyle::with_template("read {pos} {msg}").unwrap_or_else(|_| ProgressStyle::default_spinner());
    ProgressBar::no_length().with_style(style).with_message(things)
}
