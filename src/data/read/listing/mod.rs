//! Finding the images or documents in a folder.

mod classes;
mod origins;
mod unreadable;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

pub use origins::Origins;
pub use unreadable::Unreadable;

use super::images::{Format, foreign_format, not_read};
use super::{bytes, fault, listed};
use crate::data::Labels;
use crate::{Error, Result};

/// A kind of file.
#[derive(Debug)]
pub struct Wanted {
    name: &'static str,
    matches: fn(&Path) -> bool,
}

pub static IMAGES: Wanted = Wanted { name: "image", matches: |path| Format::named(path).is_some() };
pub static DOCUMENTS: Wanted = Wanted { name: "plain text", matches: has_text_extension };

/// What file browsers and archivers leave behind, besides hidden files.
const LITTER: [&str; 4] = ["Thumbs.db", "desktop.ini", "__MACOSX", "@eaDir"];

/// Whether the name is that of an image, in a format that is read or not.
pub fn has_image_extension(path: &Path) -> bool {
    Format::named(path).is_some() || foreign_format(path).is_some()
}

/// Mail and news archives give their files no extension.
pub fn has_text_extension(path: &Path) -> bool {
    ["", "txt", "text", "md", "markdown", "rst", "adoc", "org", "tex", "eml"].contains(&bytes::extension(path).as_str())
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub path: PathBuf,
    /// The path below the folder, with `/` between its parts.
    pub name: String,
}

/// A folder's files of one kind in sorted path order, or a single file.
#[derive(Clone, Debug)]
pub struct Listing {
    pub files: Vec<Entry>,
    others: Vec<String>,
    /// Images in formats that are not read, by format.
    foreign: BTreeMap<&'static str, Vec<String>>,
    wanted: &'static Wanted,
}

impl Listing {
    /// The images, of which there must be one.
    pub fn images(path: &Path) -> Result<Self> {
        let listing = Self::all(path, &IMAGES)?;
        if !listing.files.is_empty() {
            return Ok(listing);
        }
        if let Some((format, names)) = listing.foreign.iter().max_by_key(|(_, names)| names.len()) {
            return Err(fault(path, format_args!("the folder holds {}, but {}", listed(names), not_read(format))));
        }
        let others = if listing.others.is_empty() { "nothing".into() } else { listed(&listing.others) };
        Err(fault(path, format_args!("the folder has no image and no text, but {others}")))
    }

    /// How many images there are in formats that are not read.
    pub fn foreign_images(&self) -> usize {
        self.foreign.values().map(Vec::len).sum()
    }

    pub fn all(path: &Path, wanted: &'static Wanted) -> Result<Self> {
        let mut listing = Self { files: Vec::new(), others: Vec::new(), foreign: BTreeMap::new(), wanted };
        if path.metadata().map_err(Error::io(path))?.is_dir() {
            listing.walk(path, "", &mut Vec::new())?;
        } else {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into();
            listing.files.push(Entry { path: path.into(), name });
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
            } else if (self.wanted.matches)(&path) {
                self.files.push(Entry { path, name });
            } else if let Some(format) = foreign_format(&path) {
                self.foreign.entry(format).or_default().push(name);
            } else {
                self.others.push(name);
            }
        }
        above.pop();
        Ok(())
    }

    pub fn notes(&self) -> Vec<String> {
        let note = || format!("Passed over as no {} files: {}.", self.wanted.name, listed(&self.others));
        let foreign = self.foreign.iter();
        let foreign =
            foreign.map(|(format, names)| format!("Passed over, as {format} is not read: {}.", listed(names)));
        foreign.chain((!self.others.is_empty()).then(note)).collect()
    }

    /// The class of each row, from the sub-folder of the file that it comes from.
    pub fn labels(&self, rows: &Origins, known: &[String]) -> Option<Labels> {
        let classes = classes::of_files(self.files.iter().map(|file| file.name.as_str()), known);
        let labels = Labels::from_names(&rows.select(&classes), known);
        (labels.names.len() > 1 && labels.classes.iter().any(|&class| class >= 0)).then_some(labels)
    }

    /// Puts these targets in the order of `inputs`, by name without the extension.
    pub fn match_to(&mut self, path: &Path, inputs: &Self) -> Result<()> {
        let same = |(a, b): (&Entry, &Entry)| a.name == b.name;
        let equally_many = self.files.len() == inputs.files.len();
        if equally_many && (!path.is_dir() || self.files.iter().zip(&inputs.files).all(same)) {
            return Ok(());
        }
        let key = |image: &Entry| image.name.rsplit_once('.').map_or("", |(stem, _)| stem).to_lowercase();
        let mut targets = HashMap::new();
        for image in std::mem::take(&mut self.files) {
            if let Some(twin) = targets.insert(key(&image), image.clone()) {
                return Err(fault(path, format_args!("{} are targets for one name", listed([twin.name, image.name]))));
            }
        }
        let lone = inputs.files.iter().filter(|image| !targets.contains_key(&key(image)));
        let lone: Vec<&str> = lone.map(|image| image.name.as_str()).collect();
        if !lone.is_empty() {
            return Err(fault(path, format_args!("no target has the name of the input {}", listed(lone))));
        }
        self.files = inputs.files.iter().map(|image| targets[&key(image)].clone()).collect();
        Ok(())
    }
}
