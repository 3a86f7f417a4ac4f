//! A model as a graph with named parameters, and the layers that build one.
//!
//! A layer is a [`Module`]: a formula on [`Value`]s, in PyTorch's axis order. Tracing it gives its shapes, gradients,
//! receptive field and ONNX export. The model file stores the traced graph, so it opens without the layer's code.
//!
//! ```
//! use autoenc::nn::{Initial, Module, Scope, Value};
//! use autoenc::{Layer, Model, Recipe, Result, Shape};
//!
//! /// Multiplies each channel by a learned factor.
//! #[derive(Debug)]
//! struct Gain;
//!
//! impl Module for Gain {
//!     fn forward<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
//!         Ok(x * scope.parameter("weight", [x.size(1)], Initial::Constant(1.0)).per_channel(x))
//!     }
//! }
//!
//! let recipe = Recipe::new([Layer::dense(2), Layer::custom("gain", Gain)]).with_decoder([Layer::dense(5)]);
//! let model = Model::new(recipe, Shape::Features(5))?;
//! assert_eq!(Model::from_bytes(&model.to_bytes())?.weights()["encoder.1.weight"].values(), [1.0, 1.0]);
//! # Ok::<(), autoenc::Error>(())
//! ```

mod architecture;
pub(crate) mod codes;
mod extent;
mod geometry;
mod growth;
pub(crate) mod layers;
mod layout;
pub mod limits;
mod lower;
#[doc(hidden)]
pub mod op;
mod receptive_field;
mod scope;
mod shapes;
mod sizes;
mod stage;
mod taps;
mod tensors;
mod value;

pub use architecture::{Architecture, Entry, Head, Port};
pub use extent::Extent;
pub use geometry::{Geometry, PerAxis};
pub(crate) use layout::Placed;
pub(crate) use lower::lower;
pub use op::{Border, Filter};
pub(crate) use receptive_field::ReceptiveField;
pub use scope::{Mirrored, Module, Original, Scope};
pub(crate) use stage::decisive;
pub use stage::{Product, Role, Stage};
pub use tensors::{Initial, MaxNorm, TensorSpec};
pub use value::{Operand, Value};

pub use crate::graph::Activation;
