//! Tables: delimited text, workbooks and Parquet.

#[cfg(feature = "report")]
mod cells;
mod clock;
mod columns;
mod content;
mod dates;
mod decimal;
mod delimited;
mod derived;
mod encode;
mod grid;
mod in_memory;
mod later;
mod names;
mod number;
#[cfg(feature = "parquet")]
mod parquet;
pub(super) mod series;
mod sheet;
mod spelling;
mod summary;
mod times;
mod values;
#[cfg(feature = "workbooks")]
mod workbook;

use std::collections::BTreeSet;
use std::sync::Arc;

#[cfg(feature = "report")]
pub(crate) use cells::Cells;
use columns::Roles;
pub(super) use delimited::{has_columns, is_prose};
use encode::encode;
pub use in_memory::Table;
pub(super) use names::{is_id_name, is_label_name};
use sheet::Sheet;
pub(super) use spelling::folded;
pub(super) use summary::describe;

use super::{Part, Request, RowFacts, fault, limits, listed, quoted};
use crate::data::{Column, DataKind, DataSettings, Dataset, Examples, Labels, Layout, Scaling, Transform};
use crate::{Result, Shape};

/// A column with no more different numbers than this may be a review's stars.
const MOST_RATINGS: usize = 11;
/// A spreadsheet takes text that begins with one of these for a formula.
pub const FORMULA_STARTS: [char; 4] = ['=', '+', '-', '@'];

/// What a table turns out to hold.
pub(super) enum Contents {
    Values(Box<Part>),
    /// Little but sentences, in the column of this name.
    Prose(String),
}

pub(super) fn read(request: Request) -> Result<Contents> {
    let schema = request.stored.and_then(|stored| stored.table.as_ref());
    let mut sheet = Sheet::read(request, schema)?;
    let mut roles = match schema {
        Some(schema) => later::locate(request, &mut sheet, schema)?,
        None => columns::infer(request, &mut sheet)?,
    };
    if let Some(column) = schema.is_none().then(|| prose_column(request.settings, &sheet, &roles)).flatten() {
        return Ok(Contents::Prose(sheet.names[column].clone()));
    }
    if request.stored.is_none() && request.settings.dates.unwrap_or(request.fitter.plan.takes_dates) {
        derived::add_columns(&sheet, &mut roles.schema);
    }
    let (columns, features) = (summary::column_roles(&sheet, &roles), roles.schema.features());
    if roles.features.is_empty() {
        let (names, uses) = (listed(&sheet.names), describe(&columns).join(" "));
        let mend = "if its cells are split wrongly, set `data.delimiter`";
        return Err(fault(request.path, format_args!("none of {names} holds numbers or categories; {mend}. {uses}")));
    }
    let shape = request.shape.unwrap_or(Shape::Features(features));
    if shape.values() != features {
        let names = listed(roles.schema.columns.iter().map(|column| &column.name));
        return Err(fault(request.path, format_args!("{names} give {features} values, but the model takes {shape}")));
    }
    let layout = request.settings.layout.or(request.stored.and_then(|stored| stored.layout));
    if schema.is_none() && shape.size().is_some() && shape.channels() > 1 && layout != Some(Layout::Nchw) {
        let mend = "set `data.layout` to \"nchw\" if its columns hold one whole channel after another";
        return Err(fault(request.path, format_args!("the model takes images of {shape}; {mend}")));
    }
    limits::check(request.path, "values", limits::product(&[sheet.grid.rows.len(), features]), limits::LOADED_VALUES)?;

    let mut notes = [form_notes(request.settings, &sheet), describe(&columns)].concat();
    let marks = decimal::settle(request, &sheet, &mut roles, schema.is_none())?;
    let labels = roles.label.map(|column| labels(&sheet, column, request.classes));
    let names = roles.id.map(|column| Vec::from_iter(sheet.column(column).map(str::to_owned)));
    let facts = RowFacts {
        len: sheet.grid.rows.len(),
        labels: labels.as_ref(),
        names: names.as_deref(),
        ..RowFacts::default()
    };
    let (values, scaled) = encode(request, &sheet, &roles, marks, &request.fitter.training_rows(facts)?, &mut notes)?;
    let examples = Examples::with_missing(shape, values).map_err(|cause| fault(request.path, cause))?;
    let headings = [roles.id, roles.label].map(|column| column.map(|column| sheet.names[column].clone()));
    let transform = Transform { kind: DataKind::Table, table: Some(roles.schema), ..scaled };
    Ok(Contents::Values(
        Part { labels, names, headings, columns, ..Part::new(Arc::new(examples), transform, notes) }.into(),
    ))
}

