//! Which of the point and the comma is a column's decimal mark.

use rayon::prelude::*;

use super::columns::Roles;
use super::number::parse;
use super::sheet::Sheet;
use crate::Result;
use crate::data::DecimalMark;
use crate::data::read::{Request, fault};

/// What a column's cells show.
#[derive(Clone, Copy)]
struct Evidence {
    /// The mark under which alone the first telling cell is a number.
    mark: Option<char>,
    /// The first row whose cell, like 1,234, has a value under each mark.
    unclear: Option<usize>,
    /// Whether that might not be the point's value: only where semicolons hint at a decimal comma might a point
    /// group thousands.
    is_doubtful: bool,
}

impl Evidence {
    fn of(sheet: &Sheet, column: usize) -> Self {
        let (mut mark, mut unclear, mut has_comma) = (None, None, false);
        let is_written = |&(row, cell): &(usize, &str)| cell.contains(['.', ',']) && !sheet.is_typed(row, column);
        for (row, cell) in sheet.filled(column).filter(is_written) {
            match (parse(cell, '.'), parse(cell, ',')) {
                (Some(_), None) => mark = mark.or(Some('.')),
                (None, Some(_)) => mark = mark.or(Some(',')),
                (Some(_), Some(_)) => (unclear, has_comma) = (unclear.or(Some(row)), has_comma || cell.contains(',')),
                (None, None) => {}
            }
            if mark.is_some() && unclear.is_some() {
                break;
            }
        }
        Self { mark, unclear, is_doubtful: has_comma || sheet.grid.delimiter == Some(b';') }
    }
}

/// The mark of each number column. With `is_training`, the schema keeps them.
///
/// A column's own cells decide, or else the other columns'. In a later table, a cell that has a value under each mark
/// gets the one that it would have had in training, or is refused.
pub fn settle(request: Request, sheet: &Sheet, roles: &mut Roles, is_training: bool) -> Result<Vec<char>> {
    let columns = roles.schema.columns.iter_mut().zip(roles.features.iter().copied());
    let mut columns = Vec::from_iter(columns.filter(|(column, _)| column.categories.is_empty()));
    let told = request.settings.decimal;
    let evidence = |&(_, at): &(_, usize)| match told {
        None if sheet.numbers(at).is_none() => Evidence::of(sheet, at),
        _ => Evidence { mark: told, unclear: None, is_doubtful: false },
    };
    let each: Vec<Evidence> = columns.par_iter().map(evidence).collect();
    // A column that shows the mark that it had in training says nothing new about the others.
    let shows = |mark| {
        let mut all = each.iter().zip(&columns);
        all.any(|(own, (column, _))| own.mark == Some(mark) && column.decimal.and_then(symbol) != Some(mark))
    };
    let overall = match (shows('.'), shows(',')) {
        (true, false) => Some('.'),
        (false, true) => Some(','),
        _ => None,
    };
    let mut marks = Vec::new();
    for (own, (column, at)) in each.iter().zip(&mut columns) {
        let (shown, known) = (own.mark.or(overall), column.decimal.and_then(symbol));
        if let Some(row) = own.unclear {
            let is_clear = match (column.decimal, shown) {
                (None, Some(_)) => true,
                (Some(_), Some(shown)) => shown == known.unwrap_or('.'),
                (None | Some(DecimalMark::Unseen), None) => !own.is_doubtful,
                (Some(DecimalMark::Point), None) => {
                    sheet.grid.delimiter != Some(b';') || !sheet.cell(row, *at).contains(',')
                }
                (Some(DecimalMark::Comma), None) => true,
            };
            if !is_clear {
                let cause = match shown {
                    Some(shown) => format!("as other cells have the decimal mark {shown:?} and training did not"),
                    None => "as either mark may be the decimal mark".into(),
                };
                let (cell, mend) = (sheet.at(row, *at), "set `data.decimal` to \".\" or \",\"");
                return Err(fault(request.path, format_args!("{cell}, which is ambiguous, {cause}; {mend}")));
            }
        }
        marks.push(shown.or(known).unwrap_or('.'));
        if is_training {
            column.decimal = Some(match shown {
                Some(',') => DecimalMark::Comma,
                None if own.unclear.is_none() => DecimalMark::Unseen,
                _ => DecimalMark::Point,
            });
        }
    }
    Ok(marks)
}

fn symbol(mark: DecimalMark) -> Option<char> {
    match mark {
        DecimalMark::Point => Some('.'),
        DecimalMark::Comma => Some(','),
        DecimalMark::Unseen => None,
    }
}
