//! A trained model and its file.

use crate::recipe::{Architecture, Initial, Recipe, TensorSpec};
use crate::{Array, Error, Pair, Random, Result, Shape, Weights};

/// Sets the initial weights' random numbers apart from every other use of the seed.
const INITIAL_WEIGHTS: u64 = u64::from_be_bytes(*b"weights\0");

/// A recipe with weights that fit it. It lives on the host, and needs no device.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    recipe: Recipe,
    architecture: Architecture,
    weights: Weights,
}

impl Model {
    /// An untrained model for examples of shape `input`. The recipe's seed decides its weights.
    pub fn new(recipe: Recipe, input: Shape) -> Result<Self> {
        let mut model = Self::without_weights(recipe, input)?;
        let mut random = Random::new(model.recipe.train.seed, INITIAL_WEIGHTS);
        for TensorSpec { name, dims, initial, .. } in model.architecture.tensors() {
            let values = Array::from_fn(dims, || match initial {
                Initial::Constant(value) => value,
                Initial::Uniform(bound) => bound * (2.0 * random.uniform() - 1.0),
            });
            model.weights.insert(name, values);
        }
        Ok(model)
    }

    fn without_weights(mut recipe: Recipe, input: Shape) -> Result<Self> {
        let architecture = recipe.architecture(input)?;
        recipe.model.input = Some(architecture.input);
        recipe.model.output = recipe.model.output.or(recipe.mirrored_output());
        Ok(Self { recipe, architecture, weights: Weights::new() })
    }

    /// The same model with other weights, whose names, shapes and finiteness are checked.
    pub fn with_weights(&self, mut weights: Weights) -> Result<Self> {
        // PyTorch counts batches for a kind of running average that is not used here.
        weights.retain(|name, _| !name.ends_with(".num_batches_tracked"));
        check_weights(&self.architecture.tensors(), &weights).map_err(Error::Model)?;
        Ok(Self { recipe: self.recipe.clone(), architecture: self.architecture.clone(), weights })
    }

    /// The recipe, with its `input` and a mirrored decoder's `output` filled in.
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// The layers and their shapes.
    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    /// The layers and their shapes for images of another `[height, width]`, with the same weights.
    ///
    /// The model must be [fully convolutional](Architecture::is_fully_convolutional). A mirrored decoder restores any
    /// size; one that is written out may need a [multiple](Architecture::size_multiple).
    pub fn architecture_at(&self, size: Pair) -> Result<Architecture> {
        let (own, wanted) =
            (self.architecture.input, Shape::image(self.architecture.input.channels(), size[0], size[1]));
        if wanted != own && !self.architecture.is_fully_convolutional() {
            return Err(Error::Model(format!(
                "the model is not fully convolutional, so it takes examples of shape {own} only, not {wanted}"
            )));
        }
        self.recipe.architecture_for(wanted)
    }

    /// The tensors by name, in PyTorch's shapes and order.
    pub fn weights(&self) -> &Weights {
        &self.weights
    }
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
