//! Whole frames through a model, from texture to texture.

use super::host::Network;
use super::timing::time_rounds;
use super::{Measurement, Results};
use crate::embed::{Budget, Frame, Inference, Readback};
use crate::gpu::{CommandEncoder, Gpu};
use crate::model::Model;
use crate::network::Autoencoder;
use crate::recipe::Recipe;
use crate::{Error, Pair, Random, Result, Shape};

/// The side of the corner that is checked, and of the piece that it is computed from, which holds all that it sees.
const CHECKED: usize = 16;
const PIECE: usize = 48;

/// Times `Rgba8Unorm` frames of each `[height, width]` under the default [`Budget`], and their conversions alone.
///
/// Each side must be a multiple of 4, and at least 48.
pub fn time_frames(gpu: &Gpu, sizes: &[Pair], mut progress: impl FnMut(&Measurement)) -> Result<Results> {
    if let Some([height, width]) = sizes.iter().find(|size| size.iter().any(|&side| side < PIECE || side % 4 != 0)) {
        return Err(Error::Data(format!(
            "a timed frame's sides are multiples of 4 from {PIECE}, not {width}x{height}"
        )));
    }
    let model = Model::new(Recipe::built_in("unet")?, Shape::image(3, PIECE, PIECE))?;
    let (network, mut results) = (Autoencoder::new(gpu, &model)?, Results::on(gpu));
    for &size in sizes {
        results.measurements.push(time_frame(gpu, &model, &network, size).inspect(&mut progress)?);
    }
    Ok(results)
}

fn time_frame(gpu: &Gpu, model: &Model, network: &Autoencoder, size @ [height, width]: Pair) -> Result<Measurement> {
    let mut random = Random::new(0, 0);
    let pixels: Vec<u8> = (0..height * width / 2).flat_map(|_| random.bits().to_le_bytes()).collect();
    let texture = || gpu.frame_texture(wgpu::TextureFormat::Rgba8Unorm, size, &pixels);
    let (input, output) = (texture()?, texture()?);
    let inference = network.bind_reconstruct(&input, &output, Budget::default())?;
    let mut readback = Readback::of_texture(gpu, &output)?;
    gpu.run(|encoder| {
        inference.record(encoder);
        readback.record(encoder);
        Ok(())
    })?;
    check_last_corner(model, size, &pixels, &readback.wait()?)?;
    time_inference(gpu, &format!("unet {width}x{height}"), &inference)
}

/// Times an imported denoiser likewise, on an `Rgba16Float` texture for each three of its channels. Its conversions
/// include its exposure and its transfer curves.
pub fn time_denoiser(gpu: &Gpu, model: &Model, size @ [height, width]: Pair) -> Result<Measurement> {
    let mut random = Random::new(0, 0);
    let pixels = Vec::from_iter((0..4 * height * width).map(|_| half::f16::from_f32(random.uniform())));
    let texture = || {
        let made = gpu.frame_texture(wgpu::TextureFormat::Rgba16Float, size, bytemuck::cast_slice(&pixels));
        made.map(|texture| Frame::texture(&texture))
    };
    let guides = 1..model.architecture().input.channels() / 3;
    let input = guides.into_iter().try_fold(texture()?, |frame, _| texture().map(|guide| frame.and(guide)))?;
    let inference = Autoencoder::new(gpu, model)?.bind_reconstruct(input, texture()?, Budget::default())?;
    time_inference(gpu, &format!("{width}x{height} in {} tiles", inference.pieces()), &inference)
}

fn time_inference(gpu: &Gpu, name: &str, inference: &Inference) -> Result<Measurement> {
    let time = |record: &dyn Fn(&mut CommandEncoder), flops| {
        let seconds = time_rounds(gpu, |encoder| {
            record(encoder);
            Ok(())
        });
        seconds.map(|seconds| Measurement::new(name, seconds, flops, 0))
    };
    let whole = time(&|encoder| inference.record(encoder), inference.flops())?;
    let conversions = time(&|encoder| inference.record_conversions(encoder), 0)?;
    Ok(Measurement { conversion_share: Some(conversions.median_ms / whole.median_ms), ..whole })
}

/// Compares the bottom right corner of `output`, which the last tile writes, with what the host computes.
fn check_last_corner(model: &Model, [height, width]: Pair, input: &[u8], output: &[u8]) -> Result<()> {
    // Where the frame holds a value of the piece, which has its channels first.
    let byte = |at: usize| {
        4 * ((height - PIECE + at / PIECE % PIECE) * width + width - PIECE + at % PIECE) + at / (PIECE * PIECE)
    };
    let piece = Vec::from_iter((0..3 * PIECE * PIECE).map(|at| f32::from(input[byte(at)]) / 255.0));
    let corner = (0..PIECE * PIECE).filter(|at| (at / PIECE).min(at % PIECE) >= PIECE - CHECKED).collect();
    let expected = Network::new(model.architecture(), model.weights())?.map(|host| host.outputs(&piece, corner));
    if expected
        .into_iter()
        .flatten()
        .any(|(at, value)| (f64::from(output[byte(at)]) - 255.0 * value.clamp(0.0, 1.0)).abs() > 1.0)
    {
        return Err(Error::Device(format!("a frame of {width}x{height} came out wrong, so it was not timed")));
    }
    Ok(())
}
