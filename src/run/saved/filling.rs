//! Filling the empty cells of a table file.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Output, SavedModel};
use crate::apply::guesses;
use crate::data::{Cells, Data, DataKind};
use crate::gpu::Gpu;
use crate::report::FillCheck;
use crate::run::{DataFiles, Event};
use crate::{Error, Result};

/// Fewer rows have too few neighbours for a fair comparison.
const LEAST_CHECKED_ROWS: usize = 50;
const ROWS_BETWEEN_EVENTS: usize = 1024;

/// What [`SavedModel::fill`] did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Filled {
    /// The table that it wrote.
    #[serde(serialize_with = "crate::run::lossy")]
    pub out: PathBuf,
    /// Its rows.
    pub examples: usize,
    /// How many cells it filled.
    pub cells: usize,
    /// The columns that still have holes, as the model does not see them.
    pub unfilled: Vec<String>,
    /// A trial on known cells of the same table. It flatters a model that was trained on those.
    pub check: Option<FillCheck>,
}

/// What [`SavedModel::filled`] puts in the holes of one column.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FilledColumn {
    /// Its place among the table's columns, from 0.
    pub column: usize,
    /// The row of each hole, and the text of its number or category.
    pub cells: Vec<(usize, String)>,
}

impl SavedModel<'_> {
    /// The table's examples, and its cells.
    fn open_to_fill(&self, table: &DataFiles) -> Result<(Data, Cells)> {
        let transform = &self.model.preprocessing().input;
        let schema = transform
            .table
            .as_ref()
            .ok_or_else(|| Error::Model("`fill` needs a model that was trained on a table".into()))?;
        let source = table.source().settings(&self.settings);
        if source.kind()? != DataKind::Table {
            return Err(Error::Data(format!("{}: `fill` takes a table", table.inputs.display())));
        }
        let opened = (self.open(table)?, source.cells(transform, schema)?);
        if self.model.recipe().predictor().is_none() {
            self.note(&["The model has no predictor; one trained without a recipe would fill better.".into()]);
        }
        Ok(opened)
    }

    /// What [`fill`](Self::fill) would write in the empty cells of `table`.
    pub fn filled(&self, gpu: &Gpu, table: &DataFiles) -> Result<Vec<FilledColumn>> {
        let (data, cells) = self.open_to_fill(table)?;
        let holes = Vec::from_iter(cells.holes().filter(|&(.., is_filled)| is_filled));
        let mut columns = Vec::from_iter(holes.iter().map(|&(column, ..)| FilledColumn { column, cells: Vec::new() }));
        guesses(&self.network(gpu)?, data.examples.as_ref(), |row, guess| {
            for (filled, (_, _, rows, _)) in columns.iter_mut().zip(&holes) {
                if rows.get(filled.cells.len()) == Some(&row) {
                    filled.cells.extend(cells.guessed(filled.column, guess).map(|text| (row, text)));
                }
            }
            Ok(())
        })?;
        Ok(columns)
    }

    /// Writes `table` again, with a prediction in each empty cell of the model's columns. All other cells keep their text.
    pub fn fill(&self, gpu: &Gpu, table: &Path, out: &Output) -> Result<Filled> {
        let destination = self.destination(out, [table])?;
        destination.check_table()?;
        let (data, cells) = self.open_to_fill(&DataFiles::new(table))?;
        let (network, total) = (self.network(gpu)?, data.examples.len());
        let mut writer = destination.cells(&cells)?;
        guesses(&network, data.examples.as_ref(), |row, guess| {
            if row % ROWS_BETWEEN_EVENTS == 0 {
                self.monitor.event(Event::Applying { done: row, total });
                self.check_stop()?;
            }
            writer.write(cells.row(row, guess))
        })?;
        let check =
            (total >= LEAST_CHECKED_ROWS).then(|| FillCheck::measure(&network, data.examples.as_ref(), None).ok());
        writer.finish()?;
        let (filled, unfilled): (Vec<_>, Vec<_>) = cells.holes().partition(|&(.., is_filled)| is_filled);
        Ok(Filled {
            out: out.path.clone(),
            examples: total,
            cells: filled.iter().map(|(_, _, rows, _)| rows.len()).sum(),
            unfilled: unfilled.iter().map(|&(_, name, ..)| name.into()).collect(),
            check: check.flatten(),
        })
    }
}
