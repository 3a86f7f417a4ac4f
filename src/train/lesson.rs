//! What a model is to learn: an objective with its data, before any device is involved.

use std::sync::Arc;

use super::{Cost, Objective, Reconstruction, Trainer};
use crate::data::{Cycled, Dataset, check_unit_range};
use crate::gpu::Gpu;
use crate::graph::Tensor;
use crate::model::Model;
use crate::network::{Batch, DeviceWeights, Feed, Pass, check_shape};
use crate::recipe::{Loss, TensorSpec, TrainSettings};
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
        check_reconstruction(model, inputs.as_ref(), targets.as_deref())?;
        let data = Vec::from_iter(std::iter::once(inputs).chain(targets));
        Feed::of_all(&Vec::from_iter(data.iter().map(Arc::as_ref)))?;
        let objective = Arc::new(Reconstruction::new(architecture, &model.recipe().train));
        Ok(Self { objective, data, tensors: architecture.tensors() })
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
