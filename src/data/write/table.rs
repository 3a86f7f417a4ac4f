//! CSV and TSV files.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::Destination;
use crate::data::read::FORMULA_STARTS;
use crate::data::{Column, DecimalMark, Labels, Scale, Transform, likeliest};
use crate::output::NewFile;
use crate::{Error, Result, Shape};

pub struct TableFile<'a> {
    writer: csv::Writer<NewFile>,
    path: PathBuf,
    names: Option<&'a [String]>,
    labels: Option<&'a Labels>,
    columns: Vec<Column>,
    /// One for each value.
    scales: Vec<Scale>,
    takes_model_units: bool,
}

impl<'a> TableFile<'a> {
    /// Values that came from no table are headed `{prefix}_0` and so on.
    pub fn new(to: &Destination<'a>, delimiter: u8, shape: Shape, transform: &Transform, prefix: &str) -> Result<Self> {
        let (path, data) = (&to.path, to.data);
        let numbered = |index| Column::new(format!("{prefix}_{index}"), Vec::new());
        let word = |word: &String| Column::new(word.clone(), Vec::new());
        let columns: Vec<Column> = match (&transform.table, &transform.vocabulary) {
            (Some(schema), _) => schema.read_columns().cloned().collect(),
            (_, Some(vocabulary)) => vocabulary.words.iter().map(word).collect(),
            _ => (0..shape.values()).map(numbered).collect(),
        };
        let run = shape.values() / transform.scales.len().max(1);
        let scale = |index| transform.scale(index / run);
        let (names, labels) = data.map_or((None, None), |data| (data.names.as_deref(), data.labels.as_ref()));
        let heading = |index: usize| data.and_then(|data| data.headings[index].as_deref());
        let carried = [names.map(|_| heading(0).unwrap_or("id")), labels.map(|_| heading(1).unwrap_or("label"))];
        let header: Vec<&str> = carried.into_iter().flatten().chain(columns.iter().map(|c| c.name.as_str())).collect();

        let texts = names.into_iter().chain(labels.map(|labels| &labels.names[..]));
        let texts = texts.chain(columns.iter().map(|column| &column.categories[..])).flatten();
        let writer = start(to.begin()?, path, delimiter, &header, { texts }.all(|text| text.is_ascii()))?;
        let scales = (0..shape.values()).map(scale).collect();
        Ok(Self { writer, path: path.into(), names, labels, columns, scales, takes_model_units: to.takes_model_units })
    }

    pub fn write(&mut self, row: usize, values: &[f32]) -> Result<()> {
        let name = self.names.map(|names| names.get(row).map(String::as_str));
        let label = self.labels.map(|labels| labels.name(row));
        let carried = name.into_iter().chain(label);
        let mut cells: Vec<String> = carried.map(|text| text.map_or_else(String::new, inert)).collect();
        let mut first = 0;
        for column in &self.columns {
            cells.push(match likeliest(&values[first..][..column.categories.len()]) {
                Some(category) => inert(&column.categories[category]),
                None => {
                    let text = number(values[first], self.scales[first], self.takes_model_units);
                    // Under the model's decimal comma, three decimals would be read back as thousands.
                    let is_in_doubt = text.split_once('.').is_some_and(|(_, decimals)| decimals.len() == 3);
                    if is_in_doubt && column.decimal == Some(DecimalMark::Comma) { text + "0" } else { text }
                }
            });
            first += column.features();
        }
        record(&mut self.writer, &self.path, cells)
    }

    pub fn finish(self) -> Result<()> {
        finish(self.writer, &self.path)
    }
}

/// A file with any header written. `is_ascii` tells whether all its other cells will be.
fn start(
    mut file: NewFile,
    path: &Path,
    delimiter: u8,
    header: &[&str],
    is_ascii: bool,
) -> Result<csv::Writer<NewFile>> {
    // Excel reads a file without the mark in the system's old encoding.
    if !is_ascii || header.iter().any(|text| !text.is_ascii()) {
        file.write_all("\u{feff}".as_bytes()).map_err(Error::io(path))?;
    }
    let mut builder = csv::WriterBuilder::new();
    let mut writer = builder.delimiter(delimiter).quote_style(csv::QuoteStyle::NonNumeric).from_writer(file);
    if !header.is_empty() {
        record(&mut writer, path, header.iter().copied().map(inert))?;
    }
    Ok(writer)
}

