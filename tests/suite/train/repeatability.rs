//! A run does not depend on when it is made, where it is paused, or how its batches are sliced.

use autoenc::model::Model;
use autoenc::network::Autoencoder;
use autoenc::train::Trainer;

use super::{assert_close, dataset, model, steps, trainer_on_noise, uniform_values};
use crate::device::gpu;
use crate::run::folder::assert_has;

/// The largest tensor of [`convolutional`] has this many values for each row.
const ROW_VALUES: usize = 4 * 6 * 6;

fn convolutional(layer: &str, settings: &str) -> Model {
    model(&format!(
        "model.input = [1, 6, 6]
        model.encoder = [{{ type = 'conv', channels = 4, kernel = 1, activation = 'tanh' }}, {layer}]
        model.decoder = [{{ type = 'conv', channels = 1, kernel = 1 }}]
        train = {{ batch_size = 8, learning_rate = 0.01, {settings} }}"
    ))
}

const DROPOUT: &str = "{ type = 'dropout', rate = 0.3 }";
const BATCH_NORM: &str = "{ type = 'batch_norm' }";

#[test]
fn the_same_seed_gives_the_same_bits_and_another_does_not() {
    let start = convolutional(DROPOUT, "seed = 1").weights().clone();
    let [first, again, other] = ["seed = 1", "seed = 1", "seed = 2"].map(|seed| {
        // With the same start and no shuffle, only the device's random numbers can differ.
        let model = convolutional(DROPOUT, &format!("shuffle = false, {seed}")).with_weights(start.clone()).unwrap();
        trainer_on_noise(&gpu(), &model, 20).finish().unwrap()
    });
    assert_eq!(first, again);
    assert_ne!(first, other);
}

#[test]
fn a_restored_state_continues_to_the_bit() {
    let model = convolutional(&format!("{DROPOUT}, {BATCH_NORM}"), "schedule = 'cosine', warmup_steps = 2");
    let [mut whole, mut paused, mut resumed] = [0; 3].map(|_| trainer_on_noise(&gpu(), &model, 20));
    let reports = steps(&mut whole, 11);
    // In the middle of the second epoch.
    steps(&mut paused, 4);
    let state = paused.state().unwrap();
    steps(&mut paused, 9);
    for trainer in [&mut resumed, &mut paused] {
        trainer.restore(&state).unwrap();
        assert_eq!(steps(trainer, 11), reports[4..]);
        assert_eq!(trainer.state().unwrap(), whole.state().unwrap());
    }
}

fn slice_sizes(trainer: &Trainer) -> Vec<usize> {
    trainer.stepper().slices(8).map(|slice| slice.rows).collect()
}

#[test]
fn a_sliced_batch_equals_the_whole_one_with_dropout() {
    let (model, small_gpu) = (convolutional(DROPOUT, "optimizer = 'sgd'"), gpu().with_buffer_limit(3 * ROW_VALUES));
    let [mut whole, mut sliced] = [gpu(), small_gpu].map(|gpu| trainer_on_noise(&gpu, &model, 21));
    assert_eq!((slice_sizes(&whole), slice_sizes(&sliced)), (vec![8], vec![3, 3, 2]));
    let [wanted, found] = [&mut whole, &mut sliced].map(|trainer| steps(trainer, 6));
    let [wanted, found] = [wanted, found].map(|reports| Vec::from_iter(reports.iter().map(|report| report.loss)));
    assert_close("the losses", &found, &wanted, 1e-5);
    let [wanted, found] = [&whole, &sliced].map(|trainer| trainer.state().unwrap().weights);
    wanted.iter().for_each(|(name, array)| assert_close(name, found[name].values(), array.values(), 1e-5));

    let data = dataset(model.architecture().input, uniform_values(8 * 36));
    let [wanted, found] = [&whole, &sliced]
        .map(|trainer| Autoencoder::with_weights(&model, trainer.weights()).reconstruct(data.as_ref()).unwrap());
    assert_close("the outputs", found.values(), wanted.values(), 1e-5);
}

#[test]
fn the_contractive_estimate_does_not_depend_on_slices() {
    let model = convolutional(DROPOUT, "optimizer = 'sgd', contractive = 0.5");
    let gpus = [gpu(), gpu().with_buffer_limit(3 * ROW_VALUES)];
    let [mut whole, mut sliced] = gpus.map(|gpu| trainer_on_noise(&gpu, &model, 16));
    assert_eq!(slice_sizes(&sliced), [3, 3, 2]);
    let [wanted, found] =
        [&mut whole, &mut sliced].map(|trainer| Vec::from_iter(steps(trainer, 3).iter().map(|it| it.loss)));
    assert_close("the losses", &found, &wanted, 1e-5);
}

#[test]
fn statistics_of_a_batch_that_does_not_fit_are_refused_with_the_largest_size() {
    let gpu = gpu().with_buffer_limit(5 * ROW_VALUES);
    let sigmoid = "{ type = 'dropout', rate = 0, activation = 'sigmoid' }";
    let cases = [
        (BATCH_NORM, "", "`batch_norm`"),
        (sigmoid, "sparsity = { target = 0.1, weight = 1.0 }", "`sparsity`"),
        (DROPOUT, "decorrelation = 0.1", "`decorrelation`"),
    ];
    for (layer, settings, name) in cases {
        let model = convolutional(layer, settings);
        let trainer = |rows: usize| {
            Trainer::new(&gpu, &model, dataset(model.architecture().input, uniform_values(rows * 36)), None)
        };
        assert_has(&trainer(8).err().unwrap().to_string(), &[name, "`batch_size` to at most 5"]);
        assert_eq!(trainer(5).unwrap().stepper().slices(5).count(), 1);
    }
}
