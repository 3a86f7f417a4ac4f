//! Where a job's recipe and data come from.

use std::path::{Path, PathBuf};

use super::{Event, Monitor};
use crate::Result;
use crate::data::{Data, DataSettings, DataSource};
use crate::model::Model;
use crate::recipe::Recipe;

/// The recipe of a run.
#[derive(Clone, Debug, Default)]
pub enum RecipeSource {
    /// That of the model which the run starts from, or else one that suits the data.
    #[default]
    Chosen,
    /// A file, or the name of a built-in recipe.
    Named(PathBuf),
    /// A typed recipe.
    Given(Box<Recipe>),
    /// A softmax classifier on the encoder of a model file, with training settings that suit the labels.
    FineTuning {
        /// The model file.
        model: PathBuf,
        /// Whether the encoder starts from random weights instead of the model's, for comparison.
        from_scratch: bool,
    },
}

impl RecipeSource {
    /// The file that it names, if it does.
    pub(super) fn file(&self) -> Option<&Path> {
        let Self::Named(name) = self else { return None };
        is_path(name).then_some(name)
    }

    /// The model file that it names, if it does.
    pub(super) fn model(&self) -> Option<&Path> {
        if let Self::FineTuning { model, .. } = self { Some(model) } else { None }
    }

    pub(super) fn load(&self) -> Result<Option<Recipe>> {
        match self {
            Self::Chosen | Self::FineTuning { .. } => Ok(None),
            Self::Named(name) => load_recipe(name).map(Some),
            Self::Given(recipe) => Ok(Some(Recipe::clone(recipe))),
        }
    }
}

fn is_path(name: &Path) -> bool {
    name.is_file() || name.extension().is_some() || name.components().count() > 1
}

/// The recipe in the file `name`, or the built-in one of that name.
pub fn load_recipe(name: &Path) -> Result<Recipe> {
    if is_path(name) { Recipe::load(name) } else { Recipe::built_in(&name.to_string_lossy()) }
}

/// A data set on disk.
#[derive(Clone, Debug)]
pub struct DataFiles {
    /// An array, a table, an image or a folder of images.
    pub inputs: PathBuf,
    /// What the model should give for them, if not the inputs themselves.
    pub targets: Option<PathBuf>,
    /// A class for each row.
    pub labels: Option<PathBuf>,
}

impl DataFiles {
    /// Inputs alone.
    pub fn new(inputs: impl Into<PathBuf>) -> Self {
        Self { inputs: inputs.into(), targets: None, labels: None }
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        [&self.inputs].into_iter().chain(&self.targets).chain(&self.labels).map(PathBuf::as_path)
    }

    /// Opens them through `open`, with progress going to `monitor`.
    pub(super) fn open(
        &self,
        settings: &DataSettings,
        monitor: &dyn Monitor,
        open: impl FnOnce(&DataSource) -> Result<Data>,
    ) -> Result<Data> {
        let progress = |done, total| monitor.event(Event::Reading { done, total });
        let source = DataSource::new(&self.inputs).targets(self.targets.as_ref()).labels(self.labels.as_ref());
        open(&source.settings(settings).progress(&progress))
    }

    /// Opens them as `model`'s training data was.
    pub(super) fn open_for(&self, model: &Model, settings: &DataSettings, monitor: &dyn Monitor) -> Result<Data> {
        let layers = model.architecture();
        self.open(settings, monitor, |source| source.open_as(model.preprocessing(), layers.input, layers.output()))
    }
}

/// The `[data]` keys that describe a file and not the model's view of it, so that they may change after training.
pub(super) const FORM_KEYS: [&str; 10] =
    ["layout", "array", "header", "skip_lines", "delimiter", "decimal", "id", "label", "text", "documents"];

/// The first difference between two recipes that is in none of the [`FORM_KEYS`].
pub(super) fn settled_difference(trained: &Recipe, asked: &Recipe) -> Option<String> {
    let is_form = |difference: &str| FORM_KEYS.iter().any(|key| difference.starts_with(&format!("data.{key} ")));
    trained.differences(asked).into_iter().find(|difference| !is_form(difference))
}
