//! Models on the device: their weights, their layers as graphs, and running them over data sets.

mod autoencoder;
pub(crate) mod class_rbm;
mod classifier;
mod evaluation;
mod feed;
mod forward;
mod gather;
mod generation;
mod joined;
mod loss;
mod pass;
mod predictor;
mod rows;
mod slicing;
mod terms;
mod tiled_inference;
mod tiles;
mod units;
mod weights;

pub use autoencoder::Autoencoder;
pub use classifier::{Accuracy, Classifier, Prediction, class_scores};
pub use evaluation::Evaluation;
pub(crate) use feed::check_shape;
pub use feed::{Batch, Feed};
pub use forward::Forward;
pub(crate) use gather::{Wanted, gather};
pub(crate) use joined::collect;
pub use loss::loss_terms;
pub use pass::Pass;
pub(crate) use predictor::Predictor;
pub(crate) use slicing::{equal_slice, most_rows, plan_slice, slice_rows, slices_per_submission};
pub(crate) use tiled_inference::TiledInference;
pub(crate) use tiles::{Tile, Tiles};
pub(crate) use units::{Units, check_visible};
pub use weights::DeviceWeights;
pub(crate) use weights::{Bank, Layout};
