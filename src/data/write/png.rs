//! PNG images, gathered in a hidden folder and moved into place together.

use std::collections::HashSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use image::{ExtendedColorType, ImageFormat};
use tempfile::TempDir;

use super::{Guard, parent};
use crate::data::Transform;
use crate::data::read::has_image_extension;
use crate::{Error, Result, Shape};

/// Writes a model's outputs as 8-bit PNG images. Dropped unfinished, it leaves nothing behind.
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

pub(super) fn check_shape(shape: Shape) -> Result<(ExtendedColorType, [usize; 2])> {
    match (shape.channels(), shape.size()) {
        (1, Some(size)) => Ok((ExtendedColorType::L8, size)),
        (3, Some(size)) => Ok((ExtendedColorType::Rgb8, size)),
        (4, Some(size)) => Ok((ExtendedColorType::Rgba8, size)),
        _ => Err(Error::Data(format!("{shape} is no image of 1, 3 or 4 channels; write a .npy or .csv file"))),
    }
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
        Ok(Self { path: path.into(), single, transform: transform.for_pixels(), guard, staging, places, taken })
    }

    /// Adds one output of `shape`. `name` is a path below the folder; its extension becomes `.png`.
    pub fn write(&mut self, name: &str, shape: Shape, values: &[f32]) -> Result<()> {
        let (colour, [height, width]) = check_shape(shape)?;
        if values.len() != shape.values() || values.is_empty() {
            return Err(Error::Data(format!("{} values do not fill an image of {shape}", values.len())));
        }
        if self.single && !self.places.is_empty() {
            return Err(Error::Data(format!("{}: several images need a folder", self.path.display())));
        }
        let place = if self.single { self.path.clone() } else { self.free_place(name) };
        self.guard.check(&place)?;
        let mut values = values.to_vec();
        self.transform.undo(shape, &mut values);
        let (channels, area) = (shape.channels(), height * width);
        let level = |index: usize| (values[index % channels * area + index / channels] * 255.0).round() as u8;
        let pixels: Vec<u8> = (0..values.len()).map(level).collect();
        let mut png = std::io::Cursor::new(Vec::new());
        image::write_buffer_with_format(&mut png, &pixels, width as u32, height as u32, colour, ImageFormat::Png)
            .map_err(|cause| Error::Data(format!("{}: {cause}", place.display())))?;
        fs::write(self.staged(self.places.len()), png.get_ref()).map_err(Error::io(&place))?;
        self.places.push(place);
        Ok(())
    }

    /// A place below the folder that no earlier image has, whatever `name` holds.
    fn free_place(&mut self, name: &str) -> PathBuf {
        let parts = Path::new(name).components().filter(|part| matches!(part, Component::Normal(_)));
        let mut stem: PathBuf = parts.collect();
        if has_image_extension(&stem) {
            stem.set_extension("");
        }
        let mut file = format!("{}.png", stem.display());
        while stem.as_os_str().is_empty() && file == ".png" || !self.taken.insert(file.to_lowercase()) {
            file = format!("{}-{}.png", file.strip_suffix(".png").unwrap_or(&file), self.places.len());
        }
        self.path.join(file)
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
