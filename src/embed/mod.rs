//! Autoencoders inside a wgpu application: on its device, in its command encoder, from its textures to its textures.
//!
//! 1. [`Gpu::from_host`](crate::gpu::Gpu::from_host) adopts the device, and [`Autoencoder::new`] uploads a model.
//! 2. The `bind_` methods of [`Autoencoder`] take [`Frame`]s. They plan, compile and allocate, which a [`Background`]
//!    keeps off the frame loop. Call them again when the size changes, and `with_frames` when only the textures do.
//! 3. The `record` methods of the [`Inference`], [`Training`] and [`Readback`] that they return only add commands to
//!    an encoder. They create nothing on the device, and never submit, poll or wait.
//!
//! The [crate's front page](crate) has an example.

mod background;
mod budget;
mod conversion;
mod exposure;
mod frame;
mod inference;
mod kernel;
mod pieces;
mod readback;
mod training;
mod turns;
mod view;

pub use background::Background;
pub use budget::Budget;
pub use frame::{Exposure, Frame, Transfer};
pub use inference::Inference;
pub use readback::Readback;
pub use training::{StepLoss, Training, TrainingOptions};

use crate::network::Autoencoder;

// Engines keep such things in resources that any thread may use.
const _: () = {
    const fn is_send_and_sync<T: Send + Sync>() {}
    is_send_and_sync::<(crate::gpu::Gpu, crate::model::Model, crate::Error, Autoencoder)>();
    is_send_and_sync::<(Frame, Inference, Training, Readback<Vec<StepLoss>>, Background<Inference>)>();
};
