//! Keeps two runs from sharing an output.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::{Error, Result};

/// A locked file that exists while it is held. The system releases it if the process is killed.
pub(super) struct Lock {
    path: PathBuf,
    file: File,
    /// When the file was made: by this run, or by one that was killed and so left it behind.
    pub since: SystemTime,
}

impl Lock {
    /// Locks `path` on behalf of `output`, which messages name.
    pub fn take(path: &Path, output: &Path) -> Result<Self> {
        let in_use = || Error::Conflict(format!("another run is writing {}; choose another `--out`", output.display()));
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(path).map_err(Error::io(output))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(in_use()),
            Err(TryLockError::Error(cause)) => return Err(Error::io(path)(cause)),
        }
        let found = file.metadata().map_err(Error::io(path))?;
        if found.len() > 0 {
            return Err(in_use());
        }
        Ok(Self { path: path.into(), file, since: found.modified().map_err(Error::io(path))? })
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A run that opened the file just before its removal learns from the length that its lock guards nothing.
        let _ = fs::remove_file(&self.path).and_then(|()| self.file.set_len(1));
    }
}
