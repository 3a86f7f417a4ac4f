//! A whole training run.

mod checkpoint;
mod choosing;
mod comparison;
mod fine_tuning;
mod history;
mod opening;
mod output_lock;
mod phase;
mod pictures;
mod pretraining;
mod quality;
mod reports;
mod rows;
mod running;
mod setup;
mod start;
mod streaming;
mod supervision;
mod tasks;
mod transfer;

use std::path::PathBuf;
use std::time::Duration;

pub use comparison::Comparison;
pub use history::Epoch;
pub use quality::{Denoising, Quality};
pub use reports::Reports;
use serde::Serialize;
pub(super) use start::{Context, plan};
pub use streaming::{Drift, Streaming};
pub use tasks::{Task, TaskList};

use crate::gpu::AdapterSummary;
use crate::run::{DataFiles, RecipeSource};

/// A training run, from files to a model file with its checkpoint, metrics and pictures beside it.
#[derive(Clone, Debug)]
pub struct Training {
    /// The model and how to train it.
    pub recipe: RecipeSource,
    /// Changes to the recipe, each as [`Recipe::set`](crate::recipe::Recipe::set) takes it.
    pub overrides: Vec<String>,
    /// What to train on; by default the built-in sample.
    pub data: Option<DataFiles>,
    /// What to judge by; by default a share of `data`.
    pub validation: Option<DataFiles>,
    /// A model, a checkpoint or bare weights to start from.
    pub init: Option<PathBuf>,
    /// Takes only so many `dense`, `conv` and `deconv` layers from the starting model's encoder, from the input up.
    pub keep: Option<usize>,
    /// Trains on the rows of these classes alone, if any are named.
    pub only: Vec<String>,
    /// A second domain, without labels, that the model is to work in too.
    pub adaptation: Option<Adaptation>,
    /// Several tasks to train at once, in place of `data`. `out` is then a folder.
    pub tasks: Option<TaskList>,
    /// The model file, or a folder for it; by default a numbered folder in `runs`.
    pub out: Option<PathBuf>,
    /// Goes on from the checkpoint, if there is one.
    pub resume: bool,
    /// Allows an earlier run's model and checkpoint to be replaced.
    pub force: bool,
    /// The time between checkpoints. Zero writes one after every step.
    pub checkpoint_every: Duration,
    /// Whether baselines and pictures follow the training.
    pub reports: bool,
}

/// A target domain. See [`Lesson::adapted_to`](crate::train::Lesson::adapted_to).
#[derive(Clone, Debug)]
pub struct Adaptation {
    /// Its examples. Any labels are for the summary alone.
    pub data: DataFiles,
    /// Times the gap between the two domains' code statistics.
    pub alignment: f32,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            recipe: RecipeSource::Chosen,
            overrides: Vec::new(),
            data: None,
            validation: None,
            init: None,
            keep: None,
            only: Vec::new(),
            adaptation: None,
            tasks: None,
            out: None,
            resume: false,
            force: false,
            checkpoint_every: Duration::from_secs(30),
            reports: true,
        }
    }
}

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
