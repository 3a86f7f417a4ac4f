//! RBMs and deep belief networks that are small enough to enumerate, against sums over all their states.

use std::collections::BTreeMap;
use std::sync::Arc;

use autoenc::data::{Dataset, Examples};
use autoenc::model::Model;
use autoenc::recipe::Activation;
use autoenc::stack::{Annealing, BeliefNetwork, Gibbs, LayerTraining, Likelihood, pretrain};
use autoenc::{Array, Random, Shape};

use crate::device::gpu;
use crate::reference::{Values, slopes};
use crate::train::{assert_close, model, steps};

const VISIBLE: usize = 8;
const BINARY: &str = "{ type = 'dense', units = 4, activation = 'sigmoid' }";
const CONVOLUTIONAL: &str = "{ type = 'conv', channels = 2, kernel = [1, 2], activation = 'sigmoid' }";

pub type Tensors = BTreeMap<String, Values>;

pub fn tensors(model: &Model) -> Tensors {
    model.weights().iter().map(|(name, array)| (name.clone(), array.into())).collect()
}

/// The model with every weight and bias drawn anew.
pub fn scrambled(model: &Model, spread: f32) -> Model {
    let (mut weights, mut random) = (model.weights().clone(), Random::new(3, 0));
    weights.values_mut().flat_map(Array::values_mut).for_each(|value| *value = spread * random.normal());
    model.with_weights(weights).unwrap()
}

/// The slopes of `function` along the tensor `name`.
pub fn slopes_along(name: &str, at: &Tensors, function: impl Fn(&Tensors) -> f64) -> Values {
    slopes(&at[name], |moved| {
        let mut at = at.clone();
        at.insert(name.into(), moved.clone());
        function(&at)
    })
}

/// Every state of `count` binary units, one a row.
pub fn all_states(count: usize) -> Values {
    Values::from_fn(&[1 << count, count], |at| ((at / count) >> (at % count) & 1) as f64)
}

pub fn log_sum_exp(values: &Values) -> f64 {
    values.map(f64::exp).total().ln()
}

pub fn row_sums(values: &Values) -> Values {
    values.fold_each_row(|a, b| a + b)
}

fn untrained(layers: &str, pretrain: &str) -> Model {
    let input = if layers == CONVOLUTIONAL { "[2, 1, 4]" } else { "[8]" };
    model(&format!(
        "[model]\ninput = {input}\nencoder = [{layers}]\ndecoder = 'tied'\n\
         [train]\nepochs = 0\n[pretrain]\nmethod = 'rbm'\n{pretrain}"
    ))
}

/// Two patterns with a twentieth of their bits flipped.
fn patterns(rows: usize) -> Values {
    let mut random = Random::new(1, 0);
    Values::from_fn(&[rows, VISIBLE], |at| {
        f64::from(((at / VISIBLE).is_multiple_of(2) == (at % VISIBLE < 3)) != (random.uniform() < 0.05))
    })
}

pub fn examples(values: &Values) -> Arc<dyn Dataset> {
    let floats = values.data.iter().map(|&value| value as f32).collect();
    Arc::new(Examples::from_floats(Shape::Features(values.columns()), floats).unwrap())
}

/// One RBM as a matrix and two biases.
struct Exact {
    weight: Values,
    hidden_bias: Values,
    visible_bias: Values,
    hidden: Activation,
}

impl Exact {
    fn new(model: &Model, tensors: &Tensors, layer: usize) -> Self {
        let (layers, get) = (model.architecture(), |name: String| tensors[&name].clone());
        let (weight, hidden_bias) = (get(format!("encoder.{layer}.weight")), get(format!("encoder.{layer}.bias")));
        let visible_bias = get(format!("decoder.{}.bias", layers.encoder().len() - 1 - layer));
        let hidden = layers.stages[layer].activation;
        if layers.stages[layer].kind == "dense" {
            return Self { weight, hidden_bias, visible_bias, hidden };
        }
        // Two channels of three places see two channels of four, through two taps.
        let weight = Values::from_fn(&[6, VISIBLE], |at| {
            let (unit, value) = (at / VISIBLE, at % VISIBLE);
            let tap = (value % 4).checked_sub(unit % 3).filter(|&tap| tap < 2);
            tap.map_or(0.0, |tap| weight.data[unit / 3 * 4 + value / 4 * 2 + tap])
        });
        Self { weight, hidden_bias: hidden_bias.stretch(3), visible_bias: visible_bias.stretch(4), hidden }
    }

