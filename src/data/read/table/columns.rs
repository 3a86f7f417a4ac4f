//! Deciding what each column of a training table is for.

use std::collections::HashSet;

use rayon::prelude::*;

use super::content::{self, Content, holds_dates};
use super::names::{is_id_name, is_label_name};
use super::number::{is_fraction, is_number};
use super::sheet::{Sheet, numbered};
use super::spelling::folded;
use crate::Result;
use crate::data::read::{Request, fault, listed, quoted};
use crate::data::{Column, LeftOut, Reason, Schema};

/// In fewer rows, a column may count up by chance.
const LEAST_COUNTED_ROWS: usize = 20;

/// A schema, and where its columns are in a sheet.
pub struct Roles {
    pub schema: Schema,
    /// One for each of the schema's columns, except those that are worked out from dates.
    pub features: Vec<usize>,
    pub id: Option<usize>,
    pub label: Option<usize>,
}

/// Works out the roles in a training table. It may turn out to have no features.
pub fn infer(request: Request, sheet: &mut Sheet) -> Result<Roles> {
    let Request { path, settings, .. } = request;
    let find = |key: &str, name: &str| {
        let cause = || format!("`data.{key}` names {}, but the columns are {}", quoted(name), listed(&sheet.names));
        sheet.find(name).ok_or_else(|| fault(path, cause()))
    };
    let all = |key, names: &[String]| names.iter().map(|name| find(key, name)).collect::<Result<HashSet<_>>>();
    let (ignored, categorical) = (all("ignore", &settings.ignore)?, all("categorical", &settings.categorical)?);
    let numeric = all("numeric", &settings.numeric)?;
    let one = |key, name: &Option<String>| name.as_deref().filter(|name| !name.is_empty()).map(|name| find(key, name));
    let (id, label) = (one("id", &settings.id).transpose()?, one("label", &settings.label).transpose()?);
    let is_taken = |at: &&usize| ignored.contains(at) || categorical.contains(at) || [id, label].contains(&Some(**at));
    if let Some(&column) = numeric.iter().filter(is_taken).min() {
        let name = quoted(&sheet.names[column]);
        return Err(fault(path, format_args!("`data.numeric` names {name}, and another key gives it another role")));
    }
    categorical.iter().for_each(|&column| sheet.take_literally(column, |_| true));

    let (sheet, width) = (&*sheet, sheet.names.len());
    let free = (0..width).filter(|at| ![&ignored, &categorical, &numeric].iter().any(|told| told.contains(at)));
    let label =
        label.or_else(|| usual_label(sheet, free.clone().filter(|&at| settings.label.is_none() && Some(at) != id)));
    let id = id.or_else(|| usual_id(request, sheet, free.filter(|&at| settings.id.is_none() && Some(at) != label)));
    let content = |at: usize| match at {
        _ if Some(at) == id => Ok(holds_dates(sheet, at).then_some(Content::LeftOut(Reason::Date))),
        _ if Some(at) == label => Ok(None),
        _ if ignored.contains(&at) => Ok(Some(Content::LeftOut(Reason::Ignored))),
        _ if numeric.contains(&at) => Ok(Some(Content::Numbers)),
        _ if categorical.contains(&at) => Ok(Some(content::as_categories(sheet, at))),
        _ => content::of(request, sheet, at).map(Some),
    };
    let contents: Vec<_> = (0..width).into_par_iter().map(content).collect();

    let name = |column: usize| sheet.names[column].clone();
    let (mut features, mut columns, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
    for (column, content) in contents.into_iter().enumerate() {
        let categories = match content? {
            Some(Content::Numbers) => Vec::new(),
            Some(Content::Categories(categories)) => categories,
            Some(Content::LeftOut(reason)) => {
                left_out.push(LeftOut { name: name(column), reason });
                continue;
            }
            None => continue,
        };
        features.push(column);
        columns.push(Column::new(name(column), categories));
    }
    let schema = Schema {
        columns,
        order: sheet.names.clone(),
        id: id.map(name),
        label: label.map(name),
        missing: settings.missing.clone(),
        no_default_missing: settings.default_missing == Some(false),
        left_out,
    };
    Ok(Roles { schema, features, id, label })
}

/// The first of `columns` that holds classes by its name.
pub fn usual_label(sheet: &Sheet, mut columns: impl Iterator<Item = usize>) -> Option<usize> {
    columns.find(|&column| is_label_name(&sheet.names[column]) && !has_fractions(sheet, column))
}

/// The one of `columns` that best names the rows.
fn usual_id(request: Request, sheet: &Sheet, columns: impl Iterator<Item = usize> + Clone) -> Option<usize> {
    let rows = sheet.grid.rows.len();
    let distinct = |column| sheet.filled(column).map(|(_, cell)| cell).collect::<HashSet<_>>().len();
    let is_unnamed = |column| column == 0 && sheet.has_header && sheet.names[0] == numbered(0);
    let is_named = |column: usize| is_unnamed(column) || is_id_name(&sheet.names[column]);
    // A few codes, such as `0E8`, are numbers by chance.
    let is_text = |column| rows > 2 && sheet.column(column).filter(|cell| is_number(cell)).nth(rows / 10).is_none();
    let counts_rows = |column| {
        let counts_from = |first: usize| sheet.column(column).zip(first..).all(|(cell, row)| cell.parse() == Ok(row));
        let may_count = request.stored.is_none() && sheet.has_header && sheet.names.len() > 2;
        may_count && rows >= LEAST_COUNTED_ROWS && (counts_from(0) || counts_from(1))
    };
    let find = |suits: &dyn Fn(usize) -> bool| columns.clone().find(|&column| suits(column));
    // A few rows may come twice under one id.
    find(&|column| folded(&sheet.names[column]) == "id" && 2 * distinct(column) > rows)
        .or_else(|| find(&|column| is_named(column) && distinct(column) == rows && !has_fractions(sheet, column)))
        .or_else(|| find(&|column| column == 0 && (is_text(column) || counts_rows(column)) && distinct(column) == rows))
}

fn has_fractions(sheet: &Sheet, column: usize) -> bool {
    sheet.filled(column).any(|(_, cell)| is_fraction(cell))
}
