//! PNG images, under their inputs' names.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use image::{ExtendedColorType, ImageFormat};

use crate::data::Transform;
use crate::data::read::has_image_extension;
use crate::output::{NewFile, NewFolder, Place};
use crate::{Error, Result, Shape};

/// Writes a model's outputs as 8-bit PNG images. Dropped unfinished, it leaves nothing behind.
pub struct ImageWriter {
    path: PathBuf,
    transform: Transform,
    target: Target,
}

enum Target {
    Single { image: Option<NewFile>, place: Place },
    Folder { folder: Box<NewFolder>, names: FileNames },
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
    pub(super) fn single(path: &Path, place: Place, transform: &Transform) -> Self {
        Self { path: path.into(), transform: transform.for_pixels(), target: Target::Single { image: None, place } }
    }

    pub(super) fn folder(path: &Path, folder: NewFolder, transform: &Transform) -> Self {
        let target = Target::Folder { folder: folder.into(), names: FileNames::default() };
        Self { path: path.into(), transform: transform.for_pixels(), target }
    }

    /// Refuses now what [`write`](Self::write) would refuse of the images with these `names`, in this order.
    pub(crate) fn check(&self, mut names: impl Iterator<Item = impl AsRef<str>>) -> Result<()> {
        let Target::Folder { folder, .. } = &self.target else { return Ok(()) };
        let mut files = FileNames::default();
        names.try_for_each(|name| folder.check(&files.free(name.as_ref())))
    }

    /// Adds one output of `shape`. `name` is a path below the folder; its extension becomes `.png`.
    pub fn write(&mut self, name: &str, shape: Shape, values: &[f32]) -> Result<()> {
        let (colour, [height, width]) = check_shape(shape)?;
        if values.len() != shape.values() || values.is_empty() {
            return Err(Error::Data(format!("{} values do not fill an image of {shape}", values.len())));
        }
        let mut values = values.to_vec();
        self.transform.undo(shape, &mut values);
        let (channels, area) = (shape.channels(), height * width);
        let level = |index: usize| (values[index % channels * area + index / channels] * 255.0).round() as u8;
        let pixels: Vec<u8> = (0..values.len()).map(level).collect();
        let mut png = std::io::Cursor::new(Vec::new());
        image::write_buffer_with_format(&mut png, &pixels, width as u32, height as u32, colour, ImageFormat::Png)
            .map_err(|cause| Error::Data(format!("{}: {cause}", self.path.display())))?;
        self.add(name, png.get_ref())
    }

    fn add(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        match &mut self.target {
            Target::Single { image: Some(_), .. } => {
                Err(Error::Data(format!("{}: several images need a folder", self.path.display())))
            }
            Target::Single { image, place } => place.stage(bytes).map(|staged| *image = Some(staged)),
            Target::Folder { folder, names } => folder.add(&names.free(name), bytes),
        }
    }

    /// Moves the images into place. A new folder appears in one step.
    pub fn finish(self) -> Result<()> {
        match self.target {
            Target::Single { image, .. } => image.map_or(Ok(()), NewFile::commit),
            Target::Folder { folder, .. } => folder.commit(),
        }
    }
}

/// The names that images have got so far, in lower case, as some file systems compare them.
#[derive(Default)]
struct FileNames(HashSet<String>);

impl FileNames {
    /// A path below the folder that no earlier image has, whatever `name` holds.
    fn free(&mut self, name: &str) -> PathBuf {
        let parts = Path::new(name).components().filter(|part| matches!(part, Component::Normal(_)));
        let mut stem: PathBuf = parts.collect();
        if has_image_extension(&stem) {
            stem.set_extension("");
        }
        let mut file = format!("{}.png", stem.display());
        while stem.as_os_str().is_empty() && file == ".png" || !self.0.insert(file.to_lowercase()) {
            file = format!("{}-{}.png", file.strip_suffix(".png").unwrap_or(&file), self.0.len());
        }
        file.into()
    }
}
