//! Numbers and tables for people.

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
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A share as a percentage.
pub fn percent(share: impl Into<f64>) -> String {
    format!("{:.2}%", 100.0 * share.into())
}
