//! Keeps two jobs from sharing an output, and clears away what is hidden beside it.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// So much of an output's name goes into the hidden names, which must not pass the system's limit.
const NAME_BYTES: usize = 128;
/// How often to start again when another job lets go of the lock or its folder just as this one takes it.
const ATTEMPTS: usize = 8;

/// A locked file that exists while it is held. The system releases it if the process is killed.
pub(super) struct Lock {
    path: PathBuf,
    file: File,
    /// Where the holder prepares the output. Nothing is there when the lock is taken, or after it is dropped.
    pub staging: PathBuf,
    _folders: NewFolders,
}

/// Folders made for an output, innermost first. They go again if nothing is left in them.
struct NewFolders(Vec<PathBuf>);

impl Drop for NewFolders {
    fn drop(&mut self) {
        self.0.iter().for_each(|folder| drop(fs::remove_dir(folder)));
    }
}

impl Lock {
    /// Locks the resolved path `real`. Messages name `output`.
    pub fn take(real: &Path, output: &Path) -> Result<Self> {
        let (path, folder) = (hidden(real, "lock"), super::parent(real));
        let missing = folder.ancestors().take_while(|folder| !folder.exists());
        let folders = NewFolders(missing.map(PathBuf::from).collect());
        let in_use = || Error::Conflict(format!("another run is writing {}; write somewhere else", output.display()));
        let file = locked(&path).map_err(Error::io(output))?.ok_or_else(in_use)?;
        let lock = Self { path, file, staging: hidden(real, "part"), _folders: folders };
        lock.clear().map_err(Error::io(&lock.staging))?;
        Ok(lock)
    }

    /// Whether `real` is locked, or was when its job was killed.
    pub fn exists(real: &Path) -> bool {
        hidden(real, "lock").exists()
    }

    /// Removes all that is staged.
    pub fn clear(&self) -> io::Result<()> {
        match self.staging.symlink_metadata() {
            Ok(found) if found.is_dir() => fs::remove_dir_all(&self.staging),
            Ok(_) => fs::remove_file(&self.staging),
            Err(_) => Ok(()),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.clear();
        // A job that opened the file just before its removal learns from the length that its lock guards nothing.
        let _ = fs::remove_file(&self.path).and_then(|()| self.file.set_len(1));
    }
}

/// The file at `path`, unless another job holds it.
fn locked(path: &Path) -> io::Result<Option<File>> {
    for attempt in 1..=ATTEMPTS {
        let open = |()| File::options().write(true).create(true).truncate(false).open(path);
        let file = match fs::create_dir_all(super::parent(path)).and_then(open) {
            Err(cause) if cause.kind() == ErrorKind::NotFound && attempt < ATTEMPTS => continue,
            opened => opened?,
        };
        match file.try_lock() {
            Ok(()) if file.metadata()?.len() == 0 => return Ok(Some(file)),
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => break,
            Err(TryLockError::Error(cause)) => return Err(cause),
        }
    }
    Ok(None)
}

/// The name is the same in every job, so that the next one finds what a killed one left.
fn hidden(real: &Path, role: &str) -> PathBuf {
    let name = real.file_name().unwrap_or_default();
    let short = match name.to_str() {
        Some(name) if name.len() <= NAME_BYTES => name.to_owned(),
        _ => format!("{:08x}", crc32fast::hash(name.as_encoded_bytes())),
    };
    real.with_file_name(format!(".{short}.autoenc-{role}"))
}
