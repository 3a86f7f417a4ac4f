//! Examples: the [`Dataset`] that the engine reads, and one reader for each file format.

mod checks;
mod dataset;
mod examples;
mod fitting;
mod holdout;
mod labels;
mod preprocessing;
#[cfg(feature = "files")]
mod read;
mod roles;
mod scaled;
mod schema;
pub(crate) mod series;
mod settings;
#[cfg(feature = "files")]
mod sparse;
mod vocabulary;
#[cfg(feature = "files")]
mod write;

pub use checks::{check_unit_range, fingerprint};
pub(crate) use checks::{check_unit_range_or, is_in_unit_range};
pub use dataset::{Dataset, Encoding};
pub(crate) use examples::Cycled;
pub use examples::{Examples, Subset};
pub(crate) use fitting::Needs;
#[cfg(feature = "report")]
pub(crate) use holdout::groups_of;
pub(crate) use holdout::hold_out;
pub use labels::Labels;
pub use preprocessing::{DataKind, Preprocessing, Scale, Transform};
#[cfg(feature = "report")]
pub(crate) use read::WholeImages;
#[cfg(feature = "report")]
pub(crate) use read::{Cells, Fitting, folded_text};
#[cfg(feature = "files")]
pub use read::{Data, DataSource, ImageFiles, InMemory, Table, read_codes, read_labels};
#[cfg(feature = "files")]
pub(crate) use read::{ImageFormat, document_terms, files_read, query_terms};
pub use roles::{ColumnRole, Reason, Role};
pub use scaled::Scaled;
#[cfg(feature = "files")]
pub(crate) use schema::likeliest;
pub use schema::{Column, DecimalMark, FromDates, LeftOut, Schema};
pub use series::SeriesForm;
#[cfg(feature = "files")]
pub use series::Windows;
pub use settings::{DataSettings, Fit, Layout, Scaling};
#[cfg(feature = "files")]
pub(crate) use sparse::SparseRows;
pub use vocabulary::{Documents, StopWords, Unit, Vocabulary, Weighting};
#[cfg(feature = "files")]
pub use write::{Destination, ImageWriter, RowWriter};
#[cfg(feature = "report")]
pub(crate) use write::{image_name, number as cell_text};
