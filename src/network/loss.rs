//! The losses.

use super::ssim;
use crate::graph::Tensor;
use crate::recipe::Loss;
use crate::{Error, Result};

/// What each value adds to `loss`. `bce` is computed from the `logits` of `output`, which it needs.
///
/// A value whose `mask` is zero adds nothing and gets no gradient of its own; other mask values are weights.
///
/// `ssim` has a term for each window instead, and takes the output to be right where the mask is zero.
pub fn loss_terms<'g>(
    loss: Loss,
    output: Tensor<'g>,
    logits: Option<Tensor<'g>>,
    target: Tensor<'g>,
    mask: Option<Tensor<'g>>,
) -> Result<Tensor<'g>> {
    // Whatever stands in a masked place, NaN included, must not reach the gradient.
    let target = mask.map_or(target, |mask| mask.select(target, 0.0));
    let terms = match (loss, logits) {
        (Loss::Mse, _) => (output - target).square(),
        (Loss::L1, _) => (output - target).abs(),
        (Loss::Ssim, _) => {
            let sides = mask.map_or([output, target], |mask| [output, target].map(|x| mask.select(x, output.detach())));
            return Ok(1.0 - ssim(sides[0], sides[1])?);
        }
        (Loss::Bce, Some(logits)) => logits.softplus() - target * logits,
        (Loss::Bce, None) => return Err(Error::Recipe("the `bce` loss needs a final `sigmoid`".to_owned())),
        (Loss::Custom, _) => return Err(Error::Recipe("a `custom` loss needs the model that holds it".to_owned())),
        (Loss::CrossEntropy, _) => -target * output.log_softmax(),
    };
    Ok(mask.map_or(terms, |mask| terms * mask))
}
