//! A whole training run.

mod checkpoint;
mod choosing;
mod comparison;
mod fine_tuning;
mod history;
mod in_memory;
mod job;
mod judging_images;
mod logs;
mod opening;
mod output_lock;
mod phase;
mod pictures;
mod pretraining;
mod previews;
mod quality;
mod reports;
mod rows;
mod running;
mod setup;
mod skipping;
mod start;
mod steps;
mod streaming;
mod supervision;
mod tasks;
mod tensorboard;
mod together;
mod transfer;

use std::path::PathBuf;

pub use comparison::Comparison;
pub use history::Epoch;
pub use in_memory::{Fitted, Learner};
pub use job::{Adaptation, Training};
pub use judging_images::Detection;
pub use quality::{Denoising, Quality};
pub use reports::Reports;
pub(super) use rows::within;
use serde::Serialize;
pub(super) use skipping::attempt;
pub(super) use start::{Context, plan};
pub use streaming::{Drift, Streaming};
pub use tasks::{Task, TaskList};

use crate::gpu::AdapterSummary;

/// What a finished run made and found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The model file.
    #[serde(serialize_with = "crate::run::lossy")]
    pub model: PathBuf,
    /// The other files beside it, pictures excepted. After several tasks, the other tasks' models are among them.
    #[serde(serialize_with = "crate::run::all_lossy")]
    pub files: Vec<PathBuf>,
    /// What it ran on.
    pub adapter: AdapterSummary,
    /// The inner loop of its products.
    pub kernels: &'static str,
    /// The rows trained on.
    pub training_examples: usize,
    /// The rows held out.
    pub held_out_examples: usize,
    /// The numbers learnt.
    pub parameters: usize,
    /// The values in a code.
    pub code_values: usize,
    /// Every epoch's losses.
    pub epochs: Vec<Epoch>,
    /// Under early stopping, the epoch whose weights were kept.
    pub best_epoch: Option<usize>,
    /// The steps that changed nothing, because an f16 gradient overflowed.
    pub skipped_steps: u64,
    /// The time that this call spent training.
    pub seconds: f64,
    /// Sentences on the data, the model and the run, which the monitor has heard too.
    pub notes: Vec<String>,
    /// The baselines and pictures.
    #[serde(flatten)]
    pub reports: Reports,
}
