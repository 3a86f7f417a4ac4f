//! Finding the images in a folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::data::Labels;
use crate::data::read::{fault, listed};
use crate::{Error, Result};

const EXTENSIONS: [&str; 9] = ["png", "jpg", "jpeg", "jpe", "jfif", "webp", "bmp", "tif", "tiff"];
/// What file browsers and archivers leave behind, besides hidden files.
const LITTER: [&str; 4] = ["Thumbs.db", "desktop.ini", "__MACOSX", "@eaDir"];

pub fn has_image_extension(path: &Path) -> bool {
    path.extension().is_some_and(|found| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub path: PathBuf,
    /// The path below the folder, with `/` between its parts.
    pub name: String,
}

/// A folder's images in sorted path order, or a single image.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub images: Vec<Entry>,
    others: Vec<String>,
}

impl Listing {
    pub fn new(path: &Path) -> Result<Self> {
        let mut listing = Self::default();
        if path.metadata().map_err(Error::io(path))?.is_dir() {
            listing.walk(path, "", &mut Vec::new())?;
        } else {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into();
            listing.images.push(Entry { path: path.into(), name });
        }
        if listing.images.is_empty() {
            let others = if listing.others.is_empty() { "nothing".into() } else { listed(&listing.others) };
            return Err(fault(path, format_args!("the folder has no PNG, JPEG, WebP, BMP or TIFF file, but {others}")));
        }
        Ok(listing)
    }

    /// `above` holds the folders that lead here, so that a link back to one of them is not followed.
    fn walk(&mut self, folder: &Path, prefix: &str, above: &mut Vec<PathBuf>) -> Result<()> {
        let real = folder.canonicalize().map_err(Error::io(folder))?;
        if above.contains(&real) {
            return Ok(());
        }
        above.push(real);
        let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut files: Vec<_> = entries.map_err(Error::io(folder))?;
        files.sort();
        for file in files {
            let (path, file) = (folder.join(&file), file.to_string_lossy());
            if file.starts_with('.') || LITTER.iter().any(|litter| file.eq_ignore_ascii_case(litter)) {
                continue;
            }
            let name = format!("{prefix}{file}");
            if path.is_dir() {
                self.walk(&path, &format!("{name}/"), above)?;
            } else if has_image_extension(&path) {
                self.images.push(Entry { path, name });
            } else {
                self.others.push(name);
            }
        }
        above.pop();
        Ok(())
    }

    pub fn notes(&self) -> Vec<String> {
        let note = || format!("Passed over as no PNG, JPEG, WebP, BMP or TIFF images: {}.", listed(&self.others));
        (!self.others.is_empty()).then(note).into_iter().collect()
    }

    /// Each image's sub-folder as its class, less the outer folders that all share.
    pub fn labels(&self, known: &[String]) -> Option<Labels> {
        let mut folders: Vec<&str> =
            self.images.iter().map(|image| image.name.rsplit_once('/').map_or("", |(folder, _)| folder)).collect();
        while let Some(inner) = without_shared_folder(&folders) {
            folders = inner;
        }
        let labels = Labels::from_names(&folders, known);
        (labels.names.len() > 1 && labels.classes.iter().any(|&class| class >= 0)).then_some(labels)
    }

    /// Puts these targets in the order of `inputs`, by name without the extension.
    pub fn match_to(&mut self, path: &Path, inputs: &Self) -> Result<()> {
        let same = |(a, b): (&Entry, &Entry)| a.name == b.name;
        let equally_many = self.images.len() == inputs.images.len();
        if equally_many && (!path.is_dir() || self.images.iter().zip(&inputs.images).all(same)) {
            return Ok(());
        }
        let key = |image: &Entry| image.name.rsplit_once('.').map_or("", |(stem, _)| stem).to_lowercase();
        let mut targets = HashMap::new();
        for image in std::mem::take(&mut self.images) {
            if let Some(twin) = targets.insert(key(&image), image.clone()) {
                return Err(fault(path, format_args!("{} are targets for one name", listed([twin.name, image.name]))));
            }
        }
        let lone = inputs.images.iter().filter(|image| !targets.contains_key(&key(image)));
        let lone: Vec<&str> = lone.map(|image| image.name.as_str()).collect();
        if !lone.is_empty() {
            return Err(fault(path, format_args!("no target has the name of the input {}", listed(lone))));
        }
        self.images = inputs.images.iter().map(|image| targets[&key(image)].clone()).collect();
        Ok(())
    }
}

fn without_shared_folder<'a>(folders: &[&'a str]) -> Option<Vec<&'a str>> {
    let (shared, _) = folders.first()?.split_once('/')?;
    folders.iter().map(|folder| folder.strip_prefix(shared)?.strip_prefix('/')).collect()
}
