//! Classifiers through the library: the objective, frozen layers, rates, and few labels.

use std::sync::Arc;

use autoenc::data::{Dataset, Examples, Labels};
use autoenc::model::Model;
use autoenc::network::{Autoencoder, Classifier};
use autoenc::recipe::{Noise, Recipe};
use autoenc::train::{Classification, Trainer, corrupt};
use autoenc::{Shape, Weights};

use super::method_effects::{HELD_OUT, TRAINING};
use super::method_gradients::{
    ROWS, Tensors, assert_follows, batch, encode, error, examples, first_draw, measure, scrambled, tensors,
};
use super::{assert_close, model};
use crate::device::gpu;
use crate::recipe::text::assert_mentions;
use crate::reference::Values;

fn log_probabilities(tensors: &Tensors, code: &Values) -> Values {
    code.product(&tensors["head.weight"], [false, true]).plus(&tensors["head.bias"]).log_softmax()
}

#[test]
fn the_joint_cost_with_pseudo_labels_follows_its_formula() {
    let model = scrambled(
        "model = { input = [6], encoder = [{ type = 'dense', units = 4, activation = 'tanh' }] }
         train = { noise = { type = 'gaussian', std = 0.2 }, l1 = 0.1 }
         classifier = { classes = 2, reconstruction = 0.5, pseudo_labels = { threshold = 0.5, weight = 0.7 } }",
    );
    let (batch, labels) = (batch(&model), Labels::from_numbers([1, -1, -1, -1]));
    let noisy = first_draw(&model, &batch, |pass, x| corrupt(Noise::Gaussian { std: 0.2 }, pass, x));
    let clean = Values::from(&batch);
    let guesses = log_probabilities(&tensors(&model), &encode(&model, &tensors(&model), &clean)).map(f64::exp);
    let sureness = guesses.fold_each_row(f64::max).data;
    // A threshold that one unlabelled row misses and two pass.
    let mut unlabelled = sureness[1..].to_vec();
    unlabelled.sort_by(f64::total_cmp);
    let threshold = unlabelled[0].midpoint(unlabelled[1]);
    let mut recipe = model.recipe().clone();
    recipe.set(&format!("pseudo_labels.threshold={threshold}")).unwrap();
    let model = Model::new(recipe, Shape::Features(6)).unwrap().with_weights(model.weights().clone()).unwrap();

    let mut wanted = guesses.map(|probability| 0.7 * f64::from(probability > threshold));
    wanted.data[..2].copy_from_slice(&[0.0, 1.0 / 0.25]);
    let cost = |tensors: &Tensors| {
        let code = encode(&model, tensors, &noisy);
        let autoencoder = error(&model, tensors, &code, &clean) + 0.1 * code.map(f64::abs).total();
        (0.5 * autoencoder - log_probabilities(tensors, &code).times(&wanted).total()) / ROWS as f64
    };
    let data = vec![examples(&batch), Arc::new(labels.to_examples().unwrap())];
    assert_follows(&model, &measure(&model, Classification::new(&model, 0.25).unwrap(), data, 1), cost, 1e-4);

    let classifier = Classifier::new(&gpu(), &model).unwrap();
    let predictions = classifier.predict(examples(&batch).as_ref()).unwrap();
    assert_close(
        "the probabilities",
        &Vec::from_iter(predictions.iter().map(|found| found.probability)),
        &sureness,
        1e-5,
    );
    let found = classifier.evaluate(examples(&batch).as_ref(), &labels).unwrap();
    assert_eq!((found.examples, found.unlabelled, found.confusion[1][predictions[0].class]), (1, 3, 1));
    assert_close("the loss", &[found.loss as f32], &[-guesses.data[1].ln()], 1e-5);
}

/// The weights before and after training a small stack with a `batch_norm` in its first layer.
fn before_and_after(settings: &str) -> [Weights; 2] {
    let layers = "{ type = 'dense', units = 4 }, { type = 'batch_norm' }, { type = 'dense', units = 4 }";
    let fresh = model(&format!("model = {{ input = [6], encoder = [{layers}] }}\nclassifier.classes = 2\n{settings}"));
    let mut before = fresh.weights().clone();
    before.get_mut("head.weight").unwrap().values_mut()[..4].fill(0.5);
    let (model, labels) = (fresh.with_weights(before.clone()).unwrap(), Labels::from_numbers([0, 1, 1, 0]));
    [
        before,
        Trainer::for_classifier(&gpu(), &model, examples(&batch(&model)), None, &labels).unwrap().finish().unwrap(),
    ]
}

#[test]
fn frozen_layers_keep_every_bit_under_weight_decay() {
    for frozen in ["freeze = 1", "layer_rates = [0, 1]"] {
        let [before, after] = before_and_after(&format!("classifier.{frozen}\ntrain.weight_decay = 0.5"));
        for name in before.keys() {
            let bits = |weights: &Weights| Vec::from_iter(weights[name].values().iter().map(|value| value.to_bits()));
            let is_frozen = name.starts_with("encoder.0") || name.starts_with("encoder.1");
            assert_eq!(bits(&before) == bits(&after), is_frozen, "{name}");
        }
    }
}

