//! A model's graph, with its tensors, its layers and the places where it can be entered and left.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::codes::PRE_BIAS;
use super::growth::Growth;
use super::op::{Arithmetic, Function, Id, Node, Op};
use super::scope::Tracer;
use super::shapes::Shapes;
use super::{Activation, Product, Scope, Stage, TensorSpec, Value, decisive, limits};
use crate::{Error, Pair, Result, Shape};

const NO_CLASSIFIER: &str = "this model is no classifier; make one of it with `finetune`";

/// What a model computes, for one shape of input. A recipe or an importer builds it, and the model file stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Architecture {
    /// The shape of one input example.
    pub input: Shape,
    /// The encoder's layers, then the decoder's.
    pub stages: Vec<Stage>,
    /// For a table's model, how many output values each column has. Those of a category column form a softmax; a number
    /// column has `None`. It is empty if no column has a softmax.
    pub columns: Vec<Option<usize>>,
    /// What makes it a classifier.
    pub head: Option<Head>,
    /// For a discrete code, how many values each of its [indices](Port::Indices) can take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) codebook_size: Option<usize>,
    #[doc(hidden)]
    pub nodes: Vec<Node>,
    pub(crate) tensors: Vec<TensorSpec>,
    pub(crate) ports: BTreeMap<Port, Id>,
    /// Whether the graph holds for images of other sizes.
    pub(super) any_size: bool,
    /// The size to which the input is padded by reflection, at its right and bottom, so that the layers line up. The
    /// output is cropped again.
    pub(crate) padded: Option<Pair>,
    #[serde(skip)]
    pub(crate) shapes: Shapes,
    #[serde(skip)]
    pub(super) growth: Option<Arc<Growth>>,
}

/// A classifier's way from the code to the classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// Whether each layer is an RBM with a prediction of its own. Otherwise the graph has [`Port::Scores`].
    pub is_rbm: bool,
    /// The number of classes.
    pub classes: usize,
}

/// A named value of a model's graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Port {
    /// The examples.
    Input,
    /// A few numbers about the whole of each image, such as its exposure. Given those, the rest may work in tiles.
    Statistics,
    /// The whole numbers that stand for a discrete code.
    Indices,
    /// The encoder's result.
    Code,
    /// The logarithm of the variance of each value of a variational code.
    LogVariance,
    /// The decoder's result.
    Output,
    /// What the model's own loss compares that with.
    Target,
    /// The terms of that loss.
    Loss,
    /// The scores whose softmax is a classifier's prediction.
    Scores,
}

/// A way through a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Entry {
    /// From the input to the output.
    #[default]
    Reconstruct,
    /// From the input to the code.
    Encode,
    /// From the code to the output.
    Decode,
    /// From the input to the classes.
    Classify,
}

impl Entry {
    /// Where it starts and ends.
    pub fn ports(self) -> [Port; 2] {
        match self {
            Self::Reconstruct => [Port::Input, Port::Output],
            Self::Encode => [Port::Input, Port::Code],
            Self::Decode => [Port::Code, Port::Output],
            Self::Classify => [Port::Input, Port::Scores],
        }
    }
}

impl Architecture {
    /// Traces `build`, which gets the input and must mark the ports.
    ///
    /// It is traced at other sizes too. Only if those give the same graph does the model take any size.
    pub(crate) fn trace(input: Shape, build: &dyn for<'n> Fn(&Scope<'n>, Value<'n>) -> Result<()>) -> Result<Self> {
        if input.values() == 0 {
            return Err(Error::Recipe(format!("the input {input} is empty")));
        }
        limits::check_example("the input", input)?;
        let mut graph = Tracer::run(input, build)?;
        graph.check()?;
        let is_same = |input: Shape| Tracer::run(input, build).map(|other| other.nodes == graph.nodes);
        let holds =
            |growth: &Growth| is_same(growth.tried[0]).unwrap_or(false) && is_same(growth.tried[1]).unwrap_or(true);
        graph.growth = Growth::of(&graph).filter(holds).map(Arc::new);
        Ok(Self { any_size: graph.growth.is_some(), ..graph })
    }

