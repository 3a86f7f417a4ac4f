//! Compresses a material's maps into two small 8-bit textures, and decodes those inside a fragment shader.
//!
//! `cargo run --release --example material [OUT [MAPS]]` writes the latent textures, the decoder and pictures to the
//! folder `OUT`. `MAPS` is a folder of images with names such as `wall_albedo.png`; without it, the material is made up.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use autoenc::data::{Preprocessing, Scale, Transform};
use autoenc::embed::Readback;
use autoenc::report::Pca;
use autoenc::{Autoencoder, Examples, Gpu, Model, Random, Recipe, Shape, Trainer, wgpu};
use image::imageops::{self, FilterType};
use image::{Rgba, RgbaImage};
use wgpu::util::DeviceExt;

type Result<T> = std::result::Result<T, Box<dyn Error>>;
/// Eight channels: a material's maps, or their code.
type Textures = [RgbaImage; 2];

/// The channels that each map takes in `material.wgsl`, and the words by which its file is known.
const MAPS: [(&[usize], &[&str]); 4] = [
    (&[0, 1, 2], &["albedo", "basecolor", "color", "colour", "diffuse", "diff"]),
    (&[3], &["roughness", "rough"]),
    (&[4, 5, 6], &["normal", "normalgl", "nor"]),
    (&[7], &["occlusion", "ambientocclusion", "ao"]),
];
const BUILT_IN_SIDE: u32 = 256;
const BLOCKS: usize = 1 << 18;
const HUE_WEIGHT: f32 = 8.0;
const LEAST_GAIN_DB: f64 = 1.0;

/// A texel of the code stands for a block of two by two. The sigmoid keeps it within an 8-bit texture's range.
const RECIPE: &str = r#"
[model]
encoder = [
  { type = "conv", channels = 64, kernel = 2, stride = 2, activation = "silu" },
  { type = "conv", channels = 8, kernel = 1, activation = "sigmoid" },
]
decoder = [
  { type = "deconv", channels = 32, kernel = 2, stride = 2, activation = "silu" },
  { type = "conv", channels = 8, kernel = 1 },
]

[train]
optimizer = "muon"
learning_rate = 1e-2
schedule = "cosine"
warmup_steps = 50
batch_size = 512
epochs = 4
validation_split = 0
"#;

fn main() -> Result<()> {
    let mut arguments = std::env::args_os().skip(1).map(PathBuf::from);
    let (out, gpu) = (arguments.next().unwrap_or("runs/material".into()), Gpu::new()?);
    let (maps, channels) = match arguments.next() {
        Some(folder) => read_maps(&folder)?,
        None => (draw(&gpu, "bricks(uv)", "", &[], (BUILT_IN_SIDE, BUILT_IN_SIDE))?.0, Vec::from_iter(0..8)),
    };
    let size @ (width, height) = maps[0].dimensions();

    let model = train(&gpu, &maps)?;
    let whole = Examples::from_bytes(Shape::image(8, height as usize, width as usize), planes(&maps, (0, 0), size))?;
    let code = Autoencoder::new(&gpu, &model)?.encode(&whole)?;
    let level = |channel: u32, x, y| code.values()[((channel * height / 2 + y) * width / 2 + x) as usize] * 255.0;
    let latents = [0, 4].map(|first| {
        RgbaImage::from_fn(width / 2, height / 2, |x, y| {
            Rgba([0, 1, 2, 3].map(|at| level(first + at, x, y).round() as u8))
        })
    });
    let decoder = model.to_wgsl("decode")?;

    let (decoded, from_latents) = draw(&gpu, "decode(loaded(texel / 2), texel)", &decoder, &latents, size)?;
    let (_, original) = draw(&gpu, "loaded(texel)", "", &maps, size)?;
    let (halves, _) = draw(&gpu, "sampled(uv)", "", &maps, (width / 2, height / 2))?;
    let (enlarged, from_halves) = draw(&gpu, "sampled(uv)", "", &halves, size)?;

    std::fs::create_dir_all(&out)?;
    std::fs::write(out.join("decoder.wgsl"), decoder)?;
    model.save(out.join("model.safetensors"))?;
    latents[0].save(out.join("latent-0.png"))?;
    latents[1].save(out.join("latent-1.png"))?;
    let mut sheet = RgbaImage::new(3 * width, height);
    for (at, picture) in (0..).zip([original, from_latents, from_halves]) {
        imageops::replace(&mut sheet, &picture, at * i64::from(width), 0);
    }
    sheet.save(out.join("shaded.png"))?;

    let count = channels.len();
    let [ours, halved] = [&decoded, &enlarged].map(|found| psnr(found, &maps, &channels));
    let [of_texels, of_blocks] = [pca_psnr(&maps, count, 1)?, pca_psnr(&maps, count, 2)?];
    let bits = |textures: &Textures| 8 * textures.iter().map(|it| it.len()).sum::<usize>() / (width * height) as usize;
    let weights = model.weights().iter().filter(|(name, _)| name.starts_with("decoder."));
    let weights: usize = weights.map(|(_, tensor)| tensor.values().len()).sum();
    println!("{width}x{height} texels of {count} channels: {} bits a texel", 8 * count);
    println!("latent textures:   {:2} bits a texel, {ours:.1} dB, and {weights} weights", bits(&latents));
    println!("maps at half size: {:2} bits a texel, {halved:.1} dB", bits(&halves) * count / 8);
    println!("PCA of each texel: 16 bits a texel, {of_texels:.1} dB before rounding");
    println!("PCA of each block: 16 bits a texel, {of_blocks:.1} dB before rounding");
    println!("{} is shaded from the maps, the latent textures and the halved maps.", out.join("shaded.png").display());
    if ours < halved.max(of_texels) + LEAST_GAIN_DB {
        return Err(format!("the gain on halving or on PCA of each texel is under {LEAST_GAIN_DB} dB").into());
    }
    Ok(())
}

