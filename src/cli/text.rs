//! Numbers and tables for people.

use crate::apply::Entry;

/// The letters of a snippet that fit on a line beside its name.
const SNIPPET: usize = 80;
const LONGEST_NAME: usize = 200;

/// Four significant digits.
pub fn number(value: impl Into<f64>) -> String {
    match value.into() {
        0.0 => "0".into(),
        value if (1e-4..1e7).contains(&value.abs()) => {
            format!("{value:.*}", (3.0 - value.abs().log10().floor()).max(0.0) as usize)
        }
        value => format!("{value:.3e}"),
    }
}

/// A count with its thousands grouped.
pub fn count(value: usize) -> String {
    indicatif::HumanCount(value as u64).to_string()
}

/// A count and its noun, in the plural where needed.
pub fn counted(value: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(value), if value == 1 { "" } else { "s" })
}

/// Lines whose cells stand in columns.
pub fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: String = row
            .iter()
            .zip(widths)
            .filter(|&(_, width)| width > 0)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.chars().count()))
            .collect();
        cells.trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A share as a percentage.
pub fn percent(share: impl Into<f64>) -> String {
    format!("{:.2}%", 100.0 * share.into())
}

/// `text` with the characters that would steer a terminal spelt out, in the way of both JSON and TOML.
pub fn escaped(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter.is_control() && !matches!(letter, '\n' | '\t') {
            true => shown += &format!("\\u{:04x}", u32::from(letter)),
            false => shown.push(letter),
        }
    }
    shown
}

/// The start of a user's text, on one line and as wide as it will be printed.
pub fn printable(text: &str) -> String {
    let on_one_line = |letter: char| if letter.is_ascii_whitespace() { ' ' } else { letter };
    escaped(&String::from_iter(text.chars().take(LONGEST_NAME).map(on_one_line)))
}

/// A row's name or else its number, its label, and its snippet.
pub fn entry_cells(row: usize, entry: &Entry) -> [String; 3] {
    let name = entry.name.clone().unwrap_or_else(|| format!("row {row}"));
    // A sub-folder is in the name already.
    let label = entry.label.clone().filter(|label| !name.contains(&format!("{label}/")));
    let snippet = entry.snippet.iter().flat_map(|text| text.chars()).take(SNIPPET).collect();
    [name, label.unwrap_or_default(), snippet].map(|text| printable(&text))
}
