//! Time series: rows in the order of time, and the windows that a model sees of them.

mod form;
#[cfg(feature = "files")]
mod timeline;
#[cfg(feature = "files")]
mod windows;

pub use form::SeriesForm;
#[cfg(feature = "files")]
pub(crate) use timeline::{Timeline, Times};
#[cfg(feature = "files")]
pub(crate) use windows::Series;
#[cfg(feature = "files")]
pub use windows::Windows;
