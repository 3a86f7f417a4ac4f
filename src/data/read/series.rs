//! A table or an array as windows over time.

use std::sync::Arc;

use super::bytes::Format;
use super::fitting::labels_from;
use super::{Part, Request, RowFacts, array, fault, limits, table};
use crate::data::series::{Series, Timeline, Times, drop_wild};
use crate::data::{Dataset, SeriesForm, Transform, Windows};
use crate::{Result, Shape};

/// A file's single rows, scaled, and where they lie in time.
pub struct Timed {
    pub rows: Part,
    pub timeline: Timeline,
    /// The name of the time column.
    pub column: Option<String>,
    pub times: Option<Times>,
}

/// The rows in a window, if the data is to be read as a series.
pub fn window(request: Request) -> Result<Option<usize>> {
    let asked = request.settings.series;
    match request.stored.map(|stored| stored.series.as_ref()) {
        Some(None) if asked.is_some() => {
            Err(fault(request.path, "`data.series` is set, but the model is of no series"))
        }
        Some(form) => Ok(form.map(|form| form.window)),
        None => Ok(asked),
    }
}

/// Refuses a series that is shorter than a window.
pub fn check_length(request: Request, rows: usize, window: usize) -> Result<()> {
    if rows >= window {
        return Ok(());
    }
    let mend = if request.stored.is_some() { "put the rows before them in front" } else { "lower `data.series`" };
    Err(fault(request.path, format_args!("a window takes {window} rows, and the series has {rows}; {mend}")))
}

pub fn read(request: Request, window: usize) -> Result<Part> {
    let (path, stored) = (request.path, request.stored.map(Transform::of_rows));
    let shape = request.stored.and(request.shape).map(|shape| Shape::Features(shape.channels()));
    let form = request.stored.and_then(|stored| stored.series.as_ref());
    let of_rows = Request { stored: stored.as_ref(), shape, ..request };
    let Timed { mut rows, timeline, column, times } = match request.format()? {
        Format::Table => table::series::read(of_rows, window, form.and_then(|form| form.time.as_deref()))?,
        Format::Idx | Format::Npy | Format::Npz => array::series::read(of_rows, window)?,
        Format::Images => return Err(fault(path, "a series is a table or an array, and these are images")),
    };
    let channels = rows.examples.shape().values();
    let shape = Shape::Sequence { channels, length: window };
    if let Some(taken) = request.shape.filter(|&taken| taken != shape) {
        return Err(fault(path, format_args!("its windows are {shape}, but the model takes {taken}")));
    }
    limits::check(path, "values", limits::product(&[timeline.len(), channels]), limits::LOADED_VALUES)?;
    if let Some(labels) = request.fitter.labels_file() {
        let facts = RowFacts { len: rows.examples.len(), ..RowFacts::default() };
        // An array of several series may have one label for each.
        let length = facts.len / timeline.recordings.len();
        let groups = Vec::from_iter((0..facts.len).map(|row| row / length));
        let is_array = rows.transform.table.is_none() && length < facts.len;
        let of_each = is_array.then(|| labels_from(labels, RowFacts { groups: Some(&groups), ..facts }).ok()).flatten();
        rows.labels = Some(of_each.map_or_else(|| labels_from(labels, facts), Ok)?);
    }

    // Rows of a class that is not trained on count as missing.
    let only = &request.fitter.plan.only;
    let kept = rows.labels.as_ref().filter(|_| !only.is_empty()).map(|labels| labels.rows_in(only)).transpose()?;
    let is_kept = |row: &usize| kept.as_ref().is_none_or(|kept| kept.binary_search(row).is_ok());
    let held = Vec::from_iter(timeline.rows.iter().map(|row| row.filter(is_kept)));
    let mut values = vec![f32::NAN; channels * held.len()];
    for (place, row) in held.iter().enumerate().filter_map(|(place, row)| Some((place, (*row)?))) {
        let slots = values[place..].iter_mut().step_by(held.len());
        slots.zip(rows.examples.values(row)?).for_each(|(slot, value)| *slot = value);
    }
    let wild =
        if request.stored.is_none() { without_wild(request, &mut values, &mut rows.transform, &timeline) } else { 0 };
    let last_row = |start: usize| Some((start, held[start..start + window].iter().rev().find_map(|row| *row)?));
    let (starts, last_rows): (Vec<_>, Vec<_>) = timeline.starts().into_iter().filter_map(last_row).unzip();

    let mut notes = rows.notes;
    notes.extend(describe(request, &timeline, starts.len()));
    notes.extend((wild > 0).then(|| format!("Values far beyond all others, which are not trained on: {wild}.")));
    let form = SeriesForm { window, table: rows.transform.table.take(), time: column, step: timeline.step };
    let transform = Transform { series: Some(form), softmax: false, ..rows.transform };
    // A window goes by its last row.
    let names = rows.names.as_ref().map(|names| last_rows.iter().map(|&row| names[row].clone()).collect());
    let labels = rows.labels.as_ref().map(|labels| labels.of_rows(&last_rows));
    let series = Series { timeline, times, names: rows.names, labels: rows.labels };
    let scales = &request.stored.unwrap_or(&transform).scales;
    let examples: Arc<dyn Dataset> = Arc::new(Windows::new(series.into(), starts.into(), values.into(), scales));
    Ok(Part { examples, transform, names, labels, notes, ..rows })
}

/// Drops the wild values of each number column, and counts them.
fn without_wild(request: Request, values: &mut [f32], transform: &mut Transform, timeline: &Timeline) -> usize {
    let (is_held, scaling) = (timeline.held_out(request.fitter.plan.validation_split), request.scaling_of_columns());
    let columns = transform.table.iter().flat_map(|schema| &schema.columns);
    let is_number = columns.flat_map(|column| vec![column.categories.is_empty(); column.features()]);
    let channels = values.chunks_exact_mut(timeline.len()).zip(&mut transform.scales);
    let numbers = channels.zip(is_number.chain(std::iter::repeat(true))).filter(|(_, is_number)| *is_number);
    numbers.map(|((values, scale), _)| drop_wild(values, scale, scaling, &is_held)).sum()
}

fn describe(request: Request, timeline: &Timeline, windows: usize) -> Vec<String> {
    let Timeline { window, places, rows, segments, recordings, step } = timeline;
    let filled = rows.iter().flatten().count();
    let pairs = segments.iter().flat_map(|segment| rows[segment.clone()].windows(2));
    let short_gaps = pairs.filter(|pair| pair[0].is_none() && pair[1].is_some()).count();
    let (copies, long_gaps) = (places.len() - filled, segments.len() - recordings.len());
    let trained_step = request.stored.and_then(|stored| stored.series.as_ref()?.step);
    let other_pace = trained_step.zip(*step).filter(|(trained, own)| !(0.8..1.25).contains(&(own / trained)));
    let notes = [
        Some(format!("The examples are {windows} windows of {window} rows, cut from {} rows.", places.len())),
        (recordings.len() > 1).then(|| format!("The rows are {} separate series.", recordings.len())),
        (copies > 0).then(|| format!("Rows that repeat the one before, and count once: {copies}.")),
        (short_gaps > 0).then(|| format!("Short gaps in time, read as missing rows: {short_gaps}.")),
        (long_gaps > 0).then(|| format!("Long gaps in time, which no window crosses: {long_gaps}.")),
        other_pace.map(|(trained, own)| {
            format!("The time between rows is {own}, and in training it was {trained}. Expect false alarms.")
        }),
    ];
    notes.into_iter().flatten().collect()
}
