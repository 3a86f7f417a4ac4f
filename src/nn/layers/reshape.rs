//! The same values under another shape.

use serde::{Deserialize, Serialize};

use super::Keys;
use crate::nn::{Mirrored, Module, Original, Role, Scope, Value};
use crate::{Error, Result, Shape};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reshape {
    shape: Shape,
}

impl Keys for Reshape {}

impl Module for Reshape {
    fn forward<'n>(&self, _: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        let (shape, input) = (self.shape, x.shape());
        let (has, needs) = (input.values(), shape.values());
        if has != needs {
            return Err(Error::Recipe(format!("{shape} holds {needs} values, but its input {input} has {has}")));
        }
        Ok(x.reshape_rows(shape.dims()))
    }

    fn role(&self) -> Role {
        Role::Resamples
    }

    fn mirror<'n>(&self, _: &Scope<'n>, y: Value<'n>, original: Original<'n>) -> Result<Mirrored<'n>> {
        Ok(("reshape", Role::Resamples, y.reshape_rows(original.input.shape().dims())))
    }
}
