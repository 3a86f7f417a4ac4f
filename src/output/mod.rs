//! The one way in which files are written.
//!
//! A [`Door`] knows a job's inputs, and whether it may replace files. It hands out a locked [`Place`] for a file, or a
//! [`NewFolder`] for many. A path then holds what it held before or the whole new content, whatever happens.

mod file;
mod folder;
mod lock;
mod paths;

use std::collections::HashSet;
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

pub(crate) use file::{NewFile, Place};
pub(crate) use folder::NewFolder;
use paths::{Identity, identity};
pub(crate) use paths::{names_folder, parent, resolve};

use crate::{Error, Result};

/// What a job may write over.
#[derive(Clone)]
pub(crate) struct Door {
    /// They are looked up only once an output is found to exist.
    inputs: Arc<LazyLock<HashSet<Identity>, Lookup>>,
    force: bool,
}

type Lookup = Box<dyn FnOnce() -> HashSet<Identity> + Send>;

impl Door {
    /// `force` allows files to be replaced, but never one of the `inputs`, under any of its names.
    pub fn new(inputs: impl IntoIterator<Item = PathBuf> + Send + 'static, force: bool) -> Self {
        let lookup: Lookup = Box::new(|| inputs.into_iter().filter_map(|input| identity(&input)).collect());
        Self { inputs: Arc::new(LazyLock::new(lookup)), force }
    }

    /// Locks the file at `path`, making its folder if need be.
    pub fn claim(&self, path: &Path) -> Result<Place> {
        let place = self.lock(path)?;
        place.check().map(|()| place)
    }

    /// What is at the resolved path `real`, unless that is an input or no file. Messages name `path`.
    fn occupant(&self, path: &Path, real: &Path) -> Result<Option<Metadata>> {
        match real.metadata() {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            Ok(found) if found.is_dir() => Err(ErrorKind::IsADirectory.into()),
            // Renaming onto a device would replace the device.
            Ok(found) if !found.is_file() => Err(io::Error::other("not a regular file")),
            Ok(_) if identity(real).is_some_and(|file| self.inputs.contains(&file)) => {
                return Err(Error::Conflict(format!("{} is one of the inputs; write somewhere else", path.display())));
            }
            found => found.map(Some),
        }
        .map_err(Error::io(path))
    }

    /// The same, unless it may not be replaced. A job may always replace a file that `is_own`.
    fn replaceable(&self, path: &Path, real: &Path, is_own: bool) -> Result<Option<Metadata>> {
        match self.occupant(path, real)? {
            Some(_) if !(self.force || is_own) => Err(Error::Conflict(format!(
                "{} already exists; write somewhere else, or replace it with `--force`",
                path.display()
            ))),
            found => Ok(found),
        }
    }
}

/// Writes `bytes` to `path` in an existing folder, in place of any file there. It is for the library's `save` calls.
pub(crate) fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    parent(path).metadata().map_err(Error::io(path))?;
    Door::new([], true).claim(path)?.write(bytes)
}
