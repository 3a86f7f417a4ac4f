//! A renderer that learns to denoise its own frames while it runs.
//!
//! Each frame is path-traced twice with different noise, and a U-Net learns to turn one into the other. It cannot
//! predict the noise, so it learns the picture underneath (Lehtinen et al., "Noise2Noise", 2018).
//!
//! `cargo run --release --example headless_host [FOLDER]` writes `before.png`, `after.png` and `reference.png`.

use std::error::Error;
use std::path::PathBuf;

use autoenc::embed::{Budget, Frame, Readback, TrainingOptions, Transfer};
use autoenc::gpu::Gpu;
use autoenc::model::Model;
use autoenc::network::Autoencoder;
use autoenc::recipe::Recipe;
use autoenc::{Shape, wgpu};
use wgpu::{TextureFormat, TextureUsages};

const WIDTH: u32 = 128;
const HEIGHT: u32 = 96;
const FRAMES: u32 = 60;
const STEPS_A_FRAME: u32 = 8;
const SAMPLES: u32 = 4;
const REFERENCE_SAMPLES: u32 = 512;
const LEAST_GAIN_DB: f64 = 6.0;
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

fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::env::args_os().nth(1).map_or(PathBuf::from("runs/headless_host"), PathBuf::from);
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    let shader = device.create_shader_module(wgpu::include_wgsl!("path_tracer.wgsl"));
    let [shown, twin] = [(); 2].map(|()| Tracer::new(&device, &shader));
    let denoised = texture(&device, TextureFormat::Rgba32Float);

    // The input is compressed, since the sun makes bright specks. The target stays linear, so that its noise averages
    // out to the right brightness.
    let gpu = Gpu::from_host(&device, &queue, Some(&adapter))?;
    let network = Autoencoder::new(&gpu, &Model::new(Recipe::from_toml(RECIPE)?, Shape::image(9, 8, 8))?)?;
    let input = Frame::texture(&shown.colour).transfer(Transfer::Log).and(&shown.albedo).and(&shown.normal);
    let options = TrainingOptions { total_steps: Some((FRAMES * STEPS_A_FRAME).into()), ..Default::default() };
    let mut training = network.bind_training(&input, &twin.colour, options)?;
    let mut denoiser =
        network.bind_reconstruct(&input, &denoised, Budget { flops: DENOISER_FLOPS, ..Default::default() })?;
    let mut losses = training.loss_readback()?;

    let mut previous = None;
    for frame in 0..FRAMES {
        let (angle, mut encoder) = (0.4 * frame as f32, device.create_command_encoder(&Default::default()));
        shown.record(&queue, &mut encoder, angle, 2 * frame, SAMPLES);
        twin.record(&queue, &mut encoder, angle, 2 * frame + 1, SAMPLES);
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

    // One more frame, from an angle that training never saw, beside a converged render of it.
    let (angle, mut encoder) = (0.15, device.create_command_encoder(&Default::default()));
    shown.record(&queue, &mut encoder, angle, 2 * FRAMES, SAMPLES);
    twin.record(&queue, &mut encoder, angle, 2 * FRAMES + 1, REFERENCE_SAMPLES);
    denoiser.record(&mut encoder);
    queue.submit([encoder.finish()]);

    std::fs::create_dir_all(&folder)?;
    let before = save(&gpu, &shown.colour, folder.join("before.png"))?;
    let after = save(&gpu, &denoised, folder.join("after.png"))?;
    let reference = save(&gpu, &twin.colour, folder.join("reference.png"))?;
    let (before, after) = (psnr(&before, &reference), psnr(&after, &reference));
    println!("PSNR: {before:.1} dB before, {after:.1} dB after. The pictures are in {}.", folder.display());
    if after - before < LEAST_GAIN_DB {
        return Err(format!("the gain of {:.1} dB is under {LEAST_GAIN_DB} dB", after - before).into());
    }
    Ok(())
}

/// The host's renderer, with its own targets.
struct Tracer {
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
    settings: wgpu::Buffer,
    colour: wgpu::Texture,
    albedo: wgpu::Texture,
    normal: wgpu::Texture,
}

impl Tracer {
    fn new(device: &wgpu::Device, module: &wgpu::ShaderModule) -> Self {
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some("path tracer"),
            layout: None,
            module,
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let usage = wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST;
        let settings =
            device.create_buffer(&wgpu::BufferDescriptor { label: None, size: 16, usage, mapped_at_creation: false });
        let formats = [TextureFormat::Rgba32Float, TextureFormat::Rgba8Unorm, TextureFormat::Rgba16Float];
        let targets = formats.map(|format| texture(device, format));
        let views = targets.each_ref().map(|target| target.create_view(&Default::default()));
        let resources =
            [settings.as_entire_binding()].into_iter().chain(views.iter().map(wgpu::BindingResource::TextureView));
        let entries: Vec<_> =
            (0..).zip(resources).map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
        let layout = &pipeline.get_bind_group_layout(0);
        let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries });
        let [colour, albedo, normal] = targets;
        Self { pipeline, bindings, settings, colour, albedo, normal }
    }

    fn record(&self, queue: &wgpu::Queue, encoder: &mut wgpu::CommandEncoder, angle: f32, seed: u32, samples: u32) {
        queue.write_buffer(&self.settings, 0, bytemuck::cast_slice(&[angle.to_bits(), seed, samples]));
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.dispatch_workgroups(WIDTH.div_ceil(8), HEIGHT.div_ceil(8), 1);
    }
}

fn texture(device: &wgpu::Device, format: TextureFormat) -> wgpu::Texture {
    device.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: WIDTH, height: HEIGHT, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format,
        usage: TextureUsages::STORAGE_BINDING | TextureUsages::TEXTURE_BINDING | TextureUsages::COPY_SRC,
        view_formats: &[],
    })
}

/// Writes an `Rgba32Float` texture of linear light as a PNG, and returns the picture's bytes.
fn save(gpu: &Gpu, texture: &wgpu::Texture, path: PathBuf) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut readback = Readback::of_texture(gpu, texture)?;
    let mut encoder = gpu.device().create_command_encoder(&Default::default());
    readback.record(&mut encoder);
    gpu.queue().submit([encoder.finish()]);
    let pixels: Vec<[f32; 4]> = bytemuck::pod_collect_to_vec(&readback.wait()?);
    let level = |light: &f32| (255.0 * light.max(0.0).powf(1.0 / 2.2)).round() as u8;
    let bytes: Vec<_> = pixels.iter().flat_map(|pixel| pixel[..3].iter().map(level)).collect();
    image::save_buffer(path, &bytes, WIDTH, HEIGHT, image::ColorType::Rgb8)?;
    Ok(bytes)
}

fn psnr(picture: &[u8], reference: &[u8]) -> f64 {
    let squared_error: f64 = picture.iter().zip(reference).map(|(&a, &b)| f64::from(a.abs_diff(b)).powi(2)).sum();
    10.0 * (255.0 * 255.0 * picture.len() as f64 / squared_error).log10()
}
