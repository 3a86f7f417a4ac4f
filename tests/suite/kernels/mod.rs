//! Every kernel against the `f64` reference.

mod assignment;
pub mod axes;
pub mod batches;
pub mod case;
mod devices;
mod futures;
mod known;
mod pieces;
pub mod products;
pub mod resampling;
pub mod sparse;
pub mod stencils;
pub mod values;
