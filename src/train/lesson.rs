//! What a model is to learn: an objective with its data, before any device is involved.

use std::sync::Arc;

use super::augmentation::augmented;
use super::masking::reconstruction_objective;
use super::{Cost, Objective, Trainer};
use crate::data::{Cycled, Dataset, Scaling, Transform, check_unit_range};
use crate::gpu::Gpu;
use crate::graph::Tensor;
use crate::model::Model;
use crate::network::{Batch, DeviceWeights, Feed, Pass, check_shape};
use crate::nn::TensorSpec;
use crate::recipe::{Loss, TrainSettings};
use crate::{Error, Result, Weights};

/// An objective that can also give the code on its way.
pub(crate) trait Encodes: Objective {
    fn cost_and_code<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<(Cost<'g>, Tensor<'g>)>;
}

/// A model's objective, and the data that it is minimised on. [`Trainer::for_tasks`] trains several at once.
#[derive(Clone)]
pub struct Lesson {
    pub(crate) objective: Arc<dyn Encodes>,
    /// The input, any separate target, and a classifier's labels.
    pub(crate) data: Vec<Arc<dyn Dataset>>,
    pub(crate) tensors: Vec<TensorSpec>,
}

impl Lesson {
    /// For `model` to give `targets`, or without those to give its `inputs` back.
    pub fn reconstruction(model: &Model, inputs: Arc<dyn Dataset>, targets: Option<Arc<dyn Dataset>>) -> Result<Self> {
        let architecture = model.architecture();
        if architecture.head.is_some() {
            return Err(Error::Recipe("a classifier needs labels; train it with `Trainer::for_classifier`".into()));
        }
        let (inputs, targets) = in_model_units(model, inputs, targets)?;
        check_reconstruction(model, inputs.as_ref(), targets.as_deref())?;
        let (inputs, targets) = augmented(model, (inputs, targets))?;
        let data = Vec::from_iter(std::iter::once(inputs).chain(targets));
        Feed::of_all(&Vec::from_iter(data.iter().map(Arc::as_ref)))?;
        Ok(Self { objective: reconstruction_objective(model), data, tensors: architecture.tensors() })
    }

    pub(crate) fn rows(&self) -> usize {
        self.data[0].len()
    }

    /// The same with its data over and over, to `len` rows an epoch.
    pub(crate) fn repeated_to(self, len: usize) -> Self {
        Self { data: self.data.into_iter().map(|whole| Arc::new(Cycled { whole, len }) as _).collect(), ..self }
    }

    /// A trainer that starts from `weights`.
    pub fn trainer(self, gpu: &Gpu, weights: &Weights, settings: &TrainSettings) -> Result<Trainer> {
        Trainer::with_objective(&DeviceWeights::new(gpu, &self.tensors, weights)?, self.objective, self.data, settings)
    }
}

/// Inputs, and any targets.
pub(super) type Sides = (Arc<dyn Dataset>, Option<Arc<dyn Dataset>>);

/// Brings data to `model`'s units. Inputs are their own targets, but need a second feed if those are scaled otherwise.
pub(super) fn in_model_units(
    model: &Model,
    inputs: Arc<dyn Dataset>,
    targets: Option<Arc<dyn Dataset>>,
) -> Result<Sides> {
    let (stored, asked) = (model.preprocessing(), model.recipe().data.scaling);
    let is_asked = matches!(asked, Some(Scaling::Auto | Scaling::Standardize | Scaling::MinMax));
    if is_asked && stored.input == Transform::default() && inputs.scales().is_empty() {
        return Err(Error::Recipe(
            "`data.scaling` is set, but the model has no scales; give it those of `DataSource::open` or \
             `Transform::fit` by `Model::with_preprocessing`"
                .into(),
        ));
    }
    let differs = model.recipe().has_decoder() && stored.output().scales != stored.input.scales;
    let targets = targets.or_else(|| differs.then(|| inputs.clone()));
    Ok((stored.input.shared(inputs), targets.map(|targets| stored.output().shared(targets))))
}

/// Refuses data that `model` cannot be trained to reconstruct.
pub(super) fn check_reconstruction(model: &Model, inputs: &dyn Dataset, targets: Option<&dyn Dataset>) -> Result<()> {
    let (architecture, wanted) = (model.architecture(), targets.unwrap_or(inputs));
    check_shape("examples", inputs.shape(), architecture.input)?;
    check_shape("targets", wanted.shape(), architecture.output()).map_err(|error| match targets {
        Some(_) => error,
        None => Error::Recipe(format!(
            "the decoder gives {}, but the input is {}; mend the decoder, or train with separate targets",
            architecture.output(),
            architecture.input
        )),
    })?;
    if model.recipe().train.loss == Loss::Bce {
        check_unit_range(wanted, "the `bce` loss")?;
    }
    Ok(())
}

/// Refuses a model whose recipe asks for pre-training that it has not had.
pub(crate) fn check_pretrained(model: &Model) -> Result<()> {
    let (recipe, layers) = (model.recipe(), model.architecture());
    let is_asked = recipe.pretraining(layers)?.iter().any(|(_, plan)| plan.settings.epochs > 0);
    if is_asked && Model::new(recipe.clone(), layers.input)?.weights() == model.weights() {
        return Err(Error::Recipe(
            "the recipe has a `[pretrain]` table, and the model is not pre-trained yet; call `stack::pretrain` first"
                .into(),
        ));
    }
    Ok(())
}
