//! The examples that an index was made from, read again.

use std::ops::Range;

use super::SavedIndex;
use crate::data::{Data, Dataset, Encoding, Scale, SparseRows, fingerprint};
use crate::run::DataFiles;
use crate::{Error, Result, Shape};

pub(super) struct Originals {
    shape: Shape,
    parts: Vec<(Range<usize>, Data)>,
}

impl Originals {
    /// It is an error if any has gone or changed.
    pub fn open(saved: &SavedIndex) -> Result<Self> {
        let (model, mut parts) = (saved.index.model(), Vec::new());
        for (rows, entries) in saved.index.parts() {
            let source =
                entries.source.as_ref().ok_or_else(|| Error::Report("the index does not name its data".into()))?;
            let data = DataFiles::new(source).open_to_search(model, &entries.settings, saved.model.monitor);
            let data =
                data.map_err(|cause| Error::Report(format!("the indexed data cannot be read again: {cause}")))?;
            if data.examples.len() != rows.len() || fingerprint(data.examples.as_ref())? != entries.fingerprint {
                return Err(Error::Report(format!("{} has changed since it was indexed", source.display())));
            }
            parts.push((rows, data));
        }
        Ok(Self { shape: model.architecture().input, parts })
    }

    /// The parts, if all are text.
    pub fn sparse(&self) -> Option<Vec<&SparseRows>> {
        self.parts.iter().map(|(_, data)| data.sparse.as_deref()).collect()
    }
}

impl Dataset for Originals {
    fn len(&self) -> usize {
        self.parts.last().map_or(0, |(rows, _)| rows.end)
    }

    fn shape(&self) -> Shape {
        self.shape
    }

    fn encoding(&self) -> Encoding {
        Encoding::Float
    }

    fn has_missing(&self) -> bool {
        self.parts.iter().any(|(_, data)| data.examples.has_missing())
    }

    fn scales(&self) -> &[Scale] {
        self.parts.first().map_or(&[], |(_, data)| data.examples.scales())
    }

    fn read(&self, row: usize, _draw: u64, out: &mut [u8]) -> Result<()> {
        self.values(row).map(|values| out.copy_from_slice(bytemuck::cast_slice(&values)))
    }

    fn values(&self, row: usize) -> Result<Vec<f32>> {
        let part = self.parts.iter().find(|(rows, _)| rows.contains(&row));
        let (rows, data) = part.ok_or_else(|| Error::Data(format!("there is no row {row} among {}", self.len())))?;
        data.examples.values(row - rows.start)
    }
}
