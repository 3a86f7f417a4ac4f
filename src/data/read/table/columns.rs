//! Deciding what each column is for.

use std::collections::{BTreeSet, HashMap, HashSet};

use rayon::prelude::*;

use super::number::{is_number, parse};
use super::sheet::{Sheet, numbered};
use super::spelling::{folded, usual_spellings};
use crate::Result;
use crate::data::read::{Request, fault, listed, quoted};
use crate::data::{Column, Schema};

/// A text column with more different values than this is free text, unless the settings call it categorical.
const MOST_CATEGORIES: usize = 256;

/// A schema, and where its columns are in a sheet.
pub struct Roles {
    pub schema: Schema,
    pub features: Vec<usize>,
    pub id: Option<usize>,
    pub label: Option<usize>,
    pub notes: Vec<String>,
}

pub fn is_id_name(name: &str) -> bool {
    let folded = folded(name);
    ["id", "index", "name", "file", "filename", "uuid", "unnamed: 0"].contains(&folded.as_str())
        || folded.ends_with(" id")
        || name.strip_suffix("Id").or(name.strip_suffix("ID")).is_some_and(|rest| rest.ends_with(char::is_lowercase))
}

pub fn is_label_name(name: &str) -> bool {
    ["label", "labels", "class", "target"].contains(&&*folded(name))
}

/// Works out the roles in a training table. It may turn out to have no features.
pub fn infer(request: Request, sheet: &Sheet) -> Result<Roles> {
    let Request { path, settings, .. } = request;
    let find = |key: &str, name: &str| {
        let cause = format!("`data.{key}` names {}, but the columns are {}", quoted(name), listed(&sheet.names));
        sheet.find(name).ok_or_else(|| fault(path, cause))
    };
    let all = |key, names: &[String]| names.iter().map(|name| find(key, name)).collect::<Result<HashSet<_>>>();
    let (ignored, categorical) = (all("ignore", &settings.ignore)?, all("categorical", &settings.categorical)?);
    let one = |key, name: &Option<String>| name.as_deref().filter(|name| !name.is_empty()).map(|name| find(key, name));
    let (id, label) = (one("id", &settings.id).transpose()?, one("label", &settings.label).transpose()?);
    let (width, rows) = (sheet.names.len(), sheet.grid.rows.len());
    let free = |column: &usize| !ignored.contains(column) && !categorical.contains(column);
    let fractional = |column| sheet.filled(column).any(|(_, cell)| cell.contains(['.', ',']) && is_fraction(cell));
    let unique = |column| sheet.filled(column).map(|(_, cell)| cell).collect::<HashSet<_>>().len() == rows;

    let label = label.or_else(|| {
        let named = |&column: &usize| is_label_name(&sheet.names[column]);
        let mut columns = (0..width).filter(free).filter(named);
        columns.find(|&column| settings.label.is_none() && Some(column) != id && !fractional(column))
    });
    let id = id.or_else(|| {
        let columns = || (0..width).filter(free).filter(|&column| settings.id.is_none() && Some(column) != label);
        let unnamed_first = |column| column == 0 && sheet.has_header && sheet.names[0] == numbered(0);
        let named = |column: usize| unnamed_first(column) || is_id_name(&sheet.names[column]);
        let all_text = |column| sheet.column(column).all(|cell| !is_number(cell));
        (columns().find(|&column| folded(&sheet.names[column]) == "id"))
            .or_else(|| columns().find(|&column| named(column) && unique(column) && !fractional(column)))
            .or_else(|| columns().find(|&column| column == 0 && rows > 2 && all_text(column) && unique(column)))
    });

    let rest = (0..width).filter(|column| !ignored.contains(column) && ![id, label].contains(&Some(*column)));
    let rest: Vec<usize> = rest.collect();
    let contents: Vec<_> = rest.par_iter().map(|at| content(request, sheet, *at, categorical.contains(at))).collect();
    let name = |column: usize| sheet.names[column].clone();
    let (mut features, mut columns, mut empty, mut texts) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (&column, content) in rest.iter().zip(contents) {
        match content? {
            Content::Nothing => empty.push(name(column)),
            Content::FreeText => texts.push(name(column)),
            Content::Feature { categories } => {
                features.push(column);
                columns.push(Column { name: name(column), categories });
            }
        }
    }
    let notes = [
        ("Left out as empty", empty),
        ("Left out as free text, unless named in `data.categorical` or `data.text`", texts),
    ];
    let notes = notes.iter().filter(|(_, names)| !names.is_empty());
    let notes = notes.map(|(why, names)| format!("{why}: {}.", listed(names))).collect();
    let (order, missing) = (sheet.names.clone(), settings.missing.clone());
    let schema = Schema { columns, order, id: id.map(name), label: label.map(name), missing };
    Ok(Roles { schema, features, id, label, notes })
}

