//! What a column's name says about it.

use super::spelling::folded;

/// What is often numbered, as in `rowid` and `Sample Number`. Other words end in "id" by chance, and other numbers
/// count something.
const NUMBERED: &str = "account case customer geo id invoice iso item movie object order patient person pid product \
                        record row sample serial subject ticket user";

/// The words of a name, with `zipCode` as two.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, letter) in [' '].into_iter().chain(name.chars()).zip(name.chars()) {
        spaced.extend((before.is_lowercase() && letter.is_uppercase()).then_some(' '));
        spaced.push(if letter == '.' { ' ' } else { letter });
    }
    folded(&spaced).split(' ').map(str::to_owned).collect()
}

/// Whether the name is an identifier's, as `user_id` is.
fn is_key_name(name: &str) -> bool {
    let words = words(name);
    let is_numbered = |thing: &str| NUMBERED.split(' ').any(|known| known == thing);
    let joined = words.concat();
    let mut things = ["id", "no", "nr", "num", "number"].into_iter().filter_map(|end| joined.strip_suffix(end));
    [words.first(), words.last()].into_iter().flatten().any(|word| word == "id") || things.any(is_numbered)
}

/// Whether a column of this name may name the rows.
pub fn is_id_name(name: &str) -> bool {
    let usual = ["index", "name", "file", "filename", "uuid", "unnamed: 0", "index level 0", "rownames", "row.names"];
    usual.contains(&folded(name).as_str()) || is_key_name(name)
}

pub fn is_label_name(name: &str) -> bool {
    ["label", "labels", "class", "target"].contains(&&*folded(name))
}

/// Whether whole numbers under this name stand for things, and measure nothing.
pub fn is_code_name(name: &str) -> bool {
    let words = words(name);
    let last = words.last().map_or("", |word| word.trim_end_matches(|it: char| it.is_ascii_digit()));
    let is_code = last.ends_with("code") && !["encode", "decode"].contains(&last) && !words.contains(&"of".into());
    is_code || ["zip", "plz", "fips", "isbn", "phone", "ssn"].contains(&last) || is_key_name(name)
}

pub fn is_date_name(name: &str) -> bool {
    words(name).iter().any(|word| ["date", "day", "yyyymmdd"].contains(&word.as_str()))
}
