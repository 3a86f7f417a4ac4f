//! `precision = "f16"`: matrix units and loss scaling where the adapter has them, and plain f32 where it does not.

use autoenc::Shape;
use autoenc::gpu::Gpu;
use autoenc::plan::InnerLoop;
use autoenc::recipe::Precision;
use autoenc::train::{StepReport, Trainer, TrainingState};

use super::{BATCH, assert_close, dataset, small_model, steps, uniform_values};
use crate::device::{Host, gpu};

fn matrix_units(gpu: &Gpu) -> Option<InnerLoop> {
    gpu.inner_loops().into_iter().find(|inner_loop| matches!(inner_loop, InnerLoop::Cooperative(_)))
}

/// A run at each precision, f32 first, on values up to `largest`.
fn both_runs(gpu: &Gpu, largest: f32, count: u64) -> [(Vec<StepReport>, TrainingState); 2] {
    ["f32", "f16"].map(|precision| {
        let model =
            small_model(&format!("train.learning_rate = 0.01\ntrain.shuffle = false\ntrain.precision = '{precision}'"));
        let values = uniform_values(BATCH * 8).iter().map(|value| value * largest).collect();
        let mut trainer = Trainer::new(gpu, &model, dataset(Shape::Features(8), values), None).unwrap();
        (steps(&mut trainer, count), trainer.state().unwrap())
    })
}

fn loss_scale(state: &TrainingState) -> f32 {
    state.scalars[0]
}

#[test]
fn kernels_f16_takes_the_matrix_units_if_there_are_any_and_f32_never_does() {
    let usual = gpu().target().inner_loop;
    assert_eq!(gpu().with_precision(Precision::F16).target().inner_loop, matrix_units(&gpu()).unwrap_or(usual));
    assert_eq!(gpu().with_precision(Precision::F32).target().inner_loop, usual);
}

#[test]
fn kernels_f16_falls_back_to_the_very_bits_of_f32() {
    let [single, half] = both_runs(&Host::new().gpu(), 1.0, 5);
    assert_eq!(half, single);
}

#[test]
fn kernels_f16_converges_like_f32_while_its_loss_scale_grows() {
    let [single, half] = both_runs(&gpu(), 1.0, 510);
    let (first, last) = (single.0[0].loss, single.0[509].loss);
    assert!(last < first / 10.0, "from {first} to {last}");
    assert_close("the ratio of the last losses", &[half.0[509].loss / last], &[1.0], 0.03);
    if matrix_units(&gpu()).is_some() {
        assert_ne!(half.1.weights, single.1.weights);
        assert_eq!((half.1.skipped_steps, loss_scale(&half.1)), (0, 2.0 * loss_scale(&single.1)));
    } else {
        assert_eq!(half, single);
    }
}

#[test]
fn kernels_f16_skips_and_counts_overflowing_steps_and_lowers_its_loss_scale() {
    // These values fit f16, but their scaled gradients do not.
    let [single, (reports, state)] = both_runs(&gpu(), 4000.0, 30);
    let skipped = reports.iter().take_while(|report| report.skipped).count();
    assert_eq!(skipped > 0, matrix_units(&gpu()).is_some());
    assert_eq!(state.skipped_steps as usize, reports.iter().filter(|report| report.skipped).count());
    assert_eq!(loss_scale(&state), loss_scale(&single.1) / 2f32.powi(state.skipped_steps as i32));
    // A skipped step changes nothing, so the run is that of f32, only later.
    assert!(reports[..=skipped].iter().all(|report| report.loss == reports[0].loss));
    assert_close("the loss", &[reports[skipped + 10].loss], &[single.0[10].loss], 0.01);
}