fn is_fraction(cell: &str) -> bool {
    parse(cell, '.').or(parse(cell, ',')).is_some_and(|value| value.fract() != 0.0)
}

enum Content {
    Nothing,
    FreeText,
    /// Numbers, if there are no categories.
    Feature {
        categories: Vec<String>,
    },
}

fn content(request: Request, sheet: &Sheet, column: usize, categorical: bool) -> Result<Content> {
    let filled = sheet.filled(column).count();
    let mut texts = sheet.filled(column).filter(|(_, cell)| !is_number(cell));
    match texts.next() {
        _ if filled == 0 => return Ok(Content::Nothing),
        _ if categorical => {}
        None => return Ok(Content::Feature { categories: Vec::new() }),
        Some((row, _)) if 2 * (1 + texts.count()) <= filled => {
            let mend = "mend the cell, add its text to `data.missing`, or name the column in `data.categorical` or \
                        `data.ignore`";
            return Err(fault(request.path, format_args!("{}, among numbers; {mend}", sheet.at(row, column))));
        }
        Some(_) => {}
    }
    let spellings = usual_spellings(sheet.filled(column).map(|(_, cell)| cell), &[]);
    let categories: BTreeSet<&str> =
        if categorical { spellings.into_keys().collect() } else { spellings.into_values().collect() };
    let seldom_repeated = if filled >= 20 { 2 * categories.len() > filled } else { categories.len() == filled.max(5) };
    if !categorical && (categories.len() > MOST_CATEGORIES || seldom_repeated) {
        return Ok(Content::FreeText);
    }
    Ok(Content::Feature { categories: categories.into_iter().map(str::to_owned).collect() })
}

/// Finds a stored schema's columns in a later table: by name, or by position if either has no header.
pub fn locate(request: Request, sheet: &mut Sheet, schema: &Schema) -> Result<Roles> {
    let had_header = schema.order.iter().enumerate().any(|(column, name)| *name != numbered(column));
    if !sheet.has_header || !had_header {
        let used: Vec<String> = schema.columns.iter().map(|column| column.name.clone()).collect();
        let by_name = sheet.has_header && used.iter().all(|name| sheet.names.contains(name));
        let width = sheet.names.len();
        match [&schema.order, &used].into_iter().find(|names| names.len() == width) {
            _ if by_name => {}
            Some(names) => sheet.names = names.clone(),
            None => {
                let cause = format!("the table has {width} columns, and training had {}", schema.order.len());
                return Err(fault(request.path, format_args!("{cause}; without headers they must be the same")));
            }
        }
    }
    let exact: HashMap<&String, usize> = sheet.names.iter().zip(0..).collect();
    let find = |name: &String| exact.get(name).copied().or_else(|| sheet.find(name));
    let Some(features) = schema.columns.iter().map(|column| find(&column.name)).collect::<Option<Vec<_>>>() else {
        let absent = schema.columns.iter().map(|column| &column.name).filter(|name| find(name).is_none());
        let cause = format!("the model needs the columns {}; the table has {}", listed(absent), listed(&sheet.names));
        return Err(fault(request.path, cause));
    };
    let [id, label] = [(&request.settings.id, &schema.id), (&request.settings.label, &schema.label)]
        .map(|(asked, stored)| asked.as_ref().or(stored.as_ref()).and_then(find));
    let used: HashSet<usize> = features.iter().copied().chain(id).chain(label).collect();
    let unused: Vec<_> = (0..sheet.names.len()).filter(|at| !used.contains(at)).map(|at| &sheet.names[at]).collect();
    let notes = (!unused.is_empty()).then(|| format!("Not used by the model: {}.", listed(unused)));
    Ok(Roles { schema: schema.clone(), features, id, label, notes: notes.into_iter().collect() })
}
