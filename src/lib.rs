//! A GPU deep autoencoder engine on wgpu.

mod array;
#[cfg(feature = "files")]
mod atomic;
pub mod bench;
pub mod data;
mod error;
pub mod gpu;
pub mod graph;
pub mod model;
pub mod network;
pub mod plan;
mod random;
pub mod recipe;
#[cfg(feature = "report")]
pub mod report;
#[cfg(feature = "report")]
pub mod run;
#[cfg(feature = "files")]
pub mod sample;
mod shape;
pub mod stack;
pub mod train;

pub use array::{Array, Weights};
pub use error::{Error, Result};
pub use random::Random;
pub use shape::{Pair, Shape, Window};
pub use wgpu;
