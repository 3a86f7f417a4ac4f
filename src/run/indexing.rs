//! Making an index file, and adding to one.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::Serialize;

use super::files::{check_free, lock_for};
use super::{DataFiles, Output, SavedModel};
use crate::apply::{Distance, Entries, Index};
use crate::data::{Data, Subset, fingerprint};
use crate::gpu::Gpu;
use crate::{Error, Result};

/// What [`SavedModel::index`] wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Indexed {
    /// The index file.
    #[serde(serialize_with = "super::lossy")]
    pub out: PathBuf,
    /// The rows that were encoded.
    pub examples: usize,
    /// The earlier rows of the same file or folder that they replace.
    pub replaced: usize,
    /// All the rows in the index.
    pub rows: usize,
    /// How it compares codes.
    pub distance: Distance,
}

impl SavedModel<'_> {
    /// Writes an index of the data. With `add`, the rows go after those of the index that is there, if there is one.
    ///
    /// A file or folder that has grown since it was added replaces its own earlier rows.
    pub fn index(
        &self,
        gpu: &Gpu,
        files: &DataFiles,
        distance: Option<Distance>,
        add: bool,
        out: &Output,
    ) -> Result<Indexed> {
        let destination = files.paths().fold(self.destination(out)?, |destination, input| destination.protect(input));
        let add = add && out.path.exists();
        if !(add || out.force) {
            check_free(&out.path, None)
                .map_err(|fault| Error::Conflict(format!("{fault}, or add to it with `--add`")))?;
        }
        let data = self.open(files)?;
        destination.make_way(true)?;
        let _lock = lock_for(&out.path)?;
        let fresh = || Index::new(self.model.clone(), distance.unwrap_or_default());
        let mut index = if add { self.earlier_index(distance, out)? } else { fresh() };

        let source = files.inputs.canonicalize().map_err(Error::io(&files.inputs))?;
        let entries = Entries {
            fingerprint: fingerprint(data.examples.as_ref())?,
            settings: self.settings.clone(),
            // JSON holds no other path.
            source: source.to_str().map(PathBuf::from),
            ..entries_of(&data)
        };
        let replaced = match earlier_part(&index, &entries, &data)? {
            Some(part) => index.remove(part),
            None => 0,
        };
        index.add(gpu, data.examples.as_ref(), entries)?;
        self.check_stop()?;
        index.save(&out.path)?;
        Ok(Indexed {
            out: out.path.clone(),
            examples: data.examples.len(),
            replaced,
            rows: index.len(),
            distance: index.distance(),
        })
    }

    fn earlier_index(&self, distance: Option<Distance>, out: &Output) -> Result<Index> {
        let (index, path) = (Index::load(&out.path)?, out.path.display());
        if index.model().to_bytes() != self.model.to_bytes() {
            return Err(Error::Conflict(format!(
                "{path} was made with another model, whose codes cannot be compared with this one's; use that model, or \
                 index all the data anew"
            )));
        }
        match distance.filter(|&asked| asked != index.distance()) {
            Some(asked) => Err(Error::Conflict(format!("{path} has the distance {}, not {asked}", index.distance()))),
            None => Ok(index),
        }
    }
}

pub(super) fn entries_of(data: &Data) -> Entries {
    Entries {
        names: data.names.clone(),
        snippets: data.snippets.clone(),
        labels: data.labels.clone(),
        ..Entries::default()
    }
}

/// The part of `index` that came from the same path and is wholly in the new data.
fn earlier_part(index: &Index, new: &Entries, data: &Data) -> Result<Option<usize>> {
    let Some(source) = &new.source else { return Ok(None) };
    let names: HashSet<_> = new.names.iter().flatten().collect();
    for (part, (rows, old)) in index.parts().enumerate().filter(|(_, (_, old))| old.source == new.source) {
        let is_contained = if source.is_dir() {
            let kept = old.names.iter().flatten().filter(|name| names.contains(name)).count();
            if (1..rows.len()).contains(&kept) {
                let (gone, folder) = (rows.len() - kept, source.display());
                let mend = "index it anew with `--force`, without `--add`";
                return Err(Error::Conflict(format!(
                    "{gone} of the rows that came from {folder} are no longer there; {mend}"
                )));
            }
            kept > 0
        } else {
            let start = Subset::new(data.examples.as_ref(), (0..rows.len()).collect());
            start.and_then(|start| fingerprint(&start)).is_ok_and(|found| found == old.fingerprint)
        };
        if is_contained {
            return Ok(Some(part));
        }
    }
    Ok(None)
}
