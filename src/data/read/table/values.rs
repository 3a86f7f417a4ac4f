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
}

impl<'a> Categories<'a> {
    pub fn new(categories: &'a [String]) -> Self {
        let exact = categories.iter().map(String::as_str).zip(0..).collect();
        Self { exact, alike: categories.iter().map(|category| plain(category)).zip(0..).collect() }
    }

    pub fn find(&self, cell: &str) -> Option<usize> {
        self.exact.get(cell).or_else(|| self.alike.get(&plain(cell))).copied()
    }
}