    fn up(&self, visible: &Values) -> Values {
        visible.product(&self.weight, [false, true]).plus(&self.hidden_bias)
    }

    fn down(&self, hidden: &Values) -> Values {
        hidden.product(&self.weight, [false, false]).plus(&self.visible_bias)
    }

    /// Minus the free energy of binary visible states.
    fn harmony(&self, visible: &Values) -> Values {
        let summed_out = self.up(visible).map(|input| match self.hidden {
            Activation::Sigmoid => input.exp().ln_1p(),
            Activation::Tanh => (2.0 * input.cosh()).ln(),
            _ => input * input / 2.0,
        });
        row_sums(&summed_out).plus(&row_sums(&visible.times(&self.visible_bias)))
    }

    fn log_partition(&self) -> f64 {
        log_sum_exp(&self.harmony(&all_states(self.weight.columns())))
    }

    fn log_likelihood(&self, data: &Values) -> f64 {
        self.harmony(data).total() / data.dims[0] as f64 - self.log_partition()
    }

    /// The chance of each of [`all_states`] of the visible units.
    fn chances(&self) -> Values {
        let log_partition = self.log_partition();
        self.harmony(&all_states(self.weight.columns())).map(|harmony| (harmony - log_partition).exp())
    }
}

fn annealed(model: &Model, data: &Values) -> Likelihood {
    let annealing = Annealing { chains: 128, steps: 300, seed: 0 };
    let network = BeliefNetwork::new(&gpu(), model).unwrap();
    network.log_likelihood(examples(data).as_ref(), annealing, &mut |_, _| Ok(())).unwrap()
}

#[test]
fn annealing_is_within_a_tenth_of_a_nat() {
    let data = patterns(128);
    let layers = [(BINARY.into(), 1.5), (CONVOLUTIONAL.into(), 1.0)];
    let others = [(BINARY.replace("sigmoid", "linear"), 0.5), (BINARY.replace("sigmoid", "tanh"), 0.8)];
    for (layer, spread) in layers.into_iter().chain(others) {
        let model = scrambled(&untrained(&layer, ""), spread);
        let (found, exact) = (annealed(&model, &data), Exact::new(&model, &tensors(&model), 0));
        let error = found.partition.log_partition - exact.log_partition();
        println!("{layer}: {found:?}, off by {error:.4}");
        assert!(error.abs() < 0.1 && found.partition.standard_error < 0.1 && !found.is_lower_bound);
        assert!((found.log_likelihood + error - exact.log_likelihood(&data)).abs() < 1e-4);
    }
}

#[test]
fn annealing_with_gaussian_visible_units_is_too() {
    let (model, data) =
        (scrambled(&untrained(BINARY, "visible = 'gaussian'"), 0.5), patterns(128).map(|x| 3.0 * x - 1.0));
    let (found, exact, hidden) = (annealed(&model, &data), Exact::new(&model, &tensors(&model), 0), all_states(4));
    let summed_out = row_sums(&exact.down(&hidden).map(|mean| mean * mean / 2.0));
    let log_partition = log_sum_exp(&summed_out.plus(&row_sums(&hidden.times(&exact.hidden_bias))));
    let measure = data.map(|x| -(x * x + std::f64::consts::TAU.ln()) / 2.0).total();
    println!("{found:?} against {log_partition}");
    assert!((found.partition.log_partition - log_partition).abs() < 0.1);
    assert!((found.log_likelihood - (exact.harmony(&data).total() + measure) / 128.0 + log_partition).abs() < 0.1);
}

