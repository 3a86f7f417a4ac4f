//! Tensor operations, their shapes, and reverse-mode differentiation from graph to graph.
//!
//! A [`Graph`] reads variables, computes, and assigns to variables. Nothing runs while it is built: a
//! [`Plan`](crate::plan::Plan) turns it into dispatches, and a [`Program`](crate::gpu::Program) records those.
//!
//! ```
//! use autoenc::graph::Graph;
//!
//! let graph = Graph::new();
//! let (x, weight) = (graph.variable("x", [8, 3]), graph.variable("weight", [2, 3]));
//! let loss = x.matmul_transposed(weight).square().sum();
//! let gradient = graph.gradients(loss, &[weight])[0];
//! weight.assign(weight - gradient * 0.1);
//! assert!(graph.check().is_ok());
//! ```

mod activation;
mod arrange;
mod broadcast;
mod elementwise;
mod gradient;
mod grouped;
mod image;
mod lookup;
mod matrix;
mod op;
mod sparse;
mod split;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

pub use activation::Activation;
pub(crate) use arrange::Permutation;
pub(crate) use broadcast::Run;
pub use elementwise::Operand;
pub use image::PoolIndices;
pub(crate) use op::{Binary, Node, NodeId, Op, Reduction, Repetition, Role, Unary, indices_per_word};
pub use op::{Element, Region};
pub(crate) use split::{MOST_PAGES, depth_first, page_of, split};

use crate::shape::count_of;
use crate::{Error, Result};

/// No kernel cuts a sum into shorter parts than this for the sake of its loops' length.
pub(crate) const DEEPEST_SUM: usize = 1 << 14;

/// A computation under construction.
///
/// Operations do not fail one by one, so that formulas read as formulas. The first misuse is kept, and
/// [`check`](Self::check) or planning reports it.
#[derive(Debug, Default)]
pub struct Graph(RefCell<Contents>);

#[derive(Debug, Default)]
pub(crate) struct Contents {
    pub nodes: Vec<Node>,
    pub assignments: Vec<Assignment>,
    /// The buffers that are constants, by name.
    pub tables: BTreeMap<String, Vec<u32>>,
    /// The max pools whose indices place values in a result, not just in a gradient.
    pub unpooled: Vec<NodeId>,
    /// Equal nodes are made once, so common subexpressions are shared.
    known: HashMap<Node, NodeId>,
    fault: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Assignment {
    pub variable: NodeId,
    pub value: NodeId,
}

impl Contents {
    /// The node that holds the values of `id`, looking through a reshape.
    pub fn source(&self, id: NodeId) -> NodeId {
        if self.nodes[id].op == Op::Reshape { self.nodes[id].inputs[0] } else { id }
    }

    /// The words of the node `id`, which is a table.
    pub fn table(&self, id: NodeId) -> &[u32] {
        let Op::Variable(region) = &self.nodes[id].op else { return &[] };
        self.tables.get(&region.buffer).map_or(&[], Vec::as_slice)
    }
}

/// A value in a [`Graph`].
#[derive(Clone, Copy)]
pub struct Tensor<'g> {
    graph: &'g Graph,
    id: NodeId,
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// The floats that `region` holds when a run starts.
    pub fn variable(&self, region: impl Into<Region>, dims: impl Into<Vec<usize>>) -> Tensor<'_> {
        self.add(Op::Variable(region.into()), &[], dims.into(), Element::Float)
    }

    /// The words that `region` holds when a run starts.
    pub fn word_variable(&self, region: impl Into<Region>, dims: impl Into<Vec<usize>>) -> Tensor<'_> {
        self.add(Op::Variable(region.into()), &[], dims.into(), Element::Word)
    }

    /// `value` in every place.
    pub fn constant(&self, value: f32, dims: impl Into<Vec<usize>>) -> Tensor<'_> {
        self.add(Op::Constant(value.to_bits()), &[], dims.into(), Element::Float)
    }

    /// A vector of constants.
    pub fn constants(&self, values: impl IntoIterator<Item = f32>) -> Tensor<'_> {
        self.table(values.into_iter().map(f32::to_bits).collect(), Element::Float)
    }

    /// A buffer that is named after its contents, so that programs which share a memory share it too.
    fn table(&self, words: Vec<u32>, element: Element) -> Tensor<'_> {
        let name = format!("table.{:x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(&words));
        let variable = self.add(Op::Variable(name.as_str().into()), &[], vec![words.len()], element);
        self.0.borrow_mut().tables.insert(name, words);
        variable
    }

    /// One constant word.
    pub fn word(&self, value: u32) -> Tensor<'_> {
        self.add(Op::Constant(value), &[], vec![1], Element::Word)
    }

    /// Words that count each value's place from 0, starting again after `period` values.
    pub fn indices(&self, dims: impl Into<Vec<usize>>, period: usize) -> Tensor<'_> {
        self.add(Op::Index { period: period.max(1) }, &[], dims.into(), Element::Word)
    }

    /// The first misuse of an operation, if there was one.
    pub fn check(&self) -> Result<()> {
        self.0.borrow().fault.clone().map_or(Ok(()), |fault| Err(Error::Graph(fault)))
    }

    pub(crate) fn contents(&self) -> Result<std::cell::Ref<'_, Contents>> {
        self.check().map(|()| self.0.borrow())
    }

    /// Keeps the first fault, and gives a stand-in so that building can go on.
    fn fail(&self, fault: String) -> Tensor<'_> {
        self.0.borrow_mut().fault.get_or_insert(fault);
        self.constant(0.0, [1])
    }

    fn add<'g>(&'g self, op: Op, inputs: &[Tensor<'g>], dims: Vec<usize>, element: Element) -> Tensor<'g> {
        if dims.is_empty() || dims.contains(&0) {
            return self.fail(format!("{op:?} would have the empty shape {dims:?}"));
        }
        if inputs.iter().any(|input| !std::ptr::eq(input.graph, self)) {
            return self.fail(format!("{op:?} was given a tensor of another graph"));
        }
        let needs_buffers = !op.is_elementwise() && op != Op::Reshape;
        let inputs = inputs.iter().map(|input| if needs_buffers { input.stored().id } else { input.id }).collect();
        let node = Node { op, inputs, dims, element };
        let Contents { nodes, known, .. } = &mut *self.0.borrow_mut();
        let id = *known.entry(node).or_insert_with_key(|node| {
            nodes.push(node.clone());
            nodes.len() - 1
        });
        Tensor { graph: self, id }
    }

    fn tensor(&self, id: NodeId) -> Tensor<'_> {
        Tensor { graph: self, id }
    }
}

