//! The recipe's `[data]` table.

use serde::{Deserialize, Deserializer, Serialize};

use super::{Documents, StopWords, Unit, Weighting};
use crate::{Error, Pair, Result};

/// How to read data. Whatever is left out is worked out from the files, or refused where they are ambiguous.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DataSettings {
    /// How values are scaled. By default pixels go to [0, 1], tables are standardised and other arrays are kept.
    pub scaling: Option<Scaling>,
    /// The value that stands for white in this file, where its type of number leaves that open.
    pub white: Option<f64>,
    /// Where an array of images has its channel axis.
    pub layout: Option<Layout>,
    /// The array to take from a `.npz` file.
    pub array: Option<String>,

    /// How an image of another size is brought to the model's.
    pub fit: Option<Fit>,
    /// The size that images are fitted to: one number or `[height, width]`.
    #[serde(deserialize_with = "one_or_two")]
    pub size: Option<Pair>,
    /// 1 for grey, 3 for colour, 4 for colour with alpha.
    pub channels: Option<usize>,
    /// Trains on random patches of this size instead of fitted images: one number or `[height, width]`.
    #[serde(deserialize_with = "one_or_two")]
    pub patch: Option<Pair>,
    /// How many patches an epoch takes from each image.
    pub patches_per_image: Option<usize>,
    /// The `[red, green, blue]` behind transparent pixels and around padded images; white by default.
    pub background: Option<[u8; 3]>,

    /// Reads a table or an array as a time series, in windows of this many rows.
    pub series: Option<usize>,
    /// The column that holds a series' time; `""` for none.
    pub time: Option<String>,

    /// The column that names each row; `""` for none.
    pub id: Option<String>,
    /// The column that holds each row's class; `""` for none.
    pub label: Option<String>,
    /// Columns to leave out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,
    /// Columns to read as categories, whatever they hold, with each spelling a category of its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub categorical: Vec<String>,
    /// Columns to read as numbers, though they look like identifiers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub numeric: Vec<String>,
    /// Further texts that mark an empty cell.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// Whether `NA`, `?` and the like mark an empty cell too. With `false`, `missing` replaces them.
    pub default_missing: Option<bool>,
    /// Whether dates give the model the hour of the day, and the time from each date column to the next.
    pub dates: Option<bool>,
    /// Whether the table's first row names its columns.
    pub header: Option<bool>,
    /// How many lines stand above the table.
    pub skip_lines: Option<usize>,
    /// The character between cells.
    pub delimiter: Option<char>,
    /// The decimal mark: `.` or `,`.
    pub decimal: Option<char>,

    /// The encoding of text files, as a WHATWG label such as `"windows-1252"`; UTF-8 by default.
    pub encoding: Option<String>,
    /// The sheet to take from a workbook.
    pub sheet: Option<String>,
    /// Whether the files of a folder that cannot be read are passed over, and not refused.
    pub skip_unreadable: Option<bool>,
    /// The column or JSON field that holds the documents.
    pub text: Option<String>,
    /// Whether a plain text file is one document, or has one on each line.
    pub documents: Option<Documents>,
    /// The most words in the vocabulary.
    pub words: Option<usize>,
    /// The words to leave out of it.
    pub stop_words: Option<StopWords>,
    /// What a document's value for a word is.
    pub weighting: Option<Weighting>,
    /// Whether the examples are documents or words.
    pub unit: Option<Unit>,
    /// How many words on either side are a word's context.
    pub window: Option<usize>,
}

/// How values are scaled before the model sees them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scaling {
    /// Values are centred and scaled so that the model does not depend on their offset or unit.
    Auto,
    /// Values are used as they are, even 8-bit and 16-bit ones.
    None,
    /// Values are pixels: divided by 65,535 if they have 16 unsigned bits, and otherwise by 255.
    Pixels,
    /// Each column or channel gets mean 0 and standard deviation 1.
    #[serde(alias = "standardise")]
    Standardize,
    /// Each column or channel is stretched to [0, 1].
    MinMax,
}

