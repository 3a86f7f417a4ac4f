//! The model, bound to textures on the window's device.

use std::io::Read;

use autoenc::embed::{Budget, Frame, Inference, Readback, StepLoss, Training, TrainingOptions};
use autoenc::gpu::Gpu;
use autoenc::model::Model;
use autoenc::network::Autoencoder;
use autoenc::recipe::Recipe;
use autoenc::wgpu::util::DeviceExt;
use autoenc::wgpu::{self, BufferUsages, TextureUsages};
use autoenc::{Error, Result, Shape};

pub const CODE_VALUES: usize = 4;
/// The pictures shown with their reconstructions, and those on the map.
pub const SHOWN: usize = 12;
const MAPPED: usize = 500;
const SIDE: usize = 28;

/// A variational code stays near the standard normal distribution, so the map and the sliders can have fixed ranges.
const RECIPE: &str = r#"
[model]
encoder = [{ type = "dense", units = 64, activation = "relu" }, { type = "dense", units = 4 }]

[train]
variational = true
loss = "bce"
learning_rate = 3e-3
batch_size = 64
"#;

pub struct Engine {
    pub examples: wgpu::Texture,
    pub reconstructions: wgpu::Texture,
    pub decoded: wgpu::Texture,
    pub losses: Vec<StepLoss>,
    pub codes: Vec<[f32; CODE_VALUES]>,
    pub classes: Vec<u8>,
    gpu: Gpu,
    chosen_code: wgpu::Buffer,
    training: Training,
    inferences: [Inference; 3],
    loss_readback: Readback<Vec<StepLoss>>,
    code_readback: Readback<Vec<f32>>,
}

impl Engine {
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue, adapter: &wgpu::Adapter) -> Result<Self> {
        let gpu = Gpu::from_host(device, queue, Some(adapter))?;
        let model = Model::new(Recipe::from_toml(RECIPE)?, Shape::image(1, SIDE, SIDE))?;
        let network = Autoencoder::new(&gpu, &model)?;

        let pictures = idx_values(include_bytes!("../../../assets/fashion-mnist/training-images-idx3-ubyte.gz"), 3)?;
        let held_out = idx_values(include_bytes!("../../../assets/fashion-mnist/held-out-images-idx3-ubyte.gz"), 3)?;
        let classes = idx_values(include_bytes!("../../../assets/fashion-mnist/held-out-labels-idx1-ubyte.gz"), 1)?;
        let first = |count: usize, columns| sheet(&gpu, &held_out[..count * SIDE * SIDE], columns);
        let (examples, reconstructions, decoded) = (first(SHOWN, SHOWN), first(SHOWN, SHOWN), first(1, 1));
        let [codes, chosen_code] = [MAPPED, 1].map(|count| {
            let size = (4 * CODE_VALUES * count) as u64;
            let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
            device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
        });

        let cells = |texture: &wgpu::Texture| Frame::texture(texture).cells([SIDE; 2]);
        let code = |buffer| Frame::buffer(buffer, Shape::Features(CODE_VALUES));
        let (lessons, budget) = (cells(&sheet(&gpu, &pictures, 100)), Budget::default());
        let training = network.bind_training(&lessons, &lessons, TrainingOptions::default())?;
        Ok(Self {
            inferences: [
                network.bind_reconstruct(cells(&examples), cells(&reconstructions), budget)?,
                network.bind_encode(cells(&first(MAPPED, 25)), code(&codes), budget)?,
                network.bind_decode(code(&chosen_code), &decoded, budget)?,
            ],
            loss_readback: training.loss_readback()?,
            code_readback: Readback::of_buffer(&gpu, &codes)?,
            losses: Vec::new(),
            codes: Vec::new(),
            examples,
            reconstructions,
            decoded,
            classes,
            gpu,
            chosen_code,
            training,
        })
    }

    /// One frame's work. Nothing here waits for the device: the losses and codes are those of an earlier frame.
    pub fn advance(&mut self, steps: u32, code: [f32; CODE_VALUES]) -> Result<()> {
        while let Some(losses) = self.loss_readback.receive()? {
            self.losses.extend(losses);
        }
        while let Some(codes) = self.code_readback.receive()? {
            self.codes = codes.as_chunks().0.to_vec();
        }
        self.gpu.queue().write_buffer(&self.chosen_code, 0, code.map(f32::to_ne_bytes).as_flattened());
        let mut encoder = self.gpu.device().create_command_encoder(&Default::default());
        (0..steps).for_each(|_| self.training.record(&mut encoder));
        self.inferences.iter().for_each(|inference| inference.record(&mut encoder));
        self.loss_readback.record(&mut encoder);
        self.code_readback.record(&mut encoder);
        self.gpu.queue().submit([encoder.finish()]);
        Ok(())
    }
}

/// Grey `pictures` as one texture, with `columns` of them side by side.
fn sheet(gpu: &Gpu, pictures: &[u8], columns: usize) -> wgpu::Texture {
    let mut texels = Vec::with_capacity(4 * pictures.len());
    for band in pictures.chunks(columns * SIDE * SIDE) {
        let lines = (0..SIDE).flat_map(|y| band.chunks(SIDE).skip(y).step_by(SIDE));
        lines.flatten().for_each(|&level| texels.extend([level, level, level, 255]));
    }
    let (width, height) = ((columns * SIDE) as u32, (pictures.len() / (columns * SIDE)) as u32);
    let descriptor = wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width, height, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: wgpu::TextureFormat::Rgba8Unorm,
        usage: TextureUsages::TEXTURE_BINDING | TextureUsages::RENDER_ATTACHMENT,
        view_formats: &[],
    };
    gpu.device().create_texture_with_data(gpu.queue(), &descriptor, Default::default(), &texels)
}

/// What follows the header of a gzipped IDX file. The lean build of `autoenc` has no file readers.
fn idx_values(gzipped: &[u8], axes: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(gzipped).read_to_end(&mut bytes).map_err(Error::io("Fashion-MNIST"))?;
    Ok(bytes.split_off(4 + 4 * axes))
}
