//! A table as the rows of a series, in the order of time.

use std::collections::{BTreeMap, HashSet};

use super::sheet::Sheet;
use super::{Contents, clock, describe};
use crate::Result;
use crate::data::read::series::{Timed, check_length};
use crate::data::read::{Fitter, Request, fault, quoted};
use crate::data::series::Timeline;
use crate::data::{DataSettings, Reason, Role};

/// `time` is the time column of training, for a later table.
pub fn read(request: Request, window: usize, time: Option<&str>) -> Result<Timed> {
    let (settings, mut notes) = (request.settings, Vec::new());
    let sheet = Sheet::read(request, request.stored.and_then(|stored| stored.table.as_ref()))?;
    check_length(request, sheet.grid.rows.len(), window)?;
    let asked = settings.time.as_deref().or(time.filter(|name| sheet.find(name).is_some()));
    let (column, times) = clock::find(request, &sheet, asked, &mut notes)?.unzip();
    let (name, times) = (column.map(|column| sheet.names[column].clone()), times.flatten());
    let recordings = match name.as_deref().zip(times.as_ref()) {
        Some((name, times)) => in_order(&sheet, name, &times.values, window, &mut notes),
        None => {
            notes.push("No column gives the rows' dates, so they are taken in the file's order.".into());
            vec![Vec::from_iter(0..sheet.grid.rows.len())]
        }
    };
    let is_copy = |a, b| (0..sheet.names.len()).all(|column| sheet.cell(a, column) == sheet.cell(b, column));
    let timeline = Timeline::new(window, &recordings, times.as_ref().map(|times| &times.values[..]), is_copy);
    if times.is_some() && timeline.step.is_none() {
        notes.push("The times are not evenly spaced, so each row counts as one step, and gaps are not seen.".into());
    }
    let names = column.map(|column| Vec::from_iter(sheet.column(column).map(str::to_owned)));
    drop(sheet);

    let ignore = settings.ignore.iter().chain(&name).cloned().collect();
    let settings = &DataSettings { ignore, ..settings.clone() };
    let training = timeline.training_rows(request.fitter.plan.validation_split);
    let fitter = &Fitter::of_rows(request.fitter.plan, training, timeline.places.len());
    let Contents::Values(mut rows) = super::read(Request { settings, fitter, ..request })? else {
        return Err(fault(request.path, "a series needs columns of numbers, and this table is mostly text"));
    };
    if let Some(name) = &name {
        // The time was kept from the model as an ignored column, and now gets its true role.
        let before = describe(&rows.columns);
        let left_out = rows.transform.table.iter_mut().flat_map(|schema| &mut schema.left_out);
        left_out.filter(|column| column.name == *name).for_each(|column| column.reason = Reason::Date);
        rows.columns
            .iter_mut()
            .filter(|it| it.name == *name)
            .for_each(|it| it.role = Role::Date { names_rows: true, is_seen: false });
        rows.columns.iter_mut().filter(|it| it.role == Role::RowName).for_each(|it| {
            it.role = Role::LeftOut { reason: Reason::Unused };
        });
        rows.notes.retain(|note| !before.contains(note));
        rows.notes.splice(0..0, describe(&rows.columns));
        (rows.names, rows.headings[0]) = (names, Some(name.clone()));
    }
    rows.notes.extend(notes);
    Ok(Timed { rows: *rows, timeline, column: name, times })
}

/// The rows of each separate series, oldest first. Rows of one time keep their order.
fn in_order(sheet: &Sheet, name: &str, times: &[f64], window: usize, notes: &mut Vec<String>) -> Vec<Vec<usize>> {
    let mut rows = Vec::from_iter(0..times.len());
    let [rises, falls] = [f64::lt, f64::gt].map(|moves| times.windows(2).filter(|it| moves(&it[0], &it[1])).count());
    if falls > rises {
        rows.reverse();
    }
    rows.sort_by(|&a, &b| times[a].total_cmp(&times[b]));
    let repeats = |rows: &[usize]| rows.windows(2).filter(|pair| times[pair[0]] == times[pair[1]]).count();
    let source = (3 * repeats(&rows) > rows.len()).then(|| by_source(sheet, &rows, times, window)).flatten();
    let (source, recordings) = source.map_or_else(|| (None, vec![rows]), |(column, all)| (Some(column), all));
    let order = match rises.min(falls) {
        0 if falls > 0 => " The file has the newest first.",
        1.. if source.is_none() => " The file has them in another order.",
        _ => "",
    };
    notes.push(format!("Rows are taken in the order of {}.{order}", quoted(name)));
    notes.extend(source.map(|column| format!("Each value of {} has a series.", quoted(&sheet.names[column]))));
    let repeated: usize = recordings.iter().map(|rows| repeats(rows)).sum();
    notes.extend((repeated > 0).then(|| format!("Rows with the time of an earlier one, which follow it: {repeated}.")));
    recordings
}

/// The column that tells apart the rows of one time, as a machine's name does, and the `rows` of each of its values.
fn by_source(sheet: &Sheet, rows: &[usize], times: &[f64], window: usize) -> Option<(usize, Vec<Vec<usize>>)> {
    (0..sheet.names.len()).find_map(|column| {
        let (mut sources, mut seen) = (BTreeMap::<_, Vec<_>>::new(), HashSet::new());
        for &row in rows {
            sources.entry(sheet.cell(row, column)).or_default().push(row);
            seen.insert((sheet.cell(row, column), times[row].to_bits()));
            if sources.len() * window > rows.len() {
                return None;
            }
        }
        (100 * seen.len() >= 99 * rows.len()).then(|| (column, sources.into_values().collect()))
    })
}
