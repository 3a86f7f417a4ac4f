//! The files that reading a path takes in.

use std::path::{Path, PathBuf};

use super::array::{labels_file_beside, read_labels};
use super::listing::{DOCUMENTS, IMAGES, Listing};

/// Each of `paths`, the images and documents below it, and the labels beside it. No output may replace these.
///
/// Nothing is looked up before it is asked for. What cannot be listed cannot be read either, and is reported then.
pub fn files_read(paths: Vec<PathBuf>) -> impl Iterator<Item = PathBuf> + Send {
    paths.into_iter().flat_map(|path| [found_through(&path), vec![path]].concat())
}

fn found_through(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return Vec::from_iter(labels_file_beside(path).filter(|labels| read_labels(labels).is_ok()));
    }
    let listings = [&IMAGES, &DOCUMENTS].into_iter().flat_map(|wanted| Listing::all(path, wanted));
    listings.flat_map(|listing| listing.files).map(|file| file.path).collect()
}
