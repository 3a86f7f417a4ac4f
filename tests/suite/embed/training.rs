//! Training on a host's textures.

use TextureFormat::R32Float;
use autoenc::embed::{StepLoss, Training, TrainingOptions};
use autoenc::{Array, Weights};

use super::*;

pub fn affine(gain: f32, offset: f32) -> Model {
    let tensors = [("weight", vec![1; 4], gain), ("bias", vec![1], offset)];
    let weights =
        tensors.map(|(name, dims, value)| (format!("encoder.0.{name}"), Array::new(dims, vec![value]).unwrap()));
    model(AFFINE, Shape::image(1, 4, 4)).with_weights(Weights::from(weights)).unwrap()
}

/// An input of noise, and the target `0.5 * input + 0.25`.
pub fn pair(gpu: &Gpu, size: Pair, spoil: impl Fn(&mut [f32], &mut [f32])) -> [wgpu::Texture; 2] {
    let mut input: Vec<_> = uniform(size[0] * size[1], 1).iter().map(|value| 2.0 * value - 1.0).collect();
    let mut target: Vec<_> = input.iter().map(|value| 0.5 * value + 0.25).collect();
    spoil(&mut input, &mut target);
    [input, target].map(|values| source(gpu, R32Float, size, &values))
}

fn start(budget: Budget, [input, target]: &[wgpu::Texture; 2]) -> (Autoencoder, Training) {
    let network = Autoencoder::new(&host(), &affine(0.0, 0.0)).unwrap();
    let training = network.bind_training(input, target, TrainingOptions { budget, total_steps: None }).unwrap();
    (network, training)
}

fn steps(training: &mut Training, count: usize) -> Vec<StepLoss> {
    submit(&host(), |encoder| (0..count).for_each(|_| training.record(encoder)));
    fetch(&host(), training.loss_readback())
}

/// The offset and the gain.
fn learnt(network: &Autoencoder) -> Vec<f32> {
    fetch(&host(), network.model_readback()).weights().values().map(|array| array.values()[0]).collect()
}

/// It lets one patch through at a time.
const SLICING: Budget = Budget { flops: 100, memory_bytes: u64::MAX };

#[test]
fn patches_of_input_and_target_line_up_and_inference_uses_the_live_weights() {
    let (gpu, frames) = (host(), pair(&host(), [9, 14], |_, _| {}));
    let (network, mut training) = start(Budget::default(), &frames);
    let output = target(&gpu, R32Float, [9, 14], TextureUsages::STORAGE_BINDING);
    let inference = network.bind_reconstruct(&frames[0], &output, Budget::default()).unwrap();
    let losses = steps(&mut training, 60);
    assert!(losses.iter().zip(1..).all(|(loss, step)| loss.step == step && loss.applied) && losses.len() == 60);
    submit(&gpu, |encoder| inference.record(encoder));
    assert_near(&texels(&gpu, &output), &texels(&gpu, &frames[1]), 1e-4, "output");
    assert_near(&learnt(&network), &[0.25, 0.5], 1e-4, "weights");
}

#[test]
fn patches_reach_every_corner() {
    for corner in [0, 5, 24, 29] {
        let frames = pair(&host(), [5, 6], |input, target| {
            input.fill(0.0);
            target.fill(0.0);
            target[corner] = 1.0;
        });
        assert!(steps(&mut start(Budget::default(), &frames).1, 12).iter().any(|step| step.loss > 0.2), "{corner}");
    }
}

#[test]
fn steps_are_the_same_in_one_submit_in_many_in_slices_and_across_a_rebind() {
    let (gpu, frames) = (host(), pair(&host(), [9, 14], |_, _| {}));
    let (network, mut together) = start(Budget::default(), &frames);
    let expected = steps(&mut together, 3);

    let (_, mut in_one_pass) = start(Budget::default(), &frames);
    submit(&gpu, |encoder| in_one_pass.record_steps(encoder, 3));
    assert_eq!(steps(&mut in_one_pass, 0), expected);

    let (_, mut apart) = start(Budget::default(), &pair(&gpu, [4, 5], |_, _| {}));
    for _ in 0..3 {
        apart.rebind(&frames[0], &frames[1]).unwrap();
        apart.record(&mut gpu.device().create_command_encoder(&Default::default()));
        submit(&gpu, |encoder| apart.record(encoder));
    }
    assert_eq!(steps(&mut apart, 0), expected);

    let (sliced_network, mut sliced) = start(SLICING, &frames);
    let ends: Vec<_> = (0..12).map(|_| submit(&gpu, |encoder| sliced.record_some(encoder))).collect();
    assert_eq!(ends, [false, false, false, true].repeat(3));
    assert_near(&learnt(&sliced_network), &learnt(&network), 1e-6, "in slices");
}

#[test]
fn a_step_that_lost_a_slice_is_skipped() {
    let gpu = host();
    for dropped in 0..3 {
        let (network, mut training) = start(SLICING, &pair(&gpu, [9, 14], |_, _| {}));
        steps(&mut training, 1);
        let before = learnt(&network);
        for slice in 0..4 {
            let mut encoder = gpu.device().create_command_encoder(&Default::default());
            training.record_some(&mut encoder);
            gpu.queue().submit((slice != dropped).then(|| encoder.finish()));
        }
        assert_eq!(learnt(&network), before);
        assert_eq!(steps(&mut training, 1).iter().map(|step| step.applied).collect::<Vec<_>>(), [true, false, true]);
    }
}

#[test]
fn values_that_are_not_finite_never_reach_the_weights() {
    let holes = pair(&host(), [4, 4], |input, target| {
        input[..3].copy_from_slice(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY]);
        target[..5].copy_from_slice(&[0.25, 0.25, f32::NAN, f32::INFINITY, f32::NAN]);
    });
    let (network, mut training) = start(Budget::default(), &holes);
    assert!(steps(&mut training, 100).iter().all(|step| step.applied));
    let before = learnt(&network);
    assert_near(&before, &[0.25, 0.5], 1e-3, "round the holes");

    let overflowing = pair(&host(), [4, 4], |input, _| input[0] = 1e38);
    training.rebind(&overflowing[0], &overflowing[1]).unwrap();
    assert!(!steps(&mut training, 1)[100].applied);
    assert_eq!(learnt(&network), before);
    training.rebind(&holes[0], &holes[1]).unwrap();
    assert!(steps(&mut training, 1)[101].applied);
}
