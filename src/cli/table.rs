//! Tables as kubectl prints them.

use std::io::{self, Write};

use crate::model::text::escaped;

/// A longer cell sticks out, so that one odd value does not widen every row.
const WIDEST_COLUMN: usize = 64;

pub fn write<const N: usize>(
    out: &mut impl Write,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    write_with_details(out, headings, rows.into_iter().map(|row| (row, Vec::new())))
}

/// Each row has lines beneath it.
pub fn write_with_details<const N: usize>(
    out: &mut impl Write,
    headings: [&str; N],
    rows: impl IntoIterator<Item = ([String; N], Vec<String>)>,
) -> io::Result<()> {
    let cell = |text: String| if text.is_empty() { "-".into() } else { escaped(&text) };
    let all = [(headings.map(Into::into), Vec::new())].into_iter().chain(rows);
    let (rows, details): (Vec<[String; N]>, Vec<_>) = all.map(|(row, lines)| (row.map(cell), lines)).unzip();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .filter(|&width| width <= WIDEST_COLUMN)
            .max()
            .unwrap_or(0)
    });
    for (row, lines) in rows.iter().zip(details) {
        let cells: Vec<String> =
            row.iter().zip(widths).map(|(text, width)| format!("{text:width$}")).collect();
        writeln!(out, "{}", cells.join("   ").trim_end())?;
        lines.iter().try_for_each(|line| writeln!(out, "  {}", escaped(line)))?;
    }
    Ok(())
}
