//! A GPU deep autoencoder engine on wgpu. It trains and runs dense and convolutional autoencoders on a device of its
//! own, or inside an application: on that application's device, in its command encoder, from texture to texture.
//!
//! This teaches a U-Net to turn one texture into another, and runs it, in the same frames:
//!
//! ```
//! use autoenc::embed::{Budget, TrainingOptions};
//! use autoenc::{Shape, gpu::Gpu, model::Model, network::Autoencoder, recipe::Recipe, wgpu};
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
//! | load and save one | [`model`] |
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

pub mod apply;
mod array;
pub mod bench;
pub mod data;
pub mod embed;
mod error;
pub mod gpu;
pub mod graph;
mod memory;
pub mod model;
mod named;
pub mod network;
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
pub use error::{Error, Result};
pub use random::Random;
pub use shape::{Pair, Shape, Window};
pub use wgpu;
