//! What a layer's formula is written in.

use std::fmt;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::op::{Arithmetic, Function, Id, Op, Reduction};
use super::scope::Tracer;
use super::{Activation, Border, Extent, Filter, Geometry};
use crate::{Error, Pair, Result, Shape};

/// A tensor of a model that is being built, in PyTorch's axis order: `[rows, features]`, `[rows, channels, length]` or
/// `[rows, channels, height, width]` between layers.
///
/// Operations broadcast as NumPy's do. A misuse is reported once the layer has been traced.
#[derive(Clone, Copy)]
pub struct Value<'n> {
    pub(super) tracer: &'n Tracer,
    pub(crate) id: Id,
}

/// A value or a plain number, as one side of an operation.
pub trait Operand<'n> {
    /// The operand in the graph of `other`.
    fn beside(self, other: Value<'n>) -> Value<'n>;
}

impl<'n> Operand<'n> for Value<'n> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'n> Operand<'n> for f32 {
    fn beside(self, other: Value<'n>) -> Value<'n> {
        other.tracer.add(Op::Constant { dims: vec![1], values: vec![self.clamp(f32::MIN, f32::MAX)] }, &[])
    }
}

macro_rules! functions {
    ($($(#[$doc:meta])* $method:ident = $function:ident,)+) => {$(
        $(#[$doc])*
        pub fn $method(self) -> Self {
            self.apply(Op::Unary(Function::$function), &[])
        }
    )+};
}

impl<'n> Value<'n> {
    /// The number of axes.
    pub fn rank(self) -> usize {
        self.dims(1).len()
    }

    /// The length of an axis in the model as it is built, for one row. Use it for channels and features.
    pub fn size(self, axis: usize) -> usize {
        self.dims(1).get(axis).copied().unwrap_or(1)
    }

    /// The length of an axis for any batch and any image. Use it for rows, heights and widths.
    pub fn extent(self, axis: usize) -> Extent {
        Extent::Axis(self.id, axis)
    }

    /// The extent of every axis.
    pub fn extents(self) -> Vec<Extent> {
        (0..self.rank()).map(|axis| self.extent(axis)).collect()
    }

    /// The shape of one example.
    pub fn shape(self) -> Shape {
        self.tracer.graph().shapes.shape(self.id)
    }

    functions! {
        /// The same values, through which no gradient flows.
        detach = Detach,
        /// The absolute value.
        abs = Abs,
        /// -1, 0 or 1.
        sign = Sign,
        /// `e^x`.
        exp = Exp,
        /// The natural logarithm.
        ln = Log,
        /// The square root.
        sqrt = Sqrt,
        /// The sine.
        sin = Sin,
        /// The cosine.
        cos = Cos,
        /// The error function.
        erf = Erf,
        /// Rounds down.
        floor = Floor,
        /// Rounds to the nearest whole number, and a half to the even one.
        round = Round,
        /// 0 for NaN and the infinities, otherwise 1.
        is_finite = IsFinite,
    }

    /// Applies an activation function.
    pub fn activate(self, activation: Activation) -> Self {
        if activation == Activation::Linear { self } else { self.apply(Op::Unary(Function::Activate(activation)), &[]) }
    }

    /// Each value times itself.
    pub fn square(self) -> Self {
        self * self
    }

    /// The smaller of two values.
    pub fn min(self, other: impl Operand<'n>) -> Self {
        self.binary(Arithmetic::Min, other)
    }

    /// The larger of two values.
    pub fn max(self, other: impl Operand<'n>) -> Self {
        self.binary(Arithmetic::Max, other)
    }

    /// Keeps the values within a range.
    pub fn clamp(self, least: f32, most: f32) -> Self {
        self.max(least).min(most)
    }

    /// 1 where this is the greater, otherwise 0.
    pub fn greater(self, other: impl Operand<'n>) -> Self {
        self.binary(Arithmetic::Greater, other)
    }

    /// `yes` where this value is not zero, and `no` where it is.
    pub fn select(self, yes: impl Operand<'n>, no: impl Operand<'n>) -> Self {
        self.apply(Op::Select, &[yes.beside(self), no.beside(self)])
    }

    /// The sum over some axes, which stay with an extent of 1.
    pub fn sum(self, axes: impl IntoIterator<Item = usize>) -> Self {
        self.reduce(Reduction::Sum, axes)
    }

    /// The mean, likewise.
    pub fn mean(self, axes: impl IntoIterator<Item = usize>) -> Self {
        self.reduce(Reduction::Mean, axes)
    }

    /// The largest value, likewise.
    pub fn amax(self, axes: impl IntoIterator<Item = usize>) -> Self {
        self.reduce(Reduction::Max, axes)
    }

    /// The softmax along an axis.
    pub fn softmax(self, axis: usize) -> Self {
        let powers = (self - self.amax([axis]).detach()).exp();
        powers / powers.sum([axis])
    }

    /// A mean of 0 and a variance of 1 over some axes. `epsilon` is added to the variance.
    pub fn standardised(self, axes: impl IntoIterator<Item = usize> + Clone, epsilon: f32) -> Self {
        let centred = self - self.mean(axes.clone());
        centred * (1.0 / (centred.square().mean(axes) + epsilon).sqrt())
    }

    /// The product of the matrices in the last two axes.
    pub fn matmul(self, other: Self) -> Self {
        self.apply(Op::MatMul, &[other])
    }

    /// The same values under other extents.
    pub fn reshape(self, extents: impl IntoIterator<Item = impl Into<Extent>>) -> Self {
        self.apply(Op::Reshape(extents.into_iter().map(Into::into).collect()), &[])
    }

    /// The same values with these extents for each example.
    pub fn reshape_rows(self, extents: impl IntoIterator<Item = impl Into<Extent>>) -> Self {
        self.reshape([self.extent(0)].into_iter().chain(extents.into_iter().map(Into::into)))
    }

    /// Merges all axes from `first` on.
    pub fn flatten(self, first: usize) -> Self {
        if self.rank() == first + 1 {
            return self;
        }
        let merged = Extent::product(self.extents().get(first..).unwrap_or_default());
        self.reshape((0..first).map(|axis| self.extent(axis)).chain([merged]))
    }

    /// This vector, shaped so that it broadcasts over the channels of `x`.
    pub fn per_channel(self, x: Self) -> Self {
        if x.rank() <= 2 { self } else { self.reshape([self.size(0)].into_iter().chain(vec![1; x.rank() - 2])) }
    }

    /// Axis `i` of the result is axis `order[i]`.
    pub fn permute(self, order: impl IntoIterator<Item = usize>) -> Self {
        self.apply(Op::Permute(order.into_iter().collect()), &[])
    }

    /// Swaps the last two axes.
    pub fn transpose(self) -> Self {
        let outer = self.rank().saturating_sub(2);
        self.permute((0..outer).chain([outer + 1, outer]))
    }

    /// Repeats its axes of 1 to fill `extents`.
    pub fn expand(self, extents: impl IntoIterator<Item = impl Into<Extent>>) -> Self {
        self.apply(Op::Expand(extents.into_iter().map(Into::into).collect()), &[])
    }

    /// Appends `other` along an axis.
    pub fn concat(self, axis: usize, other: Self) -> Self {
        self.apply(Op::Concat { axis }, &[other])
    }

    /// `count` entries along an axis, from `first`.
    pub fn slice(self, axis: usize, first: impl Into<Extent>, count: impl Into<Extent>) -> Self {
        self.apply(Op::Slice { axis, first: first.into(), count: count.into(), step: 1 }, &[])
    }

    /// Adds entries before and after those of an axis.
    pub fn pad(self, axis: usize, sides: [impl Into<Extent>; 2], border: Border) -> Self {
        match sides.map(Into::into) {
            [Extent::Fixed(0), Extent::Fixed(0)] => self,
            sides => self.apply(Op::Pad { axis, sides, border }, &[]),
        }
    }

    /// The entries along an axis that `indices` names, as in `torch.gather`.
    pub fn gather(self, axis: usize, indices: Self) -> Self {
        self.apply(Op::Gather { axis }, &[indices])
    }

    /// The indices of the `count` largest values along the last axis, largest first.
    pub fn top_k(self, count: usize) -> Self {
        self.apply(Op::TopK(count), &[])
    }

    /// Convolution of an image or a sequence, with a weight in PyTorch's shape, which also tells the groups.
    pub fn conv(self, weight: Self, geometry: Geometry) -> Self {
        self.on_image(Op::Conv(geometry.for_rank(self.rank())), &[weight])
    }

    /// The adjoint of that convolution on an image of `size`.
    pub fn deconv(self, weight: Self, geometry: Geometry, groups: usize, size: [Extent; 2]) -> Self {
        self.on_image(Op::Deconv { geometry: geometry.for_rank(self.rank()), groups, size }, &[weight])
    }

    /// The maximum of each window.
    pub fn max_pool(self, geometry: Geometry) -> Self {
        self.on_image(Op::MaxPool(geometry.for_rank(self.rank())), &[])
    }

    /// The mean of each window.
    pub fn avg_pool(self, geometry: Geometry) -> Self {
        self.on_image(Op::AvgPool(geometry.for_rank(self.rank())), &[])
    }

    /// Enlarges an image or a sequence by whole factors.
    pub fn upsample(self, mut scale: Pair, filter: Filter) -> Self {
        scale[0] = if self.rank() == 3 { 1 } else { scale[0] };
        let [height, width] = self.image_size();
        let size = [height * scale[0], width * scale[1]];
        match filter {
            Filter::Nearest => self.on_image(Op::Repeat { scale, offset: [0; 2], size }, &[]),
            _ => self.resize(size, filter),
        }
    }

    /// Brings an image to this height and width.
    pub fn resize(self, size: [Extent; 2], filter: Filter) -> Self {
        self.on_image(Op::Resize { size, scale: None, filter, aligns_corners: false }, &[])
    }

    /// The height and width of an image. A sequence is one line.
    pub fn image_size(self) -> [Extent; 2] {
        if self.rank() == 3 { [Extent::Fixed(1), self.extent(2)] } else { [self.extent(2), self.extent(3)] }
    }

    /// Random numbers in (0, 1) in this value's shape, for [`while_training`](Self::while_training).
    pub fn uniform_like(self) -> Self {
        self.apply(Op::Noise { is_normal: false }, &[])
    }

    /// Draws from the standard normal distribution, likewise.
    pub fn normal_like(self) -> Self {
        self.apply(Op::Noise { is_normal: true }, &[])
    }

    /// This value at inference, and `noisy` in training.
    pub fn while_training(self, noisy: Self) -> Self {
        self.apply(Op::WhileTraining, &[noisy])
    }

    /// Refuses a flat value.
    pub(crate) fn require_image(self) -> Result<Self> {
        let fault = || Error::Recipe(format!("it needs an image but gets {}; put a `reshape` before it", self.shape()));
        if matches!(self.rank(), 3 | 4) { Ok(self) } else { Err(fault()) }
    }

    pub(crate) fn dims(self, rows: usize) -> Vec<usize> {
        self.tracer.graph().shapes.dims(self.id, rows)
    }

    pub(crate) fn apply(self, op: Op, others: &[Self]) -> Self {
        self.tracer.add(op, &[&[self], others].concat())
    }

    /// An operation on images, which takes sequences as images of one line.
    pub(crate) fn on_image(self, op: Op, others: &[Self]) -> Self {
        let image = |x: Self| match x.rank() {
            3 => x.reshape([x.extent(0), x.extent(1), Extent::Fixed(1), x.extent(2)]),
            _ => x,
        };
        let result = image(self).apply(op, &Vec::from_iter(others.iter().copied().map(image)));
        if self.rank() == 3 { result.flatten(2) } else { result }
    }

    fn binary(self, arithmetic: Arithmetic, other: impl Operand<'n>) -> Self {
        self.apply(Op::Binary(arithmetic), &[other.beside(self)])
    }

    fn reduce(self, reduction: Reduction, axes: impl IntoIterator<Item = usize>) -> Self {
        let axes = Vec::from_iter(std::collections::BTreeSet::from_iter(axes));
        if axes.is_empty() { self } else { self.apply(Op::Reduce(reduction, axes), &[]) }
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),+) => {$(
        impl<'n, T: Operand<'n>> $operator<T> for Value<'n> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Arithmetic::$operator, other)
            }
        }

        impl<'n> $operator<Value<'n>> for f32 {
            type Output = Value<'n>;

            fn $method(self, other: Value<'n>) -> Value<'n> {
                self.beside(other).binary(Arithmetic::$operator, other)
            }
        }
    )+};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(Op::Unary(Function::Neg), &[])
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.dims(1))
    }
}
