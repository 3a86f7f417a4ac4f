//! Top-k sparse autoencoders.

use std::sync::Arc;

use autoenc::gpu::Gpu;
use autoenc::train::{Reconstruction, Slice, Trainer};
use autoenc::{Array, Autoencoder, Examples, Model, Random, Shape};

use crate::device::gpu;
use crate::gradients::models::check;
use crate::nn::random_examples;
use crate::reference::Values;
use crate::run::folder::{Folder, assert_close, assert_has};
use crate::train::method_gradients::{
    ROWS, Tensors, assert_follows, batch, encode, error, examples, measure, scrambled,
};
use crate::train::{model, steps};

const ENCODER: &str = "model.encoder = [{ type = 'dense', units = 24 }, { type = 'top_k', k = 3 }]\n";
const FEATURES: usize = 16;
const DIRECTIONS: usize = 32;

fn changed(model: &Model, name: &str, change: impl Fn(usize, f32) -> f32) -> Model {
    let mut weights = model.weights().clone();
    weights.get_mut(name).unwrap().values_mut().iter_mut().enumerate().for_each(|(at, it)| *it = change(at, *it));
    model.with_weights(weights).unwrap()
}

fn trainer(gpu: &Gpu, model: &Model) -> Trainer {
    Trainer::new(gpu, model, Arc::new(random_examples(model.architecture().input, 64)), None).unwrap()
}

/// Rows that each mix two of a few directions, and those directions.
fn planted(rows: usize) -> (Examples, Array) {
    let mut random = Random::new(4, 0);
    let directions = Array::from_fn([DIRECTIONS, FEATURES], || random.normal());
    let mut values = vec![3.0; rows * FEATURES];
    for row in values.chunks_mut(FEATURES) {
        for _ in 0..2 {
            let (direction, weight) =
                (directions.rows().nth(random.below(DIRECTIONS)).unwrap(), 0.5 + random.uniform());
            row.iter_mut().zip(direction).for_each(|(value, part)| *value += 0.25 * weight * part);
        }
    }
    (Examples::from_floats(Shape::Features(FEATURES), values).unwrap(), directions)
}

#[test]
fn gradients_are_those_of_the_dense_formula() {
    check(&format!("model.input = [2, 2, 2]\n{ENCODER}"), 0.2);
    check(&format!("model.input = [5]\n{ENCODER}model.decoder = 'tied'"), 0.0);
    let deep = "{ type = 'dense', units = 4, activation = 'tanh' }, { type = 'dense', units = 16 }";
    // The second is too full for the sparse kernels.
    for k in [2, 9] {
        check(&format!("model.input = [5]\nmodel.encoder = [{deep}, {{ type = 'top_k', k = {k} }}]"), 0.0);
    }
}

#[test]
fn only_one_product_of_a_step_is_dense() {
    let trainer =
        trainer(&gpu(), &model(&format!("model.input = [8]\n{ENCODER}train = {{ revival = 0.1, batch_size = 16 }}")));
    let programs = trainer.stepper().programs(Slice { batch_rows: 16, start: 0, rows: 16 }).unwrap();
    let dispatches = Vec::from_iter(programs.flat_map(|program| &program.plan().dispatches));
    assert_eq!(dispatches.iter().filter(|dispatch| dispatch.product.is_some()).count(), 1);
    assert!(dispatches.iter().all(|dispatch| dispatch.shader.kernel() != "scatter"));
}

#[test]
fn dead_units_learn_what_the_living_leave_unexplained() {
    let is_dead = |unit: usize| unit.is_multiple_of(4);
    let model = scrambled(&format!("model.input = [5]\n{ENCODER}train.revival = 0.5"));
    let model = changed(&model, "encoder.0.idle_rows", |unit, _| if is_dead(unit) { 2400.0 } else { 2399.0 });
    let (batch, objective) = (batch(&model), Reconstruction::new(model.architecture(), &model.recipe().train));
    let (x, start) = (Values::from(&batch), crate::train::method_gradients::tensors(&model));

    let minus = |a: &Values, b: &Values| a.zip(b, |a, b| a - b);
    let centred = minus(&x, &start["encoder.0.pre_bias"]);
    let residual = minus(&centred, &encode(&model, &start, &x).product(&start["decoder.0.weight"], [false; 2]));
    let cost = |tensors: &Tensors| {
        let scores = centred.product(&tensors["encoder.0.weight"], [false, true]).plus(&tensors["encoder.0.bias"]);
        let dead = scores.map(|score| score.max(0.0)).times(&Values::from_fn(&[24], |unit| is_dead(unit).into()));
        assert!(dead.total() > 0.0);
        let missed = minus(&dead.product(&tensors["decoder.0.weight"], [false; 2]), &residual);
        (error(&model, tensors, &encode(&model, tensors, &x), &x) + 0.5 * missed.times(&missed).total()) / ROWS as f64
    };
    assert_follows(&model, &measure(&model, objective, vec![examples(&batch)], 1), cost, 1e-4);
}

