//! Keeping values within a range.

use serde::{Deserialize, Serialize};

use super::Keys;
use crate::nn::{Module, Scope, Value};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Clamp {
    min: Option<f64>,
    max: Option<f64>,
}

impl Keys for Clamp {
    fn settle(&mut self) -> Result<()> {
        let is_range = self.min.unwrap_or(f64::MIN) < self.max.unwrap_or(f64::MAX) && self.min.or(self.max).is_some();
        if is_range {
            Ok(())
        } else {
            Err(Error::Recipe("it needs `min`, `max`, or both with `min` the smaller".into()))
        }
    }
}

impl Module for Clamp {
    fn forward<'n>(&self, _: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        let raised = self.min.map_or(x, |least| x.max(least as f32));
        Ok(self.max.map_or(raised, |most| raised.min(most as f32)))
    }
}
