//! A matrix product on the flattened input.

use serde::{Deserialize, Serialize};

use super::{Init, Keys, biased, yes};
use crate::Result;
use crate::nn::{Mirrored, Module, Original, Role, Scope, Value, limits};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Dense {
    pub units: usize,
    #[serde(default = "yes")]
    pub bias: bool,
    #[serde(default, skip_serializing_if = "Init::is_default")]
    pub init: Init,
}

impl Keys for Dense {
    fn settle(&mut self) -> Result<()> {
        limits::within("units", &[self.units], 1, limits::EXAMPLE_VALUES)
    }
}

impl Module for Dense {
    fn forward<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        let features = x.shape().values();
        let weight = scope.parameter("weight", [self.units, features], self.init.for_fan_in(features as f32));
        Ok(biased(scope, x.flatten(1).matmul(weight.transpose()), self.bias))
    }

    fn role(&self) -> Role {
        Role::Weights
    }

    fn mirror<'n>(&self, scope: &Scope<'n>, y: Value<'n>, original: Original<'n>) -> Result<Mirrored<'n>> {
        let x = match original.weight {
            Some(weight) => biased(scope, y.matmul(weight), original.bias),
            None => Self { units: original.input.shape().values(), bias: original.bias, init: Init::Uniform }
                .forward(scope, y)?,
        };
        Ok(("dense", Role::Weights, x))
    }
}
