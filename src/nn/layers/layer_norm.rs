//! Normalising a vector's features, or the channels at each place of an image or a sequence.

use serde::{Deserialize, Serialize};

use super::{Keys, biased, check_epsilon, epsilon, gain};
use crate::Result;
use crate::nn::{Mirrored, Module, Original, Role, Scope, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LayerNorm {
    #[serde(default = "epsilon")]
    epsilon: f64,
}

impl Keys for LayerNorm {
    fn settle(&mut self) -> Result<()> {
        check_epsilon(self.epsilon)
    }
}

impl Module for LayerNorm {
    fn forward<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        Ok(biased(scope, x.standardised([1], self.epsilon as f32) * gain(scope, x).per_channel(x), true))
    }

    fn role(&self) -> Role {
        Role::Normalises
    }

    fn mirror<'n>(&self, scope: &Scope<'n>, y: Value<'n>, _: Original<'n>) -> Result<Mirrored<'n>> {
        Ok(("layer_norm", Role::Normalises, self.forward(scope, y)?))
    }
}
