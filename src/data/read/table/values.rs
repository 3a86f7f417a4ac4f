//! A sheet's cells as numbers.

use std::collections::HashMap;

use rayon::prelude::*;

use super::number::parse;
use super::sheet::Sheet;
use super::spelling::plain;
use crate::Result;
use crate::data::read::{Request, fault};

/// What a column's cells show about the decimal mark.
#[derive(Clone, Copy, Default)]
struct Evidence {
    point: bool,
    comma: bool,
    /// The first row whose cell, like 1,234, has a value under each mark.
    unclear: Option<usize>,
}

impl Evidence {
    fn of(sheet: &Sheet, column: usize) -> Self {
        let mut evidence = Self::default();
        for (row, cell) in sheet.filled(column).filter(|(_, cell)| cell.contains(['.', ','])) {
            match (parse(cell, '.'), parse(cell, ',')) {
                (Some(_), None) => return Self { point: true, ..evidence },
                (None, Some(_)) => return Self { comma: true, ..evidence },
                (Some(_), Some(_)) => evidence.unclear = evidence.unclear.or(Some(row)),
                (None, None) => {}
            }
        }
        evidence
    }

    fn mark(self) -> Option<char> {
        (self.point != self.comma).then_some(if self.point { '.' } else { ',' })
    }
}

/// The decimal mark of each of `columns`: by its own cells, or else by the others'.
pub fn decimal_marks(request: Request, sheet: &Sheet, columns: &[usize]) -> Result<Vec<char>> {
    if let Some(mark) = request.settings.decimal {
        return Ok(vec![mark; columns.len()]);
    }
    let each: Vec<Evidence> = columns.par_iter().map(|&column| Evidence::of(sheet, column)).collect();
    let (point, comma) = (each.iter().any(|own| own.point), each.iter().any(|own| own.comma));
    let overall = Evidence { point, comma, unclear: None }.mark();
    let mark = |(own, &column): (&Evidence, &usize)| match (own.mark().or(overall), own.unclear) {
        (Some(mark), _) => Ok(mark),
        // Only where semicolons hint at a decimal comma might a point group thousands.
        (None, Some(row)) if sheet.grid.delimiter == b';' || sheet.filled(column).any(|(_, c)| c.contains(',')) => {
            let mend = "set `data.decimal` to \".\" or \",\"";
            Err(fault(request.path, format_args!("{}, which is ambiguous; {mend}", sheet.at(row, column))))
        }
        (None, _) => Ok('.'),
    };
    each.iter().zip(columns).map(mark).collect()
}

/// A column's numbers, with NaN for a missing one.
pub fn numbers(request: Request, sheet: &Sheet, column: usize, decimal: char) -> Result<Vec<f64>> {
    let mut values = vec![f64::NAN; sheet.grid.rows.len()];
    for (row, cell) in sheet.filled(column) {
        let cause = match parse(cell, decimal) {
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
    Ok(values)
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
