//! A run does not depend on when it is made, where it is paused, or how its batches are sliced.

use autoenc::model::Model;
use autoenc::network::Autoencoder;
use autoenc::train::Trainer;

use super::{assert_close, dataset, model, steps, trainer_on_noise, uniform_values};
use crate::device::gpu;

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

fn assert_same_steps(whole: &mut Trainer, other: &mut Trainer) {
    let [wanted, found] = [&mut *whole, &mut *other].map(|trainer| steps(trainer, 6));
    let [wanted, found] = [wanted, found].map(|reports| Vec::from_iter(reports.iter().map(|report| report.loss)));
    assert_close("the losses", &found, &wanted, 1e-5);
    let [wanted, found] = [whole, other].map(|trainer| trainer.state().unwrap().weights);
    wanted.iter().for_each(|(name, array)| assert_close(name, found[name].values(), array.values(), 1e-5));
}

#[test]
fn a_sliced_batch_equals_the_whole_one_with_dropout() {
    let (model, small_gpu) = (convolutional(DROPOUT, "optimizer = 'sgd'"), gpu().with_buffer_limit(3 * ROW_VALUES));
    let [mut whole, mut sliced] = [gpu(), small_gpu].map(|gpu| trainer_on_noise(&gpu, &model, 21));
    assert_eq!((slice_sizes(&whole), slice_sizes(&sliced)), (vec![8], vec![3, 3, 2]));
    assert_same_steps(&mut whole, &mut sliced);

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
fn statistics_of_a_batch_that_does_not_fit_are_those_of_the_whole_batch() {
    let sigmoid = "{ type = 'dropout', rate = 0, activation = 'sigmoid' }";
    let cases = [
        (BATCH_NORM, ""),
        (sigmoid, ", sparsity = { target = 0.1, weight = 1.0 }"),
        (DROPOUT, ", decorrelation = 0.1"),
    ];
    for (layer, settings) in cases {
        let model = convolutional(layer, &format!("optimizer = 'sgd'{settings}"));
        let [mut whole, mut split] =
            [gpu(), gpu().with_buffer_limit(3 * ROW_VALUES)].map(|gpu| trainer_on_noise(&gpu, &model, 16));
        assert_eq!(slice_sizes(&split), [8]);
        assert_same_steps(&mut whole, &mut split);
    }
}

#[test]
fn a_weight_too_large_for_one_buffer_trains_in_whole_batches() {
    let model = model("model = { input = [30], encoder = [{ type = 'dense', units = 10 }] }\ntrain.batch_size = 8");
    let [mut whole, mut split] = [gpu(), gpu().with_buffer_limit(128)].map(|gpu| trainer_on_noise(&gpu, &model, 16));
    assert_eq!(slice_sizes(&split), [8]);
    assert_same_steps(&mut whole, &mut split);
}

#[test]
fn a_row_larger_than_any_of_the_devices_buffers_goes_through() {
    let model = model(
        "model = { input = [1, 400, 400], encoder = [{ type = 'conv', channels = 2, kernel = 3 }] }
        train.batch_size = 2",
    );
    let limits = autoenc::wgpu::Limits {
        max_buffer_size: 1 << 19,
        max_storage_buffer_binding_size: 1 << 18,
        ..Default::default()
    };
    let [mut whole, mut split] =
        [gpu(), crate::device::Host::with_limits(limits).gpu()].map(|gpu| trainer_on_noise(&gpu, &model, 4));
    assert_same_steps(&mut whole, &mut split);
    let data = dataset(model.architecture().input, uniform_values(2 * 400 * 400));
    let [wanted, found] = [&whole, &split]
        .map(|trainer| Autoencoder::with_weights(&model, trainer.weights()).encode(data.as_ref()).unwrap());
    assert_close("the codes", found.values(), wanted.values(), 1e-5);
}
