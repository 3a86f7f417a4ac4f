//! The index file: the model file, the codes, the catalogue and any words, in one container.

use std::collections::BTreeMap;
#[cfg(feature = "files")]
use std::path::Path;

#[cfg(feature = "files")]
use super::index_sources::{located, stored};
use super::postings::Postings;
use super::{Distance, Entries, Index};
use crate::model::Model;
use crate::model::container::Container;
#[cfg(feature = "files")]
use crate::output::{self, parent, resolve};
use crate::{Array, Error, Result};

const KIND: &str = "index";

impl Index {
    /// The index as a safetensors file, with its sources' paths as they are.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.with_catalogue(&self.parts)
    }

    /// The same for a file at `path`, from whose folder the sources then count.
    #[cfg(feature = "files")]
    pub(crate) fn to_bytes_at(&self, path: &Path) -> Result<Vec<u8>> {
        let (real, mut parts) = (resolve(path).map_err(Error::io(path))?, self.parts.clone());
        for (_, entries) in &mut parts {
            entries.source = entries.source.as_ref().and_then(|source| stored(source, parent(&real)));
        }
        self.with_catalogue(&parts)
    }

    fn with_catalogue(&self, parts: &[(usize, Entries)]) -> Result<Vec<u8>> {
        let catalogue =
            serde_json::to_vec(parts).map_err(|cause| Error::Data(format!("the index cannot be stored: {cause}")))?;
        let metadata = BTreeMap::from([("distance".into(), self.distance.name().into())]);
        let thresholds = Array::new([self.thresholds.len()], self.thresholds.clone())?;
        let (model, words) = (self.model.to_bytes(), self.words.as_ref().map(Postings::to_bytes));
        let mut blobs = vec![("model", &model[..]), ("codes", &self.codes), ("catalogue", &catalogue)];
        blobs.extend(words.as_deref().map(|words| ("words", words)));
        Ok(Container::write(KIND, metadata, [(&"thresholds".to_owned(), &thresholds)], &blobs))
    }

    /// Reads what [`to_bytes`](Self::to_bytes) of this or any earlier release wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let damaged = |what: &str| Error::Model(format!("the index is damaged: its {what} cannot be read"));
        let mut file = Container::read(bytes, KIND, &[])?;
        let mut blob = |name| file.blobs.remove(name).ok_or_else(|| damaged(name));
        let (model, codes) = (Model::from_bytes(&blob("model")?)?, blob("codes")?);
        let parts: Vec<(usize, Entries)> =
            serde_json::from_slice(&blob("catalogue")?).map_err(|_| damaged("catalogue"))?;
        parts.iter().try_for_each(|(rows, entries)| entries.check(*rows)).map_err(|_| damaged("catalogue"))?;
        let thresholds = file.tensors.remove("thresholds").ok_or_else(|| damaged("thresholds"))?.into_values();
        let mut index = Self {
            model,
            distance: file.text("distance")?.parse()?,
            thresholds,
            codes,
            parts,
            words: None,
            cache: Default::default(),
        };

        let rows = index.parts.iter().fold(0usize, |sum, (rows, _)| sum.saturating_add(*rows));
        let is_sound = match index.distance {
            Distance::Hamming => {
                index.thresholds.len() == index.width() && index.thresholds.iter().all(|cut| cut.is_finite())
            }
            _ => index.codes.as_chunks().0.iter().all(|&value| f32::from_le_bytes(value).is_finite()),
        };
        if rows.checked_mul(index.row_bytes()) != Some(index.codes.len()) || !(is_sound || rows == 0) {
            return Err(damaged("codes"));
        }
        let words =
            file.blobs.get("words").map(|bytes| Postings::from_bytes(bytes, rows).ok_or_else(|| damaged("words")));
        index.words = words.transpose()?;
        Ok(index)
    }

    /// Writes the index file. A file already at `path` is replaced only once the new one is complete.
    #[cfg(feature = "files")]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        output::save(path.as_ref(), &self.to_bytes_at(path.as_ref())?)
    }

    /// Reads an index file. Its sources get their full paths.
    #[cfg(feature = "files")]
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let mut index = crate::model::container::load(path.as_ref(), Self::from_bytes)?;
        let real = resolve(path.as_ref()).map_err(Error::io(path))?;
        for source in index.parts.iter_mut().filter_map(|(_, entries)| entries.source.as_mut()) {
            *source = located(source, parent(&real));
        }
        Ok(index)
    }
}
