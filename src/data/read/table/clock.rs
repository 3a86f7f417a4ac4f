//! Finding the column that tells each row's time.

use super::content::holds_dates;
use super::number::parse;
use super::sheet::Sheet;
use super::spelling::folded;
use super::times::{DAY, Moment, seconds};
use crate::Result;
use crate::data::read::{Request, fault, listed, quoted};
use crate::data::series::Times;

/// Numbers under these names are times.
const TIME_NAMES: [&str; 6] = ["timestamp", "time stamp", "datetime", "epoch", "unix", "unixtime"];
/// Numbers under a name that begins with one of these words are times if they run one way.
const TIME_WORDS: [&str; 10] = ["time", "timestamp", "t", "ts", "date", "year", "day", "step", "seconds", "elapsed"];

/// The time column, which `asked` names or which is found, and each row's time if that can put the rows in order.
pub fn find(
    request: Request,
    sheet: &Sheet,
    asked: Option<&str>,
    notes: &mut Vec<String>,
) -> Result<Option<(usize, Option<Times>)>> {
    let settings = request.settings;
    let told = [&settings.ignore, &settings.numeric, &settings.categorical].into_iter().flatten();
    let told = Vec::from_iter(told.filter_map(|name| sheet.find(name)));
    let free = (0..sheet.names.len()).filter(|at| !told.contains(at));
    let dates = Vec::from_iter(free.clone().filter(|&at| holds_dates(sheet, at)));
    let column = match asked {
        Some("") => None,
        Some(name) => Some(sheet.find(name).ok_or_else(|| {
            let (name, names) = (quoted(name), listed(&sheet.names));
            fault(request.path, format_args!("`data.time` names {name}, but the columns are {names}"))
        })?),
        None => (dates.iter().copied().find(|&at| !is_time_of_day(sheet, at)))
            .or_else(|| free.clone().find(|&at| counts_time(sheet, at)))
            .or(dates.first().copied()),
    };
    let Some(column) = column else { return Ok(None) };
    let are_dates = holds_dates(sheet, column);
    // Such a clock starts again each midnight.
    if are_dates && is_time_of_day(sheet, column) {
        return Ok(Some((column, None)));
    }
    let mut times = if are_dates { moments(sheet, column, notes) } else { numbers(sheet, column) };
    let has_whole_days = are_dates && times.iter().flatten().all(|time| time % DAY == 0.0);
    if let Some(&clock) = dates.iter().find(|&&at| has_whole_days && is_time_of_day(sheet, at)) {
        times
            .iter_mut()
            .zip(moments(sheet, clock, notes))
            .for_each(|(day, clock)| *day = day.zip(clock).map(|(a, b)| a + b));
    }
    let (name, untimed) = (quoted(&sheet.names[column]), times.iter().filter(|time| time.is_none()).count());
    let Some(mut latest) = times.iter().find_map(|time| *time).filter(|_| 2 * untimed < times.len()) else {
        let cause = format!("most cells of {name} are neither dates nor numbers");
        return Err(fault(
            request.path,
            format_args!("{cause}; name the time column in `data.time`, or \"\" for none"),
        ));
    };
    notes.extend((untimed > 0).then(|| format!("Rows without a time, which stay beside the row above: {untimed}.")));
    let mut or_latest = |time: &Option<f64>| {
        latest = time.unwrap_or(latest);
        latest
    };
    Ok(Some((column, Some(Times { values: times.iter().map(&mut or_latest).collect(), are_dates }))))
}

fn is_time_of_day(sheet: &Sheet, column: usize) -> bool {
    let first = sheet.filled(column).find_map(|(_, cell)| Moment::parse(cell, true).or(Moment::parse(cell, false)));
    first.is_some_and(|moment| moment.day.is_none())
}

/// Where no cell shows whether the day or the month comes first, the reading with fewer jumps in time is taken.
fn moments(sheet: &Sheet, column: usize, notes: &mut Vec<String>) -> Vec<Option<f64>> {
    let cells = Vec::from_iter(sheet.column(column));
    seconds(&cells).unwrap_or_else(|| {
        let read = |day_first| Vec::from_iter(cells.iter().map(|cell| Some(Moment::parse(cell, day_first)?.seconds())));
        let (by_day, by_month) = (read(true), read(false));
        let (times, first) = if jumps(&by_day) <= jumps(&by_month) { (by_day, "day") } else { (by_month, "month") };
        notes.push(format!("Dates are read with the {first} first, as their steps suggest."));
        times
    })
}

fn jumps(times: &[Option<f64>]) -> usize {
    let mut sorted = Vec::from_iter(times.iter().flatten().copied());
    sorted.sort_by(f64::total_cmp);
    sorted.dedup();
    sorted.windows(3).filter(|three| three[2] - three[1] > 2.0 * (three[1] - three[0])).count()
}

fn numbers(sheet: &Sheet, column: usize) -> Vec<Option<f64>> {
    let read = |mark| Vec::from_iter(sheet.column(column).map(|cell| parse(cell, mark).filter(|it| it.is_finite())));
    [',', '.'].map(read).into_iter().max_by_key(|numbers| numbers.iter().flatten().count()).unwrap_or_default()
}

/// Whether the column's numbers are times, by its name and by how they run.
fn counts_time(sheet: &Sheet, column: usize) -> bool {
    let name = folded(&sheet.names[column]);
    let is_sure = TIME_NAMES.contains(&name.as_str()) || (column == 0 && name == "time");
    if !is_sure && !name.split(' ').next().is_some_and(|word| TIME_WORDS.contains(&word)) {
        return false;
    }
    let times = Vec::from_iter(numbers(sheet, column).into_iter().flatten());
    let [rises, falls] = [f64::lt, f64::gt].map(|moves| times.windows(2).filter(|it| moves(&it[0], &it[1])).count());
    let runs_one_way = 100 * rises.min(falls) < rises.max(falls);
    2 * times.len() > sheet.grid.rows.len() && (is_sure || runs_one_way)
}