/// The maps in a folder, and the channels that they fill. Any map but the albedo may be missing.
fn read_maps(folder: &Path) -> Result<(Textures, Vec<usize>)> {
    let entries = std::fs::read_dir(folder).map_err(autoenc::Error::io(folder))?;
    let mut paths = Vec::from_iter(entries.flatten().map(|entry| entry.path()));
    paths.retain(|path| image::ImageFormat::from_path(path).is_ok());
    paths.sort();
    let open = |words: &[&str]| {
        let has_word = |path: &&PathBuf| {
            let name = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
            name.split(|letter: char| !letter.is_alphabetic()).any(|word| words.contains(&word))
        };
        let read = |path: &PathBuf| image::open(path).map_err(|error| format!("{}: {error}", path.display()));
        paths.iter().find(has_word).map(|path| read(path).map(|image| image.into_rgb8())).transpose()
    };
    let images = MAPS.iter().map(|(_, words)| open(words)).collect::<std::result::Result<Vec<_>, _>>()?;
    let lack = || format!("no image in {} has one of {:?} in its name", folder.display(), MAPS[0].1);
    let even = |side: u32| side.next_multiple_of(2);
    let (width, height) = images[0].as_ref().map(|it| (even(it.width()), even(it.height()))).ok_or_else(lack)?;
    let mut maps = [[0, 0, 0, 192], [128, 128, 255, 255]].map(|flat| RgbaImage::from_pixel(width, height, Rgba(flat)));
    let mut filled = Vec::new();
    for ((channels, _), image) in MAPS.iter().zip(images).filter_map(|(map, image)| Some((map, image?))) {
        for (x, y, texel) in imageops::resize(&image, width, height, FilterType::CatmullRom).enumerate_pixels() {
            channels.iter().zip(texel.0).for_each(|(channel, level)| maps[channel / 4][(x, y)][channel % 4] = level);
        }
        filled.extend(*channels);
    }
    Ok((maps, filled))
}

/// Trains on random blocks. The model is for this material alone, so nothing is held out.
fn train(gpu: &Gpu, maps: &Textures) -> Result<Model> {
    let (mut random, shape) = (Random::new(0, 0), Shape::image(8, 2, 2));
    let mut start = |side: u32| 2 * random.below(side as usize / 2) as u32;
    let block = |_| planes(maps, (start(maps[0].width()), start(maps[0].height())), (2, 2));
    let blocks = Examples::from_bytes(shape, (0..BLOCKS).flat_map(block).collect())?;

    // Centred channels train faster, and one spread for all weighs them alike. The export undoes both.
    let scale = |channel: usize| {
        let values = values(maps, &[channel]);
        Scale { offset: values.iter().copied().map(f64::from).sum::<f64>() / values.len() as f64, spread: 0.15 }
    };
    let input = Transform { scales: (0..8).map(scale).collect(), ..Transform::default() };
    // The squared error alone would trade a few red stones' hue for the grain of all, which the eye minds more.
    let recipe = Recipe::from_toml(RECIPE)?.with_loss(|output, target| {
        let (error, albedo) = (output - target, (output - target).slice(1, 0, 3));
        error.square().sum([1]) + HUE_WEIGHT * (albedo - albedo.mean([1])).square().sum([1])
    });
    let model = Model::new(recipe, shape)?;
    let model = model.with_preprocessing(Preprocessing { input, ..Preprocessing::default() })?;
    Ok(model.with_weights(Trainer::new(gpu, &model, Arc::new(blocks), None)?.finish()?)?)
}

fn psnr(found: &Textures, wanted: &Textures, channels: &[usize]) -> f64 {
    let (found, wanted) = (values(found, channels), values(wanted, channels));
    let squared_error: f64 = found.iter().zip(&wanted).map(|(a, b)| f64::from(a - b).powi(2)).sum();
    10.0 * (wanted.len() as f64 / squared_error).log10()
}

