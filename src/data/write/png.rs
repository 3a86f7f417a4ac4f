//! Images, gathered in a hidden folder and moved into place together.

use std::collections::HashSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use tempfile::TempDir;

use super::pixels::{Canvas, check_shape};
use super::{Guard, parent};
use crate::data::read::has_image_extension;
use crate::data::{ImageFormat, Transform};
use crate::{Error, Result, Shape};

/// Writes a model's outputs as image files. Dropped unfinished, it leaves nothing behind.
pub struct ImageWriter {
    path: PathBuf,
    /// Whether `path` names the one image, and not a folder.
    single: bool,
    transform: Transform,
    guard: Guard,
    staging: TempDir,
    /// Where each staged image goes; the staged file is named by its index.
    places: Vec<PathBuf>,
    /// The places in lower case, as some file systems compare them.
    taken: HashSet<String>,
}

impl ImageWriter {
    pub(super) fn new(path: &Path, single: bool, transform: &Transform, guard: Guard) -> Result<Self> {
        if !single && path.is_file() {
            return Err(Error::Data(format!("{} is a file, not a folder for images", path.display())));
        }
        // Staged on the destination's file system, so that a rename is enough.
        let near = if path.is_dir() { path } else { parent(path) };
        fs::create_dir_all(near).map_err(Error::io(near))?;
        let staging = tempfile::Builder::new().prefix(".unfinished-").tempdir_in(near).map_err(Error::io(near))?;
        let (places, taken) = Default::default();
        Ok(Self { path: path.into(), single, transform: transform.clone(), guard, staging, places, taken })
    }

    /// Adds one output of `shape`. `name` is a path below the folder; its extension becomes `.png`.
    pub fn write(&mut self, name: &str, shape: Shape, values: &[f32]) -> Result<()> {
        self.write_as(name, ImageFormat::Png, shape, values)
    }

    /// As [`write`](Self::write), with the format that the image has if it goes into a folder.
    pub(crate) fn write_as(&mut self, name: &str, format: ImageFormat, shape: Shape, values: &[f32]) -> Result<()> {
        let mut canvas = self.canvas(format, shape)?;
        canvas.paint([0; 2], check_shape(shape)?, values.to_vec())?;
        self.add(name, &canvas)
    }

    /// An image to paint a part at a time, and then to [`add`](Self::add).
    pub(crate) fn canvas(&self, format: ImageFormat, shape: Shape) -> Result<Canvas> {
        Canvas::new(&self.path, self.single, format, shape, &self.transform)
    }

    pub(crate) fn add(&mut self, name: &str, canvas: &Canvas) -> Result<()> {
        if self.single && !self.places.is_empty() {
            return Err(Error::Data(format!("{}: several images need a folder", self.path.display())));
        }
        let place = if self.single { self.path.clone() } else { self.free_place(name, canvas.extension()) };
        self.guard.check(&place)?;
        let file = fs::File::create(self.staged(self.places.len()));
        file.and_then(|file| canvas.encode(std::io::BufWriter::new(file))).map_err(Error::io(&place))?;
        self.places.push(place);
        Ok(())
    }

    /// A place below the folder that no earlier image has, whatever `name` holds.
    fn free_place(&mut self, name: &str, extension: &str) -> PathBuf {
        let parts = Path::new(name).components().filter(|part| matches!(part, Component::Normal(_)));
        let mut stem: PathBuf = parts.collect();
        if has_image_extension(&stem) {
            stem.set_extension("");
        }
        let mut stem = stem.display().to_string();
        while stem.is_empty() || !self.taken.insert(format!("{stem}.{extension}").to_lowercase()) {
            stem = format!("{stem}-{}", self.places.len());
        }
        self.path.join(format!("{stem}.{extension}"))
    }

    fn staged(&self, index: usize) -> PathBuf {
        self.staging.path().join(index.to_string())
    }

    /// Moves the images into place. A new folder appears in one step.
    pub fn finish(self) -> Result<()> {
        self.places.iter().try_for_each(|place| self.guard.check(place))?;
        let fresh = (!self.single && !self.path.exists()).then(|| self.staging.path().join("folder"));
        if let Some(folder) = &fresh {
            fs::create_dir(folder).map_err(Error::io(&self.path))?;
        }
        for (index, place) in self.places.iter().enumerate() {
            let to = match (&fresh, place.strip_prefix(&self.path)) {
                (Some(folder), Ok(name)) => folder.join(name),
                _ => place.clone(),
            };
            fs::create_dir_all(parent(&to))
                .and_then(|()| fs::rename(self.staged(index), &to))
                .map_err(Error::io(place))?;
        }
        fresh.map_or(Ok(()), |folder| fs::rename(folder, &self.path).map_err(Error::io(&self.path)))
    }
}
