//! Normalising each group of channels over one example.

use serde::{Deserialize, Serialize};

use super::{Keys, biased, check_epsilon, epsilon, gain};
use crate::nn::{Mirrored, Module, Original, Role, Scope, Value};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GroupNorm {
    pub groups: usize,
    #[serde(default = "epsilon")]
    pub epsilon: f64,
}

impl GroupNorm {
    /// `x` with a mean of 0 and a variance of 1 in each group.
    pub fn normalise<'n>(&self, x: Value<'n>) -> Result<Value<'n>> {
        let (groups, channels) = (self.groups, x.size(1));
        if !channels.is_multiple_of(groups) {
            return Err(Error::Recipe(format!("{groups} `groups` do not divide its {channels} channels")));
        }
        let grouped = x.reshape_rows([groups.into(), (channels / groups).into(), x.flatten(2).extent(2)]);
        Ok(grouped.standardised(2..4, self.epsilon as f32).reshape(x.extents()))
    }
}

impl Keys for GroupNorm {
    fn settle(&mut self) -> Result<()> {
        check_epsilon(self.epsilon)
    }
}

impl Module for GroupNorm {
    fn forward<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        Ok(biased(scope, self.normalise(x)? * gain(scope, x).per_channel(x), true))
    }

    fn role(&self) -> Role {
        Role::Normalises
    }

    fn mirror<'n>(&self, scope: &Scope<'n>, y: Value<'n>, _: Original<'n>) -> Result<Mirrored<'n>> {
        Ok(("group_norm", Role::Normalises, self.forward(scope, y)?))
    }
}
