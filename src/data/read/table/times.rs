//! Dates and times as numbers.

use chrono::{NaiveDate, NaiveTime};

use super::dates::{MONTHS, is_compact_date, is_date, numbers, words};

pub const DAY: f64 = 86_400.0;
/// Years of two digits from this one on lie in the 1900s, as POSIX has it.
const FIRST_SHORT_YEAR: u32 = 69;

/// What a cell says of a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    /// Days since 1970.
    pub day: Option<f64>,
    /// Seconds since midnight, by the clock of the place.
    pub clock: Option<f64>,
    /// The seconds by which that clock is ahead of UTC.
    offset: f64,
}

impl Moment {
    /// Reads `cell`. `day_first` tells whether `03/04/2024` is in April.
    pub fn parse(cell: &str, day_first: bool) -> Option<Self> {
        if is_compact_date(cell) {
            return Self::parse(&format!("{}-{}-{}", &cell[..4], &cell[4..6], &cell[6..]), day_first);
        }
        let cell = is_date(cell).then(|| cell.to_ascii_lowercase())?;
        let Some(colon) = cell.find(':') else {
            return Some(Self { day: Some(day(&cell, day_first)?), clock: None, offset: 0.0 });
        };
        let (before, time) = cell.split_at(cell[..colon].trim_end_matches(|it: char| it.is_ascii_digit()).len());
        let (time, after) =
            time.split_at(time.find(|it| !matches!(it, '0'..='9' | ':' | '.' | ',')).unwrap_or(time.len()));
        let parts = time.trim_end_matches(['.', ',']).split(':').map(|part| part.replace(',', ".").parse::<f64>().ok());
        let mut clock: f64 =
            parts.zip([3600.0, 60.0, 1.0]).map(|(part, unit)| Some(part? * unit)).sum::<Option<_>>()?;
        if let Some(half) = words(after).find_map(|word| ["am", "pm"].iter().position(|half| *half == word)) {
            clock = clock % (DAY / 2.0) + half as f64 * DAY / 2.0;
        }
        // The date may follow the time, wholly or just with its year.
        let zone = after.find(['+', '-']).filter(|&at| !after[..at].contains(|it: char| it.is_ascii_digit()));
        let (after, zone) = after.split_at(zone.unwrap_or(after.len()));
        let (zone, rest) = zone.split_once(' ').unwrap_or((zone, ""));
        let date = format!("{before} {after} {rest}");
        let day = if numbers(&date).next().is_some() { Some(day(&date, day_first)?) } else { None };
        Some(Self { day, clock: Some(clock), offset: offset(zone)? })
    }

    /// Seconds since 1970, or for a time without a day since midnight.
    pub fn seconds(self) -> f64 {
        self.day.unwrap_or(0.0) * DAY + self.clock.unwrap_or(0.0) - self.offset
    }
}

/// Whether a column writes the day before the month. `None` if that matters, and no cell shows it.
pub fn has_day_first<'a>(cells: impl Iterator<Item = &'a str>) -> Option<bool> {
    let mut is_in_doubt = false;
    for cell in cells {
        match [true, false].map(|day_first| Moment::parse(cell, day_first)) {
            [Some(_), None] => return Some(true),
            [None, Some(_)] => return Some(false),
            // Only those who write slashes put the month first.
            [one, other] => is_in_doubt |= one != other && cell.contains('/'),
        }
    }
    (!is_in_doubt).then_some(true)
}

/// A column's cells as seconds since 1970, with `None` for each that is no date. It is `None` as a whole if the order
/// of day and month is in doubt.
pub fn seconds(cells: &[&str]) -> Option<Vec<Option<f64>>> {
    let day_first = has_day_first(cells.iter().copied())?;
    Some(cells.iter().map(|cell| Moment::parse(cell, day_first).map(Moment::seconds)).collect())
}

/// A month or a quarter counts as its first day.
fn day(text: &str, day_first: bool) -> Option<f64> {
    let named =
        words(text).filter(|word| word.len() >= 3).find_map(|word| MONTHS.iter().position(|it| it.starts_with(word)));
    let mut parts = Vec::from_iter(numbers(text));
    let year = parts.remove(parts.iter().position(|part| part.len() == 4).or(parts.len().checked_sub(1))?);
    let is_year_first = numbers(text).next() == Some(year) && year.len() == 4;
    let parts = parts.into_iter().map(|part| part.parse().ok()).collect::<Option<Vec<u32>>>()?;
    let (month, day) = match (named, &parts[..]) {
        (Some(month), []) => (month as u32 + 1, 1),
        (Some(month), &[day]) => (month as u32 + 1, day),
        (None, &[quarter]) if text.contains('q') => (quarter.checked_mul(3)?.checked_sub(2)?, 1),
        (None, &[month]) => (month, 1),
        (None, &[first, second]) if day_first && !is_year_first => (second, first),
        (None, &[month, day]) => (month, day),
        _ => return None,
    };
    let year = match year.parse().ok()? {
        short @ ..FIRST_SHORT_YEAR => short + 2000,
        short @ ..100 => short + 1900,
        year => year,
    };
    let midnight = NaiveDate::from_ymd_opt(i32::try_from(year).ok()?, month, day)?.and_time(NaiveTime::MIN);
    Some(midnight.and_utc().timestamp() as f64 / DAY)
}

/// The seconds in `+02`, `+0200` or `-02:30`.
fn offset(zone: &str) -> Option<f64> {
    let digits = String::from_iter(numbers(zone));
    let (hours, minutes) = digits.split_at(if digits.len() > 2 { digits.len() - 2 } else { digits.len() });
    let [hours, minutes] =
        [hours, minutes].map(|part| if part.is_empty() { Some(0.0) } else { part.parse::<f64>().ok() });
    Some((hours? * 3600.0 + minutes? * 60.0) * if zone.starts_with('-') { -1.0 } else { 1.0 })
}
