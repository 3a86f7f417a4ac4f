//! Index files: making them, searching them, and measuring the search.

mod indexing;
mod originals;
mod reading;
mod retrieval;
mod saved_index;

pub use indexing::Indexed;
pub use retrieval::{Retrieval, RetrievalPrecision};
pub use saved_index::{Found, Match, Query, SavedIndex};
