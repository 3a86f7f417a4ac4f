//! Turns each fused group into dispatches, and gives stored values their places.

use std::collections::HashMap;

use super::contraction::Images;
use super::ending::Ending;
use super::fuse::{Fusion, Group};
use super::kernel::{Kernel, Place, width_for};
use super::{Buffer, Dispatch, Target, check_fits};
use crate::graph::{Contents, Element, Node, NodeId, Op, Reduction, switches_per_word};
use crate::{Error, Result};

/// The dispatches, and the size of each temporary buffer that they bind.
pub(super) fn lower(graph: &Contents, fusion: &Fusion, target: &Target) -> Result<(Vec<Dispatch>, Vec<usize>)> {
    let mut places = HashMap::new();
    for (id, node) in graph.nodes.iter().enumerate() {
        if let Op::Variable(region) = &node.op {
            let buffer = Buffer::Variable(region.buffer.clone());
            places.insert(id, Place { buffer, offset: region.offset, len: node.len(), element: node.element });
        }
    }
    fusion.live_nodes().try_for_each(|id| check_fits(graph.nodes[id].len(), target))?;

    let mut lowering =
        Lowering { graph, fusion, target, dispatches: vec![], temporaries: vec![0, 0], partial_sums: HashMap::new() };
    for group in &fusion.groups {
        let kept = group.nodes().filter(|&id| fusion.is_needed_outside(id, group));
        let pool = group.anchor.filter(|&anchor| matches!(graph.nodes[anchor].op, Op::MaxPool(_)));
        for id in kept.chain(pool.and_then(|pool| fusion.switches_of(pool))) {
            places.insert(id, lowering.temporary(graph.nodes[id].len(), graph.nodes[id].element)?);
        }
        lowering.group(group, &places)?;
    }
    Ok((lowering.dispatches, lowering.temporaries))
}

pub(super) struct Lowering<'a> {
    pub graph: &'a Contents,
    fusion: &'a Fusion<'a>,
    pub target: &'a Target,
    pub dispatches: Vec<Dispatch>,
    /// The first two hold all single floats and all single words, so that many scalars take one binding.
    temporaries: Vec<usize>,
    /// For a bias gradient: what its weight gradient has summed already.
    partial_sums: HashMap<NodeId, Place>,
}

