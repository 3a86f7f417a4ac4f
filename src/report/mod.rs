//! The PCA baseline, pictures and plots. All of it runs on the host, from data sets, arrays and plain values.
//!
//! What cannot be made from the results at hand is an [`Error::Report`](crate::Error::Report) that gives the reason,
//! so that a caller can skip it and go on.
//!
//! ```
//! use autoenc::report::loss_curve;
//!
//! let folder = tempfile::tempdir()?;
//! let picture = loss_curve("squared error", &[30.0, 14.0, 11.0], &[18.0, 13.0, 11.5], Some(("PCA-32", 11.9)))?;
//! picture.save(folder.path().join("loss.png"))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod axis;
mod calendar;
mod chart;
mod codes;
mod columns;
mod filling;
mod images;
mod lines;
mod neighbours;
mod pca;
mod picture;
mod reconstructions;
mod rounded_pca;
mod series;
mod sheets;
mod sparse;

pub use codes::code_map;
pub(crate) use columns::column_panels;
pub use filling::{FillCheck, FillError};
pub use images::{Levels, image_rows};
pub(crate) use lines::smoothed;
pub use lines::{LinePlot, loss_curve};
pub(crate) use neighbours::neighbour_distances;
pub use pca::{Pca, error_of_mean};
pub use picture::Picture;
pub use reconstructions::reconstructions;
pub(crate) use rounded_pca::RoundedPca;
pub(crate) use series::{Panel, SeriesPlot};
pub use sheets::{filters, image_grid};
pub(crate) use sparse::Corpus;

use std::collections::BTreeSet;

use crate::Random;

/// Keeps the reports' draws apart from those of training under the same seed.
const RANDOM_PURPOSE: u64 = u64::from_be_bytes(*b"\0\0report");

/// At most `limit` different rows of `0..rows`, in order, by Floyd's method: the cost does not grow with `rows`.
fn sample_rows(rows: usize, limit: usize, random: &mut Random) -> Vec<usize> {
    let mut chosen = BTreeSet::new();
    for last in rows.saturating_sub(limit)..rows {
        if !chosen.insert(random.below(last + 1)) {
            chosen.insert(last);
        }
    }
    chosen.into_iter().collect()
}

/// The least and the greatest of the finite `values`, if there are any.
fn finite_range(values: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    let finite = values.into_iter().filter(|value| value.is_finite());
    finite.map(|value| (value, value)).reduce(|(low, high), (value, _)| (low.min(value), high.max(value)))
}