/// The PSNR over `count` channels of the best linear code for blocks of this `side`, with two values for each texel.
fn pca_psnr(maps: &Textures, count: usize, side: u32) -> Result<f64> {
    let (starts, texels) = (|end: u32| (0..end).step_by(side as usize), (side * side) as usize);
    let corners = starts(maps[0].height()).flat_map(|y| starts(maps[0].width()).map(move |x| (x, y)));
    let bytes = corners.flat_map(|corner| planes(maps, corner, (side, side))).collect();
    let blocks = Examples::from_bytes(Shape::Features(8 * texels), bytes)?;
    // A missing map is flat, and adds no error.
    Ok(10.0 * ((count * texels) as f64 / Pca::fit(&blocks, 2 * texels, 0)?.squared_error(&blocks)?).log10())
}

/// A rectangle of the textures, one channel after another.
fn planes(textures: &Textures, (left, top): (u32, u32), (width, height): (u32, u32)) -> Vec<u8> {
    let places = (top..top + height).flat_map(|y| (left..left + width).map(move |x| (x, y)));
    (0..8).flat_map(|channel| places.clone().map(move |place| textures[channel / 4][place][channel % 4])).collect()
}

/// Some channels in [0, 1], one texel after another.
fn values([first, second]: &Textures, channels: &[usize]) -> Vec<f32> {
    let texels = first.pixels().zip(second.pixels()).map(|(a, b)| [a.0, b.0]);
    texels.flat_map(|texel| channels.iter().map(move |at| f32::from(texel[at / 4][at % 4]) / 255.0)).collect()
}

/// Renders `material.wgsl` with the expression `material`, and gives the maps that it saw and the shaded picture.
fn draw(
    gpu: &Gpu,
    material: &str,
    decoder: &str,
    inputs: &[RgbaImage],
    size: (u32, u32),
) -> Result<(Textures, RgbaImage)> {
    let (device, shader) = (gpu.device(), include_str!("material.wgsl"));
    let source = format!("{shader}{decoder}fn material(uv: vec2f, texel: vec2u) -> Maps {{ return {material}; }}");
    let source = wgpu::ShaderSource::Wgsl(source.into());
    let module = &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
    let targets = [(); 3].map(|()| texture(gpu, &RgbaImage::new(size.0, size.1)));
    let pipeline = device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
        label: None,
        layout: None,
        vertex: wgpu::VertexState { module, entry_point: None, compilation_options: Default::default(), buffers: &[] },
        fragment: Some(wgpu::FragmentState {
            module,
            entry_point: None,
            compilation_options: Default::default(),
            targets: &targets.each_ref().map(|target| Some(target.format().into())),
        }),
        primitive: Default::default(),
        depth_stencil: None,
        multisample: Default::default(),
        multiview_mask: None,
        cache: None,
    });

    let (mut encoder, view) = (device.create_command_encoder(&Default::default()), &Default::default());
    let views = targets.each_ref().map(|target| target.create_view(view));
    let color_attachments = &views.each_ref().map(|view| {
        Some(wgpu::RenderPassColorAttachment { view, depth_slice: None, resolve_target: None, ops: Default::default() })
    });
    let mut pass = encoder.begin_render_pass(&wgpu::RenderPassDescriptor { color_attachments, ..Default::default() });
    pass.set_pipeline(&pipeline);
    if !inputs.is_empty() {
        let (mag_filter, min_filter) = (wgpu::FilterMode::Linear, wgpu::FilterMode::Linear);
        let sampler = device.create_sampler(&wgpu::SamplerDescriptor { mag_filter, min_filter, ..Default::default() });
        let views = Vec::from_iter(inputs.iter().map(|input| texture(gpu, input).create_view(view)));
        // The pipeline's layout has only what the shader uses.
        let sampler = material.contains("sampled").then_some(wgpu::BindingResource::Sampler(&sampler));
        let resources = views.iter().map(wgpu::BindingResource::TextureView).chain(sampler);
        let entries =
            &Vec::from_iter((0..).zip(resources).map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }));
        let layout = &pipeline.get_bind_group_layout(0);
        pass.set_bind_group(
            0,
            &device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries }),
            &[],
        );
    }
    pass.draw(0..3, 0..1);
    drop(pass);
    gpu.queue().submit([encoder.finish()]);
    let [first, second, shaded] = targets.map(|target| download(gpu, &target));
    Ok(([first?, second?], shaded?))
}

/// A latent texture is no colour, so its format must not be an sRGB one.
fn texture(gpu: &Gpu, image: &RgbaImage) -> wgpu::Texture {
    use wgpu::TextureUsages as Usages;
    let descriptor = wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: image.width(), height: image.height(), depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: wgpu::TextureFormat::Rgba8Unorm,
        usage: Usages::TEXTURE_BINDING | Usages::RENDER_ATTACHMENT | Usages::COPY_SRC,
        view_formats: &[],
    };
    gpu.device().create_texture_with_data(gpu.queue(), &descriptor, Default::default(), image)
}

fn download(gpu: &Gpu, texture: &wgpu::Texture) -> Result<RgbaImage> {
    let mut readback = Readback::of_texture(gpu, texture)?;
    let mut encoder = gpu.device().create_command_encoder(&Default::default());
    readback.record(&mut encoder);
    gpu.queue().submit([encoder.finish()]);
    Ok(RgbaImage::from_raw(texture.width(), texture.height(), readback.wait()?).ok_or("the readback is too short")?)
}
