//! A table that is in no file.

use std::fmt::{Display, Write};
use std::sync::OnceLock;

use crate::{Error, Result};

/// Named columns of one length, for [`InMemory::table`](crate::data::InMemory::table).
#[derive(Default)]
pub struct Table {
    names: Vec<String>,
    columns: Vec<Column>,
    rows: usize,
}

struct Column {
    numbers: Option<Vec<f64>>,
    /// Numbers are written out only if their text is asked for, since that takes far longer than using them.
    texts: OnceLock<Texts>,
}

struct Texts {
    all: String,
    /// Cell `i` lies between `bounds[i]` and `bounds[i + 1]`.
    bounds: Vec<usize>,
}

impl Texts {
    fn new(cells: impl IntoIterator<Item = impl Display>) -> Self {
        let (mut all, mut bounds) = (String::new(), vec![0]);
        for cell in cells {
            let _ = write!(all, "{cell}");
            bounds.push(all.len());
        }
        Self { all, bounds }
    }
}

impl Table {
    /// Adds a column of numbers. NaN is an empty cell.
    pub fn push_numbers(&mut self, name: &str, numbers: Vec<f64>) -> Result<()> {
        self.push(name, numbers.len(), Column { numbers: Some(numbers), texts: OnceLock::new() })
    }

    /// Adds a column of any other cells, as a CSV file would have them.
    pub fn push_texts(&mut self, name: &str, cells: impl IntoIterator<Item = impl Display>) -> Result<()> {
        let texts = Texts::new(cells);
        self.push(name, texts.bounds.len() - 1, Column { numbers: None, texts: texts.into() })
    }

    fn push(&mut self, name: &str, rows: usize, column: Column) -> Result<()> {
        if !self.columns.is_empty() && rows != self.rows {
            return Err(Error::Data(format!("the column {name:?} has {rows} rows, and the others {}", self.rows)));
        }
        self.rows = rows;
        self.names.push(name.trim().into());
        self.columns.push(column);
        Ok(())
    }

    pub(super) fn names(&self) -> &[String] {
        &self.names
    }

    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    pub(super) fn numbers(&self, column: usize) -> Option<&[f64]> {
        self.columns[column].numbers.as_deref()
    }

    pub(super) fn cell(&self, row: usize, column: usize) -> &str {
        let Column { numbers, texts } = &self.columns[column];
        let text = |number: &f64| if number.is_nan() { String::new() } else { number.to_string() };
        let written = || Texts::new(numbers.iter().flatten().map(text));
        let Texts { all, bounds } = texts.get_or_init(written);
        all[bounds[row]..bounds[row + 1]].trim()
    }
}
