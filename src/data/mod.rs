//! Examples: the [`Dataset`] that the engine reads, and one reader for each file format.

mod dataset;

pub use dataset::{Dataset, Encoding};
