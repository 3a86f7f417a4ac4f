//! A GPU deep autoencoder engine on wgpu.

mod array;
pub mod data;
mod error;
pub mod model;
mod random;
pub mod recipe;
#[cfg(feature = "report")]
pub mod report;
#[cfg(feature = "files")]
pub mod sample;
mod shape;

pub use array::{Array, Weights};
pub use error::{Error, Result};
pub use random::Random;
pub use shape::{Pair, Shape, Window};
pub use wgpu;
