//! The numbers that a table's dates give: the hour of the day, and the time from each date to the next.

use super::sheet::Sheet;
use super::times::{DAY, Moment, has_day_first};
use crate::data::{Column, FromDates, Reason, Schema};

const HOUR: f64 = 3600.0;

/// Adds their columns to the `schema` of a training table, after all others.
pub fn add_columns(sheet: &Sheet, schema: &mut Schema) {
    let dates = schema.left_out.iter().filter(|column| column.reason == Reason::Date);
    let dates = Vec::from_iter(dates.filter_map(|column| sheet.find(&column.name)));
    let from = |date: usize, since: Option<usize>, day_first, seconds| FromDates {
        date: sheet.names[date].clone(),
        since: since.map(|since| sheet.names[since].clone()),
        day_first,
        seconds,
    };
    // Two hours of one row would differ by a whole day whenever midnight lies between them.
    let hour = dates.iter().find_map(|&at| {
        let day_first = has_day_first(sheet.column(at)).unwrap_or(true);
        let mut hours = moments(sheet, at, day_first).flatten().map(hour);
        let varies = hours.next().is_some_and(|first| hours.any(|other| other != first));
        varies.then(|| (format!("{} (hour)", sheet.names[at]), from(at, None, day_first, HOUR)))
    });
    let gaps = dates.windows(2).filter_map(|pair| {
        let (since, date) = (pair[0], pair[1]);
        let usual = |day_first| median_size(gaps(sheet, [since, date], day_first));
        // Where no cell shows the order, the gaps are taken only if most are the same either way.
        let day_first = order(sheet, [since, date]).or_else(|| (usual(true) == usual(false)).then_some(true))?;
        let has_clock = moments(sheet, date, day_first).flatten().any(|moment| moment.clock.is_some());
        let (unit, seconds) = match usual(day_first)? {
            size if has_clock && size < 2.0 * HOUR => ("minutes", 60.0),
            size if has_clock && size < 2.0 * DAY => ("hours", HOUR),
            _ => ("days", DAY),
        };
        Some((
            format!("{} - {} ({unit})", sheet.names[date], sheet.names[since]),
            from(date, Some(since), day_first, seconds),
        ))
    });
    let new = hour.into_iter().chain(gaps).filter(|(name, _)| sheet.find(name).is_none());
    schema.columns.extend(new.map(|(name, from)| Column { from_dates: Some(from), ..Column::new(name, Vec::new()) }));
}

/// Such a column's numbers, with NaN for a missing one. It is `None` if the table lacks the dates.
pub fn numbers(sheet: &Sheet, from: &FromDates) -> Option<Vec<f64>> {
    let date = sheet.find(&from.date)?;
    let pair = [sheet.find(from.since.as_ref().unwrap_or(&from.date))?, date];
    // A later table may show another order than training did.
    let day_first = order(sheet, pair).unwrap_or(from.day_first);
    Some(match from.since {
        Some(_) => gaps(sheet, pair, day_first).map(|gap| gap / from.seconds).collect(),
        None => moments(sheet, date, day_first).map(|moment| moment.map_or(f64::NAN, hour)).collect(),
    })
}

fn order(sheet: &Sheet, columns: [usize; 2]) -> Option<bool> {
    has_day_first(columns.into_iter().flat_map(|at| sheet.column(at)))
}

fn moments(sheet: &Sheet, column: usize, day_first: bool) -> impl Iterator<Item = Option<Moment>> {
    sheet.column(column).map(move |cell| Moment::parse(cell, day_first))
}

/// A workbook leaves midnight out.
fn hour(moment: Moment) -> f64 {
    moment.clock.unwrap_or(0.0) / HOUR
}

/// The seconds from one column to the other. Times without a day count forwards, over midnight.
fn gaps(sheet: &Sheet, [since, date]: [usize; 2], day_first: bool) -> impl Iterator<Item = f64> {
    moments(sheet, since, day_first).zip(moments(sheet, date, day_first)).map(|pair| match pair {
        (Some(a), Some(b)) if a.day.is_some() && b.day.is_some() => b.seconds() - a.seconds(),
        (Some(a), Some(b)) if a.day.is_none() && b.day.is_none() => (b.seconds() - a.seconds()).rem_euclid(DAY),
        _ => f64::NAN,
    })
}

fn median_size(gaps: impl Iterator<Item = f64>) -> Option<f64> {
    let mut sizes = Vec::from_iter(gaps.map(f64::abs).filter(|size| !size.is_nan()));
    let middle = sizes.len().checked_sub(1)? / 2;
    Some(*sizes.select_nth_unstable_by(middle, f64::total_cmp).1)
}
