//! What the two quantisers share: groups of channels, one index for each, and the straight-through gradient.

use crate::nn::{Extent, Port, Scope, Value};
use crate::{Error, Result};

/// `x` as `[rows, groups, ...any height and width, size]`. `key` is what set that `size`.
pub(super) fn in_groups<'n>(x: Value<'n>, size: usize, key: &str) -> Result<Value<'n>> {
    let (channels, rank) = (x.size(1), x.rank());
    if !channels.is_multiple_of(size) {
        return Err(Error::Recipe(format!(
            "{key} is {size}, so the layer before it needs a multiple of {size} units or channels, not {channels}"
        )));
    }
    let extents = [channels / size, size].map(Extent::from).into_iter().chain(x.extents().split_off(2));
    Ok(x.reshape_rows(extents).permute([0, 1].into_iter().chain(3..=rank).chain([2])))
}

/// Takes the last axis of 1 from `indices`, and marks them as the model's, with so many `entries` to choose from.
pub(super) fn mark<'n>(scope: &Scope<'n>, indices: Value<'n>, entries: usize) -> Value<'n> {
    let indices = indices.reshape(indices.extents().into_iter().take(indices.rank() - 1));
    scope.mark(Port::Indices, indices);
    scope.graph_mut().codebook_size = Some(entries);
    indices
}

/// The `quantised` groups in the shape of `smooth`. In training their gradient goes to that, as if they were the same.
pub(super) fn straight_through<'n>(quantised: Value<'n>, smooth: Value<'n>) -> Value<'n> {
    let rank = smooth.rank();
    let quantised = quantised.permute([0, 1, rank].into_iter().chain(2..rank));
    let quantised = quantised.reshape_rows([smooth.size(1).into()].into_iter().chain(quantised.extents().split_off(3)));
    quantised.while_training(quantised.detach() + (smooth - smooth.detach()))
}
