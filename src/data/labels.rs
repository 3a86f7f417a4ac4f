//! The class of each row.

use std::collections::{BTreeSet, HashMap};

/// A class for each row of a data set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels {
    /// Each row's class number; -1 where it has none.
    pub classes: Vec<i32>,
    /// Each class's name, by number.
    pub names: Vec<String>,
}

impl Labels {
    /// Classes that are named by their numbers, from 0 to the largest. A negative number marks a row without one.
    pub fn from_numbers(numbers: impl IntoIterator<Item = i32>) -> Self {
        let classes: Vec<i32> = numbers.into_iter().map(|number| number.max(-1)).collect();
        let largest = classes.iter().copied().max().unwrap_or(-1);
        Self { classes, names: (0..=largest).map(|number| number.to_string()).collect() }
    }

    /// Numbers the rows' class names. Those in `known` keep their place; others follow, whole numbers first by value
    /// and then texts in sorted order. An empty name or `-1` marks a row without a class.
    pub fn from_names(rows: &[impl AsRef<str>], known: &[String]) -> Self {
        let mut fresh: BTreeSet<&str> = rows.iter().map(AsRef::as_ref).collect();
        for name in known.iter().map(String::as_str).chain(["", "-1"]) {
            fresh.remove(name);
        }
        let mut names: Vec<String> = known.iter().cloned().chain(fresh.into_iter().map(str::to_owned)).collect();
        names[known.len()..].sort_by_cached_key(|name| name.parse().unwrap_or(i64::MAX));
        let numbers: HashMap<&str, i32> = names.iter().map(String::as_str).zip(0..).collect();
        let classes = rows.iter().map(|name| numbers.get(name.as_ref()).copied().unwrap_or(-1)).collect();
        Self { classes, names }
    }
}