    /// Reads what `serde_json` wrote of one, and checks all of it.
    pub(crate) fn from_json(text: &str) -> Result<Self> {
        let stored: Self = serde_json::from_str(text).map_err(|error| Error::Model(error.to_string()))?;
        let mut graph = stored.retraced(stored.padded_input())?;
        graph.check()?;
        graph.growth = graph.any_size.then(|| Growth::of(&graph)).flatten().map(Arc::new);
        let holds = |padded: Pair| stored.input.size().is_some_and(|size| size[0] <= padded[0] && size[1] <= padded[1]);
        match stored.padded.is_none_or(holds) {
            true => Ok(Self { input: stored.input, padded: stored.padded, ..graph }),
            false => Err(Error::Model("its padding is smaller than its input".into())),
        }
    }

    pub(super) fn empty(input: Shape) -> Self {
        let (stages, columns, head, nodes, tensors, ports, shapes, growth, codebook_size) = Default::default();
        Self {
            input,
            stages,
            columns,
            head,
            nodes,
            tensors,
            ports,
            any_size: false,
            padded: None,
            shapes,
            growth,
            codebook_size,
        }
    }

    pub(super) fn push(&mut self, node: Node) -> Result<Id> {
        if matches!(&node.0, Op::Constant { values, .. } if values.iter().any(|value| !value.is_finite())) {
            return Err(Error::Graph("a constant is not finite".into()));
        }
        self.shapes.push(&node, self.input)?;
        self.nodes.push(node);
        Ok(self.nodes.len() - 1)
    }

    /// The same graph with the shapes for another `input`.
    pub(super) fn retraced(&self, input: Shape) -> Result<Self> {
        limits::check_example("the input", input)?;
        let mut shapes = Shapes::default();
        for (id, node) in self.nodes.iter().enumerate() {
            shapes.push(node, input).map_err(|error| self.blame(id, error))?;
        }
        let mut graph = Self { input, shapes, padded: None, ..self.clone() };
        if self
            .stages
            .iter()
            .flat_map(|stage| stage.nodes)
            .chain(self.ports.values().copied())
            .any(|id| id >= self.nodes.len())
        {
            return Err(Error::Graph("a layer or a port lies outside the graph".into()));
        }
        graph.stages = self.stages.iter().map(|stage| graph.described(stage.clone())).collect();
        graph
            .stages
            .iter()
            .try_for_each(|stage| limits::check_example(&format!("{}'s output", stage.id), stage.output))?;
        Ok(graph)
    }

    /// Puts an `error` on the stage that holds the node `id`.
    pub(crate) fn blame(&self, id: Id, error: Error) -> Error {
        let Some(stage) = self.stage_of(id) else { return error };
        error.map(|fault| format!("{} ({}): {fault}", stage.id, stage.kind))
    }

    fn stage_of(&self, id: Id) -> Option<&Stage> {
        self.stages.iter().find(|stage| stage.nodes[2] >= id)
    }

    /// `stage` with its shapes and its product worked out.
    pub(super) fn described(&self, stage: Stage) -> Stage {
        let [input, result, output] = stage.nodes;
        let is_biased = self.nodes[result].0 == Op::Binary(Arithmetic::Add) && stage.has_bias();
        let node @ Node(op, inputs) = &self.nodes[if is_biased { self.nodes[result].1[0] } else { result }];
        let (from, to) = (self.shapes.shape(input), self.shapes.shape(output));
        let product = match *op {
            Op::MatMul if stage.kind == "dense" && stage.tensor(PRE_BIAS).is_none() => Some(Product::Dense),
            Op::Conv(_) if inputs[0] == input && self.shapes.dims(inputs[1], 1)[1] == from.channels() => {
                self.shapes.window(node).map(Product::Conv)
            }
            Op::Deconv { groups: 1, .. } if inputs[0] == input => self.shapes.window(node).map(Product::Deconv),
            _ => None,
        };
        Stage { input: from, output: to, product: product.filter(|_| stage.has_weights()), ..stage }
    }

