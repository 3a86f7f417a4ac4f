//! Images, under their inputs' names.

use std::collections::HashSet;
use std::fs::File;
use std::io::BufWriter;
use std::path::{Component, Path, PathBuf};

use super::pixels::{Canvas, check_shape, written_format};
use crate::data::read::has_image_extension;
use crate::data::{ImageFormat, Transform};
use crate::output::{NewFile, NewFolder, Place};
use crate::{Error, Result, Shape};

/// Writes a model's outputs as image files. Dropped unfinished, it leaves nothing behind.
pub struct ImageWriter {
    path: PathBuf,
    transform: Box<Transform>,
    target: Target,
}

enum Target {
    Single { image: Option<NewFile>, place: Place },
    Folder { folder: Box<NewFolder>, names: FileNames },
}

impl ImageWriter {
    pub(super) fn single(path: &Path, place: Place, transform: Transform) -> Self {
        Self { path: path.into(), transform: transform.into(), target: Target::Single { image: None, place } }
    }

    pub(super) fn folder(path: &Path, folder: NewFolder, transform: Transform) -> Self {
        let target = Target::Folder { folder: folder.into(), names: FileNames::default() };
        Self { path: path.into(), transform: transform.into(), target }
    }

    /// Refuses now what [`write`](Self::write) would refuse of images with these names and formats, in this order.
    pub(crate) fn check(
        &self,
        mut images: impl Iterator<Item = (impl AsRef<str>, Option<ImageFormat>)>,
        channels: usize,
    ) -> Result<()> {
        let Target::Folder { folder, .. } = &self.target else { return Ok(()) };
        let mut files = FileNames::default();
        images.try_for_each(|(name, format)| folder.check(&files.free(name.as_ref(), self.format(format, channels))))
    }

    /// Adds one output of `shape`. `name` is a path below the folder, and gets the format's extension.
    pub fn write(&mut self, name: &str, shape: Shape, values: &[f32]) -> Result<()> {
        self.write_as(name, None, shape, values)
    }

    /// As [`write`](Self::write), with the format that its input calls for in a folder.
    pub(crate) fn write_as(
        &mut self,
        name: &str,
        format: Option<ImageFormat>,
        shape: Shape,
        values: &[f32],
    ) -> Result<()> {
        let mut canvas = self.canvas(format, shape)?;
        canvas.paint([0; 2], check_shape(shape)?, values.to_vec())?;
        self.add(name, &canvas)
    }

    /// An image to paint a part at a time, and then to [`add`](Self::add).
    pub(crate) fn canvas(&self, format: Option<ImageFormat>, shape: Shape) -> Result<Canvas> {
        Canvas::new(&self.path, self.format(format, shape.channels()), shape, &self.transform)
    }

    /// A single file's name decides. In a folder, floats stay floats: those of the input, or else of the training data.
    fn format(&self, of_input: Option<ImageFormat>, channels: usize) -> ImageFormat {
        let is_beyond_png = |[least, most]: [f32; 2]| self.transform.pixels && (least < 0.0 || most > 1.0);
        let floats = if cfg!(feature = "hdr") { ImageFormat::Exr } else { ImageFormat::Tiff };
        match (&self.target, of_input) {
            (Target::Single { .. }, _) => written_format(&self.path).unwrap_or(ImageFormat::Png),
            (_, Some(ImageFormat::Hdr | ImageFormat::Pfm)) if channels == 4 => floats,
            (_, None | Some(ImageFormat::Png)) if self.transform.range.is_some_and(is_beyond_png) => floats,
            (_, format) => format.unwrap_or(ImageFormat::Png),
        }
    }

    pub(crate) fn add(&mut self, name: &str, canvas: &Canvas) -> Result<()> {
        let fill = |file: &mut File| canvas.encode(BufWriter::new(file));
        match &mut self.target {
            Target::Single { image: Some(_), .. } => {
                Err(Error::Data(format!("{}: several images need a folder", self.path.display())))
            }
            Target::Single { image, place } => place.stage_with(fill).map(|staged| *image = Some(staged)),
            Target::Folder { folder, names } => folder.add(&names.free(name, canvas.format), fill),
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
    fn free(&mut self, name: &str, format: ImageFormat) -> PathBuf {
        let parts = Path::new(name).components().filter(|part| matches!(part, Component::Normal(_)));
        let mut stem: PathBuf = parts.collect();
        if has_image_extension(&stem) {
            stem.set_extension("");
        }
        let (mut stem, extension) = (stem.display().to_string(), format.extensions()[0]);
        while stem.is_empty() || !self.0.insert(format!("{stem}.{extension}").to_lowercase()) {
            stem = format!("{stem}-{}", self.0.len());
        }
        format!("{stem}.{extension}").into()
    }
}