#[test]
fn free_energies_are_the_sums_over_hidden_states() {
    let (model, data) = (scrambled(&untrained(BINARY, ""), 1.5), patterns(128));
    let (exact, hidden) = (Exact::new(&model, &tensors(&model), 0), all_states(4));
    let joint = exact.up(&data).product(&hidden, [false, true]).map(f64::exp);
    let wanted = row_sums(&joint).zip(&row_sums(&data.times(&exact.visible_bias)), |sum, own| -sum.ln() - own);
    let found = BeliefNetwork::new(&gpu(), &model).unwrap().free_energy(examples(&data).as_ref()).unwrap();
    assert_close("the free energy", &found, &wanted.data, 1e-5);
}

/// Training moves the biases of centred units.
fn uncentred(at: &Tensors) -> Tensors {
    let (weight, means) = (&at["encoder.0.weight"], &at["pretrain.input_means"]);
    let (units, channels) = (weight.dims[0], weight.dims[1]);
    let sums = row_sums(&weight.reshape(&[units * channels, weight.data.len() / (units * channels)]));
    let sums = sums.reshape(&[units, channels]);
    let centre = if weight.dims.len() == 2 { 0.5 } else { 0.5 * 3.0 / 4.0 };
    let hidden = at["pretrain.centred_hidden_bias"].zip(&row_sums(&sums.times(means)), |bias, shift| bias - shift);
    let visible = at["pretrain.centred_visible_bias"].zip(&sums.sum_over_rows(), |bias, sum| bias - centre * sum);
    let own = [("encoder.0.weight", weight.clone()), ("encoder.0.bias", hidden), ("decoder.0.bias", visible)];
    own.map(|(name, values)| (name.into(), values)).into()
}

/// The largest distance of a step's gradient from that of the exact negative log-likelihood.
fn gradient_error(layer: &str, settings: &str, step: u64) -> f64 {
    const COPIES: usize = 128;
    let settings = format!("learning_rate = 0\nbatch_size = {}\nepochs = {step}\n{settings}", 128 * COPIES);
    let (model, data) = (scrambled(&untrained(layer, &settings), 1.5), patterns(128));
    let batch = examples(&Values::new(&[128 * COPIES, VISIBLE], &data.data.repeat(COPIES)));
    let mut trainer = LayerTraining::of_recipe(&model).unwrap()[0].trainer(&gpu(), &model, &batch).unwrap();
    steps(&mut trainer, step);
    let start: Tensors =
        trainer.state().unwrap().weights.iter().map(|(name, own)| (name.clone(), own.into())).collect();
    let cost = |at: &Tensors| -Exact::new(&model, &uncentred(at), 0).log_likelihood(&data);
    assert!((cost(&start) + Exact::new(&model, &tensors(&model), 0).log_likelihood(&data)).abs() < 1e-4);
    let settled = LayerTraining::of_recipe(&model).unwrap()[0].unroll(trainer.state().unwrap().weights);
    for (name, own) in model.weights() {
        assert_close(name, settled[name].values(), own.values(), 1e-5);
    }
    let errors = trainer.stepper().gradients().unwrap().into_iter().flat_map(|(name, found)| {
        let wanted = slopes_along(&name, &start, cost);
        Values::from(&found).zip(&wanted, |found, wanted| (found - wanted).abs()).data
    });
    errors.reduce(f64::max).unwrap()
}

#[test]
fn the_gradient_of_longer_chains_approaches_the_exact_one() {
    let [short, long] = [1, 40].map(|k| gradient_error(BINARY, &format!("gibbs_steps = {k}\nmean_field = false"), 1));
    let persistent = gradient_error(BINARY, "persistent = true", 40);
    let convolutional = gradient_error(CONVOLUTIONAL, "gibbs_steps = 40", 1);
    println!("CD-1 {short:.4}, CD-40 {long:.4}, persistent {persistent:.4}, convolutional {convolutional:.4}");
    assert!(short > 0.05 && long < 0.015 && persistent < 0.015 && convolutional < 0.03);
}

#[test]
fn training_raises_the_exact_likelihood() {
    // The last batch is short, and so takes only some of the persistent chains.
    let data = patterns(160);
    for settings in ["", "persistent = true"] {
        let before = untrained(BINARY, &format!("learning_rate = 0.01\nschedule = 'cosine'\nepochs = 150\n{settings}"));
        let after = pretrain(&gpu(), &before, &examples(&data)).unwrap();
        let [before, after] =
            [before, after].map(|model| Exact::new(&model, &tensors(&model), 0).log_likelihood(&data));
        println!("{settings}: from {before:.3} to {after:.3}");
        // Independent units get no further than -5.5, and the source itself has -2.3.
        assert!(before < -5.5 && after > -3.0);
    }
}

