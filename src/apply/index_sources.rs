//! The paths in an index file, which count from its folder so that it can move with its data.

use std::path::{Component, Path, PathBuf};

use crate::output::resolve;

/// How an index in the resolved `folder` stores `source`. JSON holds no path that is not Unicode.
pub(super) fn stored(source: &Path, folder: &Path) -> Option<PathBuf> {
    let given = std::path::absolute(source).ok()?;
    // A link below the folder moves with it, so the way through it is kept.
    let is_below = given.starts_with(folder) && !given.components().any(|part| part == Component::ParentDir);
    let source = if is_below { given } else { resolve(&given).unwrap_or(given) };
    // Two drives have no folder in common.
    let Some((up, shared)) = folder.ancestors().enumerate().find(|(_, shared)| source.starts_with(shared)) else {
        return source.to_str().map(PathBuf::from);
    };
    let down = source.strip_prefix(shared).ok()?.iter().map(|part| part.to_str());
    let parts: Vec<_> = std::iter::repeat_n(Some(".."), up).chain(down).collect::<Option<_>>()?;
    Some(if parts.is_empty() { ".".into() } else { parts.join("/").into() })
}

/// The full path that `stored` means in an index in the resolved `folder`. A full one stays as it is.
pub(super) fn located(stored: &Path, folder: &Path) -> PathBuf {
    let mut path = folder.to_owned();
    for part in stored.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(path.pop()),
            part => path.push(part),
        }
    }
    path
}
