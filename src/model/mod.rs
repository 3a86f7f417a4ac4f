//! A trained model and its file.

pub(crate) mod checkpoint;
mod checksum;
pub(crate) mod container;
mod file;
#[cfg(feature = "files")]
pub(crate) mod onnx;
pub(crate) mod sparsify;
mod start;
mod usual_errors;
mod usual_sensors;
mod wgsl;

pub use file::weights_from_bytes;
pub use usual_errors::UsualErrors;
#[cfg(feature = "report")]
pub(crate) use usual_sensors::{UsualFlats, UsualSensor};

use std::sync::Arc;

use crate::data::{Preprocessing, Transform};
use crate::nn::{Architecture, Entry, TensorSpec, limits};
use crate::recipe::{Activation, ClassifierSettings, Loss, PREDICTOR, Recipe};
use crate::{Error, Random, Result, Shape, Weights, memory};

/// Sets the initial weights' random numbers apart from every other use of the seed.
const INITIAL_WEIGHTS: u64 = u64::from_be_bytes(*b"weights\0");

/// A graph with its weights, and the recipe that trains it. It lives on the host, and needs no device.
#[derive(Clone, Debug)]
pub struct Model {
    recipe: Recipe,
    architecture: Architecture,
    weights: Arc<Weights>,
    preprocessing: Preprocessing,
    /// For a series, what its usual errors are measured by. It counts only beside those.
    usual_sensors: Vec<usual_sensors::UsualSensor>,
    usual_errors: Option<UsualErrors>,
}

/// Models are equal if their files are, whichever defaults their recipes leave out.
impl PartialEq for Model {
    fn eq(&self, other: &Self) -> bool {
        self.weights == other.weights && self.metadata() == other.metadata()
    }
}

impl Model {
    /// An untrained model for examples of shape `input`. The recipe's seed decides its weights.
    pub fn new(recipe: Recipe, input: Shape) -> Result<Self> {
        let model = Self::without_weights(recipe.architecture(input)?, recipe)?;
        let (parameters, bytes) = (model.architecture.parameter_count(), model.architecture.weight_bytes());
        memory::check(&format!("a model of {parameters} parameters"), bytes)?;
        let mut random = Random::new(model.recipe.train.seed, INITIAL_WEIGHTS);
        let tensors = model.recipe.starting_tensors(&model.architecture)?;
        let mut weights = tensors.iter().map(|tensor| (tensor.name.clone(), tensor.draw(&mut random))).collect();
        model.architecture.dictionary().inspect(|dictionary| dictionary.start(&mut weights));
        Ok(Self { weights: Arc::new(weights), ..model })
    }

    pub(crate) fn without_weights(architecture: Architecture, mut recipe: Recipe) -> Result<Self> {
        if recipe.classifier.is_some() && architecture.head.is_none() {
            return Err(Error::Recipe(
                "a classifier needs labels to count its classes by, or `classifier.classes`".into(),
            ));
        }
        recipe.model.input = Some(architecture.input);
        recipe.model.output = recipe.model.output.or(recipe.mirrored_output());
        if recipe.to_full_toml().len() > limits::RECIPE_BYTES {
            return Err(Error::Limit(format!("the recipe is over the limit of {} bytes", limits::RECIPE_BYTES)));
        }
        Ok(Self {
            recipe,
            architecture,
            weights: Arc::default(),
            preprocessing: Preprocessing::default(),
            usual_sensors: Vec::new(),
            usual_errors: None,
        })
    }

