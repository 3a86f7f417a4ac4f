//! What a run does with its rows, besides training on them.

use std::sync::Arc;

use crate::data::{Data, Dataset, Examples, Labels};
use crate::train::Rows;
use crate::{Error, Result};

impl From<Data> for Rows {
    fn from(data: Data) -> Self {
        Self { inputs: data.examples, targets: data.targets, labels: data.labels }
    }
}

impl From<(Examples, Labels)> for Rows {
    fn from((examples, labels): (Examples, Labels)) -> Self {
        Self { inputs: Arc::new(examples), targets: None, labels: Some(labels) }
    }
}

impl Rows {
    /// What the model should give.
    pub fn wanted(&self) -> &dyn Dataset {
        self.targets.as_deref().unwrap_or(self.inputs.as_ref())
    }

    /// Those of these `classes`, which are then the only ones, and where they lay.
    pub fn of_classes(&self, classes: &[String]) -> Result<(Self, Vec<usize>)> {
        let labels = self.labels.as_ref().ok_or_else(|| Error::Data("`--only` needs data with labels".into()))?;
        let rows = labels.rows_in(classes)?;
        let names = Vec::from_iter(rows.iter().filter_map(|&row| labels.name(row)));
        Ok((Self { labels: Some(Labels::from_names(&names, &[])), ..self.pick(rows.clone())? }, rows))
    }

    /// At most `limit` rows, and at least one, spread evenly so that sorted data shows all its kinds.
    pub fn spread(&self, limit: usize) -> Result<Self> {
        let count = limit.max(1).min(self.len());
        self.pick((0..count).map(|index| index * self.len() / count).collect())
    }
}

/// How many rows of `width` values stay within a limit on rows and one on values.
pub(in crate::run) fn within((rows, values): (usize, usize), width: usize) -> usize {
    rows.min(values / width)
}
