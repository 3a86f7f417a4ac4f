//! Noise, penalties and Muon against formulas in `f64`.

use std::collections::BTreeMap;
use std::sync::Arc;

use autoenc::data::{Dataset, Examples};
use autoenc::graph::Tensor;
use autoenc::model::Model;
use autoenc::network::{Batch, DeviceWeights, Pass};
use autoenc::nn::Entry;
use autoenc::recipe::{Noise, TrainSettings};
use autoenc::train::{Cost, Objective, Reconstruction, Trainer, corrupt};
use autoenc::{Array, Random, Result, Weights};

use super::{assert_close, model, steps};
use crate::device::gpu;
use crate::reference::{Values, between, slopes};

pub const ROWS: usize = 4;
pub type Tensors = BTreeMap<String, Values>;

/// Reports what the inner objective minimises, penalties included.
struct Whole<O>(O);

impl<O: Objective> Objective for Whole<O> {
    fn cost<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<Cost<'g>> {
        Ok(self.0.cost(pass, batches)?.minimised.into())
    }
}

/// The model with no weight or bias left at zero.
pub fn scrambled(recipe: &str) -> Model {
    let (model, mut random) = (model(recipe), Random::new(3, 0));
    let mut weights = model.weights().clone();
    weights.values_mut().flat_map(Array::values_mut).for_each(|value| *value = 1.6 * random.uniform() - 0.8);
    model.with_weights(weights).unwrap()
}

pub fn batch(model: &Model) -> Array {
    let mut random = Random::new(5, 0);
    Array::from_fn([vec![ROWS], model.architecture().input.dims()].concat(), || random.uniform())
}

pub fn examples(batch: &Array) -> Arc<dyn Dataset> {
    Arc::new(Examples::from_array(batch.clone()).unwrap())
}

/// The whole cost of one batch of all of `data` and its gradient, averaged over `draws` steps that change nothing.
pub fn measure(
    model: &Model,
    objective: impl Objective + 'static,
    data: Vec<Arc<dyn Dataset>>,
    draws: u64,
) -> (f32, Weights) {
    let settings = TrainSettings { learning_rate: 0.0, shuffle: false, ..TrainSettings::default() };
    let weights = DeviceWeights::of(&gpu(), model).unwrap();
    let mut trainer = Trainer::with_objective(&weights, Arc::new(Whole(objective)), data, &settings).unwrap();
    let (mut cost, mut mean) = (0.0, Weights::new());
    for step in 1..=draws {
        cost += steps(&mut trainer, step)[0].loss / draws as f32;
        for (name, gradient) in trainer.stepper().gradients().unwrap() {
            let mean = mean.entry(name).or_insert_with(|| Array::from_fn(gradient.dims(), || 0.0));
            mean.values_mut().iter_mut().zip(gradient.values()).for_each(|(mean, part)| *mean += part / draws as f32);
        }
    }
    (cost, mean)
}

fn measure_on(model: &Model, batch: &Array, draws: u64) -> (f32, Weights) {
    measure(model, Reconstruction::new(model.architecture(), &model.recipe().train), vec![examples(batch)], draws)
}

pub fn tensors(model: &Model) -> Tensors {
    model.weights().iter().map(|(name, array)| (name.clone(), array.into())).collect()
}

/// Compares a measurement with the value and the slopes of `cost`.
#[track_caller]
pub fn assert_follows(model: &Model, found: &(f32, Weights), cost: impl Fn(&Tensors) -> f64, tolerance: f64) {
    let tensors = tensors(model);
    assert_close("the cost", &[found.0], &[cost(&tensors)], tolerance);
    for name in model.architecture().tensors().iter().filter(|tensor| tensor.trainable).map(|tensor| &tensor.name) {
        let wanted = slopes(&tensors[name], |moved| {
            let mut tensors = tensors.clone();
            tensors.insert(name.clone(), moved.clone());
            cost(&tensors)
        });
        assert_close(name, found.1[name].values(), &wanted.data, tolerance);
    }
}

pub fn encode(model: &Model, tensors: &Tensors, x: &Values) -> Values {
    between(model.architecture(), tensors, Entry::Encode.ports(), x)
}

