//! Keeping only a vector's largest values.

use serde::{Deserialize, Serialize};

use super::Keys;
use crate::nn::op::Op;
use crate::nn::{Activation, Module, Role, Scope, Value, limits};
use crate::{Error, Result};

/// The longest row that the engine ranks.
const MOST_UNITS: usize = 1 << 19;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TopK {
    k: usize,
}

impl Keys for TopK {
    fn settle(&mut self) -> Result<()> {
        limits::within("k", &[self.k], 1, MOST_UNITS)
    }
}

impl Module for TopK {
    fn forward<'n>(&self, _: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        let (k, units) = (self.k, x.size(1));
        let fault = match x.rank() {
            2 if units > MOST_UNITS => format!("it takes at most {MOST_UNITS} values, but gets {units}"),
            2 if k > units => format!("`k` is {k}, but the layer before it has only {units} units"),
            2 => {
                let positions = x.top_k(k);
                return Ok(x.gather(1, positions).activate(Activation::Relu).apply(Op::Scatter(units), &[positions]));
            }
            _ => format!("it needs a vector but gets {}; put a `dense` layer before it", x.shape()),
        };
        Err(Error::Recipe(fault))
    }

    fn role(&self) -> Role {
        Role::Bottleneck
    }
}
