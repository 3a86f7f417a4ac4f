//! Filling the empty cells of a table file.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Output, SavedModel};
use crate::apply::guesses;
use crate::data::{DataKind, DataSource};
use crate::gpu::Gpu;
use crate::network::Autoencoder;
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

impl SavedModel<'_> {
    /// Writes `table` again, with a prediction in each empty cell of the model's columns. All other cells keep their text.
    pub fn fill(&self, gpu: &Gpu, table: &Path, out: &Output) -> Result<Filled> {
        let (transform, destination) = (&self.model.preprocessing().input, self.destination(out, [table])?);
        let schema = transform
            .table
            .as_ref()
            .ok_or_else(|| Error::Model("`fill` needs a model that was trained on a table".into()))?;
        destination.check_table()?;
        let source = DataSource::new(table).settings(&self.settings);
        if source.kind()? != DataKind::Table {
            return Err(Error::Data(format!("{}: `fill` takes a table", table.display())));
        }
        let (data, cells) = (self.open(&DataFiles::new(table))?, source.cells(transform, schema)?);
        let (network, total) = (Autoencoder::new(gpu, &self.model)?, data.examples.len());
        if self.model.recipe().predictor().is_none() {
            self.note(&["The model has no predictor; one trained without a recipe would fill better.".into()]);
        }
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
            cells: filled.iter().map(|&(_, count, _)| count).sum(),
            unfilled: unfilled.iter().map(|&(name, ..)| name.into()).collect(),
            check: check.flatten(),
        })
    }
}
