//! What each method is for, on the built-in sample, against the same model without it.

use std::sync::{Arc, LazyLock};

use autoenc::data::{Dataset, Examples, Labels, Subset};
use autoenc::model::Model;
use autoenc::network::{Autoencoder, Classifier};
use autoenc::stack::{Annealing, BeliefNetwork, SparseCoder, pretrain};
use autoenc::train::Trainer;
use autoenc::{Array, sample};

use crate::device::gpu;
use crate::training::model;

const ROWS: usize = 2000;
const SIGMOID: &str = "{ type = 'dense', units = 64, activation = 'sigmoid' }";

type Labelled = (Arc<dyn Dataset>, Labels);

fn first((examples, labels): (Examples, Labels), rows: usize) -> Labelled {
    let labels = Labels::from_numbers(labels.classes.into_iter().take(rows));
    (Arc::new(Subset::new(Arc::new(examples), (0..rows).collect()).unwrap()), labels)
}

static TRAINING: LazyLock<Labelled> = LazyLock::new(|| first(sample::training().unwrap(), ROWS));
static HELD_OUT: LazyLock<Labelled> = LazyLock::new(|| first(sample::held_out().unwrap(), 1000));

/// After any pre-training that `tables` ask for. They start in the middle of `[train]`.
fn prepared(layers: &[&str], tables: &str) -> Model {
    let recipe = format!(
        "[model]\ninput = [784]\nencoder = [{}]\n[train]\nbatch_size = 100\nschedule = 'cosine'\n{tables}",
        layers.join(", ")
    );
    pretrain(&gpu(), &model(&recipe), &TRAINING.0).unwrap()
}

fn by(method: &str, epochs: usize) -> String {
    format!("\n[pretrain]\nmethod = '{method}'\nlearning_rate = 0.01\nschedule = 'cosine'\nepochs = {epochs}\n")
}

/// The share of held-out rows that are misclassified after training.
fn error_rate(model: &Model) -> f64 {
    let mut trainer = Trainer::for_classifier(&gpu(), model, TRAINING.0.clone(), None, &TRAINING.1).unwrap();
    trainer.finish().unwrap();
    let classifier = Classifier::with_weights(model, trainer.weights()).unwrap();
    1.0 - classifier.evaluate(HELD_OUT.0.as_ref(), &HELD_OUT.1).unwrap().accuracy
}

#[test]
fn pre_training_lowers_a_dense_stacks_error_with_few_labels() {
    let error = |rate: f32, pretraining: &str| {
        let tables =
            format!("loss = 'bce'\nlearning_rate = {rate}\nepochs = 100\n[classifier]\nclasses = 10\nmax_labels = 100");
        error_rate(&prepared(&[SIGMOID; 3], &(tables + pretraining)))
    };
    let from_scratch = [0.003, 0.01].map(|rate| error(rate, ""));
    let pretrained = [by("rbm", 8), by("autoencoder", 8)].map(|pretraining| error(0.01, &pretraining));
    println!("from scratch {from_scratch:?}, by RBMs and by autoencoders {pretrained:?}");
    assert!(pretrained[0].max(pretrained[1]) < from_scratch[0].min(from_scratch[1]) - 0.01);
}

#[test]
fn unrolled_rbms_start_a_logistic_autoencoder_better_than_as_many_more_epochs() {
    let error = |epochs: usize, pretraining: &str| {
        let tables = format!("loss = 'bce'\nlearning_rate = 0.005\nepochs = {epochs}{pretraining}");
        let model = prepared(&[SIGMOID; 3], &tables);
        let mut trainer = Trainer::new(&gpu(), &model, TRAINING.0.clone(), None).unwrap();
        trainer.finish().unwrap();
        Autoencoder::with_weights(&model, trainer.weights()).evaluate(HELD_OUT.0.as_ref(), None).unwrap().squared_error
    };
    let (without, with) = (error(8, ""), error(2, &by("rbm", 4)));
    println!("squared error {without:.2} without pre-training, {with:.2} with it");
    assert!(with < 0.9 * without);
}

#[test]
fn an_rbm_finds_held_out_images_likelier_than_independent_pixels_do() {
    let model = prepared(&[SIGMOID], &format!("loss = 'bce'\nepochs = 0{}persistent = true", by("rbm", 6)));
    let (network, annealing) =
        (BeliefNetwork::new(&gpu(), &model).unwrap(), Annealing { chains: 20, steps: 300, seed: 0 });
    let found = network.log_likelihood(HELD_OUT.0.as_ref(), annealing, &mut |_, _| Ok(())).unwrap();
    let mut means = [0f32; 784];
    for row in 0..HELD_OUT.0.len() {
        means.iter_mut().zip(HELD_OUT.0.values(row).unwrap()).for_each(|(mean, value)| *mean += value / 1000.0);
    }
    let independent: f32 = means.iter().map(|p| p * p.max(1e-9).ln() + (1.0 - p) * (1.0 - p).ln()).sum();
    println!("{found:?}, against {independent}");
    assert!((f64::from(independent) + 50.0..-200.0).contains(&found.log_likelihood));
}

#[test]
fn sparse_coding_explains_images_with_few_of_its_atoms() {
    let results = [0.0, 2.0].map(|l1| {
        let tables = format!("epochs = 0{}l1 = {l1:?}\niterations = 20", by("sparse_coding", 3));
        let model = prepared(&["{ type = 'dense', units = 64 }"], &tables);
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
    // Predicting the mean has a squared error of 68.
    assert!(results[0].0 > 63.0 && results[1].0 < 20.0 && results[1].1 < 25.0);
}

#[test]
fn hybrids_learn_from_rows_without_labels() {
    let error = |layers: &[&str], epochs: usize, table: &str| {
        let head = "[classifier]\nmethod = 'rbm'\nclasses = 10\nmax_labels = 100\nlabelled_share = 0.2";
        error_rate(&prepared(layers, &format!("learning_rate = 0.01\nepochs = {epochs}\n{head}\n{table}")))
    };
    // An epoch is 24 steps with the unlabelled rows, and one without.
    let discriminative = error(&[SIGMOID], 192, "hybrid = { generative = 0 }");
    let generative = error(&[SIGMOID], 8, "hybrid = { discriminative = 0, generative = 1 }");
    let hybrid = error(&[SIGMOID], 8, "hybrid = { generative = 0.1 }");
    let deep = error(&[SIGMOID; 2], 8, "hybrid = { generative = 0.1 }\npseudo_labels = { weight = 0.3 }");
    println!("discriminative {discriminative:.3}, generative {generative:.3}, hybrid {hybrid:.3}, deep {deep:.3}");
    assert!(hybrid < discriminative.min(generative) && deep < discriminative && generative < 0.6);
}
