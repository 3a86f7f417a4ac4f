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

mod code_quality;
mod fidelity;
mod files;
mod images;
mod importing;
mod inspection;
mod judged_images;
mod monitor;
mod patch_pca;
mod plotting;
mod saved;
mod search;
mod series;
mod sources;
mod training;

pub use code_quality::{CodeQuality, CodeUsage};
pub use fidelity::{DoingNothing, Fidelity};
pub use importing::import;
pub use inspection::{Inspection, LayerSummary};
pub use monitor::{Event, Monitor};
pub use plotting::{Plotted, PlottedLine, Plotting};
pub use saved::{
    Classified, Fault, FewShotReport, Filled, FilledColumn, Findings, LikelihoodReport, Output, Recognised,
    Recognition, SavedModel, Scored, Scores, Scoring, Written,
};
pub use search::{Found, Indexed, Match, Query, Retrieval, RetrievalPrecision, SavedIndex};
pub use series::{AlarmEpisode, SeriesFindings, Stretch};
pub use sources::{DataFiles, RecipeSource, load_recipe};
pub use training::Detection;
pub use training::{
    Adaptation, Comparison, Denoising, Drift, Epoch, Fitted, Learner, Quality, Reports, Streaming, Summary, Task,
    TaskList, Training,
};

use std::path::{Path, PathBuf};

use serde::Serializer;

/// A path that is no valid Unicode must not cost a finished job its summary.
fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

fn all_lossy<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}
