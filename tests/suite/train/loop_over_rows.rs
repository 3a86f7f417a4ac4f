//! Batches, epochs, and how a run ends.

use std::ops::ControlFlow;
use std::sync::Arc;

use autoenc::data::Examples;
use autoenc::network::Autoencoder;
use autoenc::recipe::{Optimizer, TrainSettings};
use autoenc::train::Trainer;
use autoenc::{Error, Shape};

use super::{BATCH, Formula, assert_close, dataset, small_model, steps, trainer_on_noise, uniform_values, vectors};
use crate::device::{Host, gpu};

#[test]
fn each_row_is_used_once_an_epoch_and_means_are_weighted_by_rows() {
    for (rows, batches) in [(13, &[10, 3][..]), (3, &[3])] {
        // Row i is the i-th unit vector, so a step takes 1 / its rows from the weight of each row that it used.
        let unit_vectors = (0..rows * 13).map(|at| f32::from(at / 13 == at % 13)).collect();
        let data = vec![dataset(Shape::Features(13), unit_vectors)];
        let projection = Formula(|pass, batch| Ok(batch.values(Shape::Features(13)) * (pass.weight("w")? + 100.0)));
        let settings =
            TrainSettings { optimizer: Optimizer::Sgd, learning_rate: 1.0, batch_size: 10, ..Default::default() };
        let weights = vectors(&gpu(), &[("w", &[0.0; 13])]);
        let mut trainer = Trainer::with_objective(&weights, Arc::new(projection), data, &settings).unwrap();

        let (mut before, mut orders) = (vec![0.0; 13], Vec::new());
        for _epoch in 0..2 {
            let mut order = Vec::new();
            for &batch in batches {
                let next = trainer.step() + 1;
                let report = steps(&mut trainer, next)[0];
                let after = weights.download().unwrap()["w"].values().to_vec();
                let used = Vec::from_iter((0..13).filter(|&row| after[row] != before[row]));
                assert_eq!((report.step, report.rows, used.len()), (next, batch, batch));
                let changes = Vec::from_iter(used.iter().map(|&row| before[row] - after[row]));
                assert_close("the changes", &changes, &vec![1.0 / batch as f64; batch], 1e-6);
                let mean = used.iter().map(|&row| before[row] + 100.0).sum::<f32>() / batch as f32;
                assert_close("the loss", &[report.loss], &[mean], 1e-6);
                order.extend(used);
                before = after;
            }
            orders.push(order.clone());
            order.sort_unstable();
            assert_eq!(order, Vec::from_iter(0..rows));
        }
        assert_eq!(orders[0] != orders[1], batches.len() > 1, "each epoch is shuffled anew");
    }
}

#[test]
fn the_same_batch_twice_over_gives_the_same_loss_and_gradient() {
    let [once, twice] = [1, 2].map(|copies| {
        let data = dataset(Shape::Features(8), uniform_values(BATCH / 2 * 8).repeat(copies));
        let mut trainer = Trainer::new(&gpu(), &small_model(""), data, None).unwrap();
        (steps(&mut trainer, 1)[0].loss, trainer.stepper().gradients().unwrap())
    });
    assert_close("the loss", &[twice.0], &[once.0], 1e-6);
    once.1.iter().for_each(|(name, gradient)| assert_close(name, twice.1[name].values(), gradient.values(), 1e-5));
}

#[test]
fn bytes_train_as_their_floats_do_and_targets_stay_beside_their_inputs() {
    let (shape, model) = (Shape::Features(8), small_model("train.learning_rate = 0.0"));
    let bytes = Vec::from_iter(uniform_values(2 * BATCH * 8).iter().map(|value| (value * 256.0) as u8));
    let floats = dataset(shape, bytes.iter().map(|&byte| f32::from(byte) / 255.0).collect());
    // Each target is one more than the model's own output, so any other pairing gives a larger loss.
    let outputs = Autoencoder::new(&gpu(), &model).unwrap().reconstruct(floats.as_ref()).unwrap();
    let targets = dataset(shape, outputs.values().iter().map(|value| value + 1.0).collect());
    let bytes = Arc::new(Examples::from_bytes(shape, bytes).unwrap());
    let mut trainer = Trainer::new(&gpu(), &model, bytes, Some(targets)).unwrap();
    let losses = Vec::from_iter(steps(&mut trainer, 4).iter().map(|report| report.loss));
    assert_close("the losses", &losses, &[8.0; 4], 1e-5);
}

