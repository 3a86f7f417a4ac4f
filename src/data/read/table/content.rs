//! What the cells of one column hold.

use std::collections::{BTreeSet, HashSet};

use super::dates::{is_compact_date, is_date};
use super::names::{is_code_name, is_date_name};
use super::number::{is_fraction, is_number};
use super::sheet::Sheet;
use super::spelling::usual_spellings;
use crate::Result;
use crate::data::Reason;
use crate::data::read::{Request, fault};

/// A text column with more different values than this is left out, unless the settings call it categorical.
const MOST_CATEGORIES: usize = 256;
/// Numbers and words with no more different values than this are the levels of one scale, such as 2, 4 and "more".
const MOST_LEVELS: usize = 12;
/// Codes that come less often than this identify rows more than they group them.
const ROWS_PER_CODE: usize = 5;

pub enum Content {
    Numbers,
    Categories(Vec<String>),
    LeftOut(Reason),
}

/// Each spelling in the column as a category of its own.
pub fn as_categories(sheet: &Sheet, column: usize) -> Content {
    let categories = BTreeSet::from_iter(cells(sheet, column));
    if categories.is_empty() {
        return Content::LeftOut(Reason::Empty);
    }
    Content::Categories(categories.into_iter().map(str::to_owned).collect())
}

pub fn of(request: Request, sheet: &Sheet, column: usize) -> Result<Content> {
    let filled = sheet.grid.rows.len() - sheet.holes(column).len();
    if filled == 0 {
        return Ok(Content::LeftOut(Reason::Empty));
    }
    if sheet.numbers(column).is_some() && !is_date_name(&sheet.names[column]) && !is_code_name(&sheet.names[column]) {
        return Ok(Content::Numbers);
    }
    // A model that learnt from an array takes every number as a value.
    let takes_codes = request.stored.is_none();
    let texts = Vec::from_iter(sheet.filled(column).filter(|(_, cell)| !is_number(cell)));
    if (takes_codes || !texts.is_empty()) && holds_dates(sheet, column) {
        return Ok(Content::LeftOut(Reason::Date));
    }
    if takes_codes && texts.len() < filled && holds_codes(sheet, column) {
        return Ok(categories_or(Reason::Identifier, sheet, column));
    }
    let Some(&(first_text, _)) = texts.first() else { return Ok(Content::Numbers) };
    let words = HashSet::<_>::from_iter(texts.iter().map(|(_, cell)| *cell));
    let numbers = HashSet::<_>::from_iter(cells(sheet, column).filter(|cell| !words.contains(cell)));
    let is_code = |word: &&&str| word.contains(char::is_alphabetic) && word.contains(|it: char| it.is_ascii_digit());
    let (codes, are_many) = (words.iter().filter(is_code).count(), 20 * texts.len() >= filled);
    let are_levels = numbers.len() + words.len() <= MOST_LEVELS && texts.len() > words.len() && are_many;
    // One or two words among many different numbers mark missing values, however often they come.
    let is_text = 2 * texts.len() > filled && (words.len() > 2 || numbers.len() <= MOST_LEVELS);
    let are_whole = !numbers.iter().any(|cell| is_fraction(cell));
    if is_text || are_levels && are_whole {
        Ok(categories_or(Reason::FreeText, sheet, column))
    } else if are_whole && (codes >= 3 && are_many || codes >= 20) {
        Ok(categories_or(Reason::Identifier, sheet, column))
    } else {
        let mend = "mend the cell, add its text to `data.missing`, or name the column in `data.categorical` or \
                    `data.ignore`";
        Err(fault(request.path, format_args!("{}, among numbers; {mend}", sheet.at(first_text, column))))
    }
}

fn cells(sheet: &Sheet, column: usize) -> impl Iterator<Item = &str> {
    sheet.filled(column).map(|(_, cell)| cell)
}

/// Whether nine cells in ten are dates or times.
pub fn holds_dates(sheet: &Sheet, column: usize) -> bool {
    let may_be_compact = is_date_name(&sheet.names[column]);
    if sheet.numbers(column).is_some() && !may_be_compact {
        return false;
    }
    let filled = cells(sheet, column).count();
    let is_other = |cell: &&str| !(may_be_compact && is_compact_date(cell)) && (is_number(cell) || !is_date(cell));
    filled > 0 && cells(sheet, column).filter(is_other).nth(filled / 10).is_none()
}

/// Whether its numbers stand for things: by the column's name, or by zeros that pad them as they pad a postal code.
fn holds_codes(sheet: &Sheet, column: usize) -> bool {
    let is_padded = |cell: &&str| cell.len() > 1 && cell.starts_with('0') && cell.bytes().all(|it| it.is_ascii_digit());
    let has_padding = || {
        let width = cells(sheet, column).find(is_padded).map(str::len);
        width.is_some_and(|width| width >= 5 || cells(sheet, column).all(|cell| cell.len() == width))
    };
    (is_code_name(&sheet.names[column]) || has_padding()) && !cells(sheet, column).any(is_fraction)
}

/// The column's categories, if they are few and repeat.
fn categories_or(reason: Reason, sheet: &Sheet, column: usize) -> Content {
    let filled = cells(sheet, column).count();
    let categories = BTreeSet::from_iter(usual_spellings(cells(sheet, column), &[]).into_values());
    let seldom_repeated = match reason {
        Reason::FreeText if filled < 20 => categories.len() == filled.max(5),
        Reason::FreeText => 2 * categories.len() > filled,
        _ => ROWS_PER_CODE * categories.len() > filled,
    };
    if seldom_repeated {
        Content::LeftOut(reason)
    } else if categories.len() > MOST_CATEGORIES {
        Content::LeftOut(Reason::ManyCategories)
    } else {
        Content::Categories(categories.into_iter().map(str::to_owned).collect())
    }
}