impl Lowering<'_> {
    pub fn temporary(&mut self, len: usize, element: Element) -> Result<Place> {
        check_fits(len, self.target)?;
        let index = if len == 1 { element as usize } else { self.temporaries.len() };
        self.temporaries.resize(self.temporaries.len().max(index + 1), 0);
        let offset = self.temporaries[index];
        self.temporaries[index] += len;
        Ok(Place { buffer: Buffer::Scratch(index), offset, len, element })
    }

    fn group(&mut self, group: &Group, places: &HashMap<NodeId, Place>) -> Result<()> {
        let graph = self.graph;
        let ending = Ending::Fused { graph, group, places };
        let Some(anchor) = group.anchor else {
            return self.each_value(
                Kernel::new("map", width_for(&[group.len]), self.target),
                "map",
                &[group.len],
                None,
                ending,
            );
        };
        let node = &graph.nodes[anchor];
        let inputs: Vec<_> = node.inputs.iter().map(|&input| places[&graph.source(input)].clone()).collect();
        let source_dims = &graph.nodes[node.inputs[0]].dims;
        match node.op {
            Op::MatMul(_) | Op::Conv(_) | Op::Deconv(_) | Op::ConvWeightGradient(_) => {
                let sum = self.fusion.depth_sums.iter().find(|pair| pair.0 == anchor).map(|pair| pair.1);
                let partial = self.product(node, &inputs, sum.is_some(), ending)?;
                self.partial_sums.extend(sum.zip(partial));
                Ok(())
            }
            Op::Reduce(reduction) => match self.partial_sums.remove(&anchor) {
                Some(partial) => self.reduce(reduction, &partial, [1, partial.len / node.len(), node.len()], ending),
                None => self.reduce(reduction, &inputs[0], [source_dims[0], source_dims[1], source_dims[2]], ending),
            },
            Op::Unpack => {
                let mut kernel = Kernel::new("unpack", width_for(&[group.len]), self.target);
                kernel.input("source", &inputs[0], 1);
                self.each_value(kernel, "unpack", &node.dims, None, ending)
            }
            Op::Transpose => {
                let (rows, columns) = (last(source_dims), last(&node.dims));
                let mut kernel = Kernel::new("transpose", 1, self.target);
                kernel.input("source", &inputs[0], 1).divisor("rows", rows).divisor("columns", columns);
                self.each_value(kernel, "transpose", &node.dims, Some(columns), ending)
            }
            Op::SegmentReduce(_) | Op::SegmentSpread => {
                let mut kernel = Kernel::new("segments", 1, self.target);
                kernel.option("spreads", node.op == Op::SegmentSpread);
                kernel.option("takes_max", node.op == Op::SegmentReduce(Reduction::Max));
                kernel.input("source", &inputs[0], 1).input("table", &inputs[1], 1);
                kernel.divisor("columns", last(&node.dims)).param("source_columns", last(source_dims));
                self.each_value(kernel, "segments", &node.dims, Some(last(&node.dims)), ending)
            }
            Op::Concat => self.columns(node, &inputs, 0, ending),
            Op::Columns { shift } => self.columns(node, &inputs, shift, ending),
            _ => {
                let switches = self.fusion.switches_of(anchor).map(|id| &places[&id]);
                let (name, kernel) = resampling_kernel(node, &inputs, switches, self.target)?;
                self.each_pixel(kernel, name, [Images::new(source_dims), Images::new(&node.dims)], ending)
            }
        }
    }

    fn columns(&mut self, node: &Node, inputs: &[Place], shift: isize, ending: Ending) -> Result<()> {
        let (columns, source_columns) = (last(&node.dims), last(&self.graph.nodes[node.inputs[0]].dims));
        let width = width_for(&[columns, source_columns, shift.unsigned_abs()]);
        let mut kernel = Kernel::new("columns", width, self.target);
        kernel.divisor("columns", columns).param("source_columns", source_columns);
        kernel.param("shift", shift.clamp(-(columns as isize), source_columns as isize) as usize);
        kernel.option("joins", inputs.len() == 2);
        for (name, place) in ["source", "second"].into_iter().zip(inputs) {
            kernel.input(name, place, width);
        }
        self.each_value(kernel, if inputs.len() == 2 { "concat" } else { "slice" }, &node.dims, Some(columns), ending)
    }

    /// Reduces in stages, so that no thread's loop is long and the order of the sums is fixed.
    pub fn reduce(&mut self, reduction: Reduction, source: &Place, shape: [usize; 3], ending: Ending) -> Result<()> {
        let [outer, length, inner] = shape;
        let part_length = if self.target.is_software { 256 } else { 64 };
        // A long sum of everything first becomes four sums, which can be read as vectors.
        let is_long_total = outer * inner == 1 && length > part_length && length.is_multiple_of(4);
        let [stage_length, stage_inner] = if is_long_total { [length / 4, 4] } else { [length, inner] };
        let parts = stage_length.div_ceil(part_length);

        let width = width_for(&[stage_inner]);
        let mut kernel = Kernel::new("reduce", width, self.target);
        kernel.option("reduction", format!("{reduction:?}")).input("source", source, width);
        kernel.divisor("inner", stage_inner).divisor("parts", parts).param("length", stage_length);
        // A CPU wants each thread to walk on through memory, and a GPU wants neighbouring threads side by side.
        let walk = if self.target.is_software { [part_length, part_length, 1] } else { [1, stage_length, parts] };
        kernel.param("part_distance", walk[0]).param("part_reach", walk[1]).param("step", walk[2]);

        let (name, dims) = (format!("reduce {stage_length} to"), [outer, parts, stage_inner]);
        if parts == 1 && !is_long_total {
            return self.each_value(kernel, &name, &dims, None, ending);
        }
        let partial = self.temporary(dims.iter().product(), Element::Float)?;
        self.each_value(kernel, &name, &dims, None, Ending::Store(&partial))?;
        let rest = if reduction == Reduction::SumOfSquares { Reduction::Sum } else { reduction };
        self.reduce(rest, &partial, [outer, partial.len / (outer * inner), inner], ending)
    }

    /// Adds a dispatch of a template that includes `shared/pixel.wgsl`.
    pub fn each_pixel(
        &mut self,
        mut kernel: Kernel,
        name: &str,
        [from, to]: [Images; 2],
        ending: Ending,
    ) -> Result<()> {
        kernel.param("source_height", from.size[0]).param("source_width", from.size[1]);
        kernel.divisor("height", to.size[0]).divisor("width", to.size[1]).divisor("channels", to.channels);
        self.each_value(kernel, name, &[to.batch, to.size[0], to.size[1], to.channels], Some(to.channels), ending)
    }

    fn each_value(
        &mut self,
        mut kernel: Kernel,
        name: &str,
        dims: &[usize],
        columns: Option<usize>,
        ending: Ending,
    ) -> Result<()> {
        ending.declare(&mut kernel, columns);
        let extents: Vec<_> = dims.iter().map(usize::to_string).collect();
        let label = format!("{name} {}{}", extents.join("x"), ending.describe());
        self.dispatches.push(kernel.for_each_value(label, dims.iter().product())?);
        Ok(())
    }
}

fn last(dims: &[usize]) -> usize {
    dims[dims.len() - 1]
}

/// The name and kernel of a pooling or repeating node. A max pool writes `new_switches` if it is given them.
fn resampling_kernel<'t>(
    node: &Node,
    inputs: &[Place],
    new_switches: Option<&Place>,
    target: &'t Target,
) -> Result<(&'static str, Kernel<'t>)> {
    let channels = last(&node.dims);
    let (name, template, window) = match &node.op {
        Op::MaxPool(window) => ("max_pool", "max_pool", window),
        Op::Pick(window) => ("pick", "pick", window),
        Op::Unpool(window) => ("unpool", "unpool", window),
        Op::WindowSpread(window) => ("window_spread", "unpool", window),
        Op::WindowSum(window) => ("window_sum", "window_sum", window),
        Op::Repeat(repetition) | Op::RepeatSum(repetition) => {
            let is_gradient = matches!(node.op, Op::RepeatSum(_));
            let mut kernel = Kernel::new("repeat", width_for(&[channels]), target);
            kernel.option("scale", repetition.scale).option("offset", repetition.offset);
            kernel.option("gradient", is_gradient).input("source", &inputs[0], width_for(&[channels]));
            return Ok((if is_gradient { "repeat_sum" } else { "repeat" }, kernel));
        }
        op => return Err(Error::Graph(format!("{op:?} has no kernel"))),
    };
    let width = switches_per_word(window, channels);
    let mut kernel = Kernel::new(template, width, target);
    kernel.option("kernel", window.kernel).option("stride", window.stride).option("padding", window.padding);
    kernel.option("switched", inputs.len() == 2).option("records", new_switches.is_some());
    // Each of a pick's channels has its own winner.
    kernel.input("source", &inputs[0], if template == "pick" { 1 } else { width });
    if let Some(switches) = inputs.get(1) {
        kernel.input("switches", switches, 1);
    }
    if let Some(switches) = new_switches {
        kernel.output("switches", switches, 1);
    }
    Ok((name, kernel))
}
