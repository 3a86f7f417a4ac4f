//! Making an index file, and adding to one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::apply::{Distance, Entries, Index};
use crate::data::{Data, Subset, fingerprint};
use crate::gpu::Gpu;
use crate::output::Place;
use crate::run::sources::entries_of;
use crate::run::{DataFiles, Output, SavedIndex, SavedModel};
use crate::{Error, Result};

pub(super) const NO_WORDS: &str =
    "This index keeps no words, so it is searched by its codes alone. Index its documents anew to search by both.";

/// What [`SavedModel::index`] wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Indexed {
    /// The index file.
    #[serde(serialize_with = "crate::run::lossy")]
    pub out: PathBuf,
    /// The rows that were encoded.
    pub examples: usize,
    /// The earlier rows of the same file or folder that they replace.
    pub replaced: usize,
    /// All the rows in the index.
    pub rows: usize,
    /// How it compares codes.
    pub distance: Distance,
    /// Whether it keeps its documents' words.
    pub words: bool,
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
        // Asked twice: so that a refusal costs no reading, and so that Ctrl-C during the reading leaves no lock.
        self.claim_index(files, add, out)?;
        let fitted = self.fitted(files, false)?;
        let data = fitted.open_to_search(files)?;
        self.check_stop()?;
        let place = self.claim_index(files, add, out)?;
        let add = add && place.real().exists();
        let fresh = || Index::new(fitted.model().clone(), distance.unwrap_or_default());
        let mut index = if add { fitted.earlier_index(distance, place.real())? } else { fresh() };
        let (examples, replaced) = fitted.add_to(gpu, &mut index, files, data)?;
        self.check_stop()?;
        place.write(&index.to_bytes_at(place.real())?)?;
        Ok(Indexed {
            out: out.path.clone(),
            examples,
            replaced,
            rows: index.len(),
            distance: index.distance(),
            words: index.has_words(),
        })
    }

    /// The index that [`index`](Self::index) would write.
    pub fn indexed(&self, gpu: &Gpu, files: &DataFiles, distance: Distance) -> Result<Index> {
        let fitted = self.fitted(files, false)?;
        let mut index = Index::new(fitted.model().clone(), distance);
        fitted.add_to(gpu, &mut index, files, fitted.open_to_search(files)?).map(|_| index)
    }

    /// Adds `data`, which this model has read from `files`. It counts the new rows, and those that they replace.
    fn add_to(&self, gpu: &Gpu, index: &mut Index, files: &DataFiles, mut data: Data) -> Result<(usize, usize)> {
        if index.model().architecture().input != self.model.architecture().input {
            // Only codes of one size can be compared, so the new images are fitted to the old, as queries are.
            data = files.open_to_search(index.model(), &self.settings, self.monitor)?;
            self.note(&data.notes);
        }
        let mut entries = Entries {
            fingerprint: fingerprint(data.examples.as_ref())?,
            settings: self.settings.clone(),
            source: files.path().map(PathBuf::from),
            ..entries_of(&data)
        };
        let superseded = superseded_parts(index, &entries, &data)?;
        let replaced = superseded.into_iter().rev().map(|part| index.remove(part)).sum();
        if data.examples.text(0).is_some() {
            match index.is_empty() || index.has_words() {
                true => entries.hidden.clear(),
                false => self.note(&[NO_WORDS.into()]),
            }
        }
        index.add(gpu, data.examples.as_ref(), entries).map(|()| (data.examples.len(), replaced))
    }

    fn claim_index(&self, files: &DataFiles, add: bool, out: &Output) -> Result<Place> {
        let place = self.unchecked_destination(out, files.paths()).door().lock(&out.path)?;
        if add {
            place.adopt();
        }
        place.check().map_err(|fault| Error::Conflict(format!("{fault}, or add to it with `--add`")))?;
        Ok(place)
    }

    fn earlier_index(&self, distance: Option<Distance>, path: &Path) -> Result<Index> {
        let (index, path) = (Index::load(path)?, path.display());
        // A model's checkpoint lacks its usual errors, and gives the same codes.
        let [theirs, ours] =
            [index.model(), self.model()].map(|model| model.clone().with_usual_errors(None).to_bytes());
        let is_resized = self.model.architecture().takes_any_size()
            && index.model().architecture().input != self.model.architecture().input
            && index.model().weights() == self.model.weights();
        if theirs != ours && !is_resized {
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

impl SavedIndex<'_> {
    /// Appends rows to the index in memory, as [`SavedModel::index`] adds them to a file. After an error it is unchanged.
    pub fn add(&mut self, gpu: &Gpu, files: &DataFiles) -> Result<()> {
        let data = self.model.open_to_search(files)?;
        if files.path().is_none() {
            return self.model.add_to(gpu, &mut self.index, files, data).map(drop);
        }
        // A file's earlier rows are removed before its new ones are encoded, which may fail.
        let mut grown = self.index.clone();
        self.model.add_to(gpu, &mut grown, files, data).map(|_| self.index = grown)
    }
}

/// The parts of `index` that came from the same files, in order. All their rows must be in the new data.
fn superseded_parts(index: &Index, new: &Entries, data: &Data) -> Result<Vec<usize>> {
    let real = |entries: &Entries| entries.source.as_ref()?.canonicalize().ok();
    let Some(source) = &real(new) else { return Ok(Vec::new()) };
    let files: HashSet<_> = files_of(new, source).collect();
    let mut superseded = Vec::new();
    for (part, (rows, old)) in index.parts().enumerate() {
        let Some(earlier) = &real(old).or_else(|| old.source.clone()) else { continue };
        let kept = Vec::from_iter(files_of(old, earlier).map(|file| files.contains(&file)));
        if earlier != source && !kept.contains(&true) {
            continue;
        }
        let start =
            || Subset::new(data.examples.as_ref(), (0..rows.len()).collect()).and_then(|rows| fingerprint(&rows));
        let is_unchanged = source.is_dir() || start().ok() == Some(old.fingerprint);
        if kept.contains(&false) || !is_unchanged {
            return Err(Error::Conflict(format!(
                "the index has rows from {} that are not in this data as they were, so adding it would either lose or \
                 double some; index anew with `--force` in place of `--add`, or add only new rows, from another file",
                earlier.display()
            )));
        }
        superseded.push(part);
    }
    Ok(superseded)
}

fn files_of<'a>(entries: &'a Entries, source: &'a Path) -> Box<dyn Iterator<Item = PathBuf> + 'a> {
    match source.is_dir() {
        true => Box::new(entries.names.iter().flatten().map(|name| source.join(name))),
        false => Box::new(std::iter::once(source.into())),
    }
}
