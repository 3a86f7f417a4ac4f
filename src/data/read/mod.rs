//! From files to data sets.

mod array;
mod bytes;
mod files;
mod fitting;
mod form;
mod images;
mod in_memory;
mod levels;
mod limits;
mod listing;
mod pairs;
mod scaling;
mod series;
mod source;
mod store;
mod table;
mod text;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

pub use array::{read_codes, read_labels};
pub(crate) use files::files_read;
pub(crate) use fitting::Fitting;
use fitting::{Fitter, RowFacts};
pub(crate) use images::Format as ImageFormat;
pub use images::ImageFiles;
#[cfg(feature = "report")]
pub(crate) use images::WholeImages;
pub use in_memory::InMemory;
pub(super) use listing::has_image_extension;
pub use source::{Data, DataSource};
#[cfg(feature = "report")]
pub(crate) use table::Cells;
pub(super) use table::FORMULA_STARTS;
pub use table::Table;
#[cfg(feature = "report")]
pub(crate) use text::folded_text;
pub(crate) use text::{document_terms, query_terms};

use super::{ColumnRole, DataSettings, Dataset, Labels, Scaling, SparseRows, Transform};
use crate::{Error, Result, Shape};

/// Hears how many of how many items are done, from any thread.
type Progress<'a> = &'a (dyn Fn(usize, usize) + Sync);

/// What a reader is asked for: one side of the data, inputs or targets.
#[derive(Clone, Copy)]
struct Request<'a> {
    /// The file or folder, or what messages call the data `in_memory`.
    path: &'a Path,
    in_memory: Option<&'a InMemory>,
    settings: &'a DataSettings,
    progress: Progress<'a>,
    /// The shape that the examples must have, if that is settled.
    shape: Option<Shape>,
    /// The transform to apply; without one, the reader works one out.
    stored: Option<&'a Transform>,
    /// Class names that already have numbers.
    classes: &'a [String],
    /// For images that are planned afresh, the transform whose scaling they get.
    scaled_like: Option<&'a Transform>,
    fitter: &'a Fitter<'a>,
    /// Whether documents will do that have none of the stored vocabulary's words.
    is_for_search: bool,
}

impl<'a> Request<'a> {
    fn content(&self) -> Option<&'a in_memory::Content> {
        self.in_memory.map(|data| &data.0)
    }

    fn format(&self) -> Result<bytes::Format> {
        self.in_memory.map_or_else(|| bytes::Format::of(self.path), |data| Ok(data.format()))
    }

    /// The scaling that is to be worked out, if any is named.
    fn scaling(&self) -> Option<Scaling> {
        self.settings.scaling.or(self.fitter.plan.scaling)
    }

    /// The same for columns that each have a unit of their own.
    fn scaling_of_columns(&self) -> Scaling {
        match self.scaling() {
            Some(Scaling::Auto) if self.fitter.plan.needs.unit_range => Scaling::MinMax,
            asked => asked.unwrap_or(Scaling::Standardize),
        }
    }
}

/// What a reader gives back.
struct Part {
    examples: Arc<dyn Dataset>,
    transform: Transform,
    labels: Option<Labels>,
    names: Option<Vec<String>>,
    snippets: Option<Vec<String>>,
    sparse: Option<Arc<SparseRows>>,
    groups: Option<Vec<usize>>,
    /// The file that each row comes from, if the rows come from files of their own.
    origins: Option<listing::Origins>,
    /// For images, the format that a folder of outputs gives each row.
    formats: Vec<ImageFormat>,
    notes: Vec<String>,
    /// The headings under which names and labels are written out again.
    headings: [Option<String>; 2],
    columns: Vec<ColumnRole>,
}

impl Part {
    fn new(examples: Arc<dyn Dataset>, transform: Transform, notes: Vec<String>) -> Self {
        let (labels, names, snippets, sparse, groups, origins, formats, headings, columns) = Default::default();
        Self {
            examples,
            transform,
            notes,
            labels,
            names,
            snippets,
            sparse,
            groups,
            origins,
            formats,
            headings,
            columns,
        }
    }

    fn facts(&self) -> RowFacts<'_> {
        RowFacts {
            len: self.examples.len(),
            labels: self.labels.as_ref(),
            names: self.names.as_deref(),
            groups: self.groups.as_deref(),
            origins: self.origins.as_ref(),
        }
    }
}

/// An error about what the file at `path` holds.
fn fault(path: &Path, cause: impl Display) -> Error {
    Error::Data(format!("{}: {cause}", path.display()))
}

/// How many items a message lists.
const SHOWN: usize = 8;

/// The first few `items`, for a message.
fn listed(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| quoted(item.as_ref())).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A file's text for a message: short, and with control characters escaped.
fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