fn mean_of_samples(model: &Model) -> Vec<f32> {
    const COUNT: usize = 4001;
    let samples = BeliefNetwork::new(&gpu(), model).unwrap().sample(COUNT, Gibbs { steps: 30, seed: 5 }).unwrap();
    assert_eq!(samples.dims(), [COUNT, VISIBLE]);
    (0..VISIBLE).map(|unit| samples.rows().map(|row| row[unit]).sum::<f32>() / COUNT as f32).collect()
}

#[test]
fn samples_have_the_exact_means() {
    let model = scrambled(&untrained(BINARY, ""), 1.0);
    let chances = Exact::new(&model, &tensors(&model), 0).chances().reshape(&[1, 1 << VISIBLE]);
    let wanted = chances.product(&all_states(VISIBLE), [false; 2]);
    assert_close("the means", &mean_of_samples(&model), &wanted.data, 0.025);
}

#[test]
fn a_deep_belief_network_samples_from_its_top_down_and_bounds_its_likelihood() {
    let (model, data) = (scrambled(&untrained(&format!("{BINARY}, {BINARY}"), ""), 1.0), patterns(1024));
    let [lower, top] = [0, 1].map(|layer| Exact::new(&model, &tensors(&model), layer));
    let (middle, prior) = (all_states(4), top.chances());
    let means = prior.reshape(&[1, 16]).product(&lower.down(&middle).activate(Activation::Sigmoid), [false; 2]);
    assert_close("the means", &mean_of_samples(&model), &means.data, 0.025);

    // Each has a row for each example, and a column for each state of the middle layer.
    let normalisers = |inputs: &Values| row_sums(&inputs.activate(Activation::Softplus)).map(|sum| -sum);
    let (up, down) = (lower.up(&data), lower.down(&middle));
    let joint = data.product(&down, [false, true]).plus(&normalisers(&down)).plus(&prior.map(f64::ln));
    let guess = up.product(&middle, [false, true]).plus(&normalisers(&up).stretch(16));
    let bound = guess.zip(&joint, |guess, joint| guess.exp() * (joint - guess)).total() / 1024.0;
    let truth = row_sums(&joint.map(f64::exp)).map(f64::ln).total() / 1024.0;
    let found = annealed(&model, &data);
    println!("{found:?}: the bound is {bound}, the truth {truth}");
    assert!(found.is_lower_bound && (found.log_likelihood - bound).abs() < 0.15 && bound < truth);
}

#[test]
fn values_outside_the_unit_range_are_refused_with_the_row_and_the_mend() {
    let mut data = patterns(128);
    data.data[5 * VISIBLE + 2] = 255.0;
    let message = pretrain(&gpu(), &untrained(BINARY, ""), &examples(&data)).unwrap_err().to_string();
    for part in ["binary RBM", "row 5 holds 255", "data.scaling", "visible = \"gaussian\""] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_model_that_is_no_belief_network_is_refused_with_the_reason() {
    let plain = untrained(BINARY, "");
    for (change, reason) in [
        ("epochs=1", "fine-tuned"),
        ("pretrain.method=autoencoder", "encoder.0 was not pre-trained"),
        ("pretrain=none", "no `[pretrain]` table"),
    ] {
        let mut recipe = plain.recipe().clone();
        recipe.set(change).unwrap();
        let message = BeliefNetwork::new(&gpu(), &Model::new(recipe, Shape::Features(8)).unwrap()).unwrap_err();
        assert!(message.to_string().contains(reason), "{message}");
    }
    let rectified = BeliefNetwork::new(&gpu(), &untrained(&BINARY.replace("sigmoid", "relu"), "")).unwrap();
    assert!(rectified.free_energy(examples(&patterns(2)).as_ref()).unwrap_err().to_string().contains("rectified"));
}
