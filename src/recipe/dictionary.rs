//! The top-k sparse autoencoder (Gao and others, 2024) that a `dense` layer, a `top_k` layer and `"mirror"` stand for.

use super::build::trace_list;
use super::{Activation, Decoder, Recipe};
use crate::Result;
use crate::nn::codes::{IDLE_ROWS, PRE_BIAS};
use crate::nn::{Initial, MaxNorm, Port, Role, Scope, TensorSpec, Value};

impl Recipe {
    pub(crate) fn is_dictionary(&self) -> bool {
        let [dense, top_k] = &self.model.encoder[..] else { return false };
        let is_plain = [dense, top_k]
            .iter()
            .all(|layer| layer.activation == Activation::Linear && layer.input.is_none() && layer.custom.is_none());
        is_plain && [&dense.kind, &top_k.kind] == ["dense", "top_k"] && self.model.decoder == Decoder::Mirror
    }

    /// The decoder's bias is subtracted from the input first, and each unit's direction has the length 1.
    pub(super) fn trace_dictionary<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<()> {
        let (dense, features) = (&self.model.encoder[0], x.shape().values());
        let module = dense.module("encoder.0")?;
        // It is the encoder's tensor, since a classifier needs it without the decoder.
        let pre_bias = || scope.child("encoder.0").parameter(PRE_BIAS, [features], Initial::Constant(0.0));
        let scores = scope.stage("encoder.0", x, Activation::Linear, |own| {
            // The weight comes first among the stage's tensors, as in any other dense layer.
            let first = own.graph().tensors.len();
            let scores = module.forward(own, x.flatten(1) - pre_bias())?;
            own.graph_mut().tensors[first..].rotate_left(1);
            own.statistic(IDLE_ROWS, [scores.size(1)], Initial::Constant(0.0));
            Ok(("dense", Role::Weights, scores))
        });
        let scores = scores.map_err(|error| dense.blame("encoder.0", error))?;
        dense.name.iter().try_for_each(|name| scope.name(name, scores))?;
        let code = trace_list(scope, &self.model.encoder[1..], |_| "encoder.1".into(), scores)?;
        scope.mark(Port::Code, code);
        if !self.has_decoder() {
            return Ok(());
        }
        let mut output = scope.stage("decoder.0", code, self.mirrored_output().unwrap_or_default(), |own| {
            let directions = own.declare(TensorSpec {
                max_norm: Some(MaxNorm { axis: 0, length: 1.0, is_exact: true }),
                ..TensorSpec::zeros(own.full_name("weight"), vec![code.size(1), features])
            });
            Ok(("dictionary", Role::Weights, code.matmul(directions) + pre_bias()))
        })?;
        if output.shape() != x.shape() {
            let reshaped = |_: &Scope<'n>| Ok(("reshape", Role::Resamples, output.reshape_rows(x.shape().dims())));
            output = scope.stage("decoder.1", output, Activation::Linear, reshaped)?;
        }
        scope.mark(Port::Output, output);
        Ok(())
    }
}
