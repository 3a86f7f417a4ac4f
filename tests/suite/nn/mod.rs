//! Layers, and what follows from a model's graph.

mod custom;
pub mod layers;
mod sizes;

use autoenc::{Array, Autoencoder, Examples, Gpu, Model, Random, Shape};

/// A model with no tensor at its starting value, so that none is idle.
pub fn stirred(model: Model) -> Model {
    let (mut weights, mut random) = (model.weights().clone(), Random::new(0, 0));
    weights.values_mut().flat_map(Array::values_mut).for_each(|value| *value += 0.3 * random.uniform() - 0.15);
    model.with_weights(weights).unwrap()
}

pub fn random_examples(shape: Shape, rows: usize) -> Examples {
    let mut random = Random::new(1, 0);
    Examples::from_floats(shape, (0..rows * shape.values()).map(|_| random.uniform()).collect()).unwrap()
}

pub fn reconstruction(gpu: &Gpu, model: &Model, examples: &Examples) -> Array {
    Autoencoder::new(gpu, model).unwrap().reconstruct(examples).unwrap()
}
