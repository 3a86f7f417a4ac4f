//! Many files, gathered in a hidden folder and moved into place together.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use super::file::create;
use super::lock::Lock;
use super::{Door, parent, resolve};
use crate::{Error, Result};

/// Files for a folder, which nobody sees before [`commit`](Self::commit). Its other files stay as they are.
pub(crate) struct NewFolder {
    door: Door,
    /// As it was given, for messages.
    path: PathBuf,
    real: PathBuf,
    /// The staged files' paths below the folder.
    names: Vec<PathBuf>,
    lock: Lock,
}

impl Door {
    /// Locks the folder at `path`, which need not exist.
    pub fn claim_folder(&self, path: &Path) -> Result<NewFolder> {
        let real = resolve(path).map_err(Error::io(path))?;
        if real.exists() && !real.is_dir() {
            return Err(Error::Conflict(format!("{} is a file, not a folder", path.display())));
        }
        // A job that began before the folder was there has its lock and its leftovers beside it.
        if real.is_dir() && Lock::exists(&real) {
            Lock::take(&real, path)?;
        }
        // An existing folder may be on a file system of its own, which a rename cannot reach from outside.
        let lock = Lock::take(&if real.is_dir() { real.join("files") } else { real.clone() }, path)?;
        fs::create_dir(&lock.staging).map_err(Error::io(path))?;
        Ok(NewFolder { door: self.clone(), path: path.into(), real, names: Vec::new(), lock })
    }
}

impl NewFolder {
    /// Refuses a `name` below the folder that may not be written.
    pub fn check(&self, name: &Path) -> Result<()> {
        self.replaced(name).map(drop)
    }

    fn replaced(&self, name: &Path) -> Result<Option<Metadata>> {
        self.door.replaceable(&self.path.join(name), &self.real.join(name), false)
    }

    /// Adds a file. `name` is a path below the folder that no earlier one has.
    pub fn add(&mut self, name: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
        let (old, staged) = (self.replaced(name)?, self.lock.staging.join(name));
        let file = fs::create_dir_all(parent(&staged)).and_then(|()| create(&staged, old.as_ref()));
        file.and_then(|mut file| fill(&mut file)).map_err(Error::io(self.path.join(name)))?;
        self.names.push(name.into());
        Ok(())
    }

    /// Moves the files into place. A new folder appears in one step.
    pub fn commit(self) -> Result<()> {
        if !self.real.exists() {
            return fs::rename(&self.lock.staging, &self.real).map_err(Error::io(&self.path));
        }
        self.names.iter().try_for_each(|name| self.check(name))?;
        self.names.iter().try_for_each(|name| self.move_in(name))
    }

    fn move_in(&self, name: &Path) -> Result<()> {
        let [path, staged, to] = [&self.path, &self.lock.staging, &self.real].map(|folder| folder.join(name));
        if resolve(&to).map_err(Error::io(&path))? == to {
            return fs::create_dir_all(parent(&to)).and_then(|()| fs::rename(staged, &to)).map_err(Error::io(path));
        }
        // A link may lead to another file system.
        self.door.claim(&path)?.write(&fs::read(staged).map_err(Error::io(&path))?)
    }
}