#[test]
fn each_layer_moves_at_its_own_rate() {
    let one_step = "train = { epochs = 1, optimizer = 'sgd', learning_rate = 0.5 }";
    let [before, plain] = before_and_after(one_step);
    let [_, rated] =
        before_and_after(&format!("classifier.encoder_rate = 0.5\nclassifier.layer_rates = [0.2, 3]\n{one_step}"));
    for (layer, factor) in [("encoder.0", 0.1), ("encoder.1", 0.1), ("encoder.2", 1.5), ("head", 1.0)] {
        let name = format!("{layer}.weight");
        assert_ne!(before[&name], plain[&name]);
        let wanted = Values::from(&before[&name]).zip(&(&plain[&name]).into(), |old, new| old + factor * (new - old));
        assert_close(&name, rated[&name].values(), &wanted.data, 1e-6);
    }
}

/// A classifier of the small sample images with 100 labels, and its accuracy on the held-out ones.
fn with_few_labels(settings: &str) -> (Model, f64) {
    let fresh = model(&format!(
        "model = {{ input = [196], encoder = [{{ type = 'dense', units = 32, activation = 'relu' }}], output = 'sigmoid' }}
         train = {{ learning_rate = 0.01, schedule = 'cosine', batch_size = 64, noise = {{ type = 'gaussian', std = 0.2 }} }}
         [classifier]\nclasses = 10\nmax_labels = 100\n{settings}"
    ));
    let [training, held_out] = [&TRAINING, &HELD_OUT].map(|part| Labels::from_numbers(part.labels.classes.clone()));
    let mut trainer = Trainer::for_classifier(&gpu(), &fresh, TRAINING.images.clone(), None, &training).unwrap();
    let model = fresh.with_weights(trainer.finish().unwrap()).unwrap();
    let found = Classifier::new(&gpu(), &model).unwrap().evaluate(HELD_OUT.images.as_ref(), &held_out).unwrap();
    println!("{settings:?}: accuracy {}, cross-entropy {}", found.accuracy, found.loss);
    (model, found.accuracy)
}

#[test]
fn unlabelled_rows_help_a_classifier_with_few_labels() {
    let (alone, baseline) = with_few_labels("");
    let (hybrid, accuracy) = with_few_labels("reconstruction = 1.0\npseudo_labels = { weight = 0.3 }");
    assert!(baseline > 0.6 && accuracy > baseline, "{accuracy} against {baseline}");

    let images: &dyn Dataset = HELD_OUT.images.as_ref();
    let [alone, hybrid] = [alone, hybrid].map(|model| Autoencoder::new(&gpu(), &model).unwrap());
    assert!(hybrid.evaluate(images, None).unwrap().squared_error < 4.0);
    assert_mentions(alone.reconstruct(images).unwrap_err(), &["without a decoder"]);
}

#[test]
fn labels_are_kept_evenly_and_matched_by_name() {
    let kept = |seed| TRAINING.labels.clone().at_most(Some(30), seed).classes;
    assert!((0..10).all(|class| kept(0).iter().filter(|&&found| found == class).count() == 3));
    assert!(kept(0) != kept(1) && kept(0).iter().zip(&TRAINING.labels.classes).all(|(&a, &b)| a == b || a == -1));

    let names = |names: &[&str]| Vec::from_iter(names.iter().map(|&name| name.to_owned()));
    let numbers = Labels::from_numbers([2, -1, 1]);
    assert_eq!(numbers.matched_to(&names(&["1", "2", "5"]), 3).unwrap().classes, [1, -1, 0]);
    assert_eq!(numbers.matched_to(&names(&["ant", "bee", "cat"]), 3).unwrap().classes, [2, -1, 1]);
    assert_mentions(numbers.matched_to(&names(&["1", "5", "7"]), 3).unwrap_err(), &["row 0", "\"2\"", "1, 5, 7"]);
    let folders = Labels::from_names(&["cat", "Unlabelled", "ant"], &[]);
    assert_eq!(folders.matched_to(&names(&["cat", "bee", "ant"]), 3).unwrap().classes, [0, -1, 2]);
}

#[test]
fn a_smoothed_label_is_what_a_classifier_settles_on() {
    let mut recipe =
        Recipe::from_toml("model.encoder = [{ type = 'dense', units = 2 }]\nclassifier.classes = 2").unwrap();
    recipe.set_all(["label_smoothing=0.2", "learning_rate=0.05", "schedule=cosine", "epochs=200"]).unwrap();
    let examples = Arc::new(Examples::from_floats(Shape::Features(1), vec![-1.0, 1.0, 0.5]).unwrap());
    let model = Model::new(recipe, Shape::Features(1)).unwrap();
    let mut trainer =
        Trainer::for_classifier(&gpu(), &model, examples.clone(), None, &Labels::from_numbers([0, 1, -1])).unwrap();
    trainer.finish().unwrap();
    let found = Classifier::with_weights(&model, trainer.weights()).unwrap().predict(examples.as_ref()).unwrap();
    assert!(found[..2].iter().all(|found| (found.probability - 0.9).abs() < 0.005), "{found:?}");
}
