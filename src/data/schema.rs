//! The columns of a training table.
//!
//! Model files hold this as JSON. Fields may be added, with defaults that keep old files' meaning, but never renamed.

use serde::{Deserialize, Serialize};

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
}

/// A column that the model sees.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Column {
    /// Its name in the header, or `column_1` and so on.
    pub name: String,
    /// Its categories, one feature each; none if it holds numbers.
    pub categories: Vec<String>,
}

impl Schema {
    /// How many values a row gives the model.
    pub fn features(&self) -> usize {
        self.columns.iter().map(Column::features).sum()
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
        Self { name: name.into(), categories }
    }

    /// How many values it gives the model.
    pub fn features(&self) -> usize {
        self.categories.len().max(1)
    }
}
