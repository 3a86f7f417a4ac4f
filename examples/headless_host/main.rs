//! A renderer that denoises its own frames, with a model that it trains while it runs or with a pretrained one.
//!
//! `cargo run --release --example headless_host [FOLDER] [DENOISER]` writes `before.png`, `after.png` and
//! `reference.png`. `DENOISER` is an HDR `.tza` file of Open Image Denoise that takes albedo and normals, or the model
//! that `autoenc import` makes of one. With it, the frame is also written as `noisy.npy` and `denoised.npy`.

mod learning;
mod tracer;

use std::path::{Path, PathBuf};

use autoenc::data::Destination;
use autoenc::embed::{Budget, Frame, Readback};
use autoenc::wgpu::{self, TextureFormat};
use autoenc::{Autoencoder, Gpu, Model, Shape};
use tracer::{HEIGHT, SAMPLES, Tracer, WIDTH};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const REFERENCE_SAMPLES: u32 = 512;
const LEAST_GAIN_DB: f64 = 6.0;

fn main() -> Outcome {
    let mut arguments = std::env::args_os().skip(1).map(PathBuf::from);
    let (folder, pretrained) = (arguments.next().unwrap_or("runs/headless_host".into()), arguments.next());
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    let [shown, twin] = [(); 2].map(|()| Tracer::new(&device));
    let denoised = tracer::texture(&device, TextureFormat::Rgba32Float);

    let gpu = Gpu::from_host(&device, &queue, Some(&adapter))?;
    let denoiser = match &pretrained {
        None => learning::learn(&gpu, &shown, &twin, &denoised)?,
        Some(path) => {
            let is_tza = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("tza"));
            let network = Autoencoder::new(&gpu, &if is_tza { Model::import(path)? } else { Model::load(path)? })?;
            let input = Frame::texture(&shown.colour).and(&shown.albedo).and(&shown.normal);
            network.bind_reconstruct(input, &denoised, Budget::default())?
        }
    };

    // A frame from an angle that training never saw, beside a converged render of it.
    let (angle, seed, mut encoder) = (0.15, 2 * learning::FRAMES, device.create_command_encoder(&Default::default()));
    shown.record(&queue, &mut encoder, angle, seed, SAMPLES);
    twin.record(&queue, &mut encoder, angle, seed + 1, REFERENCE_SAMPLES);
    denoiser.record(&mut encoder);
    queue.submit([encoder.finish()]);

    std::fs::create_dir_all(&folder)?;
    let before = save_picture(&gpu, &shown.colour, &folder.join("before.png"))?;
    let after = save_picture(&gpu, &denoised, &folder.join("after.png"))?;
    let reference = save_picture(&gpu, &twin.colour, &folder.join("reference.png"))?;
    if pretrained.is_some() {
        save_array(&gpu, &[&shown.colour, &shown.albedo, &shown.normal], &folder.join("noisy.npy"))?;
        save_array(&gpu, &[&denoised], &folder.join("denoised.npy"))?;
    }
    let (before, after) = (psnr(&before, &reference), psnr(&after, &reference));
    println!("PSNR: {before:.1} dB before, {after:.1} dB after. The pictures are in {}.", folder.display());
    if pretrained.is_none() && after - before < LEAST_GAIN_DB {
        return Err(format!("the gain of {:.1} dB is under {LEAST_GAIN_DB} dB", after - before).into());
    }
    Ok(())
}

/// The RGBA values of one of the renderer's textures.
fn read(gpu: &Gpu, texture: &wgpu::Texture) -> Outcome<Vec<f32>> {
    let mut readback = Readback::of_texture(gpu, texture)?;
    let mut encoder = gpu.device().create_command_encoder(&Default::default());
    readback.record(&mut encoder);
    gpu.queue().submit([encoder.finish()]);
    let bytes = readback.wait()?;
    Ok(match texture.format() {
        TextureFormat::Rgba32Float => bytemuck::pod_collect_to_vec(&bytes),
        TextureFormat::Rgba16Float => bytemuck::pod_collect_to_vec(&bytes).into_iter().map(half::f16::to_f32).collect(),
        _ => bytes.into_iter().map(|byte| f32::from(byte) / 255.0).collect(),
    })
}

/// Writes a texture of linear light as a PNG, and returns the picture's bytes.
fn save_picture(gpu: &Gpu, texture: &wgpu::Texture, path: &Path) -> Outcome<Vec<u8>> {
    let level = |light: &f32| (255.0 * light.max(0.0).powf(1.0 / 2.2)).round() as u8;
    let bytes = Vec::from_iter(read(gpu, texture)?.chunks(4).flat_map(|pixel| pixel[..3].iter().map(level)));
    image::save_buffer(path, &bytes, WIDTH, HEIGHT, image::ColorType::Rgb8)?;
    Ok(bytes)
}

/// Writes the colours of `textures` as the channels of one example, as `autoenc reconstruct` takes and gives them.
fn save_array(gpu: &Gpu, textures: &[&wgpu::Texture], path: &Path) -> Outcome {
    let mut values = Vec::new();
    for texture in textures {
        let pixels = read(gpu, texture)?;
        values.extend((0..3).flat_map(|channel| pixels[channel..].iter().step_by(4)));
    }
    let shape = Shape::image(3 * textures.len(), HEIGHT as usize, WIDTH as usize);
    let mut writer = Destination::new(path).overwrite(true).examples(1, shape, &Default::default())?;
    writer.write(&values)?;
    writer.finish()?;
    Ok(())
}

fn psnr(picture: &[u8], reference: &[u8]) -> f64 {
    let squared_error: f64 = picture.iter().zip(reference).map(|(&a, &b)| f64::from(a.abs_diff(b)).powi(2)).sum();
    10.0 * (255.0 * 255.0 * picture.len() as f64 / squared_error).log10()
}
