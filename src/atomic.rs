//! The one way in which files are written: a path holds what it held before or the whole new content.

use std::io::{self, Write};
use std::path::Path;

pub(crate) use atomic_write_file::AtomicWriteFile as File;

use crate::{Error, Result};

/// Starts a file that replaces `path` at [`commit`]. Dropped before that, it leaves nothing behind.
pub(crate) fn open(path: &Path) -> Result<File> {
    // Renaming onto a folder would strand the temporary file, and renaming onto a device would replace the device.
    match path.metadata() {
        Ok(found) if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        Ok(found) if !found.is_file() => Err(io::Error::other("not a regular file")),
        _ => File::open(path),
    }
    .map_err(Error::io(path))
}

/// Puts a finished file in its place.
pub(crate) fn commit(file: File) -> io::Result<()> {
    // A full disk may show only now, and a file that fails within its own commit is not removed.
    file.sync_all()?;
    file.commit()
}

/// Replaces the file at `path` with `bytes`.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = open(path)?;
    file.write_all(bytes).and_then(|()| commit(file)).map_err(Error::io(path))
}

/// The folder that holds `path`.
pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
