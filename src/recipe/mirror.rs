//! The decoder that `"mirror"` and `"tied"` stand for.

use super::{Activation, Layer};
use crate::nn::{Original, Role, Scope, Stage, Value};
use crate::{Error, Result};

/// How an encoder is undone.
pub(super) struct Mirror<'a> {
    pub tied: bool,
    /// Whether max pools are undone by their indices.
    pub indexed: bool,
    /// The last activation.
    pub output: Activation,
    /// For a layer that is trained alone: the id of its mirror image, and whether that has a bias. It stays flat.
    pub last: Option<(&'a str, bool)>,
}

impl Mirror<'_> {
    /// Takes `y` through the encoder's `layers` in reverse, back to exactly the input's shape.
    pub fn trace<'n>(&self, scope: &Scope<'n>, layers: &[Layer], mut y: Value<'n>) -> Result<Value<'n>> {
        let encoder = scope.graph().stages.clone();
        let next_id = || format!("decoder.{}", scope.graph().stages.len() - encoder.len());
        for (at, activation) in self.steps(&encoder)? {
            let (layer, stage) = (&layers[at], &encoder[at]);
            if layer.input.is_some() {
                let fault = "a branch has no mirror image; write `decoder` out as a list of layers";
                return Err(layer.blame(&stage.id, Error::Recipe(fault.into())));
            }
            let last = self.last.filter(|_| at == 0);
            let (id, bias) = last.map_or_else(|| (next_id(), stage.has_bias()), |(id, bias)| (id.into(), bias));
            let shared = scope.graph().tensors.iter().find(|it| stage.tensor("weight") == Some(&it.name)).cloned();
            let weight = shared.filter(|_| self.tied && stage.has_weights()).map(|spec| scope.declare(spec));
            let original = Original { input: scope.value(stage.nodes[0]), weight, bias, indexed: self.indexed };
            let module = layer.module(&stage.id)?;
            let mirrored = scope.stage(&id, y, activation, |scope| module.mirror(scope, y, original));
            y = mirrored.map_err(|error| layer.blame(&stage.id, error))?;
            if y.shape() != stage.input && last.is_none() {
                let reshaped = |_: &Scope<'n>| Ok(("reshape", Role::Resamples, y.reshape_rows(stage.input.dims())));
                y = scope.stage(&next_id(), y, Activation::Linear, reshaped)?;
            }
        }
        Ok(y)
    }

    /// The position of each of the `encoder`'s stages that is undone, last first, and its mirror image's activation.
    fn steps(&self, encoder: &[Stage]) -> Result<Vec<(usize, Activation)>> {
        let mut steps: Vec<(usize, Activation)> = Vec::new();
        for (at, stage) in encoder.iter().enumerate().rev() {
            let previous = encoder[..at].iter().rfind(|stage| stage.has_weights());
            // Activations and normalisation outside the first and last weights shape the input or the code, and are
            // not part of what a decoder undoes.
            let is_hidden = previous.is_some() && encoder[at + 1..].iter().any(Stage::has_weights);
            let own = if is_hidden { stage.activation } else { Activation::Linear };
            match (stage.role, steps.last_mut()) {
                (Role::Weights, _) => steps.push((at, previous.map_or(self.output, |previous| previous.activation))),
                (Role::Dropout, Some((_, after @ Activation::Linear))) => *after = own,
                (Role::Dropout | Role::Bottleneck, _) => {}
                (Role::Normalises, _) if !is_hidden => {}
                _ => steps.push((at, own)),
            }
        }
        match steps.last_mut() {
            None => {
                return Err(Error::Recipe("the encoder has no layer to mirror; add a `dense` or `conv` layer".into()));
            }
            Some((_, last)) if !encoder.iter().any(Stage::has_weights) => *last = self.output,
            Some(_) => {}
        }
        Ok(steps)
    }
}
