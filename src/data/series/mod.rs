//! Time series: rows in the order of time, and the windows that a model sees of them.

mod form;
#[cfg(feature = "files")]
mod timeline;
#[cfg(feature = "files")]
mod wild;
#[cfg(feature = "files")]
mod windows;

pub use form::SeriesForm;
#[cfg(feature = "files")]
pub(crate) use timeline::{Timeline, Times};
#[cfg(feature = "files")]
pub(crate) use wild::drop_wild;
#[cfg(feature = "files")]
pub(crate) use windows::Series;
#[cfg(feature = "files")]
pub use windows::Windows;

/// The value that a `share` of those which are not NaN lie below.
#[cfg(feature = "files")]
pub(crate) fn quantile(values: impl IntoIterator<Item = f32>, share: f32) -> Option<f32> {
    let mut known = Vec::from_iter(values.into_iter().filter(|value| !value.is_nan()));
    let rank = (known.len().checked_sub(1)? as f64 * f64::from(share)) as usize;
    Some(*known.select_nth_unstable_by(rank, f32::total_cmp).1)
}
