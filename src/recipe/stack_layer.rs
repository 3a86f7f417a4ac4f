//! An encoder as a stack of layers that can be trained one at a time.

use super::{Activation, Architecture, ModelRecipe, Operation, Recipe, Stage, TensorSpec, mirror};
use crate::{Result, Shape};

/// The prefix of a layer's visible bias, where the model's decoder has no place for it.
const STAND_IN: &str = "pretrain";

/// One `dense`, `conv` or `deconv` stage of an encoder, with what greedy pre-training needs to know of it.
#[derive(Clone, Debug, PartialEq)]
pub struct StackLayer {
    number: usize,
    position: usize,
    input_activation: Activation,
    mirror: Option<Stage>,
    /// The stage and those that follow it up to the next layer, and a tied decoder for them.
    alone: Architecture,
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

    /// The stage with its weight.
    pub fn stage(&self) -> &Stage {
        &self.alone.stages[0]
    }

    /// The name of that weight.
    pub fn weight(&self) -> String {
        format!("{}.weight", self.stage().id)
    }

    /// The name of its bias, if it has one.
    pub(crate) fn hidden_bias(&self) -> String {
        format!("{}.bias", self.stage().id)
    }

    /// The activation that its input comes from. At the bottom it is the one that the model's output has.
    pub fn input_activation(&self) -> Activation {
        self.input_activation
    }

    /// Its input as its weight takes it: flat for a dense layer.
    pub fn visible(&self) -> Shape {
        self.alone.output()
    }

    /// The stage of the model's decoder that undoes it, which takes over what it learns.
    pub fn mirror(&self) -> Option<&Stage> {
        self.mirror.as_ref()
    }

    /// The layer and the pooling after it as an autoencoder with tied weights, which ends in `output`.
    pub fn autoencoder(&self, output: Activation) -> Architecture {
        let mut alone = self.alone.clone();
        alone.stages.last_mut().into_iter().for_each(|last| last.activation = output);
        alone
    }

    /// The bias on the way back down: its mirror's, or one that lasts only as long as its training.
    pub(crate) fn visible_bias(&self) -> Option<TensorSpec> {
        let down = self.alone.stages.last().filter(|down| down.bias)?;
        Some(TensorSpec::zeros(format!("{}.bias", down.id), vec![down.output.channels()]))
    }

    /// Makes `mirror` the stage that takes over what it learns.
    pub(super) fn with_mirror(mut self, mirror: Option<&Stage>) -> Self {
        if let Some(down) = self.alone.stages.last_mut() {
            (down.id, down.bias) = mirror.map_or((STAND_IN.into(), true), |mirror| (mirror.id.clone(), mirror.bias));
        }
        Self { mirror: mirror.cloned(), ..self }
    }
}

impl Recipe {
    /// The encoder's layers from the bottom up. `architecture` is this recipe's.
    pub fn stack(&self, architecture: &Architecture) -> Result<Vec<StackLayer>> {
        let (encoder, decoder) = architecture.stages.split_at(architecture.encoder_len);
        let positions: Vec<_> = (0..encoder.len()).filter(|&at| encoder[at].operation.has_kernel()).collect();
        let mut mirrors: Vec<_> = decoder.iter().rev().filter(|stage| stage.operation.has_kernel()).collect();
        if mirrors.len() != positions.len() || !positions.iter().zip(&mirrors).all(|(&at, m)| undoes(m, &encoder[at])) {
            mirrors.clear();
        }
        let written_out = || if decoder.is_empty() { self.default_output() } else { activation_after(decoder) };
        let layer = |(number, &position): (usize, &usize)| {
            let input_activation = match number {
                0 => self.mirrored_output().unwrap_or_else(written_out),
                _ => activation_after(&encoder[..position]),
            };
            let alone = alone(&self.model, encoder, position)?;
            let layer = StackLayer { number, position, input_activation, mirror: None, alone };
            Ok(layer.with_mirror(mirrors.get(number).copied()))
        };
        positions.iter().enumerate().map(layer).collect()
    }
}

fn undoes(mirror: &Stage, stage: &Stage) -> bool {
    match (stage.operation, mirror.operation) {
        (Operation::Dense, Operation::Dense) => {
            (mirror.input.values(), mirror.output.values()) == (stage.output.values(), stage.input.values())
        }
        (Operation::Conv(ours), Operation::Deconv(theirs)) | (Operation::Deconv(ours), Operation::Conv(theirs)) => {
            ours == theirs && (mirror.input, mirror.output) == (stage.output, stage.input)
        }
        _ => false,
    }
}

/// Whether a stage leaves values in the range that they came in.
fn keeps_range(operation: Operation) -> bool {
    use Operation::{AvgPool, Dropout, MaxPool, Repeat, Reshape};
    matches!(operation, MaxPool(_) | AvgPool(_) | Repeat { .. } | Reshape | Dropout { .. })
}

/// The one of `stages` that decides the range of their output.
pub(super) fn decisive(stages: &[Stage]) -> Option<&Stage> {
    stages.iter().rfind(|stage| stage.activation != Activation::Linear || !keeps_range(stage.operation))
}

fn activation_after(stages: &[Stage]) -> Activation {
    decisive(stages).map_or(Activation::Linear, |stage| stage.activation)
}

fn alone(model: &ModelRecipe, encoder: &[Stage], position: usize) -> Result<Architecture> {
    let belongs = |stage: &&Stage| keeps_range(stage.operation) || stage.operation == Operation::BatchNorm;
    let own = position..position + 1 + encoder[position + 1..].iter().take_while(belongs).count();
    let mut stages = encoder[own.clone()].to_vec();
    let part = ModelRecipe { encoder: model.encoder[own.clone()].to_vec(), ..model.clone() };
    stages.extend(mirror::decoder(&part, &stages, true, Activation::Linear)?);
    // A dense layer's input is compared flat.
    stages.pop_if(|last| last.operation == Operation::Reshape);
    Ok(Architecture::plain(stages[0].input, stages, own.len()))
}
