//! One layer's weights, used in both directions.

use crate::graph::Tensor;
use crate::network::{Batch, Pass};
use crate::nn::Product;
use crate::recipe::StackLayer;
use crate::{Result, Shape};

/// A layer as a linear map between its input, the *visible* values, and its units, the *hidden* ones.
///
/// The visible values of a dense layer are flat, and those of a convolution have their channels last.
#[derive(Clone, Copy, Debug)]
pub struct Coupling<'g> {
    /// The weight, in the encoder's shape.
    pub weight: Tensor<'g>,
    /// The hidden units' bias.
    pub hidden_bias: Option<Tensor<'g>>,
    /// The visible units' bias.
    pub visible_bias: Option<Tensor<'g>>,
    product: Product,
    visible: Shape,
}

impl<'g> Coupling<'g> {
    /// The tensors of `layer` in this pass.
    pub fn new(pass: &Pass<'g>, layer: &StackLayer) -> Result<Self> {
        Ok(Self {
            weight: pass.weight(&layer.weight())?,
            hidden_bias: layer.stage().has_bias().then(|| pass.weight(&layer.hidden_bias())).transpose()?,
            visible_bias: layer.visible_bias().map(|bias| pass.weight(&bias.name)).transpose()?,
            product: layer.product(),
            visible: layer.visible(),
        })
    }

    /// A batch of the layer's input as visible values, and their mask if some can be missing.
    pub fn read(&self, input: Batch<'g>) -> (Tensor<'g>, Option<Tensor<'g>>) {
        (input.values(self.visible), input.mask(self.visible))
    }

    /// The hidden units' total input.
    pub fn up(&self, visible: Tensor<'g>) -> Tensor<'g> {
        let product = self.apply(visible);
        self.hidden_bias.map_or(product, |bias| product + bias)
    }

    /// The visible units' total input.
    pub fn down(&self, hidden: Tensor<'g>) -> Tensor<'g> {
        let product = self.apply_transposed(hidden);
        self.visible_bias.map_or(product, |bias| product + bias)
    }

    /// [`up`](Self::up) without the bias.
    pub fn apply(&self, visible: Tensor<'g>) -> Tensor<'g> {
        match self.product {
            Product::Conv(window) => visible.conv(self.weight, window),
            Product::Deconv(window) => visible.deconv(self.weight, window),
            Product::Dense => visible.matmul_transposed(self.weight),
        }
    }

    /// [`down`](Self::down) without the bias.
    pub fn apply_transposed(&self, hidden: Tensor<'g>) -> Tensor<'g> {
        match self.product {
            Product::Conv(window) => hidden.deconv(self.weight, window),
            Product::Deconv(window) => hidden.conv(self.weight, window),
            Product::Dense => hidden.matmul(self.weight),
        }
    }

    pub(super) fn with_weight(self, weight: Tensor<'g>) -> Self {
        Self { weight, ..self }
    }

    pub(super) fn visible_bias_or_zero(&self) -> Tensor<'g> {
        self.visible_bias.unwrap_or_else(|| self.weight.graph().constant(0.0, [1]))
    }
}

/// The same examples as an image or flat, whichever `shape` is.
pub(super) fn rearranged(examples: Tensor<'_>, shape: Shape) -> Tensor<'_> {
    Batch::from(examples).values(shape)
}
