//! `autoenc train`.

use std::path::PathBuf;
use std::time::Duration;

use crate::Result;
use crate::run::{Adaptation, DataFiles, RecipeSource, Training};
use clap::Args;

use super::console::Console;
use super::options::{Globals, Overrides};
use super::summary::describe;

#[derive(Args)]
pub struct Train {
    /// A recipe file, or the name of a built-in one [default: one that suits the data]
    recipe: Option<PathBuf>,
    /// Start from a model, a checkpoint, or weights saved by PyTorch
    #[arg(long, value_name = "WEIGHTS")]
    init: Option<PathBuf>,
    #[command(flatten)]
    data: DataOptions,
    #[command(flatten)]
    run: RunOptions,
}

/// The data of a run that has one task.
#[derive(Args)]
pub struct DataOptions {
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
    /// Data of another domain that the model should work in too; its labels are not trained on
    #[arg(long, value_name = "DATA")]
    adapt_to: Option<PathBuf>,
    /// The weight of the gap between the two domains' code statistics; 0 for none
    #[arg(long, requires = "adapt_to", value_name = "WEIGHT", default_value_t = 1.0)]
    alignment: f32,
}

/// The flags of `train`, `finetune` and `multitask`.
#[derive(Args)]
pub struct RunOptions {
    /// Train on the rows of these classes alone
    #[arg(long, value_name = "CLASSES", value_delimiter = ',')]
    only: Vec<String>,
    /// Take only the first so many dense, conv and deconv layers from the starting model
    #[arg(long, value_name = "LAYERS")]
    keep: Option<usize>,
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
    /// The least time between pictures during training
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = seconds)]
    pictures_every: Duration,
    /// Make no baselines and no pictures
    #[arg(long)]
    no_reports: bool,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or("give a number of seconds")
}

impl Train {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        let recipe = self.recipe.map_or(RecipeSource::Chosen, RecipeSource::Named);
        self.run.run(Training { recipe, init: self.init, ..self.data.into() }, globals, console)
    }
}

impl From<DataOptions> for Training {
    fn from(flags: DataOptions) -> Self {
        Self {
            data: flags.data.map(|inputs| DataFiles {
                targets: flags.targets,
                labels: flags.labels,
                ..DataFiles::new(inputs)
            }),
            validation: flags.validation.map(|inputs| DataFiles {
                targets: flags.validation_targets,
                labels: flags.validation_labels,
                ..DataFiles::new(inputs)
            }),
            adaptation: flags
                .adapt_to
                .map(|data| Adaptation { data: DataFiles::new(data), alignment: flags.alignment }),
            ..Self::default()
        }
    }
}

impl RunOptions {
    /// Runs `job`, which tells the model and the data, with these flags.
    pub fn run(self, job: Training, globals: &Globals, console: &Console) -> Result<()> {
        let training = Training {
            overrides: self.overrides.assignments(),
            keep: self.keep,
            only: self.only,
            out: self.out,
            resume: self.resume,
            force: self.force,
            checkpoint_every: self.checkpoint_every,
            pictures_every: self.pictures_every,
            reports: !self.no_reports,
            ..job
        };
        let summary = training.run(&globals.gpu()?, console)?;
        console.say("");
        console.answer(&summary, &describe(&summary))
    }
}
