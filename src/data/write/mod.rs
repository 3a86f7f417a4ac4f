//! From a model's results to files. Nothing appears at the destination until a writer finishes.

mod classes;
mod npy;
mod pixels;
mod png;
mod table;

use std::path::{Path, PathBuf};

use npy::NpyFile;
pub use png::ImageWriter;
use table::TableFile;

use super::read::{has_image_extension, has_text_extension};
use super::{Data, ImageFormat, Transform};
use crate::atomic::parent;
use crate::{Error, Result, Shape};

/// Where results go. The extension chooses the format: `.npy`, `.csv`, `.tsv`, `.png`, for floats `.exr`,
/// `.hdr`, `.pfm` or `.tif`, or none for a folder of images.
///
/// An existing array or table of that name is replaced, unless it is one of the inputs.
#[derive(Clone)]
pub struct Destination<'a> {
    path: PathBuf,
    data: Option<&'a Data>,
    inputs: Vec<PathBuf>,
    overwrite: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Npy,
    Table { delimiter: u8 },
    Image,
    Folder,
}

impl<'a> Destination<'a> {
    /// A file or folder to write.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), data: None, inputs: Vec::new(), overwrite: false }
    }

    /// The data that the rows come from. Its names and labels are carried through, and its files are protected.
    pub fn rows_of(mut self, data: &'a Data) -> Self {
        self.inputs.extend(data.paths.iter().cloned());
        Self { data: Some(data), ..self }
    }

    /// A further file or folder that must not be written over.
    pub fn protect(mut self, input: impl Into<PathBuf>) -> Self {
        self.inputs.push(input.into());
        self
    }

    /// Allows existing images to be replaced, inputs excepted.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Whether the path names an image or a folder of them.
    pub fn takes_images(&self) -> bool {
        matches!(self.format(), Ok(Format::Image | Format::Folder))
    }

    /// Starts an array or table of `rows` codes of `width` values.
    pub fn codes(&self, rows: usize, width: usize) -> Result<RowWriter<'a>> {
        if self.takes_images() {
            return Err(self.fault("codes are written as .npy, .csv or .tsv"));
        }
        self.start(rows, Shape::Features(width), &Transform::default(), "code")
    }

    /// Starts `rows` model outputs of `shape`, to be brought back through `transform` to the data's own units.
    pub fn examples(&self, rows: usize, shape: Shape, transform: &Transform) -> Result<RowWriter<'a>> {
        transform.validate(shape)?;
        self.start(rows, shape, transform, "value")
    }

    /// Starts images that each have a name and a size of their own.
    pub fn images(&self, transform: &Transform) -> Result<ImageWriter> {
        match self.format()? {
            Format::Npy | Format::Table { .. } => Err(self.fault("images are written to a folder or an image file")),
            format => {
                let guard = Guard { inputs: self.real_inputs(), overwrite: self.overwrite };
                ImageWriter::new(&self.path, format == Format::Image, transform, guard)
            }
        }
    }

    fn start(&self, rows: usize, shape: Shape, transform: &Transform, prefix: &str) -> Result<RowWriter<'a>> {
        if shape.values() == 0 || self.data.is_some_and(|data| data.examples.len() != rows) {
            return Err(self.fault(&format!("{rows} rows of {shape} do not match the data")));
        }
        let sink = match self.format()? {
            Format::Image if rows != 1 => return Err(self.fault(&format!("{rows} images need a folder, not one file"))),
            Format::Image | Format::Folder => {
                let image = if shape.size().is_some() { shape } else { transform.image.unwrap_or(shape) };
                pixels::check_shape(image)?;
                let names = self.data.and_then(|data| data.names.as_deref());
                let formats = self.data.map_or(&[][..], |data| &data.formats);
                Sink::Images { writer: self.images(transform)?, image, names, formats }
            }
            format => {
                self.make_way(true)?;
                match format {
                    Format::Table { delimiter } => {
                        let file = TableFile::new(&self.path, delimiter, self.data, shape, transform, prefix)?;
                        Sink::Table(Box::new(file))
                    }
                    _ => Sink::Npy(NpyFile::new(&self.path, rows, shape, transform)?),
                }
            }
        };
        Ok(RowWriter { sink, width: shape.values(), rows, written: 0 })
    }

    /// Whether the path names one PNG file.
    pub fn takes_one_image(&self) -> bool {
        matches!(self.format(), Ok(Format::Image)) && pixels::written_format(&self.path) == Some(ImageFormat::Png)
    }

    /// Whether the path names a `.npy` file.
    #[cfg(feature = "report")]
    pub(crate) fn takes_an_array(&self) -> bool {
        matches!(self.format(), Ok(Format::Npy))
    }

    /// The file or folder.
    #[cfg(feature = "report")]
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Checks that a file may be written at the path, and makes its folder.
    pub(crate) fn make_way(&self, overwrite: bool) -> Result<()> {
        Guard { inputs: self.real_inputs(), overwrite }.check(&self.path)?;
        let parent = parent(&self.path);
        std::fs::create_dir_all(parent).map_err(Error::io(parent))
    }

    fn format(&self) -> Result<Format> {
        if self.path.is_dir() || self.path.to_string_lossy().ends_with(std::path::is_separator) {
            return Ok(Format::Folder);
        }
        match self.path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
            None => Ok(Format::Folder),
            Some("npy") => Ok(Format::Npy),
            Some("csv") => Ok(Format::Table { delimiter: b',' }),
            Some("tsv") => Ok(Format::Table { delimiter: b'\t' }),
            _ if pixels::written_format(&self.path).is_some() => Ok(Format::Image),
            Some(_) => {
                Err(self.fault("name a .npy, .csv, .tsv, .png, .exr, .hdr, .pfm or .tif file, or a folder ending in /"))
            }
        }
    }

    fn real_inputs(&self) -> Vec<PathBuf> {
        self.inputs.iter().filter_map(|input| input.canonicalize().ok()).collect()
    }

    fn fault(&self, cause: &str) -> Error {
        Error::Data(format!("{}: {cause}", self.path.display()))
    }
}

