//! From a model's results to files. Nothing appears at the destination until a writer finishes.

mod classes;
mod images;
mod in_memory;
mod npy;
mod pixels;
mod table;

use std::path::PathBuf;
use std::sync::OnceLock;

pub use images::ImageWriter;
use in_memory::NewArray;
use npy::NpyFile;
use table::TableFile;
#[cfg(feature = "report")]
pub(super) use table::inert;
#[cfg(feature = "report")]
pub(crate) use table::number;

use super::{Data, ImageFormat, Scale, Transform, files_read};
use crate::output::{Door, NewFile, Place, names_folder};
use crate::{Array, Error, Result, Shape};

/// Where results go. The extension chooses the format: `.npy`, `.csv`, `.tsv`, `.png`, for floats `.exr`,
/// `.hdr`, `.pfm` or `.tif`, or none for a folder of images.
///
/// An existing file is replaced only under [`overwrite`](Self::overwrite), and an input never.
#[derive(Clone)]
pub struct Destination<'a> {
    path: PathBuf,
    /// Where an array goes instead of to the path.
    slot: Option<&'a OnceLock<Array>>,
    data: Option<&'a Data>,
    inputs: Vec<PathBuf>,
    overwrite: bool,
    takes_model_units: bool,
    takes_integers: bool,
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
        Self {
            path: path.into(),
            slot: None,
            data: None,
            inputs: Vec::new(),
            overwrite: false,
            takes_model_units: false,
            takes_integers: false,
        }
    }

    /// No file: `slot` gets the array that a `.npy` file would hold.
    #[cfg(feature = "report")]
    pub(crate) fn in_memory(slot: &'a OnceLock<Array>) -> Self {
        Self { slot: Some(slot), ..Self::new("the result") }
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

    /// Allows existing files to be replaced, inputs excepted.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Takes outputs in the model's units, which it turns back in `f64`.
    #[cfg(feature = "report")]
    pub(crate) fn in_model_units(self) -> Self {
        Self { takes_model_units: true, ..self }
    }

    /// What is left of `transform` to undo.
    fn to_undo(&self, transform: &Transform) -> Transform {
        Transform { scales: self.scales_to_undo(transform), ..transform.clone() }
    }

    /// Its scales alone, which spares an array the copy of any vocabulary.
    fn scales_to_undo(&self, transform: &Transform) -> Vec<Scale> {
        if self.takes_model_units { transform.scales.clone() } else { Vec::new() }
    }

    /// Whether the path names an image or a folder of them.
    pub fn takes_images(&self) -> bool {
        matches!(self.format(), Ok(Format::Image | Format::Folder))
    }

    /// Starts an array or table of `rows` codes of `width` values.
    pub fn codes(&self, rows: usize, width: usize) -> Result<RowWriter<'a>> {
        self.shaped_codes(rows, Shape::Features(width))
    }

    /// The same for codes that keep their `shape` in an array.
    pub fn shaped_codes(&self, rows: usize, shape: Shape) -> Result<RowWriter<'a>> {
        if self.takes_images() {
            return Err(self.fault("codes are written as .npy, .csv or .tsv"));
        }
        self.start(rows, shape, &Transform::default(), "code")
    }

    /// The same for the whole numbers of discrete codes.
    pub fn indices(&self, rows: usize, shape: Shape) -> Result<RowWriter<'a>> {
        Self { takes_integers: true, ..self.clone() }.shaped_codes(rows, shape)
    }

    /// Starts `rows` model outputs of `shape`, in the data's own units. `transform` gives their columns or their levels.
    pub fn examples(&self, rows: usize, shape: Shape, transform: &Transform) -> Result<RowWriter<'a>> {
        transform.validate(shape)?;
        self.start(rows, shape, transform, "value")
    }

    /// Starts images that each have a name and a size of their own.
    pub fn images(&self, transform: &Transform) -> Result<ImageWriter> {
        match self.format()? {
            Format::Npy | Format::Table { .. } => Err(self.fault("images are written to a folder or an image file")),
            Format::Image => Ok(ImageWriter::single(&self.path, self.claim()?, self.to_undo(transform))),
            Format::Folder => {
                Ok(ImageWriter::folder(&self.path, self.door().claim_folder(&self.path)?, self.to_undo(transform)))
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
                let (writer, formats) = (self.images(transform)?, self.data.map_or(&[][..], |data| &data.formats));
                writer.check(
                    (0..rows).map(|row| (image_name(names, row, rows), formats.get(row).copied())),
                    image.channels(),
                )?;
                Sink::Images { writer, image, names, formats }
            }
            Format::Table { delimiter } => {
                Sink::Table(Box::new(TableFile::new(self, delimiter, shape, transform, prefix)?))
            }
            Format::Npy => match self.slot {
                Some(slot) => Sink::Array(NewArray::new(slot, rows, shape, self.scales_to_undo(transform))?),
                None => Sink::Npy(NpyFile::new(self, rows, shape, self.scales_to_undo(transform))?),
            },
        };
        Ok(RowWriter { sink, path: self.path.clone(), width: shape.values(), rows, written: 0 })
    }

    /// Whether the path names one PNG file.
    pub fn takes_one_image(&self) -> bool {
        matches!(self.format(), Ok(Format::Image)) && pixels::written_format(&self.path) == Some(ImageFormat::Png)
    }

    /// Whether the path names a folder.
    #[cfg(feature = "report")]
    pub(crate) fn takes_a_folder(&self) -> bool {
        matches!(self.format(), Ok(Format::Folder))
    }

    /// Whether the path names a `.npy` file.
    #[cfg(feature = "report")]
    pub(crate) fn takes_an_array(&self) -> bool {
        matches!(self.format(), Ok(Format::Npy))
    }

    /// The file or folder.
    #[cfg(feature = "report")]
    pub(crate) fn path(&self) -> &std::path::Path {
        &self.path
    }

    /// Refuses now what would be refused once the results are there.
    #[cfg(feature = "report")]
    pub(crate) fn check(&self) -> Result<()> {
        match self.format() {
            Ok(Format::Folder) => self.door().claim_folder(&self.path).map(drop),
            _ => self.claim().map(drop),
        }
    }

    /// Locks the path as one file.
    pub(crate) fn claim(&self) -> Result<Place> {
        self.door().claim(&self.path)
    }

    fn begin(&self) -> Result<NewFile> {
        self.claim()?.begin()
    }

    pub(crate) fn door(&self) -> Door {
        Door::new(files_read(self.inputs.clone()), self.overwrite)
    }

    fn format(&self) -> Result<Format> {
        if self.slot.is_some() {
            return Ok(Format::Npy);
        }
        if names_folder(&self.path) {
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

    fn fault(&self, cause: &str) -> Error {
        Error::Data(format!("{}: {cause}", self.path.display()))
    }
}

/// A row's own name, or else its number with as many digits as the count of `rows` has.
pub(crate) fn image_name(names: Option<&[String]>, row: usize, rows: usize) -> String {
    names.and_then(|names| names.get(row).cloned()).unwrap_or_else(|| format!("{row:00$}", rows.to_string().len()))
}

/// Takes a model's results a batch at a time. Dropped unfinished, it leaves nothing behind.
pub struct RowWriter<'a> {
    sink: Sink<'a>,
    path: PathBuf,
    width: usize,
    rows: usize,
    written: usize,
}

