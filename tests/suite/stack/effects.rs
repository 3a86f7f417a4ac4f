//! What each method is for, on the built-in sample, against the same model without it.

use std::sync::{Arc, LazyLock};

use autoenc::data::{Dataset, Examples, Labels};
use autoenc::model::Model;
use autoenc::network::{Accuracy, Autoencoder, Classifier};
use autoenc::stack::{Annealing, BeliefNetwork, SparseCoder, pretrain};
use autoenc::train::Trainer;
use autoenc::{Array, Shape, sample};

use crate::device::{effect_seed, gpu};
use crate::train::model;

/// The images are halved along each side, to save time.
const PIXELS: usize = 14 * 14;
const SIGMOID: &str = "{ type = 'dense', units = 32, activation = 'sigmoid' }";

type Labelled = (Arc<dyn Dataset>, Labels);

fn halved((examples, labels): (Examples, Labels), rows: usize) -> Labelled {
    let image = |row| {
        let large = examples.values(row).unwrap();
        (0..PIXELS).map(move |at| [0, 1, 28, 29].iter().map(|tap| large[at / 14 * 56 + at % 14 * 2 + tap] / 4.0).sum())
    };
    let small = Examples::from_floats(Shape::Features(PIXELS), (0..rows).flat_map(image).collect()).unwrap();
    (Arc::new(small), Labels::from_numbers(labels.classes[..rows].to_vec()))
}

static TRAINING: LazyLock<Labelled> = LazyLock::new(|| halved(sample::training().unwrap(), 2000));
static HELD_OUT: LazyLock<Labelled> = LazyLock::new(|| halved(sample::held_out().unwrap(), 1000));
static BELIEF_NETWORK: LazyLock<Model> = LazyLock::new(|| stacked("rbm"));

/// After any pre-training that `tables` ask for. They start in the middle of `[train]`.
fn prepared(layers: &[&str], tables: &str) -> Model {
    let recipe = format!(
        "[model]\ninput = [{PIXELS}]\nencoder = [{}]\n[train]\nseed = {}\nbatch_size = 100\nschedule = 'cosine'\n{tables}",
        layers.join(", "),
        effect_seed()
    );
    pretrain(&gpu(), &model(&recipe), &TRAINING.0).unwrap()
}

fn by(method: &str, epochs: usize) -> String {
    format!("\n[pretrain]\nmethod = '{method}'\nlearning_rate = 0.03\nschedule = 'cosine'\nepochs = {epochs}\n")
}

fn stacked(method: &str) -> Model {
    prepared(&[SIGMOID; 3], &format!("loss = 'bce'{}layers = [{{ epochs = 15 }}]", by(method, 8)))
}

/// How a classifier does on the held-out rows after training.
fn trained(model: &Model) -> Accuracy {
    let mut trainer = Trainer::for_classifier(&gpu(), model, TRAINING.0.clone(), None, &TRAINING.1).unwrap();
    trainer.finish().unwrap();
    Classifier::with_weights(model, trainer.weights()).unwrap().evaluate(HELD_OUT.0.as_ref(), &HELD_OUT.1).unwrap()
}

/// Checks that a classifier with 100 labels has a lower error after `epochs` from `start` than from random weights.
#[track_caller]
fn assert_helps_with_few_labels(start: &Model, epochs: usize) {
    let tables = format!("learning_rate = 0.01\nepochs = {epochs}\n[classifier]\nclasses = 10\nmax_labels = 100");
    let plain = prepared(&[SIGMOID; 3], &tables);
    let errors = [&plain, start].map(|start| 1.0 - trained(&plain.updated_from(start.weights()).unwrap()).accuracy);
    println!("errors from scratch and after pre-training: {errors:.3?}");
    assert!(errors[1] < errors[0] - 0.01);
}

#[test]
fn stacked_autoencoders_lower_a_classifiers_final_error_with_few_labels() {
    assert_helps_with_few_labels(&stacked("autoencoder"), 200);
}

/// On so few rows, a start from scratch catches up later.
#[test]
fn stacked_rbms_lower_a_classifiers_error_after_a_short_training() {
    assert_helps_with_few_labels(&BELIEF_NETWORK, 30);
}

