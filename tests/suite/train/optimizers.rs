//! Updates against their formulas, and against results known in closed form.

use std::f64::consts::PI;
use std::sync::Arc;

use autoenc::network::Autoencoder;
use autoenc::recipe::{Optimizer, Schedule, TrainSettings};
use autoenc::train::Trainer;
use autoenc::{Array, Shape};

use super::{BATCH, Formula, assert_close, dataset, model, small_model, steps, vectors};
use crate::device::gpu;

const STEPS: usize = 30;
const START: [f32; 8] = [0.5, -1.5, 2.0, 0.25, -0.75, 1.0, 0.0, 3.0];
const GOAL: [f32; 8] = [1.0, 1.0, -2.0, 0.0, 0.5, 4.0, -1.0, 2.5];

/// The weights after minimising their squared distance from [`GOAL`].
fn by_formula(settings: &TrainSettings) -> [f64; 8] {
    let (mut weights, mut first, mut second) = (START.map(f64::from), [0.0; 8], [0.0; 8]);
    let (decay, warmup) = (f64::from(settings.weight_decay), f64::from(settings.warmup_steps));
    for step in 1..=STEPS as i32 {
        let taken = f64::from(step - 1);
        let rate = f64::from(settings.learning_rate)
            * match settings.schedule {
                _ if taken < warmup => (taken + 1.0) / warmup,
                Schedule::Constant => 1.0,
                Schedule::Cosine => 0.5 + 0.5 * (PI * (taken - warmup) / (STEPS as f64 - warmup)).cos(),
            };
        let gradients: [f64; 8] = std::array::from_fn(|i| 2.0 * (weights[i] - f64::from(GOAL[i])));
        let norm = gradients.iter().map(|gradient| gradient * gradient).sum::<f64>().sqrt();
        let clip = settings.clip_norm.map_or(1.0, |limit| (f64::from(limit) / norm).min(1.0));
        for (i, weight) in weights.iter_mut().enumerate() {
            let mut gradient = gradients[i] * clip;
            if settings.optimizer == Optimizer::AdamW {
                *weight *= 1.0 - rate * decay;
            } else {
                gradient += decay * *weight;
            }
            if settings.optimizer == Optimizer::Sgd {
                first[i] = f64::from(settings.momentum) * first[i] + gradient;
                *weight -= rate * first[i];
            } else {
                first[i] = 0.9 * first[i] + 0.1 * gradient;
                second[i] = 0.999 * second[i] + 0.001 * gradient * gradient;
                let (mean, power) = (first[i] / (1.0 - 0.9f64.powi(step)), second[i] / (1.0 - 0.999f64.powi(step)));
                *weight -= rate * mean / (power.sqrt() + 1e-8);
            }
        }
    }
    weights
}

#[test]
fn updates_schedules_and_clipping_follow_their_formulas() {
    let adam = TrainSettings { optimizer: Optimizer::Adam, learning_rate: 0.03, epochs: STEPS, ..Default::default() };
    let sgd = TrainSettings { optimizer: Optimizer::Sgd, ..adam.clone() };
    for settings in [
        TrainSettings { momentum: 0.9, weight_decay: 0.1, ..sgd.clone() },
        TrainSettings { warmup_steps: 7, ..sgd.clone() },
        TrainSettings { warmup_steps: 7, schedule: Schedule::Cosine, ..sgd.clone() },
        // The gradient starts above this limit, and ends below it.
        TrainSettings { clip_norm: Some(6.0), ..sgd.clone() },
        TrainSettings { weight_decay: 0.5, clip_norm: Some(1.0), ..adam.clone() },
        TrainSettings { optimizer: Optimizer::AdamW, weight_decay: 0.5, schedule: Schedule::Cosine, ..adam.clone() },
        sgd,
        adam,
    ] {
        // The limit puts the two tensors in different buffers, and the norm is still that of both.
        let weights = vectors(&gpu().with_buffer_limit(8), &[("a", &START[..5]), ("b", &START[5..])]);
        let distance = Formula(|pass, batch| {
            Ok((batch.values(Shape::Features(8)) - pass.weight("a")?.concat(pass.weight("b")?)).square())
        });
        let data = vec![dataset(Shape::Features(8), GOAL.to_vec())];
        let found = Trainer::with_objective(&weights, Arc::new(distance), data, &settings).unwrap().finish().unwrap();
        let found = [found["a"].values(), found["b"].values()].concat();
        assert_close(&format!("{settings:?}"), &found, &by_formula(&settings), 2e-5);
    }
}

