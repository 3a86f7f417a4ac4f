//! The numbers that a table's dates give: the hour of the day, and the time from each date to the next.

use super::sheet::Sheet;
use super::times::{DAY, Moment, has_day_first};
use crate::data::{Column, DateSource, FromDates, Reason, Schema};

const HOUR: f64 = 3600.0;

/// Adds their columns to the `schema` of a training table, after all others.
pub fn add_columns(sheet: &Sheet, schema: &mut Schema) {
    let source = |name: &String| {
        let at = sheet.find(name)?;
        // While the order is in doubt, most gaps lie within a day, and those do not depend on it.
        let source = DateSource { name: name.clone(), day_first: has_day_first(sheet.column(at)).unwrap_or(false) };
        moments(sheet, &source).map(|moments| (source, moments))
    };
    let names = schema.left_out.iter().filter(|column| column.reason == Reason::Date).map(|column| &column.name);
    let dates = Vec::from_iter(names.filter_map(source));
    // Two hours of one row would differ by a whole day whenever midnight lies between them.
    let hour = dates.iter().find(|(_, moments)| {
        let mut hours = moments.iter().flatten().map(|moment| hour(*moment));
        hours.next().is_some_and(|first| hours.any(|other| other != first))
    });
    let hour = hour.map(|(date, _)| {
        (format!("{} (hour)", date.name), FromDates { date: date.clone(), since: None, seconds: HOUR })
    });
    let gaps = dates.windows(2).filter_map(|pair| {
        let [(since, earlier), (date, later)] = pair else { return None };
        let mut sizes = Vec::from_iter(gaps(earlier, later).map(f64::abs).filter(|size| !size.is_nan()));
        let middle = sizes.len().checked_sub(1)? / 2;
        let (unit, seconds) = match *sizes.select_nth_unstable_by(middle, f64::total_cmp).1 {
            size if size < 2.0 * HOUR && later.iter().flatten().any(|it| it.clock.is_some()) => ("minutes", 60.0),
            size if size < 2.0 * DAY && later.iter().flatten().any(|it| it.clock.is_some()) => ("hours", HOUR),
            _ => ("days", DAY),
        };
        Some((
            format!("{} - {} ({unit})", date.name, since.name),
            FromDates { date: date.clone(), since: Some(since.clone()), seconds },
        ))
    });
    let new = hour.into_iter().chain(gaps).filter(|(name, _)| sheet.find(name).is_none());
    schema.columns.extend(new.map(|(name, from)| Column { from_dates: Some(from), ..Column::new(name, Vec::new()) }));
}

/// Such a column's numbers, with NaN for a missing one. It is `None` if the table lacks the dates.
pub fn numbers(sheet: &Sheet, from: &FromDates) -> Option<Vec<f64>> {
    let later = moments(sheet, &from.date)?;
    Some(match &from.since {
        Some(since) => gaps(&moments(sheet, since)?, &later).map(|gap| gap / from.seconds).collect(),
        None => later.into_iter().map(|moment| moment.map_or(f64::NAN, hour)).collect(),
    })
}

/// A later table may show another order of day and month than training did.
fn moments(sheet: &Sheet, source: &DateSource) -> Option<Vec<Option<Moment>>> {
    let at = sheet.find(&source.name)?;
    let day_first = has_day_first(sheet.column(at)).unwrap_or(source.day_first);
    Some(sheet.column(at).map(|cell| Moment::parse(cell, day_first)).collect())
}

/// A workbook leaves midnight out.
fn hour(moment: Moment) -> f64 {
    moment.clock.unwrap_or(0.0) / HOUR
}

/// In seconds. Times without a day count forwards, over midnight.
fn gaps<'a>(earlier: &'a [Option<Moment>], later: &'a [Option<Moment>]) -> impl Iterator<Item = f64> + 'a {
    earlier.iter().zip(later).map(|pair| match pair {
        (Some(a), Some(b)) if a.day.is_some() && b.day.is_some() => b.seconds() - a.seconds(),
        (Some(a), Some(b)) if a.day.is_none() && b.day.is_none() => (b.seconds() - a.seconds()).rem_euclid(DAY),
        _ => f64::NAN,
    })
}