#[test]
fn a_restored_or_sliced_run_knows_which_units_are_dead() {
    let settings = "train = { revival = 0.5, dead_after = 16, batch_size = 8, learning_rate = 0.01 }";
    let model = model(&format!("model.input = [4]\n{ENCODER}{settings}"));
    let [mut whole, mut resumed] = [0; 2].map(|_| trainer(&gpu(), &model));
    steps(&mut whole, 4);
    let state = whole.state().unwrap();
    let idle = state.weights["encoder.0.idle_rows"].values();
    assert!(idle.contains(&0.0) && idle.contains(&32.0), "{idle:?}");
    resumed.restore(&state).unwrap();
    assert_eq!(steps(&mut resumed, 9), steps(&mut whole, 9));
    assert_eq!(resumed.state().unwrap(), whole.state().unwrap());

    let mut sliced = trainer(&gpu().with_buffer_limit(4 * 24), &model);
    assert!(sliced.stepper().slices(8).count() > 1);
    steps(&mut sliced, 4);
    let found = sliced.state().unwrap().weights;
    state.weights.iter().for_each(|(name, array)| assert_close(found[name].values(), array.values(), 1e-4));
}

#[test]
fn revival_brings_dead_units_back() {
    let data = Arc::new(planted(1000).0);
    let [without, with] = [0, 1].map(|weight| {
        let settings = format!("revival = {weight}, batch_size = 100, epochs = 30, learning_rate = 0.02");
        let model = model(&format!("model.input = [{FEATURES}]\n{ENCODER}train = {{ {settings}, dead_after = 500 }}"));
        let model = model.starting_at_mean(data.as_ref()).unwrap();
        // Half of the units are too weak ever to be chosen.
        let model =
            changed(&model, "encoder.0.weight", |at, value| value * if at < 12 * FEATURES { 1e-3 } else { 1.0 });
        let model = changed(&model, "encoder.0.bias", |unit, _| if unit < 12 { 0.0 } else { 0.3 });
        let weights = Trainer::new(&gpu(), &model, data.clone(), None).unwrap().finish().unwrap();
        let network = Autoencoder::new(&gpu(), &model.with_weights(weights).unwrap()).unwrap();
        let codes = network.encode(data.as_ref()).unwrap();
        (0..24).filter(|&unit| codes.rows().all(|code| code[unit] == 0.0)).count()
    });
    assert!(without >= 6 && with <= 2, "{without} are dead without it, and {with} with it");
}

#[test]
fn a_planted_dictionary_is_found_and_measured() {
    let (folder, (rows, directions)) = (Folder::new(), planted(4000));
    folder.write_examples("mixed.npy", &rows);
    let train = "train top-k --data mixed.npy --set model.encoder.0.units=48 --set model.encoder.1.k=2";
    let summary = folder.json(&format!("{train} --set epochs=20 --set batch_size=100 --set learning_rate=0.02 -o m"));
    let found = folder.json("evaluate m mixed.npy");
    for figures in [&summary["code"], &found] {
        let figure = |name: &str| figures[name].as_f64().unwrap();
        assert!(figure("unexplained_variance") < 0.15 && figure("unexplained_variance_of_pca") > 0.6, "{figures}");
        assert_eq!((figure("units"), &figures["beats_pca"]), (48.0, &true.into()));
    }

    folder.succeeds("encode m mixed.npy -o codes.npy");
    let codes = Array::new([4000, 48], folder.rows("codes.npy", 48)).unwrap();
    let active = codes.values().iter().filter(|&&value| value != 0.0).count();
    assert_eq!(found["active_units"], active as f64 / 4000.0);
    assert_eq!(found["dead_units"], (0..48).filter(|&unit| codes.rows().all(|code| code[unit] == 0.0)).count());
    folder.succeeds("decode m codes.npy -o decoded.npy");
    folder.succeeds("reconstruct m mixed.npy -o output.npy");
    assert_close(&folder.rows("decoded.npy", FEATURES), &folder.rows("output.npy", FEATURES), 1e-5);

    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let learnt = Model::load(folder.path("m")).unwrap().weights()["decoder.0.weight"].clone();
    assert!(learnt.rows().all(|row| (dot(row, row) - 1.0).abs() < 1e-5));
    let is_found =
        |true_one: &&[f32]| learnt.rows().any(|row| dot(row, true_one) > 0.95 * dot(true_one, true_one).sqrt());
    assert!(directions.rows().filter(is_found).count() >= DIRECTIONS - 3);

    let untrained = folder.succeeds(&format!("{train} --set model.encoder.1.k=15 --set epochs=0"));
    assert_has(&untrained, &["Unexplained variance", "15 of 48 units", "Dead units", "no better than PCA"]);
}

#[test]
fn settings_that_do_not_fit_are_refused() {
    let folder = Folder::new();
    for (change, parts) in [
        ("model.encoder.1.k=2000", ["encoder.1 (top_k)", "only 1024 units"]),
        ("model.encoder.1.k=0", ["`k`", "from 1"]),
        ("decoder=tied", ["`revival`", "need a dictionary"]),
        ("commitment=1", ["`commitment`", "`vq`"]),
    ] {
        folder.fails(&format!("train top-k --data data.npy --set {change}"), 1, &parts);
    }
}
