//! A model's layers, shapes and sizes and its data's columns, worked out without a device.

use std::path::Path;

use serde::Serialize;

use super::sources::load_recipe;
use super::training::{Context, plan};
use super::{DataFiles, Monitor, RecipeSource, Training};
use crate::data::{ColumnRole, Data, Schema};
use crate::model::Model;
use crate::nn::TensorSpec;
use crate::recipe::{Activation, Architecture, Optimizer, Recipe};
use crate::{Result, Shape};

/// What a recipe is shown for when nothing gives its input: an image of the built-in sample.
const SAMPLE_SHAPE: Shape = Shape::image(1, 28, 28);

/// The layers, shapes and sizes of a model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The shape of an example.
    pub input: Shape,
    /// The shape of its code.
    pub code: Shape,
    /// The shape of its output.
    pub output: Shape,
    /// The encoder's layers, then the decoder's, then a classifier's head.
    pub layers: Vec<LayerSummary>,
    /// The numbers that training learns.
    pub parameters: usize,
    /// The size of all tensors.
    pub weight_bytes: u64,
    /// The size of the gradients and the optimiser's state.
    pub optimizer_bytes: u64,
    /// The size of all layers' results for one batch. Training needs about twice this.
    pub activation_bytes: u64,
    /// The recipe's batch size.
    pub batch_size: usize,
    /// Whether the model takes images of any size.
    pub fully_convolutional: bool,
    /// Each way by which information passes round the code.
    pub bypasses: Vec<String>,
    /// Whether `input` is the built-in sample's, because neither the recipe nor any data gave one.
    pub input_is_assumed: bool,
    /// The recipe as TOML.
    pub recipe: String,
    /// What each column is for: of the data if that is a table, or else of a model's training table.
    pub columns: Vec<ColumnRole>,
    /// The number of examples in the data.
    pub examples: Option<usize>,
    /// What reading the data did to it.
    pub notes: Vec<String>,
}

/// One layer of an [`Inspection`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LayerSummary {
    /// `encoder.I`, `decoder.I` or `head`.
    pub id: String,
    /// Its `type` in a recipe.
    #[serde(rename = "type")]
    pub kind: String,
    /// Its activation.
    pub activation: Activation,
    /// The shape that it gives.
    pub output: Shape,
    /// The numbers that it learns, shared ones excepted.
    pub parameters: usize,
}

impl Inspection {
    /// Inspects a model file, a `.toml` recipe or a built-in one. `data` is read as the model or the recipe reads it,
    /// and gives a recipe its input shape.
    pub fn open(name: &Path, overrides: &[String], data: Option<&Path>, monitor: &dyn Monitor) -> Result<Self> {
        let is_model = name.is_file() && !name.extension().is_some_and(|found| found.eq_ignore_ascii_case("toml"));
        let model = is_model.then(|| Model::load(name)).transpose()?;
        if let (None, Some(data)) = (&model, data) {
            return Self::of_run(RecipeSource::Named(name.into()), data, overrides, monitor);
        }
        let mut recipe = model.as_ref().map_or_else(|| load_recipe(name), |model| Ok(model.recipe().clone()))?;
        recipe.set_all(overrides)?;
        let layers = recipe.architecture(recipe.model.input.unwrap_or(SAMPLE_SHAPE))?;
        let schema = model.as_ref().and_then(|model| model.preprocessing().input.of_rows().table);
        let columns = schema.as_ref().map_or_else(Vec::new, Schema::roles);
        let found = Self { input_is_assumed: recipe.model.input.is_none(), columns, ..Self::new(&recipe, &layers) };
        let Some((model, data)) = model.zip(data) else { return Ok(found) };
        let files = DataFiles::new(data);
        let Data { examples, columns, notes, .. } =
            files.open_for(&files.fit(&model, &recipe.data, false)?, &recipe.data, monitor)?;
        Ok(Self { examples: Some(examples.len()), columns, notes, ..found })
    }

    /// Inspects `data`, and the model that training without a recipe would choose for it.
    pub fn of_data(data: &Path, overrides: &[String], monitor: &dyn Monitor) -> Result<Self> {
        Self::of_run(RecipeSource::Chosen, data, overrides, monitor)
    }

    fn of_run(recipe: RecipeSource, data: &Path, overrides: &[String], monitor: &dyn Monitor) -> Result<Self> {
        let job =
            Training { recipe, overrides: overrides.into(), data: Some(DataFiles::new(data)), ..Training::default() };
        let (recipe, data) = plan(&job, None, Context::new(monitor))?;
        let found = Self::new(&recipe, &recipe.architecture(data.rows.inputs.shape())?);
        Ok(Self { examples: Some(data.rows.len()), columns: data.columns, notes: data.notes, ..found })
    }

    fn new(recipe: &Recipe, layers: &Architecture) -> Self {
        let (tensors, settings, parameters) = (layers.tensors(), &recipe.train, layers.parameter_count());
        let summaries = layers.stages.iter().map(|stage| {
            let is_own = |tensor: &&TensorSpec| stage.owns(&tensor.name);
            LayerSummary {
                id: stage.id.clone(),
                kind: stage.kind.clone(),
                activation: stage.activation,
                output: stage.output,
                parameters: tensors
                    .iter()
                    .filter(is_own)
                    .filter(|tensor| tensor.trainable)
                    .map(TensorSpec::values)
                    .sum(),
            }
        });
        let head = layers.head.map(|head| LayerSummary {
            id: "head".into(),
            kind: if head.is_rbm { "rbm" } else { "softmax" }.into(),
            activation: Activation::Linear,
            output: Shape::Features(head.classes),
            parameters: tensors.iter().filter(|tensor| tensor.name.starts_with("head.")).map(TensorSpec::values).sum(),
        });
        let moments = if settings.optimizer == Optimizer::Sgd { u64::from(settings.momentum > 0.0) } else { 2 };
        let results: u64 = layers.stages.iter().map(|stage| stage.output.values() as u64).sum();
        Self {
            input: layers.input,
            code: layers.code(),
            output: layers.output(),
            layers: summaries.chain(head).collect(),
            parameters,
            weight_bytes: layers.weight_bytes(),
            optimizer_bytes: 4 * (1 + moments) * parameters as u64,
            activation_bytes: (4 * results).saturating_mul(settings.batch_size as u64),
            batch_size: settings.batch_size,
            fully_convolutional: layers.takes_any_size(),
            bypasses: layers.bypasses(),
            input_is_assumed: false,
            recipe: recipe.to_toml(),
            columns: Vec::new(),
            examples: None,
            notes: Vec::new(),
        }
    }
}
