//! Vector quantisation (van den Oord and others, 2017): each group of values becomes the nearest entry of a codebook.

use serde::{Deserialize, Serialize};

use super::Keys;
use super::quantising::{in_groups, mark, straight_through};
use crate::Result;
use crate::nn::codes::{CODEBOOK, USAGE};
use crate::nn::limits::CODEBOOK_ENTRIES;
use crate::nn::op::Op;
use crate::nn::{Initial, Module, Role, Scope, Value, limits};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Vq {
    entries: usize,
    /// The values in an entry. By default they are all the units or channels.
    length: Option<usize>,
}

impl Keys for Vq {
    fn settle(&mut self) -> Result<()> {
        limits::within("entries", &[self.entries], 2, CODEBOOK_ENTRIES)?;
        limits::within("length", self.length.as_slice(), 1, limits::EXAMPLE_VALUES)
    }
}

impl Module for Vq {
    fn forward<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        let length = self.length.unwrap_or(x.size(1));
        let groups = in_groups(x, length, "`length`")?;
        let codebook = scope.statistic(CODEBOOK, [self.entries, length], Initial::Uniform(1.0));
        scope.statistic(USAGE, [self.entries], Initial::Constant(0.0));
        // Half the squared distance, negated, and without the group's own square, which is the same for all entries.
        let nearness = groups.matmul(codebook.transpose()) - codebook.square().sum([1]).transpose() * 0.5;
        let indices = mark(scope, nearness.top_k(1), self.entries);
        Ok(straight_through(indices.apply(Op::Lookup, &[codebook]), x))
    }

    fn role(&self) -> Role {
        Role::Bottleneck
    }
}
