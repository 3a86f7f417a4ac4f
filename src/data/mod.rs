//! Examples: the [`Dataset`] that the engine reads, and one reader for each file format.

mod checks;
mod dataset;
mod examples;
mod labels;
mod preprocessing;
mod settings;

pub use checks::{check_unit_range, fingerprint};
pub use dataset::{Dataset, Encoding};
pub use examples::{Examples, Subset};
pub use labels::Labels;
pub use preprocessing::{Column, DataKind, Preprocessing, Scale, Schema, Transform};
pub use settings::{DataSettings, Fit, Layout, Scaling};
