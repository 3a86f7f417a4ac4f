//! One file, prepared under a hidden name and then renamed.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::lock::Lock;
use super::{Door, parent, resolve};
use crate::{Error, Result};

/// The right to write one file, for as long as this or a clone of it lives.
#[derive(Clone)]
pub(crate) struct Place(Arc<Held>);

struct Held {
    door: Door,
    /// As it was given, for messages.
    path: PathBuf,
    real: PathBuf,
    /// The file that was there at first, whose mode outlasts its removal.
    former: Option<Metadata>,
    /// Whether a file that is there is this job's own work.
    is_own: AtomicBool,
    lock: Lock,
}

impl Door {
    /// As [`claim`](Self::claim), for a job that must look at the file there to tell whether it is its own.
    pub fn lock(&self, path: &Path) -> Result<Place> {
        let real = resolve(path).map_err(Error::io(path))?;
        if super::names_folder(path) {
            return Err(Error::io(path)(io::ErrorKind::IsADirectory.into()));
        }
        // The folder of an input or a device may well be read-only, which would hide the true cause.
        let former = self.occupant(path, &real)?;
        let lock = Lock::take(&real, path)?;
        Ok(Place(Arc::new(Held { door: self.clone(), path: path.into(), real, former, is_own: false.into(), lock })))
    }
}

impl Place {
    /// The file itself, behind any links.
    pub fn real(&self) -> &Path {
        &self.0.real
    }

    /// Takes a file that is there for this job's own, which it may replace unasked.
    pub fn adopt(&self) {
        self.0.is_own.store(true, Ordering::Relaxed);
    }

    /// Refuses a file that is there and may not be replaced.
    pub fn check(&self) -> Result<()> {
        self.replaced().map(drop)
    }

    fn replaced(&self) -> Result<Option<Metadata>> {
        let Held { door, path, real, is_own, .. } = &*self.0;
        door.replaceable(path, real, is_own.load(Ordering::Relaxed))
    }

    /// Starts the new content.
    pub fn begin(&self) -> Result<NewFile> {
        let (old, lock) = (self.replaced()?.or_else(|| self.0.former.clone()), &self.0.lock);
        let file = lock.clear().and_then(|()| create(&lock.staging, old.as_ref())).map_err(Error::io(&self.0.path))?;
        Ok(NewFile { file, place: self.clone() })
    }

    /// Has `bytes` ready to be put in place.
    pub fn stage(&self, bytes: &[u8]) -> Result<NewFile> {
        self.stage_with(|file| file.write_all(bytes))
    }

    /// As [`stage`](Self::stage), for content too large to hold twice.
    pub fn stage_with(&self, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<NewFile> {
        let mut new = self.begin()?;
        fill(&mut new.file).map_err(Error::io(&self.0.path))?;
        Ok(new)
    }

    /// Makes `bytes` the file's content.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.stage(bytes)?.commit()
    }

    /// Makes `bytes` the start of a log, and opens it for more.
    #[cfg(feature = "report")]
    pub fn start_log(&self, bytes: &[u8]) -> Result<File> {
        let start = self.stage(bytes)?;
        let log = start.file.try_clone().map_err(Error::io(&self.0.path))?;
        start.commit().map(|()| log)
    }

    /// Deletes the file, if there is one. A link to it stays, for the next content.
    #[cfg(feature = "report")]
    pub fn remove(&self) -> Result<()> {
        self.replaced()?.map_or(Ok(()), |_| fs::remove_file(self.real()).map_err(Error::io(&self.0.path)))
    }
}

/// A file's next content, which nobody sees before [`commit`](Self::commit).
pub(crate) struct NewFile {
    // Closed before the place is let go of, which removes it.
    file: File,
    place: Place,
}

impl NewFile {
    /// Puts it in its place.
    pub fn commit(self) -> Result<()> {
        let Held { path, real, lock, .. } = &*self.place.0;
        // A full disk may show only now.
        self.file.sync_all().map_err(Error::io(path))?;
        // Other programs do not heed the lock.
        self.place.check()?;
        fs::rename(&lock.staging, real).map_err(Error::io(path))?;
        self.place.adopt();
        // This makes the new name outlast a power cut, on the systems that can open a folder.
        let _ = File::open(parent(real)).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// A new file that is to replace `old`. It has that one's mode before it has any content.
pub(super) fn create(path: &Path, old: Option<&Metadata>) -> io::Result<File> {
    let file = File::create_new(path)?;
    let Some(old) = old else { return Ok(file) };
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only a member of the group can keep that, and only root the owner.
        let _ = fchown(&file, None, Some(old.gid())).and_then(|()| fchown(&file, Some(old.uid()), None));
    }
    file.set_permissions(old.permissions()).map(|()| file)
}