    /// The same model with other weights, whose names, shapes and finiteness are checked.
    ///
    /// The tensors of a layer with a `name` may go by that: `NAME.weight`, as in a PyTorch `state_dict`.
    pub fn with_weights(&self, mut weights: Weights) -> Result<Self> {
        // A recipe may take over a table's model and leave its predictor behind.
        let is_left =
            |name: &str| name.starts_with(PREDICTOR) && self.architecture.tensors.iter().all(|it| it.name != name);
        weights.retain(|name, _| !is_batch_counter(name) && (self.recipe.predictor().is_some() || !is_left(name)));
        let named = self.recipe.names().flat_map(|(name, id)| {
            let parts = self
                .architecture
                .tensors
                .iter()
                .filter_map(move |it| Some((&it.name, it.name.strip_prefix(&format!("{id}."))?)));
            parts.map(move |(own, part)| (own, format!("{name}.{part}")))
        });
        // Weights that have every tensor under its own name are this model's, whatever its layers are called.
        let is_own = self
            .architecture
            .tensors
            .iter()
            .all(|it| weights.get(&it.name).is_some_and(|array| array.dims() == it.dims));
        let renamed = Vec::from_iter(
            named.filter(|_| !is_own).filter_map(|(own, name)| Some((own.clone(), weights.remove(&name)?))),
        );
        weights.extend(renamed);
        check_weights(&self.architecture.tensors, &weights).map_err(Error::Model)?;
        Ok(Self { weights: Arc::new(weights), usual_errors: None, ..self.clone() })
    }

    /// The same model, with those of its tensors that `trained` has taken from there.
    pub fn updated_from(&self, trained: &Weights) -> Result<Self> {
        let latest = self.weights.iter().map(|(name, old)| (name.clone(), trained.get(name).unwrap_or(old).clone()));
        self.with_weights(latest.collect())
    }

    /// The same model, remembering how its training data was prepared.
    pub fn with_preprocessing(mut self, preprocessing: Preprocessing) -> Result<Self> {
        preprocessing.validate(self.architecture.input, self.architecture.output())?;
        self.architecture.columns = self.softmax_columns(preprocessing.output());
        let model = Self { preprocessing, ..self };
        // A model that could be saved but not loaded is refused now, before any training is spent on it.
        let limit = container::HEADER_BYTES / 4 * 3;
        if serde_json::json!(model.metadata()).to_string().len() > limit {
            return Err(Error::Limit(format!(
                "the preprocessing is over the limit of {limit} bytes; use fewer columns or words"
            )));
        }
        Ok(model)
    }

    /// The table's columns, if their categories get a softmax. It takes an output that is trained, flat and unbounded.
    fn softmax_columns(&self, output: &Transform) -> Vec<Option<usize>> {
        let (recipe, layers) = (&self.recipe, &self.architecture);
        let suits = matches!(recipe.train.loss, Loss::Mse | Loss::L1)
            && layers.output_activation() == Some(Activation::Linear)
            && layers.output().dims().len() == 1
            && (recipe.pretrain.is_none() || recipe.train.epochs > 0);
        let columns = output.table.iter().flat_map(|schema| &schema.columns).filter(|_| suits && output.softmax);
        let columns = Vec::from_iter(columns.map(|column| Some(column.categories.len()).filter(|&count| count > 0)));
        if columns.iter().any(Option::is_some) { columns } else { Vec::new() }
    }

    /// The same model after an `edit` of recipe keys that its layers and weights do not depend on.
    #[cfg(feature = "report")]
    pub(crate) fn with_settings(mut self, edit: impl FnOnce(&mut Recipe)) -> Self {
        edit(&mut self.recipe);
        self
    }

    /// The same model, remembering its errors on held-out rows. They are forgotten when its weights change.
    #[must_use]
    pub fn with_usual_errors(self, usual_errors: Option<UsualErrors>) -> Self {
        // A series' scores mean nothing without its sensors' usual sizes, so the two are forgotten together.
        let usual_sensors = if usual_errors.is_some() { self.usual_sensors } else { Default::default() };
        Self { usual_errors, usual_sensors, ..self }
    }

    /// Its errors on held-out rows, by which anomalies and drift are judged.
    pub fn usual_errors(&self) -> Option<&UsualErrors> {
        self.usual_errors.as_ref()
    }

