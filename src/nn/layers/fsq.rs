//! Finite scalar quantisation (Mentzer and others, 2023): each value is bounded, and rounded to one of a few levels.

use serde::{Deserialize, Serialize};

use super::Keys;
use super::quantising::{in_groups, mark, straight_through};
use crate::nn::limits::CODEBOOK_ENTRIES;
use crate::nn::{Activation, Module, Role, Scope, Value, limits};
use crate::shape::count_of;
use crate::{Array, Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fsq {
    /// For each value of a group. They are the digits of its index, the least significant first.
    levels: Vec<usize>,
}

impl Keys for Fsq {
    fn settle(&mut self) -> Result<()> {
        limits::within("levels", &self.levels, 2, CODEBOOK_ENTRIES)?;
        match count_of(&self.levels) {
            2..=CODEBOOK_ENTRIES => Ok(()),
            _ => Err(Error::Recipe(format!(
                "`levels` must be a list such as [8, 5, 5, 5], whose product is at most {CODEBOOK_ENTRIES}"
            ))),
        }
    }
}

impl Module for Fsq {
    fn forward<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        let size = self.levels.len();
        let each = |number: &dyn Fn(usize) -> usize| {
            Array::new([size], (0..size).map(|at| number(at) as f32).collect()).map(|array| scope.constant(array))
        };
        let (levels, places) = (each(&|at| self.levels[at])?, each(&|at| count_of(&self.levels[..at]))?);
        let (smooth, steps) = (x.activate(Activation::Tanh), (levels - 1.0) * 0.5);
        let digits = ((in_groups(smooth, size, "the length of `levels`")? + 1.0) * steps).round();
        let indices = mark(scope, (digits * places).sum([x.rank()]), count_of(&self.levels));

        // The half keeps a GPU's inexact quotient clear of whole numbers.
        let middles = indices.reshape(indices.extents().into_iter().chain([1.into()])) + 0.5;
        let digits = (middles / places).floor() - (middles / (places * levels)).floor() * levels;
        Ok(straight_through(digits / steps - 1.0, smooth))
    }

    fn role(&self) -> Role {
        Role::Bottleneck
    }
}
