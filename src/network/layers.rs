//! Each layer as graph operations. Images are `[rows, height, width, channels]` throughout.

use std::collections::HashMap;
use std::ops::Range;

use super::{Pass, loss_terms};
use crate::graph::{PoolIndices, Tensor};
use crate::recipe::{Activation, Architecture, Loss, Operation, Source, Stage};
use crate::{Error, Result, Shape};

/// PyTorch's defaults for batch normalisation.
const NORM_EPSILON: f32 = 1e-5;
const NORM_MOMENTUM: f32 = 0.1;

/// Runs an architecture's stages, remembering what skips and unpooling need from earlier ones.
pub struct Forward<'a, 'g> {
    architecture: &'a Architecture,
    /// The input of each stage run so far, and the output of the last.
    values: HashMap<usize, Tensor<'g>>,
    switches: HashMap<usize, PoolIndices<'g>>,
    /// The latest stage's result, and the activation applied to it.
    latest: Option<(Tensor<'g>, Activation)>,
    /// For a table's output: 1 for each value of a category column, and the logarithms of their chances.
    categories: Option<[Tensor<'g>; 2]>,
}

impl<'a, 'g> Forward<'a, 'g> {
    /// Nothing run yet.
    pub fn new(architecture: &'a Architecture) -> Self {
        Self { architecture, values: HashMap::new(), switches: HashMap::new(), latest: None, categories: None }
    }

    /// The layers.
    pub fn architecture(&self) -> &'a Architecture {
        self.architecture
    }

    /// From the input to the code.
    pub fn encode(&mut self, pass: &mut Pass<'g>, input: Tensor<'g>) -> Result<Tensor<'g>> {
        self.run(pass, 0..self.architecture.encoder_len, input)
    }