#[test]
fn a_tied_weight_gets_the_gradients_of_both_its_uses() {
    let model = model(
        "model = { input = [1], encoder = [{ type = 'dense', units = 1, bias = false }], decoder = 'tied' }
        train = { optimizer = 'sgd', learning_rate = 0.05, epochs = 1 }",
    );
    let half = [("encoder.0.weight".to_owned(), Array::new([1, 1], vec![0.5]).unwrap())];
    let (model, one) = (model.with_weights(half.into()).unwrap(), dataset(Shape::Features(1), vec![1.0]));
    let trained = Trainer::new(&gpu(), &model, one.clone(), None).unwrap().finish().unwrap();
    assert_close("the weight", trained["encoder.0.weight"].values(), &[0.575], 1e-6);

    let bytes = model.with_weights(trained).unwrap().to_bytes();
    let loaded = autoenc::model::Model::from_bytes(&bytes).unwrap();
    assert_eq!(loaded.weights().len(), 1);
    let output = Autoencoder::new(&gpu(), &loaded).unwrap().reconstruct(one.as_ref()).unwrap();
    assert_close("the output", output.values(), &[0.575 * 0.575], 1e-6);
}

#[test]
fn a_linear_autoencoder_reaches_the_error_of_pca() {
    // Rows and columns of a Hadamard matrix are orthogonal, so the data has exactly these deviations along its axes.
    let deviations = [2.0, 1.6, 1.3, 1.0, 0.4, 0.3, 0.2, 0.1];
    let hadamard = |row: usize, column: usize| if (row & column).count_ones().is_multiple_of(2) { 1.0 } else { -1.0 };
    let value = |at: usize| {
        let along = |axis: usize| hadamard(at / 8, axis + 1) * deviations[axis] * hadamard(axis, at % 8) / 8f32.sqrt();
        0.5 + (0..8).map(along).sum::<f32>()
    };
    let data = dataset(Shape::Features(8), (0..BATCH * 8).map(value).collect());
    let error_of_pca: f32 = deviations[4..].iter().map(|deviation| deviation * deviation).sum();

    let model = small_model("train.learning_rate = 0.03\ntrain.schedule = 'cosine'\ntrain.epochs = 1200");
    let mut trainer = Trainer::new(&gpu(), &model, data.clone(), None).unwrap();
    steps(&mut trainer, 1200);
    let error = Autoencoder::with_weights(&model, trainer.weights()).evaluate(data.as_ref(), None).unwrap();
    assert_close("the error", &[error.squared_error as f32], &[error_of_pca], 1e-3);
}

#[test]
fn batch_norm_keeps_running_statistics_and_uses_them_at_inference() {
    let model = model(
        "model = { input = [1], encoder = [{ type = 'batch_norm' }], decoder = [{ type = 'reshape', shape = [1] }] }
        train = { learning_rate = 0.0, epochs = 2 }",
    );
    // Their mean is 4, and their unbiased variance 13.
    let data = dataset(Shape::Features(1), vec![1.0, 3.0, 8.0]);
    let mut trainer = Trainer::new(&gpu(), &model, data.clone(), None).unwrap();
    let trained = trainer.finish().unwrap();
    let (mean, variance) = (0.19 * 4.0, 0.81 + 0.19 * 13.0);
    assert_close("the mean", trained["encoder.0.running_mean"].values(), &[mean], 1e-6);
    assert_close("the variance", trained["encoder.0.running_var"].values(), &[variance], 1e-6);
    let codes = Autoencoder::with_weights(&model, trainer.weights()).encode(data.as_ref()).unwrap();
    assert_close("codes", codes.values(), &[1.0, 3.0, 8.0].map(|x| (x - mean) / f64::sqrt(variance + 1e-5)), 1e-6);
}
