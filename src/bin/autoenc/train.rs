//! `autoenc train`.

use std::path::PathBuf;
use std::time::Duration;

use autoenc::Result;
use autoenc::run::{DataFiles, Quality, RecipeSource, Summary, Training};
use clap::Args;

use crate::console::Console;
use crate::options::{Globals, Overrides};
use crate::text::{columns, count, counted, number, percent};

#[derive(Args)]
pub struct Train {
    /// A recipe file, or the name of a built-in one [default: one that suits the data]
    recipe: Option<PathBuf>,
    /// Start from a model, a checkpoint, or weights saved by PyTorch
    #[arg(long, value_name = "WEIGHTS")]
    init: Option<PathBuf>,
    #[command(flatten)]
    run: RunOptions,
}

/// The flags of every command that trains.
#[derive(Args)]
pub struct RunOptions {
    /// An IDX, .npy or .npz array, a table, or a folder of images [default: the built-in sample]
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
    #[command(flatten)]
    overrides: Overrides,
    /// The model file; the run's other files go beside it [default: a new folder in runs/]
    #[arg(long, short, value_name = "MODEL")]
    out: Option<PathBuf>,
    /// Go on from the checkpoint, if there is one
    #[arg(long)]
    resume: bool,
    /// Replace an earlier run's model and checkpoint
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

fn describe(summary: &Summary) -> String {
    let Summary { adapter, kernels, seconds, reports, .. } = summary;
    let [epochs, examples] = [counted(summary.epochs.len(), "epoch"), counted(summary.training_examples, "example")];
    let mut lines = vec![
        format!("Trained {} for {epochs} on {examples}, in {seconds:.1} s.", counted(summary.parameters, "parameter")),
        format!("Adapter: {adapter}, {kernels} kernels."),
    ];
    lines.extend(summary.notes.iter().cloned());
    lines.extend(
        summary.best_epoch.map(|epoch| format!("Kept the weights of epoch {epoch}, the best on held-out rows.")),
    );
    if summary.skipped_steps > 0 {
        lines.push(format!(
            "Skipped {} whose f16 gradient overflowed.",
            counted(summary.skipped_steps as usize, "step")
        ));
    }
    lines.extend(reports.classification.as_ref().map(|found| {
        let which = which_rows(summary.held_out_examples > 0);
        format!("\nAccuracy on {} {which}: {}", count(found.examples), percent(found.accuracy))
    }));
    lines.extend(reports.quality.as_ref().map(|quality| compare(quality, summary.code_values)));
    lines.extend(reports.skipped.iter().cloned());
    lines.push(format!("\nSaved {}, and beside it:", summary.model.display()));
    lines.extend(reports.pictures.iter().chain(&summary.files).map(|path| format!("  {}", path.display())));
    lines.join("\n")
}

fn which_rows(are_held_out: bool) -> &'static str {
    if are_held_out { "held-out examples" } else { "training examples, as none are held out" }
}

fn compare(quality: &Quality, code_values: usize) -> String {
    let errors = [
        (format!("this model, with a code of {}", counted(code_values, "value")), Some(quality.model.squared_error)),
        (format!("PCA with {}", counted(code_values, "component")), quality.squared_error_of_pca),
        ("predicting the mean".into(), quality.squared_error_of_mean),
    ];
    let rows =
        Vec::from_iter(errors.into_iter().filter_map(|(name, error)| Some([format!("  {name}"), number(error?)])));
    let which = which_rows(quality.held_out);
    let verdict = match quality.beats_mean {
        Some(false) => "\nThe model is no better than predicting the mean. Try more epochs or another `learning_rate`.",
        _ => "",
    };
    format!("\nSquared error on {} {which}:\n{}{verdict}", count(quality.model.examples), columns(&rows))
}
