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
    let cell = |text: String| if text.is_empty() { "-".into() } else { escaped(&text) };
    let rows: Vec<[String; N]> =
        [headings.map(Into::into)].into_iter().chain(rows).map(|row| row.map(cell)).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .filter(|&width| width <= WIDEST_COLUMN)
            .max()
            .unwrap_or(0)
    });
    for row in &rows {
        let cells: Vec<String> =
            row.iter().zip(widths).map(|(text, width)| format!("{text:width$}")).collect();
        writeln!(out, "{}", cells.join("   ").trim_end())?;
    }
    Ok(())
}
