//! The files of a folder that cannot be read: all are refused in one message, or skipped.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Entry;
use crate::data::DataSettings;
use crate::data::read::fault;
use crate::{Error, Result};

/// The files that have failed so far.
#[derive(Clone, Debug)]
pub struct Unreadable {
    folder: PathBuf,
    skips: bool,
    /// Their places in the listing, their names, and what is wrong with each.
    places: BTreeSet<usize>,
    names: BTreeSet<String>,
    causes: BTreeSet<String>,
}

impl Unreadable {
    pub fn new(folder: &Path, settings: &DataSettings) -> Self {
        let (places, names, causes) = Default::default();
        Self { folder: folder.into(), skips: settings.skip_unreadable == Some(true), places, names, causes }
    }

    /// What was read from the file at this `place` of the listing, or nothing if that failed.
    ///
    /// The failure is passed on at once if the file was named itself, or is over a limit and not to be skipped.
    pub fn sift<T>(&mut self, place: usize, file: &Entry, read: Result<T>) -> Result<Option<T>> {
        match read {
            Ok(contents) => Ok(Some(contents)),
            Err(error) if file.path == self.folder || (matches!(error, Error::Limit(_)) && !self.skips) => Err(error),
            Err(error) => {
                if self.places.insert(place) {
                    self.names.insert(file.name.clone());
                    self.causes.insert(error.to_string());
                }
                Ok(None)
            }
        }
    }

    pub fn holds(&self, place: usize) -> bool {
        self.places.contains(&place)
    }

    /// Whether there are any, and they may not be skipped.
    pub fn is_refused(&self) -> bool {
        !self.skips && !self.places.is_empty()
    }

    /// These and those of a listing whose files pair up with this one's.
    pub fn joined(&self, other: &Self) -> Self {
        let (places, causes) = (&self.places | &other.places, &self.causes | &other.causes);
        Self { places, causes, ..self.clone() }
    }

    /// Refuses them all, unless they may be skipped and some of the `listed` files are left.
    pub fn check(&self, listed: usize) -> Result<()> {
        let count = self.causes.len();
        let summary = match count {
            0 => return Ok(()),
            _ if self.places.len() == listed => "nothing is left without the files that cannot be read".into(),
            _ if self.skips => return Ok(()),
            1 => "a file cannot be read; mend it, or set `data.skip_unreadable = true` to skip it".into(),
            _ => format!("{count} files cannot be read; mend them, or set `data.skip_unreadable = true` to skip them"),
        };
        Err(fault(&self.folder, self.causes.iter().fold(summary + ":", |text, cause| text + "\n  " + cause)))
    }

    /// A sentence that names them all, if there are any.
    pub fn notes(&self) -> Vec<String> {
        let names = Vec::from_iter(self.names.iter().map(|name| format!("{name:?}")));
        Vec::from_iter((!names.is_empty()).then(|| format!("Skipped as unreadable: {}.", names.join(", "))))
    }
}