/// The squared error of `code`'s output, summed over the rows.
pub fn error(model: &Model, tensors: &Tensors, code: &Values, target: &Values) -> f64 {
    between(model.architecture(), tensors, Entry::Decode.ports(), code).zip(target, |a, b| (a - b).powi(2)).total()
}

/// The squared Frobenius norms of the rows' Jacobians, summed.
fn jacobian_norm(model: &Model, tensors: &Tensors, x: &Values) -> f64 {
    const STEP: f64 = 1e-4;
    let width = x.data.len() / x.dims[0];
    let column = |column: usize| {
        let moved = |step| Values::from_fn(&x.dims, |at| x.data[at] + if at % width == column { step } else { 0.0 });
        let [above, below] = [STEP, -STEP].map(|step| encode(model, tensors, &moved(step)));
        above.zip(&below, |above, below| ((above - below) / (2.0 * STEP)).powi(2)).total()
    };
    (0..width).map(column).sum()
}

/// What `draw` gives as the first random numbers of a run on `batch`.
pub fn first_draw(
    model: &Model,
    batch: &Array,
    draw: impl for<'g> Fn(&mut Pass<'g>, Tensor<'g>) -> Tensor<'g>,
) -> Values {
    let (data, mut drawn) = (examples(batch), None);
    let keep = |rows: Array| {
        drawn = Some(Values::from(&rows));
        Ok(())
    };
    let (weights, shape) = (DeviceWeights::of(&gpu(), model).unwrap(), data.shape());
    weights.map_rows(&[data.as_ref()], 0, |pass, batches| Ok(draw(pass, batches[0].values(shape))), keep).unwrap();
    drawn.unwrap()
}

const PENALISED: &str = "model = { input = [6], encoder = [{ type = 'dense', units = 4, activation = 'sigmoid' }] }
    [train]
    l1 = 0.3
    sparsity = { target = 0.1, weight = 0.7 }
    contractive = 2.0
    decorrelation = 0.4\n";

const DEEP: &str = "train.contractive = 3.0
    [model]
    input = [1, 3, 3]
    encoder = [{ type = 'conv', channels = 2, kernel = 2, activation = 'tanh' }, { type = 'dense', units = 2 }]\n";

/// The penalties of [`PENALISED`] that are statistics of the batch, for one row.
fn batch_penalties(code: &Values) -> f64 {
    let means = code.sum_over_rows().map(|sum| sum / ROWS as f64);
    let divergence = means.map(|rate| 0.1 * (0.1 / rate).ln() + 0.9 * (0.9 / (1.0 - rate)).ln()).total();
    let centred = code.zip(&means, |value, mean| value - mean);
    let covariance = centred.product(&centred, [true, false]).map(|sum| sum / ROWS as f64).data;
    let variance = |unit: usize| covariance[unit * 5] + 1e-5;
    let pairs = (0..16).filter(|at| at / 4 != at % 4);
    0.7 * divergence + 0.4 * pairs.map(|at| covariance[at].powi(2) / variance(at / 4) / variance(at % 4)).sum::<f64>()
}

#[test]
fn noise_and_every_penalty_on_one_layer_follow_their_formulas() {
    let model = scrambled(&format!("{PENALISED}noise = {{ type = 'mask', rate = 0.3 }}"));
    let batch = batch(&model);
    let (clean, noisy) =
        (Values::from(&batch), first_draw(&model, &batch, |pass, x| corrupt(Noise::Mask { rate: 0.3 }, pass, x)));
    assert!(noisy.data.contains(&0.0));
    let cost = |tensors: &Tensors| {
        let code = encode(&model, tensors, &noisy);
        let penalties = 0.3 * code.map(f64::abs).total() + 2.0 * jacobian_norm(&model, tensors, &noisy);
        (error(&model, tensors, &code, &clean) + penalties) / ROWS as f64 + batch_penalties(&code)
    };
    assert_follows(&model, &measure_on(&model, &batch, 1), cost, 2e-4);
}

