//! Finding a model's columns in a later table.

use std::collections::HashSet;

use super::columns::{Roles, usual_label};
use super::sheet::{Sheet, numbered};
use crate::Result;
use crate::data::Schema;
use crate::data::read::{Request, fault, listed, quoted};

/// Finds them by name, or by position if either table has no header.
pub fn locate(request: Request, sheet: &mut Sheet, schema: &Schema) -> Result<Roles> {
    let Request { path, settings, .. } = request;
    name_by_position(request, sheet, schema)?;
    let find = |name: &String| sheet.find(name);
    let Some(features) = schema.read_columns().map(|column| find(&column.name)).collect::<Option<Vec<_>>>() else {
        let absent = schema.read_columns().map(|column| &column.name).filter(|name| find(name).is_none());
        let cause = format!("the model needs the columns {}; the table has {}", listed(absent), listed(&sheet.names));
        return Err(fault(path, cause));
    };
    let (used, known) =
        (HashSet::<_>::from_iter(&features), HashSet::<_>::from_iter(schema.order.iter().filter_map(find)));
    if let Some((first, _)) = sheet.twins.iter().find(|(first, later)| used.contains(first) && !known.contains(later)) {
        let name = quoted(&sheet.names[*first]);
        return Err(fault(
            path,
            format_args!("two columns are named {name}, and the model takes one; rename the other"),
        ));
    }
    let [id, label] = [(&settings.id, &schema.id), (&settings.label, &schema.label)]
        .map(|(asked, stored)| asked.as_ref().or(stored.as_ref()).and_then(find));
    let is_new = |column: &usize| settings.label.is_none() && !known.contains(column) && Some(*column) != id;
    let label = label.or_else(|| usual_label(sheet, (0..sheet.names.len()).filter(is_new)));
    for (column, &at) in schema.columns.iter().zip(&features).filter(|(column, _)| !column.categories.is_empty()) {
        sheet.take_literally(at, |cell| column.categories.iter().any(|category| category == cell));
    }
    Ok(Roles { schema: schema.clone(), features, id, label })
}

fn name_by_position(request: Request, sheet: &mut Sheet, schema: &Schema) -> Result<()> {
    let had_header = schema.order.iter().enumerate().any(|(column, name)| *name != numbered(column));
    if sheet.has_header && (had_header || schema.read_columns().all(|column| sheet.find(&column.name).is_some())) {
        return Ok(());
    }
    let (used, width) = (Vec::from_iter(schema.read_columns().map(|column| column.name.clone())), sheet.names.len());
    let Some(names) = [&schema.order, &used].into_iter().find(|names| names.len() == width) else {
        let cause = format!("the table has {width} columns, and training had {}", schema.order.len());
        return Err(fault(request.path, format_args!("{cause}; without headers they must be the same")));
    };
    sheet.rename(names.clone());
    Ok(())
}
