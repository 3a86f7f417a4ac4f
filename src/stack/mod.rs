//! Stacks: greedy layer-wise pre-training, and the learners that it is made of.
//!
//! [`pretrain`] does what a recipe's `[pretrain]` table asks for. A [`LayerTraining`] trains one layer with any
//! [`LayerLearner`]: the settings of an [autoencoder](crate::recipe::AutoencoderSettings), of an
//! [RBM](crate::recipe::RbmSettings) or of [sparse coding](crate::recipe::SparseSettings), or one of your own.
//! [`BeliefNetwork`] and [`SparseCoder`] use what was learnt.
//!
//! ```
//! use std::sync::Arc;
//!
//! use autoenc::data::{Dataset, Examples};
//! use autoenc::network::{Batch, Pass};
//! use autoenc::recipe::{Layer, Recipe, StackLayer};
//! use autoenc::stack::{Coupling, LayerLearner, LayerTraining};
//! use autoenc::{Result, Shape, gpu::Gpu, model::Model, train::Cost};
//!
//! /// Finds the subspace of the principal components.
//! struct Projection;
//!
//! impl LayerLearner for Projection {
//!     fn cost<'g>(&self, layer: &StackLayer, pass: &mut Pass<'g>, input: Batch<'g>) -> Result<Cost<'g>> {
//!         let coupling = Coupling::new(pass, layer)?;
//!         let (visible, _) = coupling.read(input);
//!         Ok((coupling.down(coupling.up(visible)) - visible).square().into())
//!     }
//! }
//!
//! let data: Arc<dyn Dataset> = Arc::new(Examples::from_bytes(Shape::Features(8), (0..128).collect())?);
//! let (gpu, mut model) = (Gpu::new()?, Model::new(Recipe::new([Layer::dense(4), Layer::dense(2)]), data.shape())?);
//! for layer in model.recipe().stack(model.architecture())? {
//!     let training = LayerTraining { layer, learner: Arc::new(Projection), settings: Default::default() };
//!     model = training.run(&gpu, &model, &data)?;
//! }
//! # Ok::<(), autoenc::Error>(())
//! ```

mod annealing;
mod autoencoder;
mod belief;
mod centring;
mod chains;
mod coupling;
mod greedy;
mod learner;
mod rbm;
mod sparse;
mod unroll;

pub use annealing::{Annealing, Partition};
pub use belief::{BeliefNetwork, Gibbs, Likelihood};
pub use chains::Progress;
pub use coupling::Coupling;
pub use greedy::{LayerTraining, pretrain};
pub use learner::{InitContext, LayerLearner, LearnerTensor};
pub use sparse::SparseCoder;
