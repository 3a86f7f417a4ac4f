//! Runs a model's graph within a pass. Images come and go as `[rows, height, width, channels]`.

use super::{Pass, loss_terms};
use crate::graph::Tensor;
use crate::nn::op::{Id, Node, Op};
use crate::nn::{Architecture, Border, Entry, Extent, Placed, Port, lower};
use crate::recipe::Loss;
use crate::{Error, Result};

/// Computes what is asked of an architecture, and remembers what skips and unpooling need of it later.
pub struct Forward<'a, 'g> {
    architecture: &'a Architecture,
    values: Vec<Option<Placed<'g>>>,
    rows: usize,
    /// For a table's output: 1 for each value of a category column, and the logarithms of their chances.
    categories: Option<[Tensor<'g>; 2]>,
}

impl<'a, 'g> Forward<'a, 'g> {
    /// Nothing run yet.
    pub fn new(architecture: &'a Architecture) -> Self {
        Self { architecture, values: vec![None; architecture.nodes.len()], rows: 1, categories: None }
    }

    /// The graph.
    pub fn architecture(&self) -> &'a Architecture {
        self.architecture
    }

    /// From the input to the code.
    pub fn encode(&mut self, pass: &mut Pass<'g>, input: Tensor<'g>) -> Result<Tensor<'g>> {
        self.run(pass, Entry::Encode, input)
    }

    /// From the code to the output.
    pub fn decode(&mut self, pass: &mut Pass<'g>, code: Tensor<'g>) -> Result<Tensor<'g>> {
        self.run(pass, Entry::Decode, code)
    }

    /// From the input to the output.
    pub fn reconstruct(&mut self, pass: &mut Pass<'g>, input: Tensor<'g>) -> Result<Tensor<'g>> {
        self.run(pass, Entry::Reconstruct, input)
    }

    /// Takes `x` from the start of an entry to its end.
    pub fn run(&mut self, pass: &mut Pass<'g>, entry: Entry, x: Tensor<'g>) -> Result<Tensor<'g>> {
        let [from, to] = entry.ports();
        self.set(from, x)?.get(pass, to)
    }

    /// Puts `x` at a port, and forgets all that followed from what was there.
    pub fn set(&mut self, port: Port, x: Tensor<'g>) -> Result<&mut Self> {
        let (id, mut value) = (self.architecture.port(port)?, Placed::from_device(x));
        if let (Port::Input, Some(padded)) = (port, self.architecture.padded) {
            for (axis, more) in
                (2..).zip(padded).map(|(axis, side)| (axis, side - self.architecture.input.dims()[axis - 1]))
            {
                value = self
                    .apply(&Op::Pad { axis, sides: [0, more].map(Extent::from), border: Border::Reflect }, &[value])?;
            }
        }
        self.place(id, value, x.rows());
        Ok(self)
    }

    /// Likewise at the node `id`.
    pub(crate) fn set_node(&mut self, id: Id, x: Tensor<'g>) {
        self.place(id, Placed::from_device(x), x.rows());
    }

    fn place(&mut self, id: Id, value: Placed<'g>, rows: usize) {
        let stale = self.values.iter_mut().zip(self.architecture.following(id));
        stale.filter(|(_, follows)| *follows).for_each(|(value, _)| *value = None);
        (self.rows, self.values[id]) = (rows, Some(value));
    }

    /// The value at a port, from those that were set.
    pub fn get(&mut self, pass: &mut Pass<'g>, port: Port) -> Result<Tensor<'g>> {
        let value = self.compute(pass, self.architecture.port(port)?)?;
        if port == Port::Output {
            self.cropped(value).map(|output| self.with_softmax(output))
        } else {
            Ok(value.to_device())
        }
    }

    /// The value of the node `id`, such as a stage's.
    pub(crate) fn node(&mut self, pass: &mut Pass<'g>, id: Id) -> Result<Tensor<'g>> {
        self.compute(pass, id).map(|value| value.to_device())
    }

    /// [`loss_terms`] for the decoder's `output`, with the cross-entropy in place of `loss` for a table's categories.
    /// The terms of the model's own loss may have any shape after the rows.
    pub fn loss_terms(
        &mut self,
        pass: &mut Pass<'g>,
        loss: Loss,
        output: Tensor<'g>,
        target: Tensor<'g>,
        mask: Option<Tensor<'g>>,
    ) -> Result<Tensor<'g>> {
        if loss == Loss::Custom {
            // Where the target is missing, the output counts as right.
            let mut sides =
                [(Port::Output, output), (Port::Target, mask.map_or(target, |it| it.select(target, output.detach())))];
            if self.architecture.padded.is_some() {
                let last = self.compute(pass, self.architecture.port(Port::Output)?)?.to_device();
                let widened = |x: Tensor<'g>| x.slice(1, 0, last.dims()[1]).slice(2, 0, last.dims()[2]);
                sides = sides.map(|(port, side)| (port, widened(side)));
            }
            sides.into_iter().try_for_each(|(port, side)| self.set(port, side).map(drop))?;
            return self.get(pass, Port::Loss);
        }
        let terms = loss_terms(loss, output, (loss == Loss::Bce).then(|| self.logits()).flatten(), target, mask)?;
        let Some([is_category, logarithms]) = self.categories else { return Ok(terms) };
        let wanted = mask.map_or(target, |mask| mask.select(target * mask, 0.0));
        Ok(is_category.broadcast(output.dims()).select(-wanted * logarithms, terms))
    }

    /// The latest output before its sigmoid, if it ended in one.
    pub fn logits(&self) -> Option<Tensor<'g>> {
        let way = self.architecture.logits(self.architecture.port(Port::Output).ok()?)?;
        let copy = |value, &id: &Id| self.apply(&self.architecture.nodes[id].0, &[value]);
        way[1..].iter().try_fold(self.values[way[0]].clone()?, copy).and_then(|logits| self.cropped(logits)).ok()
    }

    fn compute(&mut self, pass: &mut Pass<'g>, wanted: Id) -> Result<Placed<'g>> {
        let layers = self.architecture;
        for id in layers.needed([wanted], |id| self.values[id].is_some(), pass.is_training()) {
            let Node(op, inputs) = &layers.nodes[id];
            let known = Vec::from_iter(inputs.iter().filter_map(|&input| self.values[input].clone()));
            self.values[id] = Some(match op {
                Op::Input | Op::Target => {
                    return Err(Error::Model("this needs a part of the model that was not run".into()));
                }
                Op::Parameter { name, .. } => Placed::from_device(pass.weight(name)?),
                Op::Noise { is_normal } => {
                    let dims = known[0].to_device().dims();
                    Placed::from_device(if *is_normal { pass.normal(dims) } else { pass.uniform(dims) })
                }
                Op::WhileTraining => known[usize::from(pass.is_training())].clone(),
                // A single value has no variance, so a last batch of one row is treated as a frozen layer is.
                Op::BatchNorm { weight, epsilon, momentum } if pass.is_training() => {
                    let running = |input: Id| match &layers.nodes[input].0 {
                        Op::Parameter { name, .. } => pass.statistic(name),
                        _ => Err(Error::Model("running statistics must be tensors of the model".into())),
                    };
                    let (x, running) = (known[0].channels_last(), [running(inputs[1])?, running(inputs[2])?]);
                    if pass.trains(weight) && x.tensor.count() > x.tensor.columns() {
                        pass.needs_whole_batch("`batch_norm`");
                        x.with(normalise(x.tensor, running, *epsilon, *momentum))
                    } else {
                        self.apply(op, &[x, Placed::plain(running[0]), Placed::plain(running[1])])?
                    }
                }
                _ => lower(pass.graph(), op, &known, &|extent| layers.shapes.evaluate(extent, self.rows), false)?,
            });
        }
        self.values[wanted].clone().ok_or_else(|| Error::Model("the model has no such value".into()))
    }

    fn apply(&self, op: &Op, inputs: &[Placed<'g>]) -> Result<Placed<'g>> {
        lower(
            inputs[0].tensor.graph(),
            op,
            inputs,
            &|extent| self.architecture.shapes.evaluate(extent, self.rows),
            false,
        )
    }

    /// An output without what the input's padding added.
    fn cropped(&self, output: Placed<'g>) -> Result<Tensor<'g>> {
        let sides = self.architecture.padded.and(self.architecture.output().size()).into_iter().flatten();
        let crop = |value, (axis, side): (usize, usize)| {
            self.apply(&Op::Slice { axis, first: 0.into(), count: side.into(), step: 1 }, &[value])
        };
        (2..).zip(sides).try_fold(output, crop).map(|output| output.to_device())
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
}

/// Normalises each column by the batch's own statistics, and moves the `running` mean and variance towards those.
fn normalise<'g>(x: Tensor<'g>, running: [Tensor<'g>; 2], epsilon: f32, momentum: f32) -> Tensor<'g> {
    let count = (x.count() / x.columns()) as f32;
    let mean = x.sum_over_rows() / count;
    let variance = (x - mean).square().sum_over_rows() / count;
    for (running, own) in running.into_iter().zip([mean, variance * (count / (count - 1.0))]) {
        running.assign(running + (own - running) * momentum);
    }
    (x - mean) * (1.0 / (variance + epsilon).sqrt())
}