#[test]
fn bce_refuses_floats_that_hold_255() {
    let mut values = uniform_values(5 * 8);
    values[3 * 8 + 2] = 255.0;
    let result = Trainer::new(&gpu(), &small_model("train.loss = 'bce'"), dataset(Shape::Features(8), values), None);
    let message = result.err().unwrap().to_string();
    assert!(message.contains("row 3 holds 255") && message.contains("scaling"), "{message}");
}

#[test]
fn an_overflow_stops_at_a_named_step_and_keeps_the_weights_from_before_it() {
    let model = small_model("train.optimizer = 'sgd'\ntrain.learning_rate = 1e6\ntrain.epochs = 200");
    let (mut trainer, mut reported) = (trainer_on_noise(&gpu(), &model, BATCH), Vec::new());
    let error = trainer.advance(200, |report| {
        reported.push(report.loss);
        ControlFlow::Continue(())
    });
    let error = error.unwrap_err();
    assert!(matches!(error, Error::NonFinite { step } if step == reported.len() as u64 + 1), "{error}");
    assert!(error.to_string().contains(&format!("step {}", reported.len() + 1)));
    assert!(!reported.is_empty() && reported.iter().all(|loss| loss.is_finite()));

    let mut stopped_in_time = trainer_on_noise(&gpu(), &model, BATCH);
    steps(&mut stopped_in_time, reported.len() as u64);
    assert_eq!(trainer.state().unwrap(), stopped_in_time.state().unwrap());
}

#[test]
fn a_run_that_is_interrupted_loses_no_step() {
    let [mut interrupted, mut whole] = [0; 2].map(|_| trainer_on_noise(&gpu(), &small_model(""), 2 * BATCH));
    let mut reports = Vec::new();
    let interrupt = |report| {
        reports.push(report);
        ControlFlow::Break(())
    };
    interrupted.advance(200, interrupt).unwrap();
    assert!(interrupted.step() < 200);
    reports.extend(steps(&mut interrupted, 200));
    assert_eq!(reports, steps(&mut whole, 200));
}

#[test]
fn memory_and_object_counts_stay_flat_over_10_000_steps() {
    let host = Host::new();
    let settings = TrainSettings { epochs: 10_000, batch_size: 2, ..Default::default() };
    let (weights, data) = (vectors(&host.gpu(), &[("w", &[0.0; 4])]), dataset(Shape::Features(4), uniform_values(12)));
    let distance = Formula(|pass, batch| Ok((batch.values(Shape::Features(4)) - pass.weight("w")?).square()));
    let mut trainer = Trainer::with_objective(&weights, Arc::new(distance), vec![data], &settings).unwrap();
    let [early, late] = [200, 10_000].map(|until| {
        steps(&mut trainer, until);
        let hub = host.instance.generate_report().unwrap().hub;
        let kinds = [hub.buffers, hub.bind_groups, hub.compute_pipelines, hub.command_encoders, hub.command_buffers];
        // Not every back end reports its allocations.
        let bytes = host.device.generate_allocator_report().map(|report| report.total_allocated_bytes);
        (kinds.map(|kind| kind.num_allocated), bytes)
    });
    assert!(early.0[0] > 0);
    assert_eq!((trainer.step(), late), (10_000, early));
}

#[test]
fn a_destroyed_device_ends_training_and_inference_with_an_error() {
    let (host, model) = (Host::new(), small_model(""));
    let mut trainer = trainer_on_noise(&host.gpu(), &model, BATCH);
    steps(&mut trainer, 2);
    host.device.destroy();
    let data = dataset(Shape::Features(8), uniform_values(8));
    for result in [
        trainer.advance(4, |report| panic!("{report:?} cannot have run")),
        trainer.state().map(drop),
        Autoencoder::with_weights(&model, trainer.weights()).encode(data.as_ref()).map(drop),
    ] {
        assert!(matches!(result, Err(Error::Device(_))), "{result:?}");
    }
}