    /// The recipe, with its `input` and a mirrored decoder's `output` filled in.
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// The graph, with its layers and their shapes.
    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    /// The same model for examples of another shape, if it [takes](Architecture::fitted_to) those.
    pub fn fitted_to(&self, input: Shape) -> Result<Self> {
        let mut model = Self { architecture: self.architecture.fitted_to(input)?, ..self.clone() };
        let (input, output) = (model.architecture.input, model.architecture.output());
        if input != self.architecture.input {
            let Preprocessing { input: taken, target, .. } = &mut model.preprocessing;
            for (side, shape) in [(taken, input)].into_iter().chain(target.as_mut().map(|target| (target, output))) {
                side.image = side.image.and(Some(shape));
            }
            model.preprocessing.validate(input, output).map_err(|_| {
                Error::Data(format!(
                    "the model scales each pixel on its own, so it takes {} only, not {input}",
                    self.architecture.input
                ))
            })?;
            // An error is a sum over the image, unless it is the worst patch's.
            model.usual_errors.take_if(|_| self.recipe.train.score_patch.is_none());
            model.recipe.model.input = Some(input);
            model.recipe.remember(&model.architecture);
        }
        Ok(model)
    }

    /// The graph that runs an `entry` on examples of shape `input`.
    ///
    /// An imported encoder gives its maker's codes, so it pads only where it must, unless it was trained with padding.
    pub(crate) fn graph_for(&self, entry: Entry, input: Shape) -> Result<Architecture> {
        let own = &self.architecture;
        let is_plain = entry == Entry::Encode && self.is_imported() && own.padded.is_none();
        let plain = input.size().filter(|_| is_plain && input.channels() == own.input.channels());
        plain.and_then(|size| own.at(size).ok()).map_or_else(|| own.fitted_to(input), Ok)
    }

    /// Whether it was made by another program, and so has no size of its own.
    pub(crate) fn is_imported(&self) -> bool {
        self.recipe.model.graph.as_ref().is_some_and(|source| source != "custom")
    }

    /// The tensors by name, in PyTorch's shapes and order.
    pub fn weights(&self) -> &Weights {
        &self.weights
    }

    /// The recipe's `[classifier]` table, or an error if the model is no classifier.
    pub fn classifier(&self) -> Result<&ClassifierSettings> {
        self.recipe.classifier.as_ref().ok_or_else(|| Error::Recipe("the recipe has no [classifier] table".into()))
    }

    /// The name of each class that it tells apart. One that the preprocessing does not name is called by its number.
    pub fn classes(&self) -> Vec<String> {
        let name = |class: usize| self.preprocessing.classes.get(class).cloned().unwrap_or_else(|| class.to_string());
        (0..self.architecture.head.map_or(0, |head| head.classes)).map(name).collect()
    }

    /// How data is prepared for the model, and how its output is turned back.
    pub fn preprocessing(&self) -> &Preprocessing {
        &self.preprocessing
    }
}

/// PyTorch counts batches for a kind of running average that is not used here.
fn is_batch_counter(name: &str) -> bool {
    name.ends_with(".num_batches_tracked")
}

fn check_weights(tensors: &[TensorSpec], weights: &Weights) -> Result<(), String> {
    let stranger = weights.keys().find(|name| !tensors.iter().any(|tensor| tensor.name == **name));
    for TensorSpec { name, dims, .. } in tensors {
        let Some(array) = weights.get(name) else {
            let instead = stranger.map(|name| format!("; the weights have `{name}`, which the model lacks"));
            return Err(format!("the tensor `{name}` of shape {dims:?} is missing{}", instead.unwrap_or_default()));
        };
        if array.dims() != dims {
            return Err(format!("the tensor `{name}` has shape {:?}, but the model needs {dims:?}", array.dims()));
        }
        let valid = |value: &f32| value.is_finite() && (*value >= 0.0 || !name.ends_with(".running_var"));
        if let Some(index) = array.values().iter().position(|value| !valid(value)) {
            return Err(format!("the tensor `{name}` holds {} at position {index}", array.values()[index]));
        }
    }
    stranger.map_or(Ok(()), |name| Err(format!("the model has no place for the tensor `{name}`")))
}
