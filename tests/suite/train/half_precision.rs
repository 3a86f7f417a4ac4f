//! `precision = "f16"`: f16 storage, matrix units and loss scaling where the adapter has them, and else plain f32.

use autoenc::Shape;
use autoenc::data::Examples;
use autoenc::gpu::{Gpu, Memory};
use autoenc::graph::Graph;
use autoenc::model::Model;
use autoenc::network::Autoencoder;
use autoenc::plan::InnerLoop;
use autoenc::recipe::{Precision, Recipe};
use autoenc::train::{StepReport, Trainer, TrainingState};

use super::{BATCH, assert_close, dataset, small_model, steps, uniform_values};
use crate::device::{Host, gpu, has_f16};

fn matrix_units(gpu: &Gpu) -> Option<InnerLoop> {
    gpu.inner_loops().into_iter().find(|inner_loop| matches!(inner_loop, InnerLoop::Cooperative(_)))
}

/// The device as it is, and as a GPU, which takes any matrix units.
fn both_ways() -> [Gpu; 2] {
    [gpu(), gpu().with_software_rules(false)]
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
fn kernels_f16_takes_a_gpus_matrix_units_if_it_has_any_and_f32_never_does() {
    let usual = gpu().target().inner_loop;
    let half = gpu().with_software_rules(false).with_precision(Precision::F16);
    assert_eq!(
        (half.target().inner_loop, half.target().stores_half),
        (matrix_units(&gpu()).unwrap_or(usual), has_f16())
    );
    assert_eq!(gpu().with_software_rules(true).with_precision(Precision::F16).target().inner_loop, usual);
    let forced = gpu().with_software_rules(false).with_inner_loop("tiled").unwrap().with_precision(Precision::F16);
    assert_eq!(forced.target().inner_loop, InnerLoop::Tiled);
    let single = half.with_precision(Precision::F32);
    assert_eq!((single.target().inner_loop, single.target().stores_half), (usual, false));
}

#[test]
fn kernels_f16_inference_is_within_50_db_of_f32_and_refuses_to_overflow() {
    let shape = Shape::image(3, 68, 72);
    let model = Model::new(Recipe::built_in("unet").unwrap(), shape).unwrap();
    let run = |gpu: &Gpu, largest: f32| {
        let values = uniform_values(shape.values()).iter().map(|value| value * largest).collect();
        Autoencoder::new(gpu, &model).unwrap().reconstruct(&Examples::from_floats(shape, values).unwrap())
    };
    let single = run(&gpu(), 1.0).unwrap();
    for gpu in both_ways().map(|gpu| gpu.with_precision(Precision::F16)) {
        let half = run(&gpu, 1.0).unwrap();
        let noise: f32 = single.values().iter().zip(half.values()).map(|(a, b)| (a - b).powi(2)).sum();
        let signal: f32 = single.values().iter().map(|value| value * value).sum();
        assert!(noise < 1e-5 * signal && (noise > 1e-10 * signal) == has_f16(), "{noise} in {signal}");
        assert_eq!(run(&gpu, 1e7).is_err_and(|error| error.to_string().contains("use f32")), has_f16());
    }
}

#[test]
fn kernels_f16_rounds_to_the_nearest_and_overflows_to_nan() {
    let given = [2049.0, 2051.0, -2050.9, 0.3, 65_519.0, 65_520.0, -1e30, f32::NAN, f32::NEG_INFINITY];
    let (graph, mut memory) = (Graph::new(), Memory::new(&gpu().with_precision(Precision::F16)));
    let one = graph.constants([1.0]).reshape([1, 1]);
    graph.variable("x", [given.len(), 1]).matmul(one).matmul(one).output("y");
    let program = memory.compile(&graph).unwrap();
    memory.write("x", &given).unwrap();
    program.run().unwrap();
    let rounded = [2048.0, 2052.0, -2050.0, 1229.0 / 4096.0, 65_504.0, f32::NAN, f32::NAN, f32::NAN, f32::NEG_INFINITY];
    let wanted = if has_f16() { rounded } else { given };
    assert_eq!(format!("{:?}", memory.read::<f32>("y").unwrap()), format!("{wanted:?}"));
}

#[test]
fn kernels_f16_passes_a_maximums_gradient_on_where_it_would_round_up() {
    let (graph, mut memory) = (Graph::new(), Memory::new(&gpu().with_precision(Precision::F16)));
    let (x, one) = (graph.variable("x", [4, 1]), graph.constants([1.0]).reshape([1, 1]));
    let largest = (x.matmul(one) * 1.0007).reshape([2, 2]).max_over(&[1]);
    graph.gradients(largest.matmul(one), &[x])[0].output("gradient");
    let program = memory.compile(&graph).unwrap();
    memory.write("x", &[0.5f32, 1.0, 2.0, 1.0]).unwrap();
    program.run().unwrap();
    assert_close("the gradient", &memory.read::<f32>("gradient").unwrap(), &[0.0f32, 1.0, 1.0, 0.0], 2e-3);
}

#[test]
fn kernels_f16_lets_no_sigmoid_hide_an_overflow() {
    let recipe = "model.encoder = [{ type = 'dense', units = 1, activation = 'linear' }]
        model.decoder = [{ type = 'dense', units = 8, activation = 'sigmoid' }]";
    let model = Model::new(Recipe::from_toml(recipe).unwrap(), Shape::Features(8)).unwrap();
    let rows = Examples::from_floats(Shape::Features(8), vec![1e9; 4 * 8]).unwrap();
    for gpu in both_ways().map(|gpu| gpu.with_precision(Precision::F16)) {
        let result = Autoencoder::new(&gpu, &model).unwrap().reconstruct(&rows);
        assert_eq!(result.is_err_and(|error| error.to_string().contains("use f32")), has_f16());
    }
}

#[test]
fn kernels_f16_falls_back_to_the_very_bits_of_f32() {
    let [single, half] = both_runs(&Host::new().gpu(), 1.0, 5);
    assert_eq!(half, single);
}

#[test]
fn kernels_f16_converges_like_f32_while_its_loss_scale_grows() {
    for gpu in both_ways() {
        let [single, half] = both_runs(&gpu, 1.0, 510);
        let (first, last) = (single.0[0].loss, single.0[509].loss);
        assert!(last < first / 10.0, "from {first} to {last}");
        assert_close("the ratio of the last losses", &[half.0[509].loss / last], &[1.0], 0.03);
        if has_f16() {
            assert_ne!(half.1.weights, single.1.weights);
            assert_eq!((half.1.skipped_steps, loss_scale(&half.1)), (0, 2.0 * loss_scale(&single.1)));
        } else {
            assert_eq!(half, single);
        }
    }
}

#[test]
fn kernels_f16_skips_and_counts_overflowing_steps_and_lowers_its_loss_scale() {
    for gpu in both_ways() {
        // These values fit f16, but their scaled gradients do not.
        let [single, (reports, state)] = both_runs(&gpu, 4000.0, 30);
        let skipped = reports.iter().take_while(|report| report.skipped).count();
        assert_eq!(skipped > 0, has_f16());
        assert_eq!(state.skipped_steps as usize, reports.iter().filter(|report| report.skipped).count());
        assert_eq!(loss_scale(&state), loss_scale(&single.1) / 2f32.powi(state.skipped_steps as i32));
        // A skipped step changes nothing, so the run is that of f32, only later.
        assert!(reports[..=skipped].iter().all(|report| report.loss == reports[0].loss));
        assert_close("the loss", &[reports[skipped + 10].loss], &[single.0[10].loss], 0.01);
    }
}
