//! An RBM's biases as they would be for centred units (Montavon and Müller, 2012).
//!
//! Units whose means are far from zero turn every change of the weights into a change of all biases too, which makes
//! training slow and unsteady. So training moves the biases of `v - mean` and `h - 1/2`, and the model's own are
//! derived from those. The machine is the same.

use super::{Coupling, InitContext, LearnerTensor};
use crate::network::{Pass, Units};
use crate::nn::Product;
use crate::recipe::{Activation, StackLayer};
use crate::{Array, Result, Weights};

const MEANS: &str = "pretrain.input_means";
const HIDDEN_BIAS: &str = "pretrain.centred_hidden_bias";
const VISIBLE_BIAS: &str = "pretrain.centred_visible_bias";

/// A `deconv`'s weight has its axes the other way round, and is trained as it is.
fn applies_to(layer: &StackLayer) -> bool {
    layer.stage().has_bias() && layer.visible_bias().is_some() && !matches!(layer.product(), Product::Deconv(_))
}

/// The centre of a hidden unit, times the hidden places for each visible one.
fn hidden_centre(layer: &StackLayer) -> f32 {
    let [hidden, visible] = [layer.stage().output, layer.visible()].map(|shape| shape.values() / shape.channels());
    if layer.stage().activation == Activation::Sigmoid { 0.5 * hidden as f32 / visible as f32 } else { 0.0 }
}

/// The layer's weights while it trains.
pub(super) fn coupling<'g>(pass: &Pass<'g>, layer: &StackLayer) -> Result<Coupling<'g>> {
    let mut coupling = Coupling::new(pass, layer)?;
    if applies_to(layer) {
        let weight = coupling.weight;
        coupling.hidden_bias = Some(pass.weight(HIDDEN_BIAS)? - (weight * pass.weight(MEANS)?).sum_each_row());
        coupling.visible_bias = Some(pass.weight(VISIBLE_BIAS)? - weight.sum_over_rows() * hidden_centre(layer));
    }
    Ok(coupling)
}

/// What the hidden and the visible biases gain by centring.
fn shifts(layer: &StackLayer, weight: &Array, means: &[f32]) -> [Vec<f32>; 2] {
    let (mut hidden, mut visible) = (vec![0.0; weight.dims()[0]], vec![0.0; means.len()]);
    let centre = hidden_centre(layer);
    for (unit, row) in weight.rows().enumerate() {
        for (channel, taps) in row.chunks(row.len() / means.len()).enumerate() {
            let sum: f32 = taps.iter().sum();
            hidden[unit] += sum * means[channel];
            visible[channel] += sum * centre;
        }
    }
    [hidden, visible]
}

fn shifted(bias: &Array, shift: &[f32], sign: f32) -> Array {
    let mut bias = bias.clone();
    bias.values_mut().iter_mut().zip(shift).for_each(|(value, shift)| *value += sign * shift);
    bias
}

/// The centred biases of the model as it stands, and its own put out of the optimiser's reach.
pub(super) fn tensors(layer: &StackLayer, context: &InitContext, units: Units) -> Result<Vec<LearnerTensor>> {
    let fresh = context.fresh_visible_bias(layer, units);
    let Some(visible) = layer.visible_bias().filter(|_| applies_to(layer)) else { return Ok(Vec::from_iter(fresh)) };
    let (weights, means) = (context.model.weights(), context.input_means);
    let [hidden_shift, visible_shift] = shifts(layer, &weights[&layer.weight()], means);
    let hidden_bias = &weights[&layer.hidden_bias()];
    let visible_bias = fresh.map_or_else(|| shifted(&weights[&visible.name], &visible_shift, 1.0), |own| own.values);
    let tensor = |name: &str, values, trainable| LearnerTensor { name: name.into(), values, trainable };
    Ok(vec![
        tensor(&layer.hidden_bias(), hidden_bias.clone(), false),
        tensor(&visible.name, visible_bias.clone(), false),
        tensor(MEANS, Array::new([means.len()], means.to_vec())?, false),
        tensor(HIDDEN_BIAS, shifted(hidden_bias, &hidden_shift, 1.0), true),
        tensor(VISIBLE_BIAS, visible_bias, true),
    ])
}

/// The model's own biases under the `trained` tensors, if those are centred.
pub(super) fn own_biases(layer: &StackLayer, trained: &Weights) -> Option<[(String, Array); 2]> {
    let [hidden, visible] = shifts(layer, trained.get(&layer.weight())?, trained.get(MEANS)?.values());
    Some([
        (layer.hidden_bias(), shifted(trained.get(HIDDEN_BIAS)?, &hidden, -1.0)),
        (layer.visible_bias()?.name, shifted(trained.get(VISIBLE_BIAS)?, &visible, -1.0)),
    ])
}
