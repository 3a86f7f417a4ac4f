//! The order of a value's axes on the device. It changes only when an operation needs another.

use crate::graph::Tensor;

/// Where an image's axes are on the device.
pub(crate) const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

/// A value of a model, as a tensor whose axis `i` is the value's axis `order[i]`.
#[derive(Clone, Debug)]
pub(crate) struct Placed<'g> {
    pub tensor: Tensor<'g>,
    pub order: Vec<usize>,
}

impl<'g> Placed<'g> {
    /// A tensor with its axes in the value's own order.
    pub fn plain(tensor: Tensor<'g>) -> Self {
        Self { order: (0..tensor.dims().len()).collect(), tensor }
    }

    /// A tensor as the engine passes it around: with its second axis last if it has four.
    pub fn from_device(tensor: Tensor<'g>) -> Self {
        if tensor.dims().len() == 4 { Self { tensor, order: CHANNELS_LAST.into() } } else { Self::plain(tensor) }
    }

    /// The inverse of [`from_device`](Self::from_device).
    pub fn to_device(&self) -> Tensor<'g> {
        if self.order.len() == 4 { self.arranged(&CHANNELS_LAST) } else { self.in_order() }
    }

    /// Another tensor in the same order.
    pub fn with(&self, tensor: Tensor<'g>) -> Self {
        Self { tensor, order: self.order.clone() }
    }

    /// The tensor's axis that holds the value's `axis`.
    pub fn position(&self, axis: usize) -> usize {
        self.order.iter().position(|&own| own == axis).unwrap_or(axis)
    }

    pub fn dims(&self) -> Vec<usize> {
        let dims = self.tensor.dims();
        (0..self.order.len()).map(|axis| dims.get(self.position(axis)).copied().unwrap_or(1)).collect()
    }

    /// The values in this `order`.
    pub fn arranged(&self, order: &[usize]) -> Tensor<'g> {
        self.tensor.permute(&Vec::from_iter(order.iter().map(|&axis| self.position(axis))))
    }

    pub fn in_order(&self) -> Tensor<'g> {
        self.arranged(&Vec::from_iter(0..self.order.len()))
    }

    /// Whether that `order` would move no value.
    pub fn is_in(&self, order: &[usize]) -> bool {
        let dims = self.dims();
        let is_long = |&&axis: &&usize| dims[axis] > 1;
        self.order.iter().filter(is_long).eq(order.iter().filter(is_long))
    }

    /// With axes of 1 before its own, up to this `rank`.
    pub fn widened(&self, rank: usize) -> Self {
        let more = rank - self.order.len();
        let tensor = self.tensor.reshape([vec![1; more], self.tensor.dims()].concat());
        Self { tensor, order: (0..more).chain(self.order.iter().map(|axis| axis + more)).collect() }
    }

    /// The same values under `dims`. Nothing moves if the axes that merge lie together already.
    pub fn reshaped(&self, dims: Vec<usize>) -> Self {
        let own = self.dims();
        let stored = Vec::from_iter(self.order.iter().copied().filter(|&axis| own[axis] > 1));
        let mut old = (0..own.len()).filter(|&axis| own[axis] > 1);
        // Each new axis goes where the run of old axes begins that it is cut from.
        let (mut places, mut run, mut left) = (Vec::new(), 0..0, 1usize);
        for axis in (0..dims.len()).filter(|&axis| dims[axis] > 1) {
            while !left.is_multiple_of(dims[axis]) {
                let next = old.next().and_then(|next| stored.iter().position(|&axis| axis == next));
                run = match next {
                    Some(place) if left == 1 => place..place + 1,
                    Some(place) if place == run.end => run.start..place + 1,
                    _ => return Self::plain(self.in_order().reshape(dims)),
                };
                left = left.saturating_mul(own[stored[run.end - 1]]);
            }
            left /= dims[axis];
            places.push((run.start, axis));
        }
        places.sort_unstable();
        let mut order = Vec::from_iter(places.into_iter().map(|place| place.1));
        // The rows stay first, as random numbers are keyed by them.
        for axis in (0..dims.len()).filter(|&axis| dims[axis] <= 1) {
            order.insert(usize::from(axis > 0).min(order.len()), axis);
        }
        Self { tensor: self.tensor.reshape(Vec::from_iter(order.iter().map(|&axis| dims[axis]))), order }
    }
}

/// The tensors of `values` in one order, and that order. It is the largest one's, which then need not move.
pub(super) fn line_up<'g>(values: &[Placed<'g>]) -> (Vec<Tensor<'g>>, Vec<usize>) {
    let rank = values.iter().map(|value| value.order.len()).max().unwrap_or(0);
    let values = Vec::from_iter(values.iter().map(|value| value.widened(rank)));
    let leader = values.iter().rev().max_by_key(|value| (value.tensor.count(), !value.order.is_sorted()));
    let order = leader.map(|leader| leader.order.clone()).unwrap_or_default();
    (values.iter().map(|value| value.arranged(&order)).collect(), order)
}
