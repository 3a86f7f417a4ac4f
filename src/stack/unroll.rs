//! Moving a layer's weight between the encoder's shape and the decoder's.

use crate::Array;
use crate::model::Model;
use crate::recipe::StackLayer;

/// The name of the decoder's weight that undoes `layer`, if it has one of its own.
pub(super) fn decoder_weight_name(layer: &StackLayer) -> Option<String> {
    layer.mirror()?.tensor("weight").map(String::from)
}

/// That weight, in the encoder's shape.
pub(super) fn decoder_weight(layer: &StackLayer, model: &Model) -> Option<Array> {
    model.weights().get(&decoder_weight_name(layer)?).map(reversed)
}

/// The weight of the adjoint: a matrix is transposed, and a convolution's serves its `deconv` as it is.
pub(super) fn reversed(weight: &Array) -> Array {
    let [rows, columns] = *weight.dims() else { return weight.clone() };
    let mut at = 0;
    Array::from_fn([columns, rows], || {
        at += 1;
        weight.values()[(at - 1) % rows * columns + (at - 1) / rows]
    })
}