/// Decides which existing files may be replaced.
struct Guard {
    inputs: Vec<PathBuf>,
    overwrite: bool,
}

impl Guard {
    fn check(&self, path: &Path) -> Result<()> {
        let Ok(real) = path.canonicalize() else { return Ok(()) };
        // Of the files in an input folder, only images and documents are inputs.
        let is_data = has_image_extension(&real) || (has_text_extension(&real) && real.is_file());
        let cause = if self.inputs.iter().any(|input| real == *input || (is_data && real.starts_with(input))) {
            "is one of the inputs; write somewhere else"
        } else if !self.overwrite || real.is_dir() {
            "already exists; write somewhere else, or ask for it to be overwritten"
        } else {
            return Ok(());
        };
        Err(Error::Data(format!("{} {cause}", path.display())))
    }
}

/// Takes a model's results a batch at a time. Dropped unfinished, it leaves nothing behind.
pub struct RowWriter<'a> {
    sink: Sink<'a>,
    width: usize,
    rows: usize,
    written: usize,
}

enum Sink<'a> {
    Npy(NpyFile),
    Table(Box<TableFile<'a>>),
    Images { writer: ImageWriter, image: Shape, names: Option<&'a [String]>, formats: &'a [ImageFormat] },
}

impl RowWriter<'_> {
    /// Writes the next whole rows.
    pub fn write(&mut self, values: &[f32]) -> Result<()> {
        let (width, left) = (self.width, self.rows - self.written);
        if !values.len().is_multiple_of(width) || values.len() / width > left {
            return Err(Error::Data(format!("{} values are not up to {left} rows of {width}", values.len())));
        }
        for values in values.chunks_exact(width) {
            let row = self.written;
            match &mut self.sink {
                Sink::Npy(file) => file.write(values)?,
                Sink::Table(file) => file.write(row, values)?,
                Sink::Images { writer, image, names, formats } => match names.and_then(|names| names.get(row)) {
                    Some(name) => {
                        writer.write_as(name, *formats.get(row).unwrap_or(&ImageFormat::Png), *image, values)?
                    }
                    None => writer.write(&format!("{row:00$}", self.rows.to_string().len()), *image, values)?,
                },
            }
            self.written += 1;
        }
        Ok(())
    }

    /// Puts the result in place, once every row has been written.
    pub fn finish(self) -> Result<()> {
        if self.written != self.rows {
            return Err(Error::Data(format!("only {} of {} rows were written", self.written, self.rows)));
        }
        match self.sink {
            Sink::Npy(file) => file.finish(),
            Sink::Table(file) => file.finish(),
            Sink::Images { writer, .. } => writer.finish(),
        }
    }
}
