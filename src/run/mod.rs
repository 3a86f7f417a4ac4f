//! Whole jobs from files to files: what the commands do, as library calls.
//!
//! [`Training`] is a run with its checkpoints, metrics and reports. [`SavedModel`] applies a model file to data files,
//! [`SavedIndex`] searches, and [`Streaming`] follows new data. All tell a [`Monitor`] how they are getting on.
//!
//! ```no_run
//! use autoenc::gpu::Gpu;
//! use autoenc::run::{DataFiles, Training};
//!
//! let training = Training { data: Some(DataFiles::new("photos")), ..Training::default() };
//! let summary = training.run(&Gpu::new()?, &())?;
//! println!("saved {}", summary.model.display());
//! # Ok::<(), autoenc::Error>(())
//! ```

mod checkpoint;
mod classifying;
mod comparison;
mod faults;
mod files;
mod fine_tuning;
mod history;
mod indexing;
mod inspection;
mod lock;
mod monitor;
mod originals;
mod phase;
mod pictures;
mod pretraining;
mod recognising;
mod reports;
mod retrieval;
mod sampling;
mod saved_index;
mod saved_model;
mod scoring;
mod setup;
mod sources;
mod split;
mod stacks;
mod streaming;
mod supervision;
mod tasks;
mod training;
mod transfer;

pub use classifying::{Classified, Findings};
pub use comparison::Comparison;
pub use faults::Fault;
pub use history::Epoch;
pub use indexing::Indexed;
pub use inspection::{Inspection, LayerSummary};
pub use monitor::{Event, Monitor};
pub use recognising::{Recognisability, Recognised, Recognition};
pub use reports::{Quality, Reports};
pub use retrieval::{Precision, Retrieval};
pub use saved_index::{Found, Match, Query, SavedIndex};
pub use saved_model::{Output, SavedModel, Written};
pub use scoring::{Scored, Scores, Scoring};
pub use sources::{DataFiles, RecipeSource, load_recipe};
pub use stacks::Plausibility;
pub use streaming::{Drift, Streaming};
pub use tasks::{Task, TaskList};
pub use training::{Adaptation, Summary, Training};

use std::path::{Path, PathBuf};

use serde::Serializer;

/// A path that is no valid Unicode must not cost a finished job its summary.
fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

fn all_lossy<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}