enum Sink<'a> {
    Array(NewArray<'a>),
    Npy(NpyFile),
    Table(Box<TableFile<'a>>),
    Images { writer: ImageWriter, image: Shape, names: Option<&'a [String]>, formats: &'a [ImageFormat] },
}

impl RowWriter<'_> {
    /// The file or folder that it writes.
    pub fn path(&self) -> &std::path::Path {
        &self.path
    }

    /// How many rows it takes in all.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Writes the next whole rows.
    pub fn write(&mut self, values: &[f32]) -> Result<()> {
        let (width, left) = (self.width, self.rows - self.written);
        if !values.len().is_multiple_of(width) || values.len() / width > left {
            return Err(Error::Data(format!("{} values are not up to {left} rows of {width}", values.len())));
        }
        let mut rows = (self.written..).zip(values.chunks_exact(width));
        match &mut self.sink {
            Sink::Array(array) => array.write(self.written, values),
            Sink::Npy(file) => rows.try_for_each(|(_, values)| file.write(values))?,
            Sink::Table(file) => rows.try_for_each(|(row, values)| file.write(row, values))?,
            Sink::Images { writer, image, names, formats } => rows.try_for_each(|(row, values)| {
                writer.write_as(&image_name(*names, row, self.rows), formats.get(row).copied(), *image, values)
            })?,
        }
        self.written += values.len() / width;
        Ok(())
    }

    /// Puts the result in place, once every row has been written.
    pub fn finish(self) -> Result<()> {
        if self.written != self.rows {
            return Err(Error::Data(format!("only {} of {} rows were written", self.written, self.rows)));
        }
        match self.sink {
            Sink::Array(array) => array.finish(),
            Sink::Npy(file) => file.finish(),
            Sink::Table(file) => file.finish(),
            Sink::Images { writer, .. } => writer.finish(),
        }
    }
}
