//! `autoenc train`.

use std::path::PathBuf;
use std::time::Duration;

use autoenc::Result;
use autoenc::run::{Adaptation, DataFiles, RecipeSource, Streaming, TaskList, Training};
use clap::Args;

use crate::console::Console;
use crate::options::{Globals, Overrides};
use crate::summary::{describe, describe_drift};

#[derive(Args)]
pub struct Train {
    /// A recipe file, or the name of a built-in one [default: one that suits the data]
    recipe: Option<PathBuf>,
    /// Start from a model, a checkpoint, or weights saved by PyTorch
    #[arg(long, value_name = "WEIGHTS")]
    init: Option<PathBuf>,
    /// Take the data as a stream: measure each window of rows, report any shift, then learn from it
    #[arg(long, requires_all = ["init", "data"])]
    #[arg(conflicts_with_all = ["recipe", "targets", "labels", "validation", "keep", "only", "adapt_to", "resume", "no_reports"])]
    stream: bool,
    /// The rows in a window of the stream
    #[arg(long, requires = "stream", value_name = "ROWS", default_value_t = 256)]
    window: usize,
    #[command(flatten)]
    run: RunOptions,
}

/// The flags of every command that trains.
#[derive(Args)]
pub struct RunOptions {
    /// An array, a table, a corpus, or a folder of images or documents [default: the built-in sample]
    #[arg(long)]
    data: Option<PathBuf>,
    /// What the model should give for the data, if not the data itself
    #[arg(long, requires = "data", value_name = "DATA")]
    targets: Option<PathBuf>,
    /// An IDX or .npy file with the class of each row, or -1 for none [default: sub-folders, or a column]
    #[arg(long, requires = "data")]
    labels: Option<PathBuf>,
    /// Data to judge the model by [default: a share of the data, held out]
    #[arg(long, value_name = "DATA")]
    validation: Option<PathBuf>,
    /// The targets of the validation data
    #[arg(long, requires = "validation", value_name = "DATA")]
    validation_targets: Option<PathBuf>,
    /// The labels of the validation data
    #[arg(long, requires = "validation", value_name = "LABELS")]
    validation_labels: Option<PathBuf>,
    /// Train on the rows of these classes alone
    #[arg(long, value_name = "CLASSES", value_delimiter = ',')]
    only: Vec<String>,
    /// Take only the first so many dense, conv and deconv layers from the starting model
    #[arg(long, value_name = "LAYERS")]
    keep: Option<usize>,
    /// Data of another domain that the model should work in too; its labels are not trained on
    #[arg(long, value_name = "DATA")]
    adapt_to: Option<PathBuf>,
    /// The weight of the gap between the two domains' code statistics; 0 for none
    #[arg(long, requires = "adapt_to", value_name = "WEIGHT", default_value_t = 1.0)]
    alignment: f32,
    /// A TOML file of tasks that share layers and are trained at once; --out is then a folder
    #[arg(long, value_name = "FILE", conflicts_with_all = ["data", "validation", "adapt_to"])]
    tasks: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
    /// The model file; the run's other files go beside it [default: a new folder in runs/]
    #[arg(long, short, value_name = "MODEL")]
    out: Option<PathBuf>,
    /// Go on from the checkpoint, if there is one
    #[arg(long)]
    resume: bool,
    /// Replace an existing model and the files beside it
    #[arg(long)]
    force: bool,
    /// The time between checkpoints; 0 writes one after every step
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    checkpoint_every: Duration,
    /// Make no baselines and no pictures
    #[arg(long)]
    no_reports: bool,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or("give a number of seconds")
}

impl Train {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        if let (true, Some(model), Some(data)) = (self.stream, self.init.clone(), self.run.data.clone()) {
            let RunOptions { overrides, out, force, .. } = self.run;
            let job = Streaming { model, data, window: self.window, overrides: overrides.assignments(), out, force };
            let drift = job.run(&globals.gpu()?, console)?;
            return console.answer(&drift, &describe_drift(&drift));
        }
        self.run.run(self.recipe.map_or(RecipeSource::Chosen, RecipeSource::Named), self.init, globals, console)
    }
}

impl RunOptions {
    pub fn run(self, recipe: RecipeSource, init: Option<PathBuf>, globals: &Globals, console: &Console) -> Result<()> {
        let training = Training {
            recipe,
            overrides: self.overrides.assignments(),
            data: self.data.map(|inputs| DataFiles { inputs, targets: self.targets, labels: self.labels }),
            validation: self.validation.map(|inputs| DataFiles {
                inputs,
                targets: self.validation_targets,
                labels: self.validation_labels,
            }),
            init,
            keep: self.keep,
            only: self.only,
            adaptation: self.adapt_to.map(|data| Adaptation { data: DataFiles::new(data), alignment: self.alignment }),
            tasks: self.tasks.map(TaskList::load).transpose()?,
            out: self.out,
            resume: self.resume,
            force: self.force,
            checkpoint_every: self.checkpoint_every,
            reports: !self.no_reports,
        };
        let summary = training.run(&globals.gpu()?, console)?;
        console.say("");
        console.answer(&summary, &describe(&summary))
    }
}