#[test]
fn a_logistic_autoencoder_does_better_from_unrolled_rbms_than_from_longer_training() {
    let autoencoder =
        |epochs| prepared(&[SIGMOID; 3], &format!("loss = 'bce'\nlearning_rate = 0.02\nepochs = {epochs}"));
    let [without, with] =
        [autoencoder(20), autoencoder(4).updated_from(BELIEF_NETWORK.weights()).unwrap()].map(|model| {
            let mut trainer = Trainer::new(&gpu(), &model, TRAINING.0.clone(), None).unwrap();
            trainer.finish().unwrap();
            Autoencoder::with_weights(&model, trainer.weights())
                .evaluate(HELD_OUT.0.as_ref(), None)
                .unwrap()
                .squared_error
        });
    println!("squared error {without:.2} without pre-training, {with:.2} with it");
    assert!(with < 0.95 * without);
}

#[test]
fn an_rbm_finds_held_out_images_likelier_than_independent_pixels_do() {
    let model = prepared(&[SIGMOID], &format!("loss = 'bce'\nepochs = 0{}persistent = true", by("rbm", 6)));
    let (network, annealing) =
        (BeliefNetwork::new(&gpu(), &model).unwrap(), Annealing { chains: 20, steps: 200, seed: effect_seed() });
    let found = network.log_likelihood(HELD_OUT.0.as_ref(), annealing, &mut |_, _| Ok(())).unwrap();
    let mut means = [0f32; PIXELS];
    for row in 0..HELD_OUT.0.len() {
        means.iter_mut().zip(HELD_OUT.0.values(row).unwrap()).for_each(|(mean, value)| *mean += value / 1000.0);
    }
    let independent: f32 = means.iter().map(|p| p * p.max(1e-9).ln() + (1.0 - p) * (1.0 - p).ln()).sum();
    println!("{found:?}, against {independent}");
    assert!((f64::from(independent) + 10.0..-60.0).contains(&found.log_likelihood));
}

#[test]
fn sparse_coding_explains_images_with_few_of_its_atoms() {
    let results = [0.0, 1.0].map(|l1| {
        let tables = format!("epochs = 0{}l1 = {l1:?}\niterations = 10", by("sparse_coding", 2));
        let model = prepared(&["{ type = 'dense', units = 32 }"], &tables);
        let codes = SparseCoder::new(&gpu(), &model).unwrap().encode(HELD_OUT.0.as_ref()).unwrap();
        let used = codes.values().iter().filter(|&&value| value != 0.0).count() as f32 / 1000.0;
        let output: Array =
            Autoencoder::new(&gpu(), &model).unwrap().decode(&Examples::from_array(codes).unwrap()).unwrap();
        let error = |(row, made): (usize, &[f32])| -> f32 {
            HELD_OUT.0.values(row).unwrap().iter().zip(made).map(|(given, made)| (given - made).powi(2)).sum()
        };
        (used, output.rows().enumerate().map(error).sum::<f32>() / 1000.0)
    });
    println!("atoms used and squared error, without and with the penalty: {results:?}");
    assert!(results[0].0 > 31.0 && results[1].0 < 16.0 && results[1].1 < 5.0);
}

#[test]
fn with_few_labels_hybrids_have_a_lower_cross_entropy_than_either_pure_form() {
    let outcome = |layers: &[&str], epochs: usize, table: &str| {
        let head = "[classifier]\nmethod = 'rbm'\nclasses = 10\nmax_labels = 100\nlabelled_share = 0.2";
        let found = trained(&prepared(layers, &format!("learning_rate = 0.03\nepochs = {epochs}\n{head}\n{table}")));
        println!("{} layers, {table:?}: cross-entropy {:.3}, accuracy {}", layers.len(), found.loss, found.accuracy);
        found.loss
    };
    // An epoch is 24 steps with the unlabelled rows, and one without.
    let discriminative = outcome(&[SIGMOID], 240, "hybrid = { generative = 0 }");
    let generative = outcome(&[SIGMOID], 10, "hybrid = { discriminative = 0, generative = 1 }");
    let hybrid = outcome(&[SIGMOID], 10, "hybrid = { generative = 0.05 }");
    let deep = outcome(&[SIGMOID; 2], 10, "hybrid = { generative = 0.05 }\npseudo_labels = { weight = 0.1 }");
    assert!(hybrid.max(deep) < discriminative.min(generative) && generative < 10f64.ln() - 0.5);
}