/// A column of sentences that is all there is to learn from, or that dwarfs one or two categories or ratings.
fn prose_column(settings: &DataSettings, sheet: &Sheet, roles: &Roles) -> Option<usize> {
    let sample = |column: usize| Vec::from_iter(sheet.column(column).take(grid::SAMPLE_ROWS)).join("\n");
    let is_measurement = |(column, &at): (&Column, &usize)| {
        column.categories.is_empty() && BTreeSet::from_iter(sheet.column(at)).len() > MOST_RATINGS
    };
    let has_measurements = || roles.schema.columns.iter().zip(&roles.features).any(is_measurement);
    let is_told = settings.id.is_some() || settings.asks_for_table();
    if !roles.features.is_empty() && (is_told || roles.features.len() > 2 || has_measurements()) {
        return None;
    }
    let others: usize = roles.features.iter().map(|&column| sample(column).len()).sum();
    let prose = (0..sheet.names.len())
        .map(|column| (sample(column), column))
        .filter(|(text, column)| is_prose(text) && !content::holds_dates(sheet, *column));
    prose
        .map(|(text, column)| (text.len(), column))
        .max()
        .filter(|&(len, _)| len > 3 * others)
        .map(|(_, column)| column)
}

/// Hands `take` each row's filled cells, each after its column's name. It gives the notes on the file's form.
pub(super) fn for_each_row(
    request: Request,
    mut take: impl FnMut(&mut dyn Iterator<Item = (&str, &str)>),
) -> Result<Vec<String>> {
    let sheet = Sheet::read(request, None)?;
    for row in &sheet.grid.rows {
        let cells = sheet.names.iter().map(String::as_str).zip(sheet.grid.cells(row));
        take(&mut cells.filter(|(_, cell)| !sheet.missing.marks(cell)));
    }
    Ok(sheet.notes)
}

/// The unscaled numbers of a table of codes, without its id and label.
pub(super) fn read_codes(request: Request) -> Result<Arc<dyn Dataset>> {
    let settings = DataSettings { scaling: Some(Scaling::None), ..request.settings.clone() };
    let mut ignore = Sheet::read(request, None)?.names;
    ignore.truncate(ignore.iter().position(|name| name == "code_0").unwrap_or(0));
    match read(Request { settings: &DataSettings { ignore, ..settings.clone() }, ..request })? {
        Contents::Values(part) => Ok(part.examples),
        Contents::Prose(_) => Err(fault(request.path, "this is text, and codes are numbers")),
    }
}

fn labels(sheet: &Sheet, column: usize, known: &[String]) -> Labels {
    let cells = sheet.column(column).map(|cell| if sheet.missing.marks(cell) { "" } else { cell });
    labels_from(cells.collect(), known)
}

/// Small whole numbers are their own class numbers, as in a labels file.
pub(super) fn labels_from<'a>(mut cells: Vec<&'a str>, known: &'a [String]) -> Labels {
    let spellings = spelling::usual_spellings(cells.iter().copied(), known);
    cells.iter_mut().for_each(|cell| *cell = spellings[*cell]);
    let whole = |cell: &&str| match cell.parse::<f32>() {
        Ok(number) => (number.fract() == 0.0 && (-1.0..1000.0).contains(&number)).then_some(number as i32),
        Err(_) => cell.is_empty().then_some(-1),
    };
    let numbered = known.iter().enumerate().all(|(number, name)| *name == number.to_string());
    match cells.iter().map(whole).collect::<Option<Vec<i32>>>().filter(|_| numbered).map(Labels::from_numbers) {
        Some(labels) if labels.names.len() < known.len() => Labels { names: known.to_vec(), ..labels },
        Some(labels) => labels,
        None => Labels::from_names(&cells, known),
    }
}

/// What was made of the file's form.
fn form_notes(settings: &DataSettings, sheet: &Sheet) -> Vec<String> {
    let mut notes = sheet.notes.clone();
    notes.extend((!sheet.has_header).then(|| "The table has no header.".to_owned()));
    let twins = sheet.twins.iter().map(|&(_, later)| &sheet.names[later]);
    notes.extend((!sheet.twins.is_empty()).then(|| format!("A name that comes again is numbered: {}.", listed(twins))));
    // Later data need not have the names and labels that the training data had.
    for (key, name) in [("id", &settings.id), ("label", &settings.label)] {
        let absent = name.as_ref().filter(|name| !name.is_empty() && sheet.find(name).is_none());
        notes.extend(absent.map(|name| format!("The table lacks {}, which `data.{key}` names.", quoted(name))));
    }
    notes
}
