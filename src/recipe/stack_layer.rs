//! An encoder as a stack of layers that can be trained one at a time.

use super::build::{trace_list, trace_log_variance};
use super::mirror::Mirror;
use super::{Activation, Architecture, Layer, Recipe, Unpooling};
use crate::nn::{Port, Product, Role, Stage, TensorSpec, decisive};
use crate::{Error, Result, Shape};

/// The prefix of a layer's visible bias, where the model's decoder has no place for it.
const STAND_IN: &str = "pretrain";

/// One `dense`, `conv` or `deconv` stage of an encoder, with what greedy pre-training needs to know of it.
#[derive(Clone, Debug, PartialEq)]
pub struct StackLayer {
    number: usize,
    position: usize,
    input_activation: Activation,
    stage: Stage,
    product: Product,
    mirror: Option<Stage>,
    /// The layer, and the pooling and normalisation that follow it.
    layers: Vec<Layer>,
    unpooling: Unpooling,
}

impl StackLayer {
    /// Its place among the layers, from 0 at the bottom.
    pub fn number(&self) -> usize {
        self.number
    }

    /// Its place among the encoder's stages. Those before it are frozen while it trains.
    pub fn position(&self) -> usize {
        self.position
    }

    /// The position just past the stages that train with it.
    pub(crate) fn end(&self) -> usize {
        self.position + self.layers.len()
    }

    /// The stage with its weight.
    pub fn stage(&self) -> &Stage {
        &self.stage
    }

    /// What that stage computes.
    pub fn product(&self) -> Product {
        self.product
    }

    /// The name of that weight.
    pub fn weight(&self) -> String {
        format!("{}.weight", self.stage.id)
    }

    /// The name of its bias, if it has one.
    pub(crate) fn hidden_bias(&self) -> String {
        format!("{}.bias", self.stage.id)
    }

    /// The activation that its input comes from. At the bottom it is the one that the model's output has.
    pub fn input_activation(&self) -> Activation {
        self.input_activation
    }

    /// Its input as its weight takes it: flat for a dense layer.
    pub fn visible(&self) -> Shape {
        if self.product == Product::Dense { Shape::Features(self.stage.input.values()) } else { self.stage.input }
    }

    /// The stage of the model's decoder that undoes it, which takes over what it learns.
    pub fn mirror(&self) -> Option<&Stage> {
        self.mirror.as_ref()
    }

    /// The layer and the pooling after it as an autoencoder with tied weights, which ends in `output`.
    pub fn autoencoder(&self, output: Activation, variational: bool) -> Result<Architecture> {
        let mirror =
            Mirror { tied: true, indexed: self.unpooling == Unpooling::Indexed, output, last: Some(self.down()) };
        Architecture::trace(self.stage.input, &|scope, x| {
            let code = trace_list(scope, &self.layers, |at| format!("encoder.{}", self.position + at), x)?;
            scope.mark(Port::Code, code);
            scope.mark(Port::Output, mirror.trace(scope, &self.layers, code)?);
            if variational { trace_log_variance(scope, &self.layers) } else { Ok(()) }
        })
    }

    /// The bias on the way back down: its mirror's, or one that lasts only as long as its training.
    pub(crate) fn visible_bias(&self) -> Option<TensorSpec> {
        let (id, has_bias) = self.down();
        has_bias.then(|| TensorSpec::zeros(format!("{id}.bias"), vec![self.visible().channels()]))
    }

    /// Leaves the model's decoder out of what it learns.
    pub(super) fn without_mirror(self) -> Self {
        Self { mirror: None, ..self }
    }

    fn down(&self) -> (&str, bool) {
        self.mirror.as_ref().map_or((STAND_IN, true), |mirror| (&mirror.id, mirror.has_bias()))
    }
}

impl Recipe {
    /// The encoder's layers from the bottom up. `architecture` is this recipe's.
    pub fn stack(&self, architecture: &Architecture) -> Result<Vec<StackLayer>> {
        let (encoder, decoder) = (architecture.encoder(), architecture.decoder());
        let positions = (0..encoder.len().min(self.model.encoder.len())).filter(|&at| encoder[at].has_weights());
        let positions = Vec::from_iter(positions);
        let mut mirrors: Vec<_> = decoder.iter().rev().filter(|stage| stage.has_weights()).collect();
        if mirrors.len() != positions.len() || !positions.iter().zip(&mirrors).all(|(&at, m)| undoes(m, &encoder[at])) {
            mirrors.clear();
        }
        let written_out = || if decoder.is_empty() { self.default_output() } else { activation_after(decoder) };
        let layer = |(number, &position): (usize, &usize)| {
            let (stage, all) = (encoder[position].clone(), &self.model.encoder);
            let belongs = |&at: &usize| encoder[at].keeps_range() || encoder[at].role == Role::Normalises;
            let end = position + 1 + (position + 1..encoder.len()).take_while(belongs).count();
            let fault = "only a plain `dense`, `conv` or `deconv` layer on vectors or images, without groups, a padding mode \
                         or a branch, can be pre-trained";
            let product = stage.product.filter(|_| all[position..end].iter().all(|layer| layer.input.is_none()));
            Ok(StackLayer {
                number,
                position,
                input_activation: match number {
                    0 => self.mirrored_output().unwrap_or_else(written_out),
                    _ => activation_after(&encoder[..position]),
                },
                product: product.ok_or_else(|| all[position].blame(&stage.id, Error::Recipe(fault.into())))?,
                stage,
                mirror: mirrors.get(number).copied().cloned(),
                layers: all[position..end].into(),
                unpooling: self.model.unpooling,
            })
        };
        positions.iter().enumerate().map(layer).collect()
    }
}

fn undoes(mirror: &Stage, stage: &Stage) -> bool {
    match (stage.product, mirror.product) {
        (Some(Product::Dense), Some(Product::Dense)) => {
            (mirror.input.values(), mirror.output.values()) == (stage.output.values(), stage.input.values())
        }
        (Some(Product::Conv(ours)), Some(Product::Deconv(theirs)))
        | (Some(Product::Deconv(ours)), Some(Product::Conv(theirs))) => {
            ours == theirs && (mirror.input, mirror.output) == (stage.output, stage.input)
        }
        _ => false,
    }
}

fn activation_after(stages: &[Stage]) -> Activation {
    decisive(stages).map_or(Activation::Linear, |stage| stage.activation)
}
