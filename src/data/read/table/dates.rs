//! Telling dates and times from other text.

pub const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const CLOCK_WORDS: [&str; 10] = ["t", "z", "am", "pm", "utc", "gmt", "st", "nd", "rd", "th"];
const LONGEST: usize = 48;

/// Whether `cell` is a day, a month or quarter of a year, or a time. Which day it is may still be in doubt.
pub fn is_date(cell: &str) -> bool {
    if cell.len() > LONGEST || !cell.chars().all(|it| it.is_ascii_alphanumeric() || " -/.,:+".contains(it)) {
        return false;
    }
    let cell = cell.to_ascii_lowercase();
    let (numbers, mut words) = (Vec::from_iter(numbers(&cell)), Vec::from_iter(words(&cell)));
    let begins = |names: &[&str], word: &str| word.len() >= 3 && names.iter().any(|name| name.starts_with(word));
    words.retain(|word| !CLOCK_WORDS.contains(word) && !begins(&WEEKDAYS, word));
    let up_to = |most: u8, text: &str| text.len() <= 2 && text.parse().is_ok_and(|it| (1..=most).contains(&it));
    let is_year = |text: &str| text.len() == 4 && ("1000".."2300").contains(&text);
    let are_day_and_month = |a, b| up_to(31, a) && up_to(12, b) || up_to(12, a) && up_to(31, b);
    let has_clock = cell.contains(':');
    match (&words[..], &numbers[..]) {
        (&[month], &[number, ..]) if begins(&MONTHS, month) => number.len() <= 2 || is_year(number),
        (["q"], &[a, b]) => is_year(a) && up_to(4, b) || up_to(4, a) && is_year(b),
        ([], &[hours, minutes, ..]) if cell.starts_with(&format!("{hours}:")) => hours.len() <= 3 && minutes.len() == 2,
        ([], &[a, b]) => {
            !cell.contains(['.', ',', ' '])
                && (is_year(a) && b.len() == 2 && up_to(12, b) || up_to(12, a) && is_year(b) && cell.contains('/'))
        }
        ([], &[a, b, c, ref rest @ ..]) if rest.is_empty() || has_clock => {
            let has_short_year = c.len() == 2 && (cell.contains('/') || a.len() == 2 && b.len() == 2);
            is_year(a) && are_day_and_month(b, c) || (is_year(c) || has_short_year) && are_day_and_month(a, b)
        }
        _ => false,
    }
}

/// Whether `cell` could be a day written as `20240131`.
pub fn is_compact_date(cell: &str) -> bool {
    cell.len() == 8
        && cell.bytes().all(|byte| byte.is_ascii_digit())
        && is_date(&format!("{}-{}-{}", &cell[..4], &cell[4..6], &cell[6..]))
}

pub fn numbers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_ascii_digit()).filter(|run| !run.is_empty())
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_ascii_alphabetic()).filter(|run| !run.is_empty())
}
