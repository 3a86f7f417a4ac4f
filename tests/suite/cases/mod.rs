//! Ordinary inputs that are easy to get wrong, each with its right result.

mod defaults;
mod images;
mod outputs;
mod tables;
#[cfg(all(feature = "parquet", feature = "workbooks"))]
mod typed_tables;
mod units;