    /// Whether the node `id` has a row for each example, which is a vector, a sequence or an image.
    pub(crate) fn is_example(&self, id: Id) -> bool {
        self.shapes.rows_axis(id) == Some(0)
            && self.shapes.dims(id, 1) == [vec![1], self.shapes.shape(id).dims()].concat()
    }

    /// Refuses ports, tensors and columns that do not fit the nodes.
    pub(crate) fn check(&self) -> Result<()> {
        let refuse = |fault: String| Err(Error::Graph(fault));
        if let Some((port, _)) = self.ports.iter().find(|&(_, &id)| !self.is_example(id)) {
            return refuse(format!("the {port:?} must be [rows, ...] with one to three further axes"));
        }
        let widths = self.columns.iter().try_fold(0usize, |sum, column| sum.checked_add(column.unwrap_or(1)));
        if self.ports.get(&Port::Input) != Some(&0)
            || self.port(Port::Code).is_err()
            || self.encoder().is_empty()
            || self.head.is_some_and(|head| !head.is_rbm && self.shape_at(Port::Scores).values() != head.classes)
            || !(self.columns.is_empty() || widths == Some(self.output().values()))
        {
            return refuse("the graph lacks its input, its code, its classes or its columns".into());
        }
        let dims_of = HashMap::<_, _>::from_iter(self.tensors.iter().map(|tensor| (&tensor.name, &tensor.dims)));
        let is_misfit =
            |(name, all): &(String, Vec<Vec<usize>>)| all.iter().any(|dims| dims_of.get(name) != Some(&dims));
        if let Some((name, _)) = self.used_tensors().into_iter().find(is_misfit) {
            return refuse(format!("the tensor `{name}` is declared with two shapes"));
        }
        let mut total = 0usize;
        for tensor @ TensorSpec { name, dims, max_norm, .. } in &self.tensors {
            total = total.saturating_add(tensor.values());
            if total > limits::PARAMETERS {
                return Err(Error::Limit(format!(
                    "{name} of shape {dims:?} takes the model past the limit of {} parameters; make the layer or its \
                     input smaller",
                    limits::PARAMETERS
                )));
            }
            if tensor.values() == 0 || max_norm.is_some_and(|cap| cap.axis > 1 || dims.len() < 2) {
                return refuse(format!("the tensor `{name}` cannot have the shape {dims:?}"));
            }
        }
        Ok(())
    }

    /// The tensors that some port depends on, each with the shapes under which it is read.
    pub(crate) fn used_tensors(&self) -> BTreeMap<String, Vec<Vec<usize>>> {
        let mut used = BTreeMap::<_, Vec<_>>::new();
        for id in self.needed(self.ports.values().copied(), |_| false, true) {
            if let Op::Parameter { name, dims } = &self.nodes[id].0 {
                used.entry(name.clone()).or_default().push(dims.clone());
            }
        }
        used
    }

    /// The nodes to compute for `wanted`, in order, given those that `is_known`. With `training`, the noisy ones too.
    pub(crate) fn needed(
        &self,
        wanted: impl IntoIterator<Item = Id>,
        is_known: impl Fn(Id) -> bool,
        training: bool,
    ) -> Vec<Id> {
        let mut is_needed = vec![false; self.nodes.len()];
        wanted.into_iter().for_each(|id| is_needed[id] = true);
        for (id, Node(op, inputs)) in self.nodes.iter().enumerate().rev() {
            is_needed[id] &= !is_known(id);
            let read = if *op == Op::WhileTraining && !training { &inputs[..1] } else { inputs };
            read.iter().for_each(|&input| is_needed[input] |= is_needed[id]);
        }
        (0..self.nodes.len()).filter(|&id| is_needed[id]).collect()
    }

    /// For each node, whether it is `source` or is computed from it.
    pub(crate) fn following(&self, source: Id) -> Vec<bool> {
        let mut follows = Vec::with_capacity(self.nodes.len());
        for (id, Node(_, inputs)) in self.nodes.iter().enumerate() {
            follows.push(id == source || inputs.iter().any(|&input| follows[input]));
        }
        follows
    }

