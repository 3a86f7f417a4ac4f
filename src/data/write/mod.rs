//! From a model's results to files. Nothing appears at the destination until a writer finishes.

mod classes;
mod npy;
mod png;
mod table;

use std::path::PathBuf;

use npy::NpyFile;
pub use png::ImageWriter;
use table::TableFile;

use super::{Data, Transform, files_read};
use crate::output::{Door, NewFile, Place, names_folder};
use crate::{Error, Result, Shape};

/// Where results go. The extension chooses the format: `.npy`, `.csv`, `.tsv`, `.png`, or none for a folder of images.
///
/// An existing file is replaced only under [`overwrite`](Self::overwrite), and an input never.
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
    Png,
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

    /// Allows existing files to be replaced, inputs excepted.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Whether the path names an image or a folder of them.
    pub fn takes_images(&self) -> bool {
        matches!(self.format(), Ok(Format::Png | Format::Folder))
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
            Format::Npy | Format::Table { .. } => Err(self.fault("images are written to a folder or a .png file")),
            Format::Png => Ok(ImageWriter::single(&self.path, self.claim()?, transform)),
            Format::Folder => Ok(ImageWriter::folder(&self.path, self.door().claim_folder(&self.path)?, transform)),
        }
    }

    fn start(&self, rows: usize, shape: Shape, transform: &Transform, prefix: &str) -> Result<RowWriter<'a>> {
        if shape.values() == 0 || self.data.is_some_and(|data| data.examples.len() != rows) {
            return Err(self.fault(&format!("{rows} rows of {shape} do not match the data")));
        }
        let sink = match self.format()? {
            Format::Png if rows != 1 => return Err(self.fault(&format!("{rows} images need a folder, not one file"))),
            Format::Png | Format::Folder => {
                let image = if shape.size().is_some() { shape } else { transform.image.unwrap_or(shape) };
                png::check_shape(image)?;
                let names = self.data.and_then(|data| data.names.as_deref());
                let writer = self.images(transform)?;
                writer.check((0..rows).map(|row| image_name(names, row, rows)))?;
                Sink::Images { writer, image, names }
            }
            Format::Table { delimiter } => {
                Sink::Table(Box::new(TableFile::new(self, delimiter, shape, transform, prefix)?))
            }
            Format::Npy => Sink::Npy(NpyFile::new(&self.path, self.begin()?, rows, shape, transform)?),
        };
        Ok(RowWriter { sink, width: shape.values(), rows, written: 0 })
    }

    /// Whether the path names one PNG file.
    pub fn takes_one_image(&self) -> bool {
        matches!(self.format(), Ok(Format::Png))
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
        if names_folder(&self.path) {
            return Ok(Format::Folder);
        }
        match self.path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
            None => Ok(Format::Folder),
            Some("npy") => Ok(Format::Npy),
            Some("csv") => Ok(Format::Table { delimiter: b',' }),
            Some("tsv") => Ok(Format::Table { delimiter: b'\t' }),
            Some("png") => Ok(Format::Png),
            Some(_) => Err(self.fault("name a .npy, .csv, .tsv or .png file, or a folder ending in /")),
        }
    }

    fn fault(&self, cause: &str) -> Error {
        Error::Data(format!("{}: {cause}", self.path.display()))
    }
}

/// A row's own name, or else its number with as many digits as the count of `rows` has.
fn image_name(names: Option<&[String]>, row: usize, rows: usize) -> String {
    names.and_then(|names| names.get(row).cloned()).unwrap_or_else(|| format!("{row:00$}", rows.to_string().len()))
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
    Images { writer: ImageWriter, image: Shape, names: Option<&'a [String]> },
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
                Sink::Images { writer, image, names } => {
                    writer.write(&image_name(*names, row, self.rows), *image, values)?;
                }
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