impl<'g> Tensor<'g> {
    /// The graph that it belongs to.
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    /// The extents, outermost first; never none.
    pub fn dims(self) -> Vec<usize> {
        self.node().dims
    }

    /// How many values it holds.
    pub fn count(self) -> usize {
        self.node().len()
    }

    /// The extent of the first axis.
    pub fn rows(self) -> usize {
        self.dims()[0]
    }

    /// The extent of the last axis.
    pub fn columns(self) -> usize {
        self.dims().pop().unwrap_or(1)
    }

    /// The same values under another shape, at no cost.
    pub fn reshape(self, dims: impl Into<Vec<usize>>) -> Self {
        let (source, dims) = (self.source(), dims.into());
        if dims.iter().try_fold(1usize, |count, &dim| count.checked_mul(dim)) != Some(self.count()) {
            return self.graph.fail(format!("reshape: {:?} does not fill {dims:?}", self.dims()));
        }
        match source.node() {
            node if node.dims == dims => source,
            Node { op: op @ Op::Constant(_), element, .. } => self.graph.add(op, &[], dims, element),
            node => self.graph.add(Op::Reshape, &[source], dims, node.element),
        }
    }

    /// One row for each entry of the first axis.
    pub fn flatten(self) -> Self {
        self.reshape([self.rows(), self.count() / self.rows()])
    }

    /// Makes this variable hold `value` when the run ends. Every read in the graph still sees the old values.
    /// Where assignments overlap, the last one made stays.
    pub fn assign(self, value: Tensor<'g>) {
        let (variable, node) = (self.source().node(), value.node());
        if !matches!(variable.op, Op::Variable(_)) || !std::ptr::eq(self.graph, value.graph) {
            self.graph.fail("assign: the left side is not a variable of the value's graph".to_owned());
        } else if variable.len() != node.len() || variable.element != node.element {
            self.graph.fail(format!("assign: {value:?} does not fit {self:?}"));
        } else {
            let needs_kernel = matches!(value.source().node().op, Op::Variable(_) | Op::PoolIndices);
            let value = if needs_kernel { value.unary(Unary::Copy) } else { value.stored() };
            let assignment = Assignment { variable: self.source().id, value: value.source().id };
            self.graph.0.borrow_mut().assignments.push(assignment);
        }
    }

    /// Assigns this tensor to the buffer `name`.
    pub fn output(self, name: &str) {
        self.graph.add(Op::Variable(name.into()), &[], self.dims(), self.node().element).assign(self);
    }

    /// Whether both are the same formula.
    pub(crate) fn is_same(self, other: Self) -> bool {
        self.id == other.id
    }

    fn node(self) -> Node {
        self.graph.0.borrow().nodes[self.id].clone()
    }

    /// The values before an axis, along it and after it, if there is such an axis.
    fn around(self, axis: usize) -> Option<[usize; 3]> {
        let dims = self.dims();
        dims.get(axis).map(|&extent| [count_of(&dims[..axis]), extent, count_of(&dims[axis + 1..])])
    }

    /// Its extents, with another along `axis`.
    fn dims_with(self, axis: usize, extent: usize) -> Vec<usize> {
        self.dims().into_iter().enumerate().map(|(at, own)| if at == axis { extent } else { own }).collect()
    }

    fn last_axis(self) -> usize {
        self.dims().len() - 1
    }

    fn input(self, index: usize) -> Self {
        self.graph.tensor(self.node().inputs[index])
    }

    fn source(self) -> Self {
        let id = self.graph.0.borrow().source(self.id);
        self.graph.tensor(id)
    }

    /// The same values from a node that can have a buffer.
    fn stored(self) -> Self {
        if self.source().node().op.is_inline() { self.unary(Unary::Copy) } else { self }
    }

    /// A float result of `op` on this tensor and `others`, which must be floats, pooling indices and tables aside.
    fn apply(self, op: Op, others: &[Tensor<'g>], dims: impl Into<Vec<usize>>) -> Self {
        let inputs = [&[self], others].concat();
        let has_table = matches!(op, Op::SegmentReduce(_) | Op::SegmentSpread | Op::Resample);
        let values = &inputs[..if has_table { 1 } else { inputs.len() }];
        match values.iter().find(|input| input.node().element == Element::Word && input.node().op != Op::PoolIndices) {
            Some(words) => self.graph.fail(format!("{op:?} needs floats, not {words:?}")),
            None => self.graph.add(op, &inputs, dims.into(), Element::Float),
        }
    }
}

impl fmt::Debug for Tensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {:?}", self.node().element, self.dims())
    }
}