    /// The node at a port, or an error that says what the model lacks.
    #[doc(hidden)]
    pub fn port(&self, port: Port) -> Result<Id> {
        self.ports.get(&port).copied().ok_or_else(|| {
            Error::Model(match port {
                Port::Output => {
                    "this model is a classifier without a decoder, so it can only classify and encode".into()
                }
                Port::Scores if self.head.is_some() => "this needs a softmax classifier".into(),
                Port::Scores => NO_CLASSIFIER.into(),
                Port::Loss | Port::Target => "`loss = \"custom\"` needs a model with a loss of its own".into(),
                Port::Indices => "this model's code is not discrete; it would end in an `fsq` or `vq` layer".into(),
                Port::LogVariance => "this model is not variational".into(),
                _ => format!("the model has no {port:?}"),
            })
        })
    }

    /// The shape of an example at a port. Where the model lacks that, it is the code's.
    pub fn shape_at(&self, port: Port) -> Shape {
        let shape = self.port(port).or_else(|_| self.port(Port::Code)).map_or(self.input, |id| self.shapes.shape(id));
        match (port, self.padded, self.input.size(), shape.size()) {
            (Port::Input, ..) => self.input,
            (Port::Output, Some(padded), Some(size), Some(whole)) => {
                Shape::image(shape.channels(), whole[0] / padded[0] * size[0], whole[1] / padded[1] * size[1])
            }
            _ => shape,
        }
    }

    /// The shapes that an entry takes and gives.
    pub fn ends(&self, entry: Entry) -> [Shape; 2] {
        entry.ports().map(|port| self.shape_at(port))
    }

    /// The shape of the code.
    pub fn code(&self) -> Shape {
        self.shape_at(Port::Code)
    }

    /// The shape of the output.
    pub fn output(&self) -> Shape {
        self.shape_at(Port::Output)
    }

    /// Whether the code is the mean of a distribution.
    pub fn is_variational(&self) -> bool {
        self.ports.contains_key(&Port::LogVariance)
    }

    /// Whether it takes [statistics](Port::Statistics) of each whole image, as an HDR denoiser does for its exposure.
    pub fn has_statistics(&self) -> bool {
        self.ports.contains_key(&Port::Statistics)
    }

    /// The node that all statistics are taken of, and its channels: the input, or only the first channels of that.
    pub(crate) fn statistics_source(&self) -> Result<(Id, usize)> {
        let needed = self.needed([self.port(Port::Statistics)?], |_| false, false);
        let id = match Vec::from_iter(needed.into_iter().filter(|&id| self.nodes[id].1.contains(&0)))[..] {
            [only] if matches!(&self.nodes[only].0, Op::Slice { axis: 1, first, step: 1, .. } if first.fixed() == Some(0)) => {
                only
            }
            _ => 0,
        };
        Ok((id, self.shapes.shape(id).channels()))
    }

    /// Refuses a classifier that has no decoder.
    pub fn require_decoder(&self) -> Result<()> {
        self.port(Port::Output).map(drop)
    }

    /// The head, or an error if the model is no classifier.
    pub fn require_head(&self) -> Result<Head> {
        self.head.ok_or_else(|| Error::Model(NO_CLASSIFIER.into()))
    }

    /// Refuses a decoder that needs more than the code.
    pub fn require_decodable(&self) -> Result<()> {
        match self.require_decoder().map(|()| self.bypasses().join("; "))? {
            bypasses if bypasses.is_empty() => Ok(()),
            bypasses => Err(Error::Model(format!(
                "this model cannot decode from codes alone, because information passes round its code: {bypasses}. Use \
                 `reconstruct`, or train a model without skips and with `unpooling = \"repeat\"`"
            ))),
        }
    }

