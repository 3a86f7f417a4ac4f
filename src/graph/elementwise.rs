//! Operations on each value.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::broadcast::line_up;
use super::{Activation, Binary, Element, Graph, Op, Tensor, Unary};

/// A tensor or a plain number, as one side of an element-wise operation.
///
/// The sides are [broadcast](Tensor::broadcast) to one shape, as in NumPy. A side with one value takes the other's.
pub trait Operand<'g> {
    /// The operand as a tensor of `graph`.
    fn into_tensor(self, graph: &'g Graph) -> Tensor<'g>;
}

impl<'g> Operand<'g> for Tensor<'g> {
    fn into_tensor(self, _: &'g Graph) -> Self {
        self
    }
}

impl<'g> Operand<'g> for f32 {
    fn into_tensor(self, graph: &'g Graph) -> Tensor<'g> {
        graph.constant(self, [1])
    }
}

impl<'g> Tensor<'g> {
    /// Applies an activation function.
    pub fn activate(self, activation: Activation) -> Self {
        if activation == Activation::Linear { self } else { self.unary(Unary::Activate(activation)) }
    }

    /// The logistic function.
    pub fn sigmoid(self) -> Self {
        self.activate(Activation::Sigmoid)
    }

    /// `ln(1 + e^x)`, without overflow.
    pub fn softplus(self) -> Self {
        self.activate(Activation::Softplus)
    }

    /// The same values, through which no gradient flows.
    pub fn detach(self) -> Self {
        self.unary(Unary::Detach)
    }

    /// Each value times itself.
    pub fn square(self) -> Self {
        self * self
    }

    /// The absolute value.
    pub fn abs(self) -> Self {
        self.unary(Unary::Abs)
    }

    /// -1, 0 or 1.
    pub fn sign(self) -> Self {
        self.unary(Unary::Sign)
    }

    /// `e^x`.
    pub fn exp(self) -> Self {
        self.unary(Unary::Exp)
    }

    /// The natural logarithm.
    pub fn ln(self) -> Self {
        self.unary(Unary::Log)
    }

    /// The square root.
    pub fn sqrt(self) -> Self {
        self.unary(Unary::Sqrt)
    }

    /// The error function.
    pub fn erf(self) -> Self {
        self.unary(Unary::Erf)
    }

    /// The largest whole number that is not greater.
    pub fn floor(self) -> Self {
        self.unary(Unary::Floor)
    }

    /// The nearest whole number, and the even one of two.
    pub fn round(self) -> Self {
        self.unary(Unary::Round)
    }

    /// The sine. It loses accuracy beyond about 50,000.
    pub fn sin(self) -> Self {
        self.unary(Unary::Sin)
    }

    /// The cosine. It loses accuracy beyond about 50,000.
    pub fn cos(self) -> Self {
        self.unary(Unary::Cos)
    }

    /// 0 for NaN and the infinities, otherwise 1. It tests the bits, since drivers may drop a NaN comparison.
    pub fn is_finite(self) -> Self {
        self.unary(Unary::IsFinite)
    }

    /// Words as floats.
    pub fn to_float(self) -> Self {
        self.unary(Unary::ToFloat)
    }

    /// Floats as words, rounded towards zero.
    pub fn to_word(self) -> Self {
        self.unary(Unary::ToWord)
    }

    /// The smaller of two values.
    pub fn min(self, other: impl Operand<'g>) -> Self {
        self.binary(Binary::Min, other)
    }

    /// The larger of two values.
    pub fn max(self, other: impl Operand<'g>) -> Self {
        self.binary(Binary::Max, other)
    }

    /// 1 where this is the greater, otherwise 0.
    pub fn greater(self, other: impl Operand<'g>) -> Self {
        self.binary(Binary::Greater, other)
    }

    /// Mixes these words with `other`'s, to derive one random key from another.
    pub fn hash(self, other: Self) -> Self {
        self.binary(Binary::Hash, other)
    }

    /// For each of these keys, a row of `columns` random numbers in (0, 1) that depends on that key alone.
    pub fn uniform(self, columns: usize) -> Self {
        let keys = self.stretch(columns);
        keys.binary(Binary::Uniform, self.graph.indices(keys.dims(), columns))
    }

    /// `yes` where this tensor is not zero, and `no` where it is. A NaN on the other side does not get through.
    pub fn select(self, yes: impl Operand<'g>, no: impl Operand<'g>) -> Self {
        let [condition, yes, no] = line_up([self, yes.into_tensor(self.graph), no.into_tensor(self.graph)]);
        let element = yes.node().element;
        if condition.node().element != Element::Float || no.node().element != element {
            return self.graph.fail(format!("select: {condition:?} cannot choose between {yes:?} and {no:?}"));
        }
        self.graph.add(Op::Select, &[condition, yes, no], yes.dims(), element)
    }

    pub(super) fn unary(self, op: Unary) -> Self {
        let given = self.node().element;
        let (takes, gives) = match op {
            Unary::Copy | Unary::Detach => (given, given),
            Unary::ToFloat => (Element::Word, Element::Float),
            Unary::ToWord => (Element::Float, Element::Word),
            _ => (Element::Float, Element::Float),
        };
        if given != takes {
            return self.graph.fail(format!("{op:?} cannot take {self:?}"));
        }
        self.graph.add(Op::Unary(op), &[self], self.dims(), gives)
    }

    fn binary(self, op: Binary, other: impl Operand<'g>) -> Self {
        let [left, right] = line_up([self, other.into_tensor(self.graph)]);
        let given = left.node().element;
        let (takes, gives) = match op {
            Binary::Hash => (Element::Word, Element::Word),
            Binary::Uniform => (Element::Word, Element::Float),
            Binary::Greater => (given, Element::Float),
            Binary::Divide => (Element::Float, Element::Float),
            _ => (given, given),
        };
        if given != takes || right.node().element != takes {
            return self.graph.fail(format!("{op:?} cannot take {left:?} and {right:?}"));
        }
        let is_one = |side: Self| takes == Element::Float && side.node().op == Op::Constant(1f32.to_bits());
        match op {
            Binary::Multiply if is_one(left) => right,
            Binary::Multiply | Binary::Divide if is_one(right) => left,
            _ => self.graph.add(Op::Binary(op), &[left, right], left.dims(), gives),
        }
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident, $op:ident) => {
        impl<'g, T: Operand<'g>> $trait<T> for Tensor<'g> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        }

        impl<'g> $trait<Tensor<'g>> for f32 {
            type Output = Tensor<'g>;

            fn $method(self, other: Tensor<'g>) -> Tensor<'g> {
                self.into_tensor(other.graph).binary(Binary::$op, other)
            }
        }
    };
}

operator!(Add, add, Add);
operator!(Sub, sub, Subtract);
operator!(Mul, mul, Multiply);
operator!(Div, div, Divide);

impl Neg for Tensor<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Negate)
    }
}
