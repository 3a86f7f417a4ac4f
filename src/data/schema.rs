//! The columns of a training table.
//!
//! Model files hold this as JSON. Fields may be added, with defaults that keep old files' meaning, but never renamed.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{ColumnRole, Reason, Role};

/// The columns of a training table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schema {
    /// The columns that the model sees, in the order of its features.
    pub columns: Vec<Column>,
    /// The names of all columns in the file's order, for later files that have no header.
    pub order: Vec<String>,
    /// The column that names each row.
    pub id: Option<String>,
    /// The column that holds each row's class.
    pub label: Option<String>,
    /// Further texts that mark an empty cell.
    pub missing: Vec<String>,
    /// Whether those alone do, and not `NA` and the like.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_default_missing: bool,
    /// Why the model does not see the other columns.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
}

/// A column that the model does not see.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LeftOut {
    /// Its name in the header.
    pub name: String,
    /// Why.
    pub reason: Reason,
}

/// The decimal mark of a column in training, which decides what a later `1.250` means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DecimalMark {
    /// `3.5`.
    Point,
    /// `3,5`.
    Comma,
    /// No cell showed one. A later point is read as a decimal point, unless there is cause for doubt.
    Unseen,
}

/// A column that the model sees.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Column {
    /// Its name in the header, or `column_1` and so on.
    pub name: String,
    /// Its categories, one feature each; none if it holds numbers.
    pub categories: Vec<String>,
    /// The decimal mark of its numbers. Without one, each later file shows its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal: Option<DecimalMark>,
    /// How it is worked out, if the file has no such column. These come after all others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_dates: Option<FromDates>,
}

/// A number that dates give: the hour of the day, or the time between two dates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FromDates {
    /// The name of the date's column.
    pub date: String,
    /// That of the date from which it is counted, if not its own midnight.
    pub since: Option<String>,
    /// Whether `03/04/2024` is in April, where a file's cells leave that open.
    pub day_first: bool,
    /// The seconds in its unit.
    pub seconds: f64,
}

/// The place of the greatest of a category column's `values`, unless the cell is missing.
#[cfg(feature = "files")]
pub(crate) fn likeliest(values: &[f32]) -> Option<usize> {
    (0..values.len()).max_by(|&a, &b| values[a].total_cmp(&values[b])).filter(|&at| !values[at].is_nan())
}

impl Schema {
    /// How many values a row gives the model.
    pub fn features(&self) -> usize {
        self.columns.iter().map(Column::features).sum()
    }

    /// What each column of the training table was for, in the file's order.
    pub fn roles(&self) -> Vec<ColumnRole> {
        let features: HashMap<_, _> = self.columns.iter().map(|column| (&column.name, column)).collect();
        let reasons: HashMap<_, _> = self.left_out.iter().map(|column| (&column.name, column.reason)).collect();
        let dates = HashSet::<_>::from_iter(self.dates());
        let role = |name: &String| {
            let [is_id, is_label] = [&self.id, &self.label].map(|own| own.as_ref() == Some(name));
            let role = Role::of(features.get(name).copied(), is_id, is_label, reasons.get(name).copied());
            ColumnRole { name: name.clone(), role: role.seen_if(dates.contains(name)) }
        };
        self.order.iter().map(role).collect()
    }

    /// The columns that a file must have.
    #[cfg(feature = "files")]
    pub(crate) fn read_columns(&self) -> impl Iterator<Item = &Column> + Clone {
        self.columns.iter().filter(|column| column.from_dates.is_none())
    }

    /// Whether any column is worked out from dates.
    pub(crate) fn takes_dates(&self) -> bool {
        self.columns.iter().any(|column| column.from_dates.is_some())
    }

    /// The names of the date columns that others are worked out from.
    pub(crate) fn dates(&self) -> impl Iterator<Item = &String> {
        let derived = self.columns.iter().filter_map(|column| column.from_dates.as_ref());
        derived.flat_map(|from| from.since.iter().chain([&from.date]))
    }

    /// Each column, and where its values lie in a row.
    pub(crate) fn spans(&self) -> impl Iterator<Item = (&Column, std::ops::Range<usize>)> {
        self.columns.iter().scan(0, |end, column| {
            *end += column.features();
            Some((column, *end - column.features()..*end))
        })
    }
}

impl Column {
    /// A column of these `categories`, or of numbers if there are none.
    pub fn new(name: impl Into<String>, categories: Vec<String>) -> Self {
        Self { name: name.into(), categories, decimal: None, from_dates: None }
    }

    /// How many values it gives the model.
    pub fn features(&self) -> usize {
        self.categories.len().max(1)
    }
}
