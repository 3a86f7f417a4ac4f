//! Which file a path means.

use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf, is_separator};

/// The most links that one path may lead through, as on Linux.
const LINKS: usize = 40;

/// The folder that holds `path`.
pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether `path` is a folder, or is written as one.
pub(crate) fn names_folder(path: &Path) -> bool {
    path.to_string_lossy().ends_with(is_separator) || resolve(path).is_ok_and(|real| real.is_dir())
}

/// The full path, with no link and no `..`, that `path` would lead to if all its missing folders were made.
pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    follow(&std::path::absolute(path)?, &mut 0)
}

fn follow(path: &Path, links: &mut usize) -> io::Result<PathBuf> {
    let missing = match path.canonicalize() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => cause,
        found => return found,
    };
    let (Some(folder), Some(last)) = (path.parent(), path.components().next_back()) else { return Err(missing) };
    let mut real = follow(folder, links)?;
    if last == Component::ParentDir {
        real.pop();
        return Ok(real);
    }
    let Ok(target) = real.join(last).read_link() else { return Ok(real.join(last)) };
    *links += 1;
    if *links > LINKS {
        return Err(io::Error::other("too many levels of symbolic links"));
    }
    follow(&real.join(target), links)
}

/// What all the names of one file have in common.
#[cfg(unix)]
pub(super) type Identity = (u64, u64);
#[cfg(not(unix))]
pub(super) type Identity = PathBuf;

#[cfg(unix)]
pub(super) fn identity(path: &Path) -> Option<Identity> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|found| (found.dev(), found.ino()))
}

/// Hard links go unnoticed here. Replacing one leaves the content under its other names as it is.
#[cfg(not(unix))]
pub(super) fn identity(path: &Path) -> Option<Identity> {
    path.canonicalize().ok()
}
