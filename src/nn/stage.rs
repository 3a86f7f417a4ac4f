//! Which nodes of a graph make up a layer, for whatever works layer by layer.

use serde::{Deserialize, Serialize};

use super::Activation;
use super::op::Id;
use crate::{Shape, Window};

/// One layer of an [`Architecture`](super::Architecture).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stage {
    /// Such as `encoder.0`: the prefix of its tensors' names.
    pub id: String,
    /// Its `type` in a recipe.
    pub kind: String,
    /// What sort of layer that is.
    pub role: Role,
    /// Applied to its result.
    pub activation: Activation,
    /// The names of the tensors that it declares. A tied layer's weight is not among them.
    pub tensors: Vec<String>,
    /// The nodes that it takes, and gives before and after its activation.
    #[doc(hidden)]
    pub nodes: [Id; 3],
    /// The shape that it takes.
    #[serde(skip, default = "unknown")]
    pub input: Shape,
    /// The shape that it gives.
    #[serde(skip, default = "unknown")]
    pub output: Shape,
    /// What it is, if it is nothing but one product and a bias.
    #[serde(skip)]
    pub product: Option<Product>,
}

/// What a layer means to mirroring, pre-training, freezing and the choice of starting weights.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// A product with a learned matrix or kernel. Layers are counted by these.
    Weights,
    /// It normalises, and goes with the weights before it.
    Normalises,
    /// It moves or pools values, which stay in the range that they came in.
    Resamples,
    /// It acts in training only, and has no mirror image.
    Dropout,
    /// It makes a code sparse or discrete, and has no mirror image.
    Bottleneck,
    /// Anything else.
    #[default]
    Other,
}

/// A plain linear layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    /// A matrix product on the flattened input.
    Dense,
    /// Convolution, from the window's large size to its small one.
    Conv(Window),
    /// Transposed convolution, from the window's small size to its large one.
    Deconv(Window),
}

fn unknown() -> Shape {
    Shape::Features(0)
}

impl Stage {
    /// The name of its tensor `part`, such as `weight`, if it has that.
    pub fn tensor(&self, part: &str) -> Option<&str> {
        let is_it = |name: &&String| name.strip_prefix(&self.id).and_then(|rest| rest.strip_prefix('.')) == Some(part);
        self.tensors.iter().find(is_it).map(String::as_str)
    }

    /// Whether it adds a learned bias.
    pub fn has_bias(&self) -> bool {
        self.tensor("bias").is_some()
    }

    /// Whether it declares the `tensor`, or that is named after it, as a variational code's further ones are.
    pub(crate) fn owns(&self, tensor: &str) -> bool {
        self.tensors.iter().any(|own| own == tensor) || tensor.rsplit_once('.').is_some_and(|(id, _)| id == self.id)
    }

    pub(crate) fn has_weights(&self) -> bool {
        self.role == Role::Weights
    }

    pub(crate) fn keeps_range(&self) -> bool {
        matches!(self.role, Role::Resamples | Role::Dropout)
    }
}

/// The one of `stages` that decides the range of their output.
pub(crate) fn decisive(stages: &[Stage]) -> Option<&Stage> {
    stages.iter().rfind(|stage| stage.activation != Activation::Linear || !stage.keeps_range())
}