/// The order of the axes in an array of images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    /// `[N, C, H, W]`, as PyTorch has it.
    #[serde(alias = "channels_first", alias = "NCHW")]
    Nchw,
    /// `[N, H, W, C]`, as Keras has it.
    #[serde(alias = "channels_last", alias = "NHWC")]
    Nhwc,
}

/// How an image is brought to another size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fit {
    /// Scaled to cover the size, then cut to it around the centre.
    #[default]
    Crop,
    /// Scaled to lie within the size, with the background around it.
    Pad,
    /// Scaled along each axis on its own.
    Stretch,
}

impl DataSettings {
    /// Whether any key is set that only text has.
    #[cfg(feature = "files")]
    pub(super) fn asks_for_text(&self) -> bool {
        let Self { text, documents, words, stop_words, weighting, unit, .. } = self;
        [
            text.is_some(),
            documents.is_some(),
            words.is_some(),
            stop_words.is_some(),
            weighting.is_some(),
            unit.is_some(),
        ]
        .contains(&true)
    }

    /// Whether any key is set that only a table has.
    #[cfg(feature = "files")]
    pub(super) fn asks_for_table(&self) -> bool {
        let Self { delimiter, decimal, header, skip_lines, ignore, categorical, numeric, .. } = self;
        let is_given = [delimiter.is_some(), decimal.is_some(), header.is_some(), skip_lines.is_some()].contains(&true);
        is_given || !ignore.is_empty() || !categorical.is_empty() || !numeric.is_empty()
    }

    /// The encoding of text files that have no byte-order mark.
    #[cfg(feature = "files")]
    pub(super) fn text_encoding(&self) -> Result<&'static encoding_rs::Encoding> {
        let label = self.encoding.as_deref().unwrap_or("utf-8");
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            let known = "a WHATWG label, such as \"utf-8\", \"windows-1252\" or \"shift_jis\"";
            Error::Recipe(format!("`data.encoding` must be {known}, not {label:?}"))
        })
    }

    /// Refuses values that no data could satisfy.
    pub fn validate(&self) -> Result<()> {
        #[cfg(feature = "files")]
        self.text_encoding()?;
        let empty = |size: Option<Pair>| size.is_some_and(|size| size.contains(&0));
        let of_words = self.unit == Some(Unit::Word);
        let faults = [
            (empty(self.size), "`data.size` must be at least 1"),
            (empty(self.patch), "`data.patch` must be at least 1"),
            (self.size.is_some() && self.patch.is_some(), "set `data.size` or `data.patch`, not both"),
            (self.patches_per_image == Some(0), "`data.patches_per_image` must be at least 1"),
            (
                self.white.is_some_and(|white| !(white as f32).is_normal() || white < 0.0),
                "`data.white` must be above 0",
            ),
            (!matches!(self.series, None | Some(4..=65_536)), "`data.series` must be from 4 to 65,536 rows"),
            (self.time.is_some() && self.series.is_none(), "`data.time` would have no effect without `data.series`"),
            (self.words == Some(0), "`data.words` must be at least 1"),
            (!matches!(self.window, None | Some(1..=1000)), "`data.window` must be from 1 to 1,000"),
            (self.window.is_some() && !of_words, "`data.window` would have no effect without `unit = \"word\"`"),
            (self.weighting.is_some() && of_words, "`data.weighting` is for documents, not for `unit = \"word\"`"),
            (!matches!(self.channels, None | Some(1 | 3 | 4)), "`data.channels` must be 1, 3 or 4"),
            (!matches!(self.decimal, None | Some('.' | ',')), "`data.decimal` must be \".\" or \",\""),
            (
                self.delimiter.is_some_and(|mark| !mark.is_ascii() || matches!(mark, '"' | '\n' | '\r')),
                "`data.delimiter` must be an ASCII character other than a quote or a line break",
            ),
        ];
        faults.iter().find(|(found, _)| *found).map_or(Ok(()), |(_, fault)| Err(Error::Recipe((*fault).into())))
    }
}

fn one_or_two<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Pair>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected one whole number or [height, width]")]
    enum Size {
        Square(usize),
        Both(Pair),
    }
    Ok(Option::deserialize(deserializer)?.map(|size| match size {
        Size::Square(side) => [side; 2],
        Size::Both(pair) => pair,
    }))
}
