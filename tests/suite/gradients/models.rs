//! Whole models, from a recipe to the gradient of a training step.

use std::collections::BTreeMap;
use std::sync::Arc;

use autoenc::data::Examples;
use autoenc::train::Trainer;
use autoenc::{Array, Model, Random};

use crate::device::gpu;
use crate::nn::stirred;
use crate::reference::{Values, batch_loss, slopes};
use crate::train::{assert_close, model, steps};

/// `missing` is the share of the batch's values that are masked.
pub fn check(recipe: &str, missing: f32) {
    check_model(model(recipe), missing);
}

pub fn check_model(model: Model, missing: f32) {
    let (input, model, mut random) = (model.architecture().input, stirred(model), Random::new(0, 1));
    let value = || if random.uniform() < missing { f32::NAN } else { random.uniform() };
    let batch = Array::from_fn([vec![3], input.dims()].concat(), value);

    let data = Arc::new(Examples::with_missing(input, batch.values().to_vec()).unwrap());
    let mut trainer = Trainer::new(&gpu(), &model, data, None).unwrap();
    let loss = steps(&mut trainer, 1)[0].loss;
    let gradients = trainer.stepper().gradients().unwrap();

    let weights: BTreeMap<_, _> = model.weights().iter().map(|(name, array)| (name.clone(), array.into())).collect();
    let batch = Values::from(&batch);
    let loss_at = |weights: &_| batch_loss(model.architecture(), model.recipe().train.loss, weights, &batch);
    assert_close("the loss", &[loss], &[loss_at(&weights)], 1e-5);
    for tensor in model.architecture().tensors().into_iter().filter(|tensor| tensor.trainable) {
        let wanted = slopes(&weights[&tensor.name], |moved| {
            let mut weights = weights.clone();
            weights.insert(tensor.name.clone(), moved.clone());
            loss_at(&weights)
        });
        assert_close(&tensor.name, gradients[&tensor.name].values(), &wanted.data, 1e-4);
    }
}

#[test]
fn a_tied_dense_stack_on_images_under_bce() {
    check(
        r#"model.input = [3, 3, 1]
        model.encoder = [{ type = "dense", units = 5, activation = "silu" }, { type = "dense", units = 3 }]
        model.decoder = "tied"
        train.loss = "bce""#,
        0.0,
    );
}

#[test]
fn tied_convolutions_with_indexed_unpooling_and_missing_values() {
    check(
        r#"model.input = [3, 7, 5]
        model.encoder = [
            { type = "conv", channels = 3, kernel = [3, 2], stride = [1, 2], padding = 1, activation = "relu" },
            { type = "max_pool", size = 2, ceil = true },
        ]
        model.decoder = "tied"
        model.unpooling = "indexed""#,
        0.2,
    );
}

#[test]
fn mirrored_pools_and_a_dense_code_under_l1() {
    check(
        r#"model.input = [3, 7, 9]
        model.encoder = [
            { type = "max_pool", size = 3, stride = 2, padding = 1 },
            { type = "avg_pool", size = 2 },
            { type = "dense", units = 3, activation = "gelu" },
        ]
        train.loss = "l1""#,
        0.0,
    );
}

#[test]
fn skips_and_batch_norm() {
    check(
        r#"model.input = [3, 4, 6]
        model.encoder = [
            { type = "batch_norm", name = "normal", activation = "tanh" },
            { type = "conv", channels = 2, kernel = 3, stride = 2, padding = 1 },
            { type = "batch_norm", activation = "leaky_relu" },
        ]
        model.decoder = [
            { type = "upsample", scale = 2 },
            { type = "concat", from = "normal" },
            { type = "conv", channels = 3, kernel = 2, padding = "same", activation = "softplus" },
            { type = "add", from = "input" },
        ]"#,
        0.0,
    );
}

#[test]
fn word_counts_under_cross_entropy_with_missing_values() {
    check(
        r#"model.input = [7]
        model.encoder = [{ type = "dense", units = 3, bias = false }, { type = "batch_norm", activation = "sigmoid" }]
        model.decoder = [{ type = "dense", units = 7 }]
        train.loss = "cross_entropy""#,
        0.2,
    );
}
