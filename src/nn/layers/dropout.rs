//! Zeroing values at random while training.

use serde::{Deserialize, Serialize};

use super::Keys;
use crate::nn::{Module, Role, Scope, Value};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Dropout {
    rate: f64,
}

impl Keys for Dropout {
    fn settle(&mut self) -> Result<()> {
        match self.rate as f32 {
            0.0..1.0 => Ok(()),
            rate => Err(Error::Recipe(format!("`rate` must be at least 0 and under 1, not {rate}"))),
        }
    }
}

impl Module for Dropout {
    fn forward<'n>(&self, _: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        Ok(match self.rate as f32 {
            0.0 => x,
            rate => x.while_training(x.uniform_like().greater(rate).select(x * (1.0 / (1.0 - rate)), 0.0)),
        })
    }

    fn role(&self) -> Role {
        Role::Dropout
    }
}
