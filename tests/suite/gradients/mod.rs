//! The device's gradients against finite differences of the `f64` reference.

mod axes;
pub mod models;
mod operations;
