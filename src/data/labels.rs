//! The class of each row.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::Examples;
use crate::{Error, Random, Result, Shape};

/// Sets the choice of labels apart from every other use of the seed.
const KEPT_LABELS: u64 = u64::from_be_bytes(*b"labels\0\0");

/// A class for each row of a data set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    /// and then texts in sorted order. An empty name, `-1` or `unlabelled` marks a row without a class.
    pub fn from_names(rows: &[impl AsRef<str>], known: &[String]) -> Self {
        let mut fresh: BTreeSet<&str> = rows.iter().map(AsRef::as_ref).collect();
        for name in known {
            fresh.remove(name.as_str());
        }
        fresh.retain(|name| !["", "-1", "unlabelled", "unlabeled"].iter().any(|none| name.eq_ignore_ascii_case(none)));
        let mut names: Vec<String> = known.iter().cloned().chain(fresh.into_iter().map(str::to_owned)).collect();
        names[known.len()..].sort_by_cached_key(|name| name.parse().unwrap_or(i64::MAX));
        let numbers: HashMap<&str, i32> = names.iter().map(String::as_str).zip(0..).collect();
        let classes = rows.iter().map(|name| numbers.get(name.as_ref()).copied().unwrap_or(-1)).collect();
        Self { classes, names }
    }

    /// Each row's class number, as an example of one value.
    pub fn to_examples(&self) -> Result<Examples> {
        Examples::from_floats(Shape::Features(1), self.classes.iter().map(|&class| class as f32).collect())
    }

    /// The rows that have a class, or an error if none has.
    pub fn labelled_rows(&self) -> Result<Vec<usize>> {
        let rows: Vec<_> = (0..self.classes.len()).filter(|&row| self.classes[row] >= 0).collect();
        if rows.is_empty() { Err(Error::Data("no row has a label".into())) } else { Ok(rows) }
    }

    /// The name of the class of `row`, if it has one.
    pub fn name(&self, row: usize) -> Option<&str> {
        self.names.get(usize::try_from(*self.classes.get(row)?).ok()?).map(String::as_str)
    }

    /// The labels of these `rows`, in this order.
    pub(crate) fn of_rows(&self, rows: &[usize]) -> Self {
        let classes = rows.iter().map(|&row| self.classes.get(row).copied().unwrap_or(-1)).collect();
        Self { classes, names: self.names.clone() }
    }

    /// The name and the rows of each class that has any, by number.
    pub(crate) fn rows_by_class(&self) -> impl Iterator<Item = (&str, Vec<usize>)> {
        let mut rows = vec![Vec::new(); self.names.len()];
        (0..self.classes.len()).filter(|&row| self.name(row).is_some()).for_each(|row| {
            rows[self.classes[row] as usize].push(row);
        });
        self.names.iter().map(String::as_str).zip(rows).filter(|(_, rows)| !rows.is_empty())
    }

    /// The rows of the classes with these `names`, each of which must have one.
    pub fn rows_in(&self, names: &[String]) -> Result<Vec<usize>> {
        let (classes, mut rows) = (Vec::from_iter(self.rows_by_class()), BTreeSet::new());
        for name in names {
            let alike = || classes.iter().find(|(class, _)| class.to_lowercase() == name.trim().to_lowercase());
            let (_, own) = classes.iter().find(|(class, _)| class == name).or_else(alike).ok_or_else(|| {
                let known = listed(classes.iter().map(|(class, _)| *class));
                Error::Data(format!("no row has the class {name:?}; the classes are {known}"))
            })?;
            rows.extend(own);
        }
        Ok(rows.into_iter().collect())
    }

    pub(crate) fn check_rows(&self, rows: usize) -> Result<()> {
        match self.classes.len() {
            labels if labels == rows => Ok(()),
            labels => Err(Error::Data(format!("there are {labels} labels for {rows} examples"))),
        }
    }

    /// These labels, which must be for `rows` rows, numbered as the classes with these `names` are.
    ///
    /// Classes are matched by name. If none of `names` is a number, labels that are plain numbers count them from 0.
    pub fn matched_to(&self, names: &[String], rows: usize) -> Result<Self> {
        self.check_rows(rows)?;
        let numbers: HashMap<&str, i32> = names.iter().map(String::as_str).zip(0..).collect();
        let counts = names.iter().all(|name| name.parse::<f64>().is_err());
        let matched = |(row, &class): (usize, &i32)| {
            let Ok(index) = usize::try_from(class) else { return Ok(-1) };
            let name = self.names.get(index).cloned().unwrap_or_else(|| class.to_string());
            let counted = || name.parse().ok().filter(|number| counts && (0..names.len() as i32).contains(number));
            numbers.get(name.as_str()).copied().or_else(counted).ok_or_else(|| {
                let shown = listed(names.iter().map(String::as_str));
                Error::Data(format!("row {row} has the class {name:?}, but the classifier's classes are {shown}"))
            })
        };
        Ok(Self { classes: self.classes.iter().enumerate().map(matched).collect::<Result<_>>()?, names: names.into() })
    }

    /// The same with at most `limit` rows labelled, which `seed` draws from the classes in turn.
    #[must_use]
    pub fn at_most(mut self, limit: Option<usize>, seed: u64) -> Self {
        let Some(limit) = limit else { return self };
        let mut rows = self.labelled_rows().unwrap_or_default();
        Random::new(seed, KEPT_LABELS).shuffle(&mut rows);
        let mut seen: HashMap<i32, usize> = HashMap::new();
        let turn = |row: usize| (*seen.entry(self.classes[row]).and_modify(|turns| *turns += 1).or_default(), row);
        let mut turns: Vec<_> = rows.into_iter().map(turn).collect();
        turns.sort_by_key(|&(turn, _)| turn);
        turns.into_iter().skip(limit).for_each(|(_, row)| self.classes[row] = -1);
        self
    }
}

/// The first few `names`, for a message.
fn listed<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let shown = Vec::from_iter(names.by_ref().take(12)).join(", ");
    if names.next().is_some() { shown + ", ..." } else { shown }
}
