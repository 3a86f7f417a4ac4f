//! Reading and writing data sets.

mod arrays;
mod damage;
mod dates;
pub mod files;
mod images;
mod published_images;
mod published_tables;
mod tables;
#[cfg(all(feature = "parquet", feature = "workbooks"))]
mod typed_tables;
mod units;
mod writers;
