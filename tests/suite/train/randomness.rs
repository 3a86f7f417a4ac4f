//! The device's random numbers.

use autoenc::Shape;
use autoenc::graph::Tensor;
use autoenc::network::{Autoencoder, Pass};
use autoenc::train::Trainer;

use super::{assert_close, dataset, model, steps, vectors};
use crate::device::gpu;

const ROWS: usize = 1500;
const COLUMNS: usize = 32;
/// Four standard errors of a mean, or of a correlation, of this many independent draws.
const NOISE: f64 = 0.02;

/// `[ROWS, COLUMNS]`, which takes more than one pass.
fn draws(seed: u64, draw: for<'g> fn(&mut Pass<'g>, [usize; 2]) -> Tensor<'g>) -> Vec<f64> {
    let (rows, mut values) = (dataset(Shape::Features(1), vec![0.0; ROWS]), Vec::new());
    let result = vectors(&gpu(), &[]).map_rows(
        &[rows.as_ref()],
        seed,
        |pass, batches| Ok(draw(pass, [batches[0].values(Shape::Features(1)).rows(), COLUMNS])),
        |rows| {
            values.extend(rows.values().iter().map(|&value| f64::from(value)));
            Ok(())
        },
    );
    result.map(|()| values).unwrap()
}

fn share_below(values: &[f64], bound: f64) -> f64 {
    values.iter().filter(|&&value| value < bound).count() as f64 / values.len() as f64
}

#[test]
fn uniform_draws_are_uniform_and_independent() {
    let values = draws(0, |pass, dims| pass.uniform(dims));
    assert!(values.len() == ROWS * COLUMNS && values.iter().all(|&value| value > 0.0 && value < 1.0));
    for tenth in (1..10).map(|count| f64::from(count) / 10.0) {
        assert!((share_below(&values, tenth) - tenth).abs() < NOISE / 2.0, "below {tenth}");
    }
    let next_call = draws(0, |pass, dims| [pass.uniform(dims), pass.uniform(dims)][1]);
    for (what, other) in [
        ("the next column", &values[1..]),
        ("the next row", &values[COLUMNS..]),
        ("the next call", &next_call),
        ("the next seed", &draws(1, |pass, dims| pass.uniform(dims))),
    ] {
        let correlation = values.iter().zip(other).map(|(a, b)| 12.0 * (a - 0.5) * (b - 0.5)).sum::<f64>();
        assert!((correlation / other.len() as f64).abs() < NOISE, "with {what}");
    }
    let different_rows =
        std::collections::HashSet::<_>::from_iter(values.chunks(COLUMNS).map(|row| format!("{row:?}")));
    assert_eq!(different_rows.len(), ROWS);
}

#[test]
fn normal_draws_are_normal() {
    let values = draws(0, |pass, dims| pass.normal(dims));
    let moment = |power| values.iter().map(|value| value.powi(power)).sum::<f64>() / values.len() as f64;
    assert!(moment(1).abs() < NOISE && (moment(2) - 1.0).abs() < 1.5 * NOISE && (moment(4) - 3.0).abs() < 10.0 * NOISE);
    for (bound, share) in [(-2.0, 0.0228), (-1.0, 0.1587), (0.0, 0.5), (0.5, 0.6915), (2.0, 0.9772)] {
        assert!((share_below(&values, bound) - share).abs() < NOISE / 2.0, "below {bound}");
    }
}

#[test]
fn dropout_drops_its_share_anew_each_step_and_nothing_at_inference() {
    let model = model(
        "model.input = [1000]
        model.encoder = [{ type = 'dropout', rate = 0.2 }]
        model.decoder = [{ type = 'reshape', shape = [1000] }]",
    );
    let ones = dataset(Shape::Features(1000), vec![1.0; 100_000]);
    let mut trainer = Trainer::new(&gpu(), &model, ones.clone(), None).unwrap();
    // A dropped one is off by 1, and a kept one by a quarter.
    let losses = Vec::from_iter(steps(&mut trainer, 2).iter().map(|report| report.loss));
    assert_close("the losses", &losses, &[1000.0 * (0.2 + 0.8 / 16.0); 2], NOISE);
    assert_ne!(losses[0], losses[1]);
    let at_inference = Autoencoder::with_weights(&model, trainer.weights()).evaluate(ones.as_ref(), None).unwrap();
    assert_eq!(at_inference.squared_error, 0.0);
}