#[test]
fn the_contractive_penalty_of_the_weights_1_and_2_is_known() {
    let model = model(
        "model = { input = [2], encoder = [{ type = 'dense', units = 1, activation = 'sigmoid' }] }\ntrain.contractive = 1",
    );
    let mut weights = model.weights().clone();
    weights.insert("encoder.0.weight".into(), Array::new([1, 2], vec![1.0, 2.0]).unwrap());
    weights.insert("decoder.0.weight".into(), Array::new([2, 1], vec![0.0; 2]).unwrap());
    let (cost, gradients) = measure_on(&model.with_weights(weights).unwrap(), &Array::from_fn([1, 2], || 0.0), 1);
    assert_eq!(cost, 0.3125);
    assert_eq!(gradients["encoder.0.weight"].values(), [0.125, 0.25]);
}

#[test]
fn the_stochastic_contractive_penalty_averages_to_the_exact_one() {
    let model = scrambled(DEEP);
    let (batch, clean) = (batch(&model), Values::from(&batch(&model)));
    let penalty = |tensors: &Tensors| 3.0 * jacobian_norm(&model, tensors, &clean) / ROWS as f64;
    let cost = |tensors: &Tensors| {
        error(&model, tensors, &encode(&model, tensors, &clean), &clean) / ROWS as f64 + penalty(tensors)
    };
    let (one, many, exact) = (measure_on(&model, &batch, 1), measure_on(&model, &batch, 1000), cost(&tensors(&model)));
    assert_follows(&model, &many, cost, 0.06);
    let miss = |found: f32| (f64::from(found) - exact).abs() / penalty(&tensors(&model));
    assert!(miss(many.0) < 0.01 && one.0 != many.0, "{} after many draws, {} after one", miss(many.0), miss(one.0));
}

#[test]
fn the_same_batch_twice_over_has_the_same_cost_and_gradient() {
    for model in [PENALISED, DEEP].map(scrambled) {
        let once = batch(&model);
        let twice = Array::new([&[2 * ROWS], &once.dims()[1..]].concat(), once.values().repeat(2)).unwrap();
        let [once, twice] = [once, twice].map(|batch| measure_on(&model, &batch, 1));
        assert_close("the cost", &[twice.0], &[once.0], 1e-5);
        once.1.iter().for_each(|(name, gradient)| assert_close(name, twice.1[name].values(), gradient.values(), 1e-4));
    }
}

#[test]
fn the_variational_cost_is_the_error_of_a_draw_plus_beta_times_the_divergence() {
    let model = scrambled(
        "model = { input = [6], encoder = [{ type = 'dense', units = 4 }] }\ntrain = { variational = true, beta = 2.5 }",
    );
    let batch = batch(&model);
    let (clean, normal) = (Values::from(&batch), first_draw(&model, &batch, |pass, x| pass.normal([x.rows(), 4])));
    let cost = |tensors: &Tensors| {
        let mean = encode(&model, tensors, &clean);
        let [weight, bias] = ["weight", "bias"].map(|part| &tensors[&format!("encoder.0.log_variance_{part}")]);
        let variance = clean.product(weight, [false, true]).plus(bias).map(f64::exp);
        let divergence = mean.zip(&variance, |mean, variance| (mean * mean + variance - variance.ln() - 1.0) / 2.0);
        let code = mean.plus(&variance.map(f64::sqrt).times(&normal));
        (error(&model, tensors, &code, &clean) + 2.5 * divergence.total()) / ROWS as f64
    };
    assert_follows(&model, &measure_on(&model, &batch, 1), cost, 1e-4);
}

#[test]
fn each_noise_has_its_distribution() {
    let (model, halves) = (scrambled(PENALISED), Array::from_fn([1000, 40], || 0.5));
    let drawn = |noise| first_draw(&model, &halves, |pass, x| corrupt(noise, pass, x));
    let shares =
        |values: Values| [0.0, 0.5, 1.0].map(|level| values.map(|x| f64::from(x == level)).total() as f32 / 4e4);
    let unscaled = drawn(Noise::Mask { rate: 0.3 }).map(|x| (x * 0.7e5).round() / 1e5);
    assert_close("mask", &shares(unscaled), &[0.3, 0.7, 0.0], 0.01);
    assert_close("salt and pepper", &shares(drawn(Noise::SaltPepper { rate: 0.4 })), &[0.2, 0.6, 0.2], 0.01);
    let normal = drawn(Noise::Gaussian { std: 2.0 }).map(|x| (x - 0.5) / 2.0);
    let moments = [1, 2, 4].map(|power| normal.map(|x| x.powi(power)).total() as f32 / 4e4);
    assert_close("gaussian", &moments, &[0.0, 1.0, 3.0], 0.04);
}

