//! Restricted Boltzmann machines over an input and a label, each of which can tell the label exactly.

use super::Pass;
use crate::Result;
use crate::graph::Tensor;
use crate::recipe::{Architecture, class_rbm_tensor_names};

/// Keeps the logarithm of a class that every RBM rules out finite.
const LEAST_CHANCE: f32 = 1e-30;

/// One layer of such a classifier. Its hidden units' means, without the label, are the next one's input.
#[derive(Clone, Copy)]
pub(crate) struct ClassRbm<'g> {
    pub weight: Tensor<'g>,
    pub hidden_bias: Tensor<'g>,
    /// `[classes, hidden units]`.
    pub class_weight: Tensor<'g>,
    pub class_bias: Tensor<'g>,
    pub visible_bias: Tensor<'g>,
}

impl<'g> ClassRbm<'g> {
    /// Every layer from the bottom up, with its visible values for `input`.
    pub fn all(architecture: &Architecture, pass: &Pass<'g>, input: Tensor<'g>) -> Result<Vec<(Self, Tensor<'g>)>> {
        let (mut visible, mut rbms) = (input.channels_first().flatten(), Vec::new());
        for (layer, stage) in architecture.encoder().iter().enumerate() {
            let [weight, hidden_bias] = ["weight", "bias"].map(|part| pass.weight(&format!("{}.{part}", stage.id)));
            let [class_weight, class_bias, visible_bias] = class_rbm_tensor_names(layer).map(|name| pass.weight(&name));
            let rbm = Self {
                weight: weight?,
                hidden_bias: hidden_bias?,
                class_weight: class_weight?,
                class_bias: class_bias?,
                visible_bias: visible_bias?,
            };
            rbms.push((rbm, visible));
            visible = rbm.up(visible).sigmoid();
        }
        Ok(rbms)
    }

    /// The hidden units' input from the visible ones.
    pub fn up(&self, visible: Tensor<'g>) -> Tensor<'g> {
        visible.matmul_transposed(self.weight) + self.hidden_bias
    }

    /// log p(y|x), as `[rows, classes]`: the softmax over y of `d[y] + sum over j of softplus(c[j] + U[y,j] + W[j] x)`.
    ///
    /// `kept` weighs each row's hidden units, for dropout.
    pub fn log_chances(&self, visible: Tensor<'g>, kept: Option<Tensor<'g>>) -> Tensor<'g> {
        let (rows, classes, units) = (visible.rows(), self.class_weight.rows(), self.class_weight.columns());
        let for_each_class = |values: Tensor<'g>| values.stretch(classes).reshape([rows, units, classes]);
        let gains = (for_each_class(self.up(visible)) + self.class_weight.transpose()).softplus();
        let gains = kept.map_or(gains, |kept| gains * for_each_class(kept));
        let sums = gains.transpose().reshape([rows * classes, units]).sum_each_row();
        (sums.reshape([rows, classes]) + self.class_bias).log_softmax()
    }
}

/// The logarithm of the mean of the RBMs' chances, which are given as logarithms.
pub(crate) fn averaged<'g>(log_chances: &[Tensor<'g>]) -> Tensor<'g> {
    let (first, others) = (log_chances[0], &log_chances[1..]);
    if others.is_empty() {
        return first;
    }
    let total = others.iter().fold(first.exp(), |sum, next| sum + next.exp());
    (total / log_chances.len() as f32).max(LEAST_CHANCE).ln()
}

/// The logarithm of each class's chance for `input`.
pub(crate) fn predict<'g>(rbms: &[(ClassRbm<'g>, Tensor<'g>)]) -> Tensor<'g> {
    averaged(&Vec::from_iter(rbms.iter().map(|(rbm, visible)| rbm.log_chances(*visible, None))))
}
