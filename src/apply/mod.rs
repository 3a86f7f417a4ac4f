//! What people do with codes and errors: search, find anomalies, notice drift, and recognise classes from few examples.
//!
//! ```
//! use autoenc::apply::{Distance, nearest};
//! use autoenc::{Shape, data::Examples, gpu::Gpu};
//!
//! let codes = Examples::from_floats(Shape::Features(2), vec![0.0, 0.0, 3.0, 4.0, 1.0, 0.0])?;
//! let query = Examples::from_floats(Shape::Features(2), vec![3.0, 3.0])?;
//! let hits = nearest(&Gpu::new()?, &codes, &query, Distance::Euclidean, 2)?;
//! assert_eq!((hits[0][0].row, hits[0][0].score), (1, 1.0));
//! # Ok::<(), autoenc::Error>(())
//! ```
//!
//! These calls take data sets in memory. The module `run` does the same jobs on files.

mod anomaly;
mod bm25;
mod catalogue;
mod distance;
mod drift;
mod episodes;
mod error_map;
mod filling;
mod hybrid_search;
mod image_outputs;
mod index;
mod index_file;
#[cfg(feature = "files")]
mod index_sources;
mod index_words;
mod neighbours;
mod postings;
mod postings_file;
mod prototypes;
#[cfg(feature = "report")]
pub(crate) mod series;
mod sieve;
#[cfg(feature = "report")]
mod zero_shot;

pub use anomaly::{Anomaly, anomalies, auroc, usual_errors};
pub use catalogue::{Entries, Entry};
pub use distance::Distance;
pub use drift::{Shift, Stream, Window};
pub use episodes::{Episode, Episodes};
pub use filling::fill;
#[cfg(feature = "report")]
pub(crate) use filling::guesses;
pub use hybrid_search::SearchBy;
#[cfg(feature = "report")]
pub(crate) use hybrid_search::best;
pub use index::Index;
pub use neighbours::{Hit, nearest, precision_curve};
pub use prototypes::Prototypes;
#[cfg(feature = "report")]
pub use series::Symptom;
#[cfg(feature = "report")]
pub(crate) use {
    error_map::{Compared, ErrorMap, compare_images},
    image_outputs::{crop, image_outputs, image_shapes},
};
