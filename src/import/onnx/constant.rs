//! A tensor that does not depend on the input's values: a weight, or a step in working out a shape.

use super::refused;
use crate::Result;
use crate::nn::{Extent, limits};

#[derive(Clone)]
pub(super) struct Constant {
    pub dims: Vec<usize>,
    pub values: Values,
    /// What the file calls it, if it is stored there.
    pub name: Option<String>,
}

#[derive(Clone)]
pub(super) enum Values {
    Floats(Vec<f32>),
    /// Whole numbers and truth values. They may depend on the input's shape.
    Whole(Vec<Extent>),
}

impl Constant {
    /// The most that one holds, unless it is a float tensor that the file stores.
    pub const MOST_VALUES: usize = 1 << 16;

    pub fn new(dims: Vec<usize>, values: Values) -> Result<Self> {
        let (count, is_simple) = match &values {
            Values::Floats(values) => (values.len(), true),
            Values::Whole(values) => (values.len(), values.iter().all(|value| value.terms() <= limits::TERMS)),
        };
        let fits =
            dims.len() <= limits::RANK && dims.iter().try_fold(1usize, |all, &dim| all.checked_mul(dim)) == Some(count);
        if fits && is_simple {
            Ok(Self { dims, values, name: None })
        } else {
            Err(refused(format!("its values do not fill the shape {dims:?}")))
        }
    }

    pub fn list(values: Vec<Extent>) -> Self {
        Self { dims: vec![values.len()], values: Values::Whole(values), name: None }
    }

    pub fn count(&self) -> usize {
        self.dims.iter().product()
    }

    /// Whether it is stored floats, which training may change, so that nothing is worked out from it beforehand.
    pub fn is_weight(&self) -> bool {
        let is_parameter = |name: &String| ["weight", "bias"].iter().any(|end| name.ends_with(end));
        matches!(self.values, Values::Floats(_))
            && (self.count() > 1 || self.name.as_ref().is_some_and(is_parameter))
            && (self.name.is_some() || self.count() > Self::MOST_VALUES)
    }

    /// A tensor of `dims`. `source` turns the index of each of its values into one of this tensor's.
    pub fn rearranged(&self, dims: Vec<usize>, source: impl Fn(&[usize]) -> Vec<usize>) -> Result<Self> {
        let count =
            dims.iter().try_fold(1usize, |all, &dim| all.checked_mul(dim)).filter(|&all| all <= Self::MOST_VALUES);
        let mut index = vec![0; dims.len()];
        let mut place = |at: usize| {
            dims.iter().zip(&mut index).rev().fold(at, |left, (dim, digit)| (*digit = left % dim, left / dim).1);
            source(&index)
                .iter()
                .zip(&self.dims)
                .try_fold(0, |place, (&digit, &dim)| (digit < dim).then(|| place * dim + digit))
        };
        let places: Option<Vec<_>> = count.and_then(|count| (0..count).map(&mut place).collect());
        let places =
            places.ok_or_else(|| refused(format!("a constant of {:?} cannot give one of {dims:?}", self.dims)))?;
        let values = match &self.values {
            Values::Floats(values) => Values::Floats(places.into_iter().map(|at| values[at]).collect()),
            Values::Whole(values) => Values::Whole(places.into_iter().map(|at| values[at].clone()).collect()),
        };
        Self::new(dims, values)
    }

    /// Repeated to the shape that it has together with a tensor of `other`.
    pub fn broadcast(&self, other: &[usize]) -> Result<Self> {
        let rank = self.dims.len().max(other.len());
        let padded = |dims: &[usize]| [&vec![1; rank - dims.len()], dims].concat();
        let dims =
            padded(&self.dims).into_iter().zip(padded(other)).map(|(own, other)| if other == 1 { own } else { other });
        let own = |index: &[usize]| {
            index[rank - self.dims.len()..]
                .iter()
                .zip(&self.dims)
                .map(|(&at, &dim)| if dim == 1 { 0 } else { at })
                .collect()
        };
        self.rearranged(dims.collect(), own)
    }

    /// Appends `other` along an axis.
    pub fn concat(&self, axis: usize, other: &Self) -> Result<Self> {
        let values = match (&self.values, &other.values) {
            (Values::Floats(a), Values::Floats(b)) => Values::Floats([&a[..], b].concat()),
            (Values::Whole(a), Values::Whole(b)) => Values::Whole([&a[..], b].concat()),
            _ => return Err(refused("its inputs differ in type".into())),
        };
        let (flat, mut dims) = (Self::new(vec![self.count() + other.count()], values)?, self.dims.clone());
        dims[axis] = dims[axis].saturating_add(other.dims.get(axis).copied().unwrap_or(0));
        flat.rearranged(dims, |index| {
            let (start, own, before) =
                if index[axis] < self.dims[axis] { (0, self, 0) } else { (self.count(), other, self.dims[axis]) };
            let digits = index.iter().enumerate().map(|(at, &digit)| digit - if at == axis { before } else { 0 });
            vec![start + digits.zip(&own.dims).fold(0, |place, (digit, dim)| place * dim + digit)]
        })
    }
}
