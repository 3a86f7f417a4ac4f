//! Sizes that follow the batch and the image.

use std::ops::{Add, Div, Mul, Sub};

use serde::{Deserialize, Serialize};

use super::op::Id;

/// The length of an axis, as a formula: `x.extent(2) / 2`. Unlike a plain number, it holds for any batch and image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Extent {
    /// A number.
    Fixed(i64),
    #[doc(hidden)]
    Axis(Id, usize),
    #[doc(hidden)]
    Formula(Operator, Box<Extent>, Box<Extent>),
}

#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    Add,
    Sub,
    Mul,
    /// Rounds down.
    Div,
    Min,
    Max,
}

impl Extent {
    /// The smaller of two.
    pub fn min(self, other: impl Into<Self>) -> Self {
        self.combine(Operator::Min, other.into())
    }

    /// The larger of two.
    pub fn max(self, other: impl Into<Self>) -> Self {
        self.combine(Operator::Max, other.into())
    }

    /// The quotient, rounded up.
    pub fn div_ceil(self, divisor: usize) -> Self {
        (self + divisor.saturating_sub(1)) / divisor
    }

    /// How many values the axes with these `extents` hold together.
    pub(crate) fn product(extents: &[Self]) -> Self {
        extents.iter().cloned().fold(Self::Fixed(1), Mul::mul)
    }

    pub(crate) fn combine(self, operator: Operator, other: Self) -> Self {
        match (operator, self.fixed(), other.fixed()) {
            (_, Some(a), Some(b)) => Self::Fixed(match operator {
                Operator::Add => a.saturating_add(b),
                Operator::Sub => a.saturating_sub(b),
                Operator::Mul => a.saturating_mul(b),
                Operator::Div => a.checked_div_euclid(b).unwrap_or(-1),
                Operator::Min => a.min(b),
                Operator::Max => a.max(b),
            }),
            (Operator::Add | Operator::Sub, _, Some(0)) | (Operator::Mul | Operator::Div, _, Some(1)) => self,
            (Operator::Add, Some(0), _) | (Operator::Mul, Some(1), _) => other,
            _ => Self::Formula(operator, self.into(), other.into()),
        }
    }

    pub(crate) fn fixed(&self) -> Option<i64> {
        if let Self::Fixed(number) = *self { Some(number) } else { None }
    }

    /// The same formula on what `axis` gives for each axis in it.
    pub(crate) fn substitute(&self, axis: &impl Fn(Id, usize) -> Self) -> Self {
        match self {
            Self::Fixed(_) => self.clone(),
            Self::Axis(node, number) => axis(*node, *number),
            Self::Formula(operator, a, b) => a.substitute(axis).combine(*operator, b.substitute(axis)),
        }
    }

    /// The number by which it divides an axis, if that is all it does; otherwise 1.
    pub(crate) fn divisor(&self) -> usize {
        match self {
            Self::Formula(Operator::Div, a, b) if matches!(**a, Self::Axis(..)) => {
                b.fixed().unwrap_or(1).max(1) as usize
            }
            _ => 1,
        }
    }

    /// How many numbers and axes it is made of.
    pub(crate) fn terms(&self) -> usize {
        if let Self::Formula(_, a, b) = self { a.terms() + b.terms() } else { 1 }
    }
}

impl From<usize> for Extent {
    fn from(number: usize) -> Self {
        Self::Fixed(i64::try_from(number).unwrap_or(i64::MAX))
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),+) => {$(
        impl<T: Into<Extent>> $operator<T> for Extent {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.combine(Operator::$operator, other.into())
            }
        }
    )+};
}

operators!(Add add, Sub sub, Mul mul, Div div);
