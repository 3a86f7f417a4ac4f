//! Normalising each channel over the batch.

use serde::{Deserialize, Serialize};

use super::{Keys, biased, check_epsilon, epsilon, gain};
use crate::Result;
use crate::nn::op::Op;
use crate::nn::{Initial, Mirrored, Module, Original, Role, Scope, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BatchNorm {
    #[serde(default = "epsilon")]
    pub epsilon: f64,
}

impl BatchNorm {
    /// How far each step moves the running statistics, as in PyTorch.
    const MOMENTUM: f32 = 0.1;

    /// `x` with a mean of 0 and a variance of 1: by its own statistics while the tensor `weight` is trained.
    pub fn normalise<'n>(&self, x: Value<'n>, running: [Value<'n>; 2], weight: String) -> Value<'n> {
        x.apply(Op::BatchNorm { weight, epsilon: self.epsilon as f32, momentum: Self::MOMENTUM }, &running)
    }
}

impl Keys for BatchNorm {
    fn settle(&mut self) -> Result<()> {
        check_epsilon(self.epsilon)
    }
}

impl Module for BatchNorm {
    fn forward<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        let gain = gain(scope, x);
        let running = [("running_mean", 0.0), ("running_var", 1.0)]
            .map(|(name, start)| scope.statistic(name, [x.size(1)], Initial::Constant(start)));
        Ok(biased(scope, self.normalise(x, running, scope.full_name("weight")) * gain.per_channel(x), true))
    }

    fn role(&self) -> Role {
        Role::Normalises
    }

    fn mirror<'n>(&self, scope: &Scope<'n>, y: Value<'n>, _: Original<'n>) -> Result<Mirrored<'n>> {
        Ok(("batch_norm", Role::Normalises, self.forward(scope, y)?))
    }
}
