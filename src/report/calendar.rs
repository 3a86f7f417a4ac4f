//! Ticks and labels for an axis of seconds since 1970.

use std::ops::Range;

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime};

const MOST_TICKS: f64 = 7.0;
const MINUTE: f64 = 60.0;
const HOUR: f64 = 3600.0;
const DAY: f64 = 86_400.0;
const MONTH: f64 = 30.5 * DAY;

/// Round times within `range`.
pub(super) fn ticks(range: Range<f64>) -> Vec<f64> {
    let least = (range.end - range.start) / MOST_TICKS;
    let short = [1.0, MINUTE].into_iter().flat_map(|unit| [1.0, 2.0, 5.0, 15.0, 30.0].map(|count| count * unit));
    let mut steps = short.chain([1.0, 3.0, 6.0, 12.0, 24.0, 48.0, 96.0, 168.0, 336.0].map(|hours| hours * HOUR));
    if let Some(step) = steps.find(|&step| step >= least) {
        let first = (range.start / step).ceil();
        return (0..=MOST_TICKS as u32)
            .map(|n| (first + f64::from(n)) * step)
            .filter(|it| range.contains(it))
            .collect();
    }
    let months = [1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200].into_iter().find(|&it| f64::from(it) * MONTH >= least);
    let (step, start) = (months.unwrap_or(2400), DateTime::from_timestamp(range.start as i64, 0).unwrap_or_default());
    let first = (12 * start.year() + start.month0() as i32) / step * step;
    let day = |month: i32| NaiveDate::from_ymd_opt(month / 12, month as u32 % 12 + 1, 1);
    let days = (0..=MOST_TICKS as i32 + 1).filter_map(|number| day(first + number * step));
    days.map(|day| day.and_time(NaiveTime::MIN).and_utc().timestamp() as f64).filter(|it| range.contains(it)).collect()
}

/// A tick's label, with as much detail as `range` calls for.
pub(super) fn label(seconds: f64, range: Range<f64>) -> String {
    let form = match (range.end - range.start) / MOST_TICKS {
        ..=30.0 => "%H:%M:%S",
        step if step <= 12.0 * HOUR => "%b %-d %H:%M",
        step if step <= 14.0 * DAY => "%Y-%m-%d",
        step if step <= 6.0 * MONTH => "%Y-%m",
        _ => "%Y",
    };
    DateTime::from_timestamp(seconds as i64, 0).map_or_else(String::new, |time| time.format(form).to_string())
}