fn record(writer: &mut csv::Writer<NewFile>, path: &Path, cells: impl IntoIterator<Item = String>) -> Result<()> {
    writer.write_record(cells).map_err(|cause| Error::io(path)(cause.into()))
}

/// A table that takes its rows as texts, which are safe for a spreadsheet already.
#[cfg(feature = "report")]
pub(crate) struct CellWriter(csv::Writer<NewFile>, PathBuf);

#[cfg(feature = "report")]
impl CellWriter {
    pub fn write(&mut self, cells: impl Iterator<Item = String>) -> Result<()> {
        record(&mut self.0, &self.1, cells)
    }

    pub fn finish(self) -> Result<()> {
        finish(self.0, &self.1)
    }
}

fn finish(writer: csv::Writer<NewFile>, path: &Path) -> Result<()> {
    writer.into_inner().map_err(|failure| Error::io(path)(failure.into_error()))?.commit()
}

impl Destination<'_> {
    /// Writes a table of texts, each row with a cell for each of `header`. Columns that stay empty are left out.
    #[cfg(feature = "report")]
    pub(crate) fn records<const N: usize>(&self, header: [&str; N], rows: &[[String; N]]) -> Result<()> {
        self.records_at(&self.claim()?, header, rows)
    }

    /// The same, for a caller that holds the `place` already.
    #[cfg(feature = "report")]
    pub(crate) fn records_at<const N: usize>(
        &self,
        place: &crate::output::Place,
        header: [&str; N],
        rows: &[[String; N]],
    ) -> Result<()> {
        let delimiter = self.check_table()?;
        let used = Vec::from_iter((0..N).filter(|&at| rows.is_empty() || rows.iter().any(|row| !row[at].is_empty())));
        let header = Vec::from_iter(used.iter().map(|&at| header[at]));
        let mut writer =
            start(place.begin()?, &self.path, delimiter, &header, rows.iter().flatten().all(|text| text.is_ascii()))?;
        for row in rows {
            record(&mut writer, &self.path, used.iter().map(|&at| inert(&row[at])))?;
        }
        finish(writer, &self.path)
    }

    /// Starts a table with the header of `like`. A `.csv` file keeps its semicolons, which go with decimal commas.
    #[cfg(feature = "report")]
    pub(crate) fn cells(&self, like: &crate::data::read::Cells) -> Result<CellWriter> {
        let delimiter = match (self.check_table()?, like.delimiter()) {
            (b',', Some(b';')) => b';',
            (delimiter, _) => delimiter,
        };
        let header = Vec::from_iter(like.header().into_iter().flatten().map(String::as_str));
        Ok(CellWriter(start(self.begin()?, &self.path, delimiter, &header, like.is_ascii())?, self.path.clone()))
    }

    /// Refuses a path that names no table, and gives the delimiter.
    #[cfg(feature = "report")]
    pub(crate) fn check_table(&self) -> Result<u8> {
        match self.format() {
            Ok(super::Format::Table { delimiter }) => Ok(delimiter),
            _ => Err(self.fault("this result is written as .csv or .tsv")),
        }
    }
}

/// The value in the data's unit, with as many decimals as a 32-bit result holds at that scale.
pub(crate) fn number(value: f32, scale: Scale, is_scaled: bool) -> String {
    if scale == Scale::IDENTITY {
        return value.to_string();
    }
    let decimals = (6.0 - scale.spread.log10().ceil()).max(0.0) as usize;
    let text = format!("{:.decimals$}", if is_scaled { scale.undo(value.into()) } else { value.into() });
    text.parse::<f64>().map_or(text, |rounded| (rounded + 0.0).to_string())
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula.
pub(in crate::data) fn inert(text: &str) -> String {
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    if text.trim_start().starts_with(FORMULA_STARTS) && !is_number { format!("'{text}") } else { text.to_owned() }
}