#[test]
fn noise_is_fresh_at_every_step() {
    let model = scrambled(&format!("{PENALISED}noise = {{ type = 'mask', rate = 0.3 }}"));
    let [first, mean_of_two] = [1, 2].map(|draws| measure_on(&model, &batch(&model), draws).0);
    assert!((first - mean_of_two).abs() > 1e-3);
}

const LINEAR: &str =
    "model = { input = [6], encoder = [{ type = 'dense', units = 4 }] }\n[train]\nlearning_rate = 0.05\n";

/// For each of two steps, the weights before it, its gradients and the weights after it.
fn two_steps(model: &Model) -> [[Weights; 3]; 2] {
    let mut trainer = Trainer::new(&gpu(), model, examples(&batch(model)), None).unwrap();
    [1, 2].map(|step| {
        let before = trainer.state().unwrap().weights;
        steps(&mut trainer, step);
        [before, trainer.stepper().gradients().unwrap(), trainer.state().unwrap().weights]
    })
}

#[test]
fn l1_on_the_weights_is_a_soft_threshold_that_spares_biases() {
    let [[before, gradients, after], _] = two_steps(&scrambled(&format!("{LINEAR}optimizer = 'sgd'\nweight_l1 = 4")));
    for (name, after) in &after {
        let threshold = if name.ends_with("weight") { 0.2 } else { 0.0 };
        let moved = Values::from(&before[name]).zip(&(&gradients[name]).into(), |weight, slope| weight - 0.05 * slope);
        assert_close(name, after.values(), &moved.map(|x| x.signum() * (x.abs() - threshold).max(0.0)).data, 1e-6);
        assert_eq!(after.values().contains(&0.0), threshold > 0.0);
    }
}

fn newton_schulz(matrix: &Values) -> Values {
    if matrix.dims[0] > matrix.dims[1] {
        return newton_schulz(&matrix.transpose()).transpose();
    }
    let norm = matrix.times(matrix).total().sqrt();
    (0..5).fold(matrix.map(|x| x / norm), |x, _| {
        let gram = x.product(&x, [false, true]);
        let polynomial = gram.zip(&gram.product(&gram, [false; 2]), |once, twice| -4.775 * once + 2.0315 * twice);
        x.zip(&polynomial.product(&x, [false; 2]), |x, rest| 3.4445 * x + rest)
    })
}

#[test]
fn muon_orthogonalises_wide_and_tall_matrices_and_gives_biases_to_adam() {
    let steps = two_steps(&scrambled(&format!("{LINEAR}optimizer = 'muon'\nweight_decay = 0.1")));
    for (name, scale) in [("encoder.0.weight", 1.0), ("decoder.0.weight", 1.5f64.sqrt())] {
        let mut mean = Values::zeros(steps[0][0][name].dims());
        for [before, gradient, after] in steps.each_ref().map(|step| step.each_ref().map(|weights| &weights[name])) {
            mean = mean.zip(&gradient.into(), |mean, slope| 0.95 * mean + 0.05 * slope);
            let direction = newton_schulz(&mean.zip(&gradient.into(), |mean, slope| 0.95 * mean + 0.05 * slope));
            let wanted = Values::from(before).zip(&direction, |weight, step| weight * 0.995 - 0.05 * scale * step);
            assert_close(name, after.values(), &wanted.data, 2e-5);
        }
    }
    let [before, gradient, after] = steps[0].each_ref().map(|weights| &weights["decoder.0.bias"]);
    let wanted = Values::from(before).zip(&gradient.into(), |bias, slope| bias - 0.05 * slope.signum());
    assert_close("the bias", after.values(), &wanted.data, 1e-5);
}

#[test]
fn a_batch_of_one_row_has_finite_statistics() {
    let one = Array::new([1, 6], vec![1e3; 6]).unwrap();
    let (cost, gradients) = measure_on(&scrambled(PENALISED), &one, 1);
    assert!(cost.is_finite() && gradients.values().flat_map(Array::values).all(|value| value.is_finite()));
}
