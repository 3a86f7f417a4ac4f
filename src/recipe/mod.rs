//! What the user asked for: layers and training settings, as TOML or as typed values.

mod architecture;

pub use architecture::{Architecture, Operation, Source, Stage};

/// A function applied to each value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Activation {
    #[default]
    Linear,
    Relu,
    LeakyRelu,
    Sigmoid,
    Tanh,
    Gelu,
    Silu,
    Softplus,
}
