//! Joining an earlier result with the latest.

use serde::{Deserialize, Serialize};

use super::Keys;
use crate::nn::{Module, Scope, Value};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Concat {
    from: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Add {
    from: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Multiply {
    from: String,
}

impl Keys for Concat {}
impl Keys for Add {}
impl Keys for Multiply {}

impl Module for Concat {
    fn forward<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        let fits = |a: &[usize], b: &[usize]| a[1..] == b[1..];
        Ok(x.concat(1, partner(scope, x, &self.from, fits, "may differ in channels only")?))
    }
}

impl Module for Add {
    fn forward<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        Ok(x + partner(scope, x, &self.from, |a, b| a == b, "must have the same shape")?)
    }
}

impl Module for Multiply {
    /// A gate may be one value for each channel, or one channel for all.
    fn forward<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        let is_gate = |gate: &[usize], of: &[usize]| gate == &of[..1] || (gate[0] == 1 && gate[1..] == of[1..]);
        let fits = |a: &[usize], b: &[usize]| a == b || is_gate(a, b) || is_gate(b, a);
        let other =
            partner(scope, x, &self.from, fits, "must have the same shape, or one must be a gate of the other")?;
        let rank = x.rank().max(other.rank());
        let [x, other] = [x, other].map(|side| match rank - side.rank() {
            0 => side,
            more => side.reshape_rows([vec![side.size(1)], vec![1; more]].concat()),
        });
        Ok(x * other)
    }
}

/// The earlier result `from`, if its shape `fits` that of `x`.
fn partner<'n>(
    scope: &Scope<'n>,
    x: Value<'n>,
    from: &str,
    fits: impl Fn(&[usize], &[usize]) -> bool,
    rule: &str,
) -> Result<Value<'n>> {
    let other = scope.earlier(from)?;
    let (own, theirs) = (x.shape(), other.shape());
    let misfit = || Error::Recipe(format!("its input {own} and \"{from}\" {theirs} {rule}"));
    if fits(&own.dims(), &theirs.dims()) { Ok(other) } else { Err(misfit()) }
}
