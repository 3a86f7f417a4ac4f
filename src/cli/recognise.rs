//! `autoenc few-shot`, and the flags by which it and `classify` tell classes apart from a few examples or descriptions.

use std::path::PathBuf;

use crate::Result;
use crate::apply::{Distance, Episodes};
use crate::run::{DataFiles, FewShotReport, Recognition, SavedModel};
use clap::{ArgGroup, Args};

use super::console::Console;
use super::options::{Globals, Overrides};
use super::text::{columns, count, percent};

#[derive(Args)]
#[command(next_help_heading = "Few-shot and zero-shot options")]
pub struct Prototypes {
    /// Classify by the nearest class of these labelled examples, with any model; one of each class is enough
    #[arg(long, value_name = "DATA", group = "recognition")]
    examples: Option<PathBuf>,
    /// An IDX or .npy file with the class of each example [default: sub-folders, file names, or a column]
    #[arg(long, requires = "examples", value_name = "LABELS")]
    example_labels: Option<PathBuf>,
    /// Attributes or a text for each class, so that classes without examples are recognised too
    #[arg(long, requires = "recognition", value_name = "DATA")]
    descriptions: Option<PathBuf>,
    /// The model that encodes descriptions in text [default: the model itself if it takes text, else TF-IDF]
    #[arg(long, requires = "descriptions", value_name = "MODEL")]
    text_model: Option<PathBuf>,
    /// Choose only among the classes without examples
    #[arg(long, requires = "descriptions")]
    unseen_only: bool,
    /// How codes are compared: centred (cosine about their mean), cosine, euclidean or hamming [default: centred]
    #[arg(long, requires = "recognition")]
    distance: Option<Distance>,
}

impl From<Prototypes> for Recognition {
    fn from(flags: Prototypes) -> Self {
        Self {
            examples: flags.examples.map(|inputs| DataFiles { labels: flags.example_labels, ..DataFiles::new(inputs) }),
            descriptions: flags.descriptions,
            text_model: flags.text_model,
            unseen_only: flags.unseen_only,
            distance: flags.distance.unwrap_or_default(),
        }
    }
}

#[derive(Args)]
#[command(group = ArgGroup::new("recognition").required(true))]
pub struct FewShot {
    /// Any model file
    model: PathBuf,
    /// Labelled data to measure the accuracy on
    data: PathBuf,
    /// An IDX or .npy file with the class of each row [default: sub-folders, or a column]
    #[arg(long)]
    labels: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    prototypes: Prototypes,
    /// Draw tasks from the data with so many examples of each class; 0 needs --descriptions
    #[arg(long, value_name = "N", group = "recognition")]
    shots: Option<usize>,
    /// The classes in each task
    #[arg(long, conflicts_with = "examples", value_name = "N", default_value_t = 5)]
    ways: usize,
    /// How many tasks
    #[arg(long, conflicts_with = "examples", value_name = "N", default_value_t = 200)]
    episodes: usize,
    /// Decides which
    #[arg(long, conflicts_with = "examples", default_value_t = 0)]
    seed: u64,
}

impl FewShot {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        let model = SavedModel::load(self.model, console)?.with_overrides(&self.overrides.assignments())?;
        let files = DataFiles { labels: self.labels, ..DataFiles::new(self.data) };
        let (gpu, how) = (globals.gpu()?, Recognition::from(self.prototypes));
        let found = match self.shots {
            Some(shots) => {
                let episodes = Episodes { ways: self.ways, shots, count: self.episodes, seed: self.seed };
                model.evaluate_episodes(&gpu, &files, &how, episodes)?
            }
            None => model.evaluate_recognition(&gpu, &files, &how)?,
        };
        console.answer(&found, &describe(&found))
    }
}

fn describe(found: &FewShotReport) -> String {
    let error = found.standard_error.map(|error| format!(", standard error {}", percent(error))).unwrap_or_default();
    columns(&[
        ["examples".into(), count(found.examples)],
        ["accuracy".into(), percent(found.accuracy) + &error],
        ["on the inputs themselves".into(), percent(found.accuracy_on_inputs)],
        ["by chance".into(), percent(found.chance)],
    ])
}