    /// A sentence on each way by which information passes round the code. Empty when the code is enough to decode.
    pub fn bypasses(&self) -> Vec<String> {
        let (Ok(code), Ok(output)) = (self.port(Port::Code), self.port(Port::Output)) else { return Vec::new() };
        let (follows_input, mut sentences) = (self.following(0), Vec::new());
        let id_of = |id: Id| self.stage_of(id).map_or("the model", |stage| &stage.id);
        for id in self.needed([output], |id| id <= code, false) {
            let (Node(op, inputs), kind) = (&self.nodes[id], self.stage_of(id).map_or("", |stage| &stage.kind));
            for &source in inputs.iter().filter(|&&source| source < code && follows_input[source]) {
                let taken = match op {
                    Op::Unpool(_) => format!("the indices of {}, which say where each maximum was", id_of(source + 1)),
                    _ if source == 0 => "the input through a skip connection".into(),
                    _ => format!("the output of {} through a skip connection", id_of(source)),
                };
                sentences.push(format!("{} ({kind}) takes {taken}", id_of(id)));
            }
        }
        sentences.dedup();
        sentences
    }

    /// The encoder's layers.
    pub fn encoder(&self) -> &[Stage] {
        let code = self.port(Port::Code).unwrap_or(Id::MAX);
        &self.stages[..self.stages.partition_point(|stage| stage.nodes[2] <= code)]
    }

    /// The decoder's layers.
    pub fn decoder(&self) -> &[Stage] {
        &self.stages[self.encoder().len()..]
    }

    /// The encoder's stages, as one layer for each `dense`, `conv` and `deconv` with the stages that follow it. Those
    /// before the first go with that.
    pub(crate) fn encoder_layers(&self) -> Vec<&[Stage]> {
        let encoder = self.encoder();
        let mut bounds = Vec::from_iter((0..encoder.len()).filter(|&at| encoder[at].has_weights()));
        bounds.iter_mut().take(1).for_each(|first| *first = 0);
        bounds.push(encoder.len());
        bounds.windows(2).map(|bounds| &encoder[bounds[0]..bounds[1]]).collect()
    }

    /// The activation that decides the range of the decoder's output.
    pub(crate) fn output_activation(&self) -> Option<Activation> {
        decisive(self.decoder()).map(|stage| stage.activation)
    }

    /// If the node `id` ends in a sigmoid: that one's input, then the nodes that only copy values from there on.
    pub(crate) fn logits(&self, id: Id) -> Option<Vec<Id>> {
        let copied = |&id: &Id| Some(&self.nodes[id]).filter(|node| node.0.only_copies()).map(|node| node.1[0]);
        let mut way = Vec::from_iter(std::iter::successors(Some(id), copied));
        let Node(op, inputs) = &self.nodes[way.pop()?];
        (*op == Op::Unary(Function::Activate(Activation::Sigmoid)))
            .then(|| inputs.iter().chain(way.iter().rev()).copied().collect())
    }

    /// Every tensor that the model stores.
    pub fn tensors(&self) -> Vec<TensorSpec> {
        self.tensors.clone()
    }

    /// How many numbers training learns. Tied weights count once.
    pub fn parameter_count(&self) -> usize {
        self.tensors.iter().filter(|tensor| tensor.trainable).map(TensorSpec::values).sum()
    }

    /// The size of all its tensors.
    pub(crate) fn weight_bytes(&self) -> u64 {
        self.tensors.iter().map(|tensor| 4 * tensor.values() as u64).sum()
    }

    /// The multiplications in the products of an `entry`, for one example.
    pub fn multiplications(&self, entry: Entry) -> f64 {
        let [from, to] = entry.ports().map(|port| self.port(port).or_else(|_| self.port(Port::Code)).unwrap_or(0));
        let count = |id: Id, from: usize| self.shapes.dims(id, 1)[from..].iter().map(|&it| it as f64).product::<f64>();
        let of_node = |(id, Node(op, inputs)): (Id, &Node)| match op {
            Op::MatMul => count(id, 0) * count(inputs[0], self.shapes.dims(inputs[0], 1).len() - 1),
            Op::Conv(_) => count(id, 0) * count(inputs[1], 1),
            Op::Deconv { .. } => count(inputs[0], 0) * count(inputs[1], 1),
            _ => 0.0,
        };
        self.needed([to], |id| id == from, false).into_iter().map(|id| (id, &self.nodes[id])).map(of_node).sum()
    }
}
