//! Models on the device: their weights, their layers as graphs, and running them over data sets.

mod autoencoder;
mod classifier;
mod evaluation;
pub(crate) mod experts;
mod feed;
mod gather;
mod generation;
mod layers;
mod loss;
mod mosaic;
mod pass;
mod rows;
mod section;
mod slicing;
mod tiles;
mod units;
mod weights;

pub use autoencoder::Autoencoder;
pub(crate) use autoencoder::collect;
pub(crate) use classifier::softmax_head;
pub use classifier::{Accuracy, Classifier, Prediction, class_scores};
pub use evaluation::Evaluation;
pub(crate) use feed::check_shape;
pub use feed::{Batch, Feed};
pub(crate) use gather::{Wanted, gather};
pub use layers::Forward;
pub use loss::loss_terms;
pub(crate) use mosaic::Mosaic;
pub use pass::Pass;
pub(crate) use section::Section;
pub(crate) use slicing::{equal_slice, most_rows, plan_slice, slice_rows, slices_per_submission};
pub(crate) use tiles::{Fitted, Tile, Tiles, input_size, zoom};
pub(crate) use units::{Units, check_visible};
pub use weights::DeviceWeights;
pub(crate) use weights::{Bank, Layout};
