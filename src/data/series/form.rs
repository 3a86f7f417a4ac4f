//! What a model remembers of the series that it was trained on.
//!
//! Model files hold this as JSON. Fields may be added, with defaults that keep old files' meaning, but never renamed.

use serde::{Deserialize, Serialize};

use crate::data::{Schema, Transform};
use crate::{Error, Result, Shape};

/// How rows become windows of `[values of a row, rows]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SeriesForm {
    /// The rows in a window.
    pub window: usize,
    /// The columns, if the rows came from a table.
    pub table: Option<Schema>,
    /// The column that holds the time.
    pub time: Option<String>,
    /// The usual time from one row to the next, in seconds or in the unit of a column of numbers.
    pub step: Option<f64>,
}

impl Transform {
    /// For a series, the way from its file to single rows.
    pub(crate) fn of_rows(&self) -> Self {
        let Some(series) = &self.series else { return self.clone() };
        Self { table: series.table.clone(), series: None, ..self.clone() }
    }

    /// Checks that a series' windows have this `shape`.
    pub(in crate::data) fn validate_series(&self, shape: Shape) -> Result<()> {
        let Some(SeriesForm { window, .. }) = self.series else { return Ok(()) };
        match shape {
            Shape::Sequence { channels, length } if length == window && window > 1 => {
                self.of_rows().validate(Shape::Features(channels))
            }
            _ => Err(Error::Model(format!("a model of windows of {window} rows cannot take {shape}"))),
        }
    }
}
