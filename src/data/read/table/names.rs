//! What a column's name says about it.

use super::spelling::folded;

/// What is often numbered under a name of one word, such as `rowid`. Other words end in "id" by chance.
const NUMBERED: [&str; 16] = [
    "row", "user", "item", "object", "record", "case", "customer", "product", "order", "subject", "patient", "sample",
    "person", "movie", "geo", "u",
];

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
    let is_key = |word: &String| word.strip_suffix("id").is_some_and(|it| it.is_empty() || NUMBERED.contains(&it));
    words.last().is_some_and(is_key) || words[0] == "id"
}

/// Whether a column of this name may name the rows.
pub fn is_id_name(name: &str) -> bool {
    let usual = ["index", "name", "file", "filename", "unnamed: 0", "index level 0", "rownames", "row.names"];
    usual.contains(&folded(name).as_str()) || is_key_name(name)
}

pub fn is_label_name(name: &str) -> bool {
    ["label", "labels", "class", "target"].contains(&&*folded(name))
}

/// Whether whole numbers under this name stand for things, and measure nothing.
pub fn is_code_name(name: &str) -> bool {
    let codes = ["code", "zip", "zipcode", "postcode", "postalcode", "plz", "fips", "isbn", "phone", "ssn"];
    let words = words(name);
    is_key_name(name)
        || words.last().is_some_and(|last| codes.contains(&last.as_str())) && !words.contains(&"of".into())
}

pub fn is_date_name(name: &str) -> bool {
    words(name).iter().any(|word| ["date", "day", "yyyymmdd"].contains(&word.as_str()))
}
