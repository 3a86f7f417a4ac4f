//! Steps, optimisers and the loop over a data set.

mod augmentation;
mod classifiers;
mod feeding;
mod half_precision;
mod loop_over_rows;
mod method_effects;
pub mod method_gradients;
mod optimizers;
mod randomness;
mod repeatability;
mod short_of_memory;

use std::ops::ControlFlow;
use std::sync::Arc;

use autoenc::data::{Dataset, Examples};
use autoenc::gpu::Gpu;
use autoenc::graph::Tensor;
use autoenc::model::Model;
use autoenc::network::{Batch, DeviceWeights, Pass};
use autoenc::nn::TensorSpec;
use autoenc::recipe::Recipe;
use autoenc::train::{Cost, Objective, StepReport, Trainer};
use autoenc::{Array, Random, Result, Shape};

/// Sharing one small model, on batches of [`BATCH`] rows, lets tests share its pipelines.
const SMALL: &str = "model.input = [8]\nmodel.encoder = [{ type = 'dense', units = 4 }]\ntrain.batch_size = 16\n";
const BATCH: usize = 16;

/// An untrained model from a recipe that states its input. It holds no rows out, unless the recipe says so.
pub fn model(text: &str) -> Model {
    let mut recipe = Recipe::from_toml(text).unwrap();
    if !text.contains("validation_split") {
        recipe.train.validation_split = 0.0;
    }
    let input = recipe.model.input.unwrap();
    Model::new(recipe, input).unwrap()
}

fn small_model(settings: &str) -> Model {
    model(&format!("{SMALL}{settings}"))
}

fn dataset(shape: Shape, values: Vec<f32>) -> Arc<dyn Dataset> {
    Arc::new(Examples::from_floats(shape, values).unwrap())
}

fn uniform_values(count: usize) -> Vec<f32> {
    let mut random = Random::new(7, 0);
    (0..count).map(|_| random.uniform()).collect()
}

fn trainer_on_noise(gpu: &Gpu, model: &Model, rows: usize) -> Trainer {
    let shape = model.architecture().input;
    Trainer::new(gpu, model, dataset(shape, uniform_values(rows * shape.values())), None).unwrap()
}

/// Trains until `until` steps have been taken in all.
pub fn steps(trainer: &mut Trainer, until: u64) -> Vec<StepReport> {
    let mut reports = Vec::new();
    let note = |report| {
        reports.push(report);
        ControlFlow::Continue(())
    };
    trainer.advance(until, note).unwrap();
    reports
}

/// `tolerance` is absolute for values under 1, and relative for the rest.
#[track_caller]
pub fn assert_close<T: Copy + Into<f64>>(what: &str, found: &[f32], wanted: &[T], tolerance: f64) {
    assert_eq!(found.len(), wanted.len(), "{what}");
    for (at, (&found, &wanted)) in found.iter().zip(wanted).enumerate() {
        let wanted: f64 = wanted.into();
        let error = (f64::from(found) - wanted).abs() / wanted.abs().max(1.0);
        assert!(error <= tolerance, "{what}: value {at} is {found}, not {wanted}");
    }
}

/// A cost written straight in graph operations, from one batch.
struct Formula(for<'g> fn(&mut Pass<'g>, Batch<'g>) -> Result<Tensor<'g>>);

impl Objective for Formula {
    fn cost<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<Cost<'g>> {
        self.0(pass, batches[0]).map(Cost::from)
    }
}

/// Trainable vectors, by name.
fn vectors(gpu: &Gpu, vectors: &[(&str, &[f32])]) -> DeviceWeights {
    let (mut tensors, mut weights) = (Vec::new(), autoenc::Weights::new());
    for &(name, values) in vectors {
        let (name, dims) = (name.to_owned(), vec![values.len()]);
        weights.insert(name.clone(), Array::new(dims.clone(), values.to_vec()).unwrap());
        tensors.push(TensorSpec::zeros(name, dims));
    }
    DeviceWeights::new(gpu, &tensors, &weights).unwrap()
}