    /// From the code to the output.
    pub fn decode(&mut self, pass: &mut Pass<'g>, code: Tensor<'g>) -> Result<Tensor<'g>> {
        self.architecture.require_decoder()?;
        let output = self.run(pass, self.architecture.encoder_len..self.architecture.stages.len(), code)?;
        Ok(self.with_softmax(output))
    }

    /// From the input to the output.
    pub fn reconstruct(&mut self, pass: &mut Pass<'g>, input: Tensor<'g>) -> Result<Tensor<'g>> {
        self.architecture.require_decoder()?;
        let output = self.run(pass, 0..self.architecture.stages.len(), input)?;
        Ok(self.with_softmax(output))
    }

    /// Turns the scores of each category column into chances.
    fn with_softmax(&mut self, output: Tensor<'g>) -> Tensor<'g> {
        let columns = &self.architecture.columns;
        if columns.is_empty() {
            return output;
        }
        let lengths = Vec::from_iter(columns.iter().map(|categories| categories.unwrap_or(1)));
        let marks =
            columns.iter().zip(&lengths).flat_map(|(column, &length)| vec![f32::from(column.is_some()); length]);
        let (is_category, logarithms) = (output.graph().constants(marks), output.segment_log_softmax(&lengths));
        self.categories = Some([is_category, logarithms]);
        is_category.broadcast(output.dims()).select(logarithms.exp(), output)
    }

    /// [`loss_terms`] for the decoder's `output`, with the cross-entropy in place of `loss` for a table's categories.
    pub fn loss_terms(
        &self,
        loss: Loss,
        output: Tensor<'g>,
        target: Tensor<'g>,
        mask: Option<Tensor<'g>>,
    ) -> Result<Tensor<'g>> {
        let terms = loss_terms(loss, output, self.logits(), target, mask)?;
        let Some([is_category, logarithms]) = self.categories else { return Ok(terms) };
        let wanted = mask.map_or(target, |mask| mask.select(target * mask, 0.0));
        Ok(is_category.broadcast(output.dims()).select(-wanted * logarithms, terms))
    }

    /// Takes `x` through the stages with these indices.
    pub fn run(&mut self, pass: &mut Pass<'g>, stages: Range<usize>, mut x: Tensor<'g>) -> Result<Tensor<'g>> {
        let missing = || Error::Model(format!("the model has no stages {stages:?}"));
        self.values.insert(stages.start, x);
        for (index, stage) in stages.clone().zip(self.architecture.stages.get(stages.clone()).ok_or_else(missing)?) {
            let result = self.operate(pass, index, x, "")?;
            self.latest = Some((result, stage.activation));
            x = result.activate(stage.activation);
            self.values.insert(index + 1, x);
        }
        Ok(x)
    }

    /// The latest output before its sigmoid, if it ended in one.
    pub fn logits(&self) -> Option<Tensor<'g>> {
        self.latest.and_then(|(result, activation)| (activation == Activation::Sigmoid).then_some(result))
    }

    /// The latest output before its activation.
    pub fn before_activation(&self) -> Option<Tensor<'g>> {
        self.latest.map(|(result, _)| result)
    }

    /// The logarithm of each variance of a variational code, once the encoder has run.
    pub fn log_variance(&mut self, pass: &mut Pass<'g>) -> Result<Tensor<'g>> {
        let last = self.architecture.encoder_len - 1;
        let input = self.values.get(&last).ok_or_else(|| Error::Model("the encoder was not run".into()))?;
        self.operate(pass, last, *input, Architecture::LOG_VARIANCE)
    }

    /// `prefix` stands before `weight` and `bias` in the names of the tensors used.
    fn operate(&mut self, pass: &mut Pass<'g>, index: usize, x: Tensor<'g>, prefix: &str) -> Result<Tensor<'g>> {
        let stages = &self.architecture.stages;
        let stage = &stages[index];
        let weight = || pass.weight(&format!("{}.{prefix}weight", stages[stage.tied_to.unwrap_or(index)].id));
        let lacks = |what: &str| Error::Model(format!("{} needs {what} of a layer that was not run", stage.id));
        let earlier = |source| match source {
            Source::Input => self.values.get(&0).copied().ok_or_else(|| lacks("the input")),
            Source::Stage(from) => self.values.get(&(from + 1)).copied().ok_or_else(|| lacks("the output")),
        };
        let result = match stage.operation {
            Operation::Dense => x.channels_first().flatten().product(weight()?, [false, stage.tied_to.is_none()]),
            Operation::Conv(window) => x.conv(weight()?, window),
            Operation::Deconv(window) => x.deconv(weight()?, window),
            Operation::MaxPool(window) => {
                let (pooled, switches) = x.max_pool(window);
                self.switches.insert(index, switches);
                pooled
            }
            Operation::AvgPool(window) => x.window_sum(window) / window.taps() as f32,
            Operation::Unpool { pool } => x.unpool(*self.switches.get(&pool).ok_or_else(|| lacks("the switches"))?),
            Operation::Repeat { scale, offset } => x.repeat(scale, offset, stage.output.size().unwrap_or_default()),
            Operation::Reshape => reshape(x, stage.output),
            Operation::Concat(source) => x.concat(earlier(source)?),
            Operation::Add(source) => x + earlier(source)?,
            Operation::BatchNorm => normalise(pass, stage, x)? * pass.weight(&format!("{}.weight", stage.id))?,
            Operation::Dropout { rate } if pass.is_training() && rate > 0.0 => pass.dropout(x, rate),
            Operation::Dropout { .. } => x,
        };
        Ok(if stage.bias { result + pass.weight(&format!("{}.{prefix}bias", stage.id))? } else { result })
    }
}

/// Reshapes as PyTorch does, which counts in channel, height, width order.
fn reshape(x: Tensor<'_>, shape: Shape) -> Tensor<'_> {
    x.channels_first().reshape([vec![x.rows()], shape.dims()].concat()).channels_last()
}

fn normalise<'g>(pass: &Pass<'g>, stage: &Stage, x: Tensor<'g>) -> Result<Tensor<'g>> {
    let running_mean = pass.statistic(&format!("{}.running_mean", stage.id))?;
    let running_variance = pass.statistic(&format!("{}.running_var", stage.id))?;
    let count = (x.count() / x.columns()) as f32;
    // A single value has no variance, so a last batch of one row is treated as at inference, as a frozen layer is.
    if !pass.trains(&format!("{}.weight", stage.id)) || count < 2.0 {
        return Ok((x - running_mean) / (running_variance + NORM_EPSILON).sqrt());
    }
    pass.needs_whole_batch("`batch_norm`");
    let mean = x.sum_over_rows() / count;
    let variance = (x - mean).square().sum_over_rows() / count;
    running_mean.assign(running_mean + (mean - running_mean) * NORM_MOMENTUM);
    running_variance.assign(running_variance + (variance * (count / (count - 1.0)) - running_variance) * NORM_MOMENTUM);
    Ok((x - mean) * (1.0 / (variance + NORM_EPSILON).sqrt()))
}
