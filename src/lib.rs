//! A GPU deep autoencoder engine on wgpu. It trains and runs dense and convolutional autoencoders on a device of its
//! own, or inside an application: on that application's device, in its command encoder, from texture to texture.
//!
//! This trains a model on 64 rows of 8 values, and encodes each row as two:
//!
//! ```
//! use autoenc::{Activation, Array, Autoencoder, Examples, Gpu, Layer, Model, Random, Recipe, Shape, Trainer};
//!
//! let (gpu, mut random) = (Gpu::new()?, Random::new(0, 0));
//! let examples = Examples::from_array(Array::from_fn([64, 8], || random.uniform()))?;
//! let recipe = Recipe::new([Layer::dense(16).activation(Activation::Relu), Layer::dense(2)]);
//! let model = Model::new(recipe, Shape::Features(8))?;
//! let weights = Trainer::new(&gpu, &model, std::sync::Arc::new(examples.clone()), None)?.finish()?;
//! let codes = Autoencoder::new(&gpu, &model.with_weights(weights)?)?.encode(&examples)?;
//! assert_eq!(codes.dims(), [64, 2]);
//! # Ok::<(), autoenc::Error>(())
//! ```
//!
//! This teaches a U-Net to turn one texture into another, and runs it, in the same frames:
//!
//! ```
//! use autoenc::embed::{Budget, TrainingOptions};
//! use autoenc::{Autoencoder, Gpu, Model, Recipe, Shape, wgpu};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
//! # let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
//! # let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
//! // The application's own device and textures.
//! let [noisy, clean, denoised] = [(); 3].map(|()| {
//!     device.create_texture(&wgpu::TextureDescriptor {
//!         label: None,
//!         size: wgpu::Extent3d { width: 61, height: 45, depth_or_array_layers: 1 },
//!         mip_level_count: 1,
//!         sample_count: 1,
//!         dimension: wgpu::TextureDimension::D2,
//!         format: wgpu::TextureFormat::Rgba8UnormSrgb,
//!         usage: wgpu::TextureUsages::TEXTURE_BINDING | wgpu::TextureUsages::RENDER_ATTACHMENT,
//!         view_formats: &[],
//!     })
//! });
//!
//! // Once, and the bindings again when the textures change.
//! let model = Model::new(Recipe::built_in("unet")?, Shape::image(3, 16, 16))?;
//! let network = Autoencoder::new(&Gpu::from_host(&device, &queue, None)?, &model)?;
//! let mut training = network.bind_training(&noisy, &clean, TrainingOptions::default())?;
//! let denoiser = network.bind_reconstruct(&noisy, &denoised, Budget::default())?;
//! let mut losses = training.loss_readback()?;
//!
//! for _frame in 0..3 {
//!     let mut encoder = device.create_command_encoder(&Default::default());
//!     // The application draws here.
//!     training.record(&mut encoder);
//!     denoiser.record(&mut encoder);
//!     losses.record(&mut encoder);
//!     queue.submit([encoder.finish()]);
//! }
//! assert!(losses.wait()?[0].applied);
//! # Ok(())
//! # }
//! ```
//!
//! | To | See |
//! |---|---|
//! | describe a model and its training | [`recipe`] |
//! | write a layer or a loss | [`nn`] |
//! | load, save and export a model | [`model`] |
//! | bring in one from Open Image Denoise, diffusers, ONNX or PyTorch | `import` |
//! | read examples | [`data`] |
//! | train on a data set | [`train`] |
//! | encode, decode and reconstruct a data set | [`network`] |
//! | search codes, score anomalies, recognise classes from few examples | [`apply`] |
//! | do all that with an application's textures and buffers | [`embed`] |
//! | compute something else | [`graph`], [`plan`], [`gpu`] |
//!
//! The feature `files` adds the readers and writers, `formats` those that take further crates (`gif`, `hdr`, `parquet`
//! and `workbooks`), `report` the pictures and whole runs, and `cli` the command. All are on by default;
//! `default-features = false` leaves the engine alone.

// Only the benchmarks use some helpers, and they need a clock and threads.
#![cfg_attr(target_family = "wasm", allow(dead_code))]

pub mod apply;
mod array;
#[cfg(not(target_family = "wasm"))]
pub mod bench;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod data;
pub mod embed;
mod error;
pub mod gpu;
pub mod graph;
#[cfg(feature = "files")]
pub mod import;
mod memory;
pub mod model;
mod named;
pub mod network;
pub mod nn;
#[cfg(feature = "files")]
mod output;
pub mod plan;
mod random;
pub mod recipe;
#[cfg(feature = "report")]
pub mod report;
#[cfg(feature = "report")]
pub mod run;
#[cfg(feature = "files")]
pub mod sample;
mod shape;
pub mod stack;
mod threads;
pub mod train;

pub use array::{Array, Weights};
pub use data::Examples;
pub use error::{Error, Result};
pub use gpu::Gpu;
pub use model::Model;
pub use network::Autoencoder;
pub use random::Random;
pub use recipe::{Activation, Layer, Recipe};
pub use shape::{Pair, Shape, Window};
pub use train::Trainer;
pub use wgpu;
