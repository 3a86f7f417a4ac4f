//! Self-attention among the places of an image or a sequence, with the tensors of PyTorch's `MultiheadAttention`.

use serde::{Deserialize, Serialize};

use super::{Keys, one};
use crate::nn::{Initial, Mirrored, Module, Original, Role, Scope, Value};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Attention {
    #[serde(default = "one")]
    heads: usize,
}

/// Attention among the places of `x`. `project` takes `[rows, places, channels]` to the queries (0), the keys (1), the
/// values (2) and the result (3).
pub(crate) fn attend<'n>(
    x: Value<'n>,
    heads: usize,
    project: impl Fn(usize, Value<'n>) -> Value<'n>,
) -> Result<Value<'n>> {
    let channels = x.require_image()?.size(1);
    if !channels.is_multiple_of(heads) {
        return Err(Error::Recipe(format!("{heads} `heads` do not divide its {channels} channels")));
    }
    let (places, width) = (x.flatten(2).transpose(), channels / heads);
    let [queries, keys, values] = [0, 1, 2].map(|part| {
        project(part, places).reshape_rows([places.extent(1), heads.into(), width.into()]).permute([0, 2, 1, 3])
    });
    let shares = (queries.matmul(keys.transpose()) * (width as f32).sqrt().recip()).softmax(3);
    Ok(project(3, shares.matmul(values).permute([0, 2, 1, 3]).flatten(2)).transpose().reshape(x.extents()))
}

impl Keys for Attention {}

impl Module for Attention {
    fn forward<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        let channels = x.size(1);
        let [inner, outer] = [("in_proj_", 3 * channels), ("out_proj.", channels)].map(|(prefix, rows)| {
            let own = scope.prefixed(prefix);
            [
                own.parameter("weight", [rows, channels], Initial::for_fan_in(channels as f32)),
                own.parameter("bias", [rows], Initial::Constant(0.0)),
            ]
        });
        attend(x, self.heads, |part, places| {
            let [weight, bias] =
                if part < 3 { inner.map(|all| all.slice(0, part * channels, channels)) } else { outer };
            places.matmul(weight.transpose()) + bias
        })
    }

    fn mirror<'n>(&self, scope: &Scope<'n>, y: Value<'n>, _: Original<'n>) -> Result<Mirrored<'n>> {
        Ok(("attention", Role::Other, self.forward(scope, y)?))
    }
}
