//! Learning to denoise from the renderer's own frames.
//!
//! Each frame is path-traced twice with different noise, and a U-Net learns to turn one into the other. It cannot
//! predict the noise, so it learns the picture underneath (Lehtinen et al., "Noise2Noise", 2018).

use autoenc::embed::{Budget, Frame, Inference, TrainingOptions, Transfer};
use autoenc::{Autoencoder, Gpu, Model, Recipe, Shape, wgpu};

use crate::Outcome;
use crate::tracer::{SAMPLES, Tracer};

pub const FRAMES: u32 = 60;
const STEPS_A_FRAME: u32 = 8;
/// The denoiser gets this much of each frame, so a whole picture takes several.
const DENOISER_FLOPS: u64 = 10_000_000;

/// Small enough for a software driver. A real GPU can afford the built-in `unet`, and many more frames.
const RECIPE: &str = r#"
[model]
encoder = [
  { type = "conv", channels = 16, kernel = 1, activation = "leaky_relu", name = "full" },
  { type = "avg_pool", size = 2 },
  { type = "conv", channels = 16, kernel = 3, padding = 1, activation = "leaky_relu" },
]
decoder = [
  { type = "upsample", scale = 2 },
  { type = "concat", from = "full" },
  { type = "conv", channels = 3, kernel = 1 },
]

[train]
learning_rate = 3e-2
schedule = "cosine"
warmup_steps = 10
batch_size = 8
"#;

/// Trains while it renders, and gives the binding from `shown` to `denoised`.
pub fn learn(gpu: &Gpu, shown: &Tracer, twin: &Tracer, denoised: &wgpu::Texture) -> Outcome<Inference> {
    let (device, queue) = (gpu.device(), gpu.queue());
    // The input is compressed, since the sun makes bright specks. The target stays linear, so that its noise averages
    // out to the right brightness.
    let network = Autoencoder::new(gpu, &Model::new(Recipe::from_toml(RECIPE)?, Shape::image(9, 8, 8))?)?;
    let input = Frame::texture(&shown.colour).transfer(Transfer::Log).and(&shown.albedo).and(&shown.normal);
    let options = TrainingOptions { total_steps: Some((FRAMES * STEPS_A_FRAME).into()), ..Default::default() };
    let mut training = network.bind_training(&input, &twin.colour, options)?;
    let mut denoiser =
        network.bind_reconstruct(&input, denoised, Budget { flops: DENOISER_FLOPS, ..Default::default() })?;
    let mut losses = training.loss_readback()?;

    let mut previous = None;
    for frame in 0..FRAMES {
        let (angle, mut encoder) = (0.4 * frame as f32, device.create_command_encoder(&Default::default()));
        shown.record(queue, &mut encoder, angle, 2 * frame, SAMPLES);
        twin.record(queue, &mut encoder, angle, 2 * frame + 1, SAMPLES);
        (0..STEPS_A_FRAME).for_each(|_| training.record(&mut encoder));
        denoiser.record_some(&mut encoder);
        losses.record(&mut encoder);
        // A window's swap chain would keep the host from running ahead like this.
        if let Some(before) = previous.replace(queue.submit([encoder.finish()])) {
            device.poll(wgpu::PollType::Wait { submission_index: Some(before), timeout: None })?;
        }
        for step in losses.receive()?.into_iter().flatten().filter(|step| step.step % 80 == 0) {
            println!("step {:3}: loss {:.2}", step.step, step.loss);
        }
    }
    Ok(denoiser)
}
