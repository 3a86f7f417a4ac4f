//! A sheet's cells as numbers.

use std::borrow::Cow;
use std::collections::HashMap;

use super::number::parse;
use super::sheet::Sheet;
use super::spelling::plain;
use crate::Result;
use crate::data::read::{Request, fault};

/// A column's numbers, with NaN for a missing one.
pub fn numbers<'a>(request: Request, sheet: &'a Sheet, column: usize, decimal: char) -> Result<Cow<'a, [f64]>> {
    if let Some(numbers) = sheet.numbers(column).filter(|all| !all.iter().any(|&it| (it as f32).is_infinite())) {
        return Ok(numbers.into());
    }
    let mut values = vec![f64::NAN; sheet.grid.rows.len()];
    for (row, cell) in sheet.filled(column) {
        let cause = match parse(cell, if sheet.is_typed(row, column) { '.' } else { decimal }) {
            Some(value) if (value as f32).is_finite() => {
                values[row] = value;
                continue;
            }
            Some(_) => "no finite 32-bit float".into(),
            None => format!("no number with the decimal mark {decimal:?}"),
        };
        let mend = "mend the cell, or add its text to `data.missing`";
        return Err(fault(request.path, format_args!("{}, which is {cause}; {mend}", sheet.at(row, column))));
    }
    Ok(values.into())
}

/// Finds a cell's category: the same text, or else another spelling of it.
pub struct Categories<'a> {
    exact: HashMap<&'a str, usize>,
    alike: HashMap<String, usize>,
    by_value: HashMap<String, usize>,
}

impl<'a> Categories<'a> {
    pub fn new(categories: &'a [String]) -> Self {
        let exact = categories.iter().map(String::as_str).zip(0..).collect();
        let keyed = |key: fn(&str) -> String| categories.iter().map(|category| key(category)).zip(0..).collect();
        Self { exact, alike: keyed(plain), by_value: keyed(value) }
    }

    pub fn find(&self, cell: &str) -> Option<usize> {
        let alike = || self.alike.get(&plain(cell)).or_else(|| self.by_value.get(&value(cell)));
        self.exact.get(cell).or_else(alike).copied()
    }
}

/// What stays of a cell when its column changes type: from booleans to numbers, or between two widths of float.
fn value(cell: &str) -> String {
    let text = plain(cell);
    match (text.parse::<bool>(), text.parse::<f64>()) {
        (Ok(truth), _) => u8::from(truth).to_string(),
        (_, Ok(number)) if number.fract() != 0.0 => (number as f32).to_string(),
        _ => text,
    }
}
