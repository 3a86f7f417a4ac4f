//! Where a job's recipe and data come from.

use std::path::{Path, PathBuf};

use super::{Event, Monitor};
use crate::apply::Entries;
use crate::data::{Data, DataKind, DataSettings, DataSource, InMemory, Preprocessing, Transform};
use crate::model::Model;
use crate::recipe::{Difference, Recipe};
use crate::{Error, Result};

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

    pub(super) fn is_built_in(&self) -> bool {
        matches!(self, Self::Named(name) if !is_path(name))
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

/// A data set on disk, or in memory.
#[derive(Clone, Debug)]
pub struct DataFiles {
    /// An array, a table, a corpus, an image, or a folder of images or documents.
    pub inputs: PathBuf,
    /// What the model should give for them, if not the inputs themselves.
    pub targets: Option<PathBuf>,
    /// A class for each row.
    pub labels: Option<PathBuf>,
    /// The inputs, if they are in no file. `inputs` is then only their name in messages.
    pub inputs_in_memory: Option<InMemory>,
    /// The targets likewise.
    pub targets_in_memory: Option<InMemory>,
}

impl From<InMemory> for DataFiles {
    fn from(inputs: InMemory) -> Self {
        let named = Self::new(inputs.name());
        Self { inputs_in_memory: Some(inputs), ..named }
    }
}

impl DataFiles {
    /// Inputs alone.
    pub fn new(inputs: impl Into<PathBuf>) -> Self {
        Self { inputs: inputs.into(), targets: None, labels: None, inputs_in_memory: None, targets_in_memory: None }
    }

    /// The same, with the inputs of `targets` as its targets.
    #[must_use]
    pub fn with_targets(self, targets: Self) -> Self {
        Self { targets: Some(targets.inputs), targets_in_memory: targets.inputs_in_memory, ..self }
    }

    /// The file or folder of the inputs, if they have one.
    pub(super) fn path(&self) -> Option<&Path> {
        self.inputs_in_memory.is_none().then_some(&self.inputs)
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        let targets = self.targets.as_deref().filter(|_| self.targets_in_memory.is_none());
        self.path().into_iter().chain(targets).chain(self.labels.as_deref())
    }

    /// The inputs alone, to be read.
    pub(super) fn source<'a>(&self) -> DataSource<'a> {
        self.inputs_in_memory.clone().map_or_else(|| DataSource::new(&self.inputs), DataSource::in_memory)
    }

    /// Opens them through `open`, with progress going to `monitor`.
    pub(super) fn open(
        &self,
        settings: &DataSettings,
        monitor: &dyn Monitor,
        open: impl FnOnce(&DataSource) -> Result<Data>,
    ) -> Result<Data> {
        let progress = |done, total| monitor.event(Event::Reading { done, total });
        let source = match self.targets_in_memory.clone() {
            Some(targets) => self.source().targets_in_memory(targets),
            None => self.source().targets(self.targets.as_ref()),
        };
        open(&source.labels(self.labels.as_ref()).settings(settings).progress(&progress))
    }

    /// `model` at the size of these inputs, where it takes any and they are an array. Image files decide it too for a
    /// model that learnt from patches, if they are wanted `whole` and have one size.
    pub(in crate::run) fn fit(&self, model: &Model, settings: &DataSettings, whole: bool) -> Result<Model> {
        Ok(self.refit(model, settings, whole)?.unwrap_or_else(|| model.clone()))
    }

    /// As [`fit`](Self::fit), but nothing if `model` is right as it is.
    pub(in crate::run) fn refit(&self, model: &Model, settings: &DataSettings, whole: bool) -> Result<Option<Model>> {
        let (layers, stored, source) = (model.architecture(), model.preprocessing(), self.source().settings(settings));
        let channels = layers.input.channels();
        let size = match layers.takes_any_size().then(|| source.kind()) {
            Some(Ok(DataKind::Images)) if whole && stored.input.patches => {
                let headers = source.images(stored, channels)?.headers();
                let size = headers.first().map(|first| first.0).filter(|&size| headers.iter().all(|it| it.0 == size));
                let [height, width] = layers.input.size().unwrap_or_default();
                if size.is_none() && headers.iter().any(|header| header.0[0] < height || header.0[1] < width) {
                    return Err(Error::Data(format!(
                        "{}: the images differ in size, and some are smaller than the model's {width}x{height}; give \
                         those of one size together",
                        self.inputs.display()
                    )));
                }
                size
            }
            Some(Ok(DataKind::Array)) => source.array_size(channels, stored.input.layout)?,
            _ => None,
        };
        let Some(size) = size else { return Ok(None) };
        let fitted = model.fitted_to(layers.input.with_size(size))?;
        if !whole {
            return Ok(Some(fitted));
        }
        let [input, target] = [Some(&fitted.preprocessing().input), fitted.preprocessing().target.as_ref()]
            .map(|side| side.map(|side| Transform { patches: false, ..side.clone() }));
        let preprocessing = Preprocessing { input: input.unwrap_or_default(), target, classes: stored.classes.clone() };
        fitted.with_preprocessing(preprocessing).map(Some)
    }

    /// Opens them as `model`'s training data was.
    pub(super) fn open_for(&self, model: &Model, settings: &DataSettings, monitor: &dyn Monitor) -> Result<Data> {
        let layers = model.architecture();
        self.open(settings, monitor, |source| source.open_as(model.preprocessing(), layers.input, layers.output()))
    }

    /// As [`open_for`](Self::open_for), but with one example for each image, even if the model learnt from patches.
    pub(super) fn open_whole(&self, model: &Model, settings: &DataSettings, monitor: &dyn Monitor) -> Result<Data> {
        let (layers, stored) = (model.architecture(), model.preprocessing());
        let whole = Preprocessing { input: whole_images(&stored.input, settings), ..stored.clone() };
        self.open(settings, monitor, |source| source.open_as(&whole, layers.input, layers.output()))
    }
}

/// A class or a hit is a whole image, so those that a model cut up are fitted instead.
pub(super) fn whole_images(stored: &Transform, settings: &DataSettings) -> Transform {
    let fit = if stored.patches { settings.fit.unwrap_or_default() } else { stored.fit };
    Transform { patches: false, fit, ..stored.clone() }
}

/// The `[data]` keys that describe a file and not the model's view of it, so that they may change after training.
pub(super) const FORM_KEYS: [&str; 15] = [
    "white",
    "layout",
    "array",
    "sheet",
    "encoding",
    "header",
    "skip_lines",
    "delimiter",
    "decimal",
    "id",
    "label",
    "time",
    "text",
    "documents",
    "skip_unreadable",
];

/// The differences between two recipes that are in none of the [`FORM_KEYS`].
pub(super) fn settled_differences(trained: &Recipe, asked: &Recipe) -> impl Iterator<Item = Difference> + use<> {
    let is_form = |key: &str| key.strip_prefix("data.").is_some_and(|key| FORM_KEYS.contains(&key));
    trained.changes_to(asked).into_iter().filter(move |difference| !is_form(&difference.key))
}

pub(super) const NO_LABELS: &str = "a classifier needs labels, and this data has none; give `--labels`, put images in a \
                                    sub-folder for each class, or name a table's column with `--set data.label=NAME`";

/// How `recipe`'s training data is read. A class belongs to a whole image, so a classifier's are fitted, never cut up.
pub(super) fn reading(recipe: &Recipe) -> DataSettings {
    let fit = recipe.data.fit.or(recipe.classifier.as_ref().map(|_| Default::default()));
    DataSettings { fit, ..recipe.data.clone() }
}

/// The names, snippets and labels of the data's rows.
pub(super) fn entries_of(data: &Data) -> Entries {
    Entries {
        names: data.names.clone(),
        snippets: data.snippets.clone(),
        labels: data.labels.clone(),
        hidden: data.blank_rows().collect(),
        ..Entries::default()
    }
}
