//! These tests act as an application whose device has the default limits and no optional feature.

mod denoiser;
mod formats;
mod frames;
mod refusals;
mod sharing;
mod spreading;
mod tiles;
mod training;
mod views;

use std::sync::LazyLock;

use autoenc::data::Examples;
use autoenc::embed::{Budget, Frame, Readback};
use autoenc::gpu::Gpu;
use autoenc::model::Model;
use autoenc::network::Autoencoder;
use autoenc::recipe::Recipe;
use autoenc::wgpu::util::DeviceExt;
use autoenc::wgpu::{self, BufferUsages, TextureFormat, TextureUsages};
use autoenc::{Pair, Random, Shape};

use crate::device::Host;

const IDENTITY: &str =
    "[model]\nencoder = [{ type = 'avg_pool', size = 1 }]\ndecoder = [{ type = 'upsample', scale = 1 }]";
/// It needs even sizes.
const SKIPPING: &str = "[model]
encoder = [{ type = 'conv', channels = 4, kernel = 3, padding = 1, activation = 'tanh', name = 'a' }, { type = 'max_pool', size = 2 }]
decoder = [{ type = 'upsample', scale = 2 }, { type = 'concat', from = 'a' }, { type = 'conv', channels = 3, kernel = 3, padding = 1, activation = 'sigmoid' }]
[train]
batch_size = 4
learning_rate = 0.03";
/// A gain and an offset for one channel.
const AFFINE: &str = "[model]
encoder = [{ type = 'conv', channels = 1, kernel = 1 }]
decoder = [{ type = 'upsample', scale = 1 }]
[train]
batch_size = 4
optimizer = 'sgd'
learning_rate = 0.02";

fn host() -> Gpu {
    static GPU: LazyLock<Gpu> = LazyLock::new(|| Host::new().gpu());
    GPU.clone()
}

fn model(recipe: &str, input: Shape) -> Model {
    Model::new(Recipe::from_toml(recipe).unwrap(), input).unwrap()
}

fn network(gpu: &Gpu, recipe: &str, channels: usize) -> Autoencoder {
    Autoencoder::new(gpu, &model(recipe, Shape::image(channels, 4, 4))).unwrap()
}

fn uniform(count: usize, seed: u64) -> Vec<f32> {
    let mut random = Random::new(seed, 0);
    (0..count).map(|_| random.uniform()).collect()
}

fn descriptor(format: TextureFormat, [height, width]: Pair, usage: TextureUsages) -> wgpu::TextureDescriptor<'static> {
    wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: width as u32, height: height as u32, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format,
        usage,
        view_formats: &[],
    }
}

/// A texture to read from.
fn source<T: bytemuck::Pod>(gpu: &Gpu, format: TextureFormat, size: Pair, texels: &[T]) -> wgpu::Texture {
    let descriptor = descriptor(format, size, TextureUsages::TEXTURE_BINDING | TextureUsages::COPY_SRC);
    gpu.device().create_texture_with_data(gpu.queue(), &descriptor, Default::default(), bytemuck::cast_slice(texels))
}

fn target(gpu: &Gpu, format: TextureFormat, size: Pair, usage: TextureUsages) -> wgpu::Texture {
    gpu.device().create_texture(&descriptor(format, size, usage | TextureUsages::COPY_SRC))
}

pub fn buffer(gpu: &Gpu, values: &[f32]) -> wgpu::Buffer {
    let (contents, usage) = (bytemuck::cast_slice(values), BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    gpu.device().create_buffer_init(&wgpu::util::BufferInitDescriptor { label: None, contents, usage })
}

pub fn submit<T>(gpu: &Gpu, record: impl FnOnce(&mut wgpu::CommandEncoder) -> T) -> T {
    let mut encoder = gpu.device().create_command_encoder(&Default::default());
    let result = record(&mut encoder);
    gpu.queue().submit([encoder.finish()]);
    result
}

fn fetch<T>(gpu: &Gpu, readback: autoenc::Result<Readback<T>>) -> T {
    let mut readback = readback.unwrap();
    assert!(submit(gpu, |encoder| readback.record(encoder)));
    readback.wait().unwrap()
}

fn texels<T: bytemuck::Pod>(gpu: &Gpu, texture: &wgpu::Texture) -> Vec<T> {
    bytemuck::pod_collect_to_vec(&fetch(gpu, Readback::of_texture(gpu, texture)))
}

pub fn floats(gpu: &Gpu, buffer: &wgpu::Buffer) -> Vec<f32> {
    fetch(gpu, Readback::of_buffer(gpu, buffer))
}

fn reconstruct(network: &Autoencoder, input: impl Into<Frame>, output: impl Into<Frame>) {
    let inference = network.bind_reconstruct(input, output, Budget::default()).unwrap();
    submit(network.weights().gpu(), |encoder| inference.record(encoder));
}

/// What `network` gives for `input`, in a buffer.
fn reconstruction(network: &Autoencoder, input: impl Into<Frame>, shape: Shape) -> Vec<f32> {
    let output = buffer(network.weights().gpu(), &vec![f32::NAN; shape.values()]);
    reconstruct(network, input, Frame::buffer(&output, shape));
    floats(network.weights().gpu(), &output)
}

fn by_array(network: &Autoencoder, shape: Shape, values: &[f32]) -> Vec<f32> {
    network.reconstruct(&Examples::from_floats(shape, values.to_vec()).unwrap()).unwrap().into_values()
}

/// Some components of interleaved pixels, one plane after another.
fn planes(pixels: &[f32], components: usize, wanted: std::ops::Range<usize>) -> Vec<f32> {
    wanted.flat_map(|component| pixels[component..].iter().step_by(components).copied()).collect()
}

#[track_caller]
fn assert_near(got: &[f32], expected: &[f32], tolerance: f32, what: impl std::fmt::Debug) {
    assert_eq!(got.len(), expected.len(), "{what:?}");
    for (index, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert!(
            (got - expected).abs() <= tolerance * expected.abs().max(1.0),
            "{what:?}: {got} for {expected} at {index}"
        );
    }
}
