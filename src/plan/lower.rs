//! Turns each fused group into dispatches, and gives stored values their places.

use std::collections::HashMap;
use std::ops::Range;

use super::access::{Place, width_for};
use super::contraction::Images;
use super::epilogue::Epilogue;
use super::fuse::Fusion;
use super::half::{Copies, activations};
use super::kernel::Kernel;
use super::product::{Summed, Sums};
use super::routes::{Route, Work};
use super::stencil::Other;
use super::{Buffer, Dispatch, Target, check_fits};
use crate::graph::{Contents, Element, Node, NodeId, Op, Permutation, Reduction, indices_per_word};
use crate::shape::count_of;
use crate::{Error, Result};

/// The dispatches, and the size in words of each temporary buffer that they bind.
pub(super) fn lower(graph: &Contents, fusion: &Fusion, target: &Target) -> Result<(Vec<Dispatch>, Vec<usize>)> {
    fusion.live_nodes().try_for_each(|id| check_fits(graph.nodes[id].len(), target))?;
    let (places, opening, dispatches, summed, copies, sorted) = Default::default();
    let temporaries = vec![0, 0];
    let mut lowering =
        Lowering { graph, fusion, target, places, opening, dispatches, temporaries, summed, copies, sorted };
    lowering.give_places()?;
    let places = lowering.places.clone();
    for index in 0..fusion.groups.len() {
        lowering.group(index, &places)?;
    }
    lowering.opening.append(&mut lowering.dispatches);
    Ok((lowering.opening, lowering.temporaries))
}

pub(super) struct Lowering<'a> {
    pub graph: &'a Contents,
    pub fusion: &'a Fusion<'a>,
    pub target: &'a Target,
    /// Of the variables, and of each result that another group reads.
    pub places: HashMap<NodeId, Place>,
    /// Dispatches that read only variables. They go first, where no barrier comes between them.
    pub opening: Vec<Dispatch>,
    pub dispatches: Vec<Dispatch>,
    /// The first two hold all single floats and all single words, so that many scalars take one binding.
    temporaries: Vec<usize>,
    /// For a bias gradient: what its weight gradient has summed already.
    summed: HashMap<NodeId, Summed>,
    pub copies: Copies,
    /// For the positions of a sparse matrix and its number of columns: its entries, sorted by column.
    pub sorted: HashMap<(NodeId, usize), Place>,
}

impl Lowering<'_> {
    fn give_places(&mut self) -> Result<()> {
        let Self { graph, fusion, .. } = *self;
        for (id, node) in graph.nodes.iter().enumerate() {
            if let Op::Variable(region) = &node.op {
                let whole = Place::whole(&region.buffer, node.len(), node.element);
                self.places.insert(id, Place { offset: region.offset, ..whole });
            }
        }
        let is_activation = activations(graph, fusion);
        for group in &fusion.groups {
            let kept = group.nodes().filter(|&id| group.pool == Some(id) || fusion.is_needed_outside(id, group));
            let pools = group.nodes().filter(|&id| matches!(graph.nodes[id].op, Op::MaxPool(_)));
            for id in kept.chain(pools.filter_map(|pool| fusion.indices_of(pool))) {
                let (node, is_half) = (&graph.nodes[id], self.target.stores_half && is_activation[id]);
                let place = self.temporary(node.len(), node.element, is_half && node.len() > 1)?;
                self.places.insert(id, place);
            }
        }
        Ok(())
    }

    pub fn temporary(&mut self, len: usize, element: Element, is_half: bool) -> Result<Place> {
        check_fits(len, self.target)?;
        let index = if len == 1 { element as usize } else { self.temporaries.len() };
        self.temporaries.resize(self.temporaries.len().max(index + 1), 0);
        let place = Place { buffer: Buffer::Scratch(index), offset: self.temporaries[index], len, element, is_half };
        self.temporaries[index] += place.bytes().div_ceil(4);
        Ok(place)
    }

    /// A temporary of f32.
    pub fn floats(&mut self, len: usize) -> Result<Place> {
        self.temporary(len, Element::Float, false)
    }

    pub fn places_of(&self, nodes: &[NodeId]) -> Vec<Place> {
        nodes.iter().map(|id| self.places[id].clone()).collect()
    }

    fn group(&mut self, index: usize, places: &HashMap<NodeId, Place>) -> Result<()> {
        let Self { graph, fusion, .. } = *self;
        let group = &fusion.groups[index];
        let epilogue =
            Epilogue::Fused { graph, group, places, indices: group.pool.and_then(|id| fusion.indices_of(id)) };
        let Some(anchor) = group.anchor else {
            let mut kernel = Kernel::new("map", width_for(&[group.len]), self.target);
            kernel.option("spreads_lanes", self.target.is_software);
            return self.each_value(kernel, "map", &[group.len], None, epilogue);
        };
        if let Some(route) = fusion.routes.get(&anchor) {
            let sum = fusion.depth_sums.get(&anchor).copied();
            let sums = match fusion.groups.get(index + 1) {
                _ if sum.is_none() => Sums::Unwanted,
                Some(next) if next.anchor == sum && fusion.can_share_a_dispatch(group, next) => {
                    Sums::Finished(Epilogue::Fused { graph, group: next, places, indices: None })
                }
                _ => Sums::Partial,
            };
            let summed = self.product(anchor, route, sums, epilogue)?;
            self.summed.extend(sum.map(|sum| (sum, summed)));
            return Ok(());
        }
        let (node, inputs) = (&graph.nodes[anchor], self.places_of(&fusion.inputs(anchor)));
        let source_dims = &graph.nodes[node.inputs[0]].dims;
        match node.op {
            Op::Reduce(reduction) => match self.summed.remove(&anchor) {
                Some(Summed::Wholly) => Ok(()),
                Some(Summed::Partly(parts)) => {
                    self.reduce(reduction, &parts, [1, parts.len / node.len(), node.len()], epilogue)
                }
                _ => self.reduce(reduction, &inputs[0], [source_dims[0], source_dims[1], source_dims[2]], epilogue),
            },
            Op::Unpack => {
                let mut kernel = Kernel::new("unpack", width_for(&[group.len]), self.target);
                kernel.input("source", &inputs[0], 1);
                self.each_value(kernel, "unpack", &node.dims, None, epilogue)
            }
            Op::Permute(ref permutation) => self.permute(permutation, &inputs[0], epilogue),
            Op::Resample => self.along_axis("resample", node, &inputs, epilogue),
            Op::Gather => self.along_axis("take", node, &inputs, epilogue),
            Op::Scatter => self.scatter(node, &inputs, epilogue),
            Op::TopK => self.top_k(node, &inputs[0], epilogue),
            Op::SparseProduct | Op::SparseTransposedProduct => self.sparse_product(node, &inputs, epilogue),
            Op::SampledProduct => self.sampled_product(node, &inputs, epilogue),
            Op::Grouped(role, window, groups) => self.grouped(node, (role, window, groups), &inputs, epilogue),
            Op::SegmentReduce(_) | Op::SegmentSpread => {
                let mut kernel = Kernel::new("segments", 1, self.target);
                kernel.option("spreads", node.op == Op::SegmentSpread);
                kernel.option("takes_max", node.op == Op::SegmentReduce(Reduction::Max));
                kernel.input("source", &inputs[0], 1).input("table", &inputs[1], 1);
                kernel.divisor("columns", last(&node.dims)).param("source_columns", last(source_dims));
                self.each_value(kernel, "segments", &node.dims, Some(last(&node.dims)), epilogue)
            }
            Op::Join(ref ranges) => self.join(node, ranges, &inputs, epilogue),
            Op::Concat => self.columns(node, &inputs, 0, epilogue),
            Op::Columns { shift } => self.columns(node, &inputs, shift, epilogue),
            Op::Deconv(_) => Err(Error::Limit("a transposed convolution's stride is too large".to_owned())),
            _ => {
                let indices = self.fusion.indices_of(anchor).map(|id| &places[&id]);
                let (name, kernel) = resampling_kernel(node, &inputs, indices, self.target)?;
                self.each_pixel(kernel, name, [Images::new(source_dims), Images::new(&node.dims)], epilogue)
            }
        }
    }

    fn product(&mut self, id: NodeId, route: &Route, sums: Sums, epilogue: Epilogue) -> Result<Summed> {
        let node = &self.graph.nodes[id];
        let [first, second] = [0, 1].map(|index| self.graph.source(node.inputs[index]));
        self.round_weights(id)?;
        let (first_opening, first_dispatch) = (self.opening.len(), self.dispatches.len());
        let summed = match &route.work {
            Work::General(job) => {
                let inputs = [self.places[&first].clone(), self.rounded(id, second)];
                self.general(job, route.tiling, &inputs, sums, epilogue)?
            }
            Work::Direct(stencil) => {
                self.direct(stencil, route.tiling, &self.rounded(id, second), epilogue).map(|()| Summed::Not)?
            }
            Work::Winograd(stencil) => match &stencil.other {
                Other::Weights(_) => {
                    self.winograd(stencil, &self.rounded(id, second), epilogue).map(|()| Summed::Not)?
                }
                Other::Image(upstream) => self.winograd_weight_gradient(stencil, upstream, sums, epilogue)?,
            },
        };
        let own = self.opening[first_opening..].iter_mut().chain(&mut self.dispatches[first_dispatch..]);
        own.for_each(|dispatch| dispatch.product = Some(route.product));
        Ok(summed)
    }

    fn permute(&mut self, permutation: &Permutation, source: &Place, epilogue: Epilogue) -> Result<()> {
        let (Permutation { extents, order }, dims) = (permutation, permutation.result());
        let width = if last(order) == order.len() - 1 { width_for(&[last(&dims)]) } else { 1 };
        let mut kernel = Kernel::new("transpose", width, self.target);
        kernel.option("rank", order.len()).input("source", source, width);
        for (at, &axis) in order.iter().enumerate() {
            kernel
                .divisor(&format!("extent_{at}"), dims[at])
                .param(&format!("step_{at}"), count_of(&extents[axis + 1..]));
        }
        self.each_value(kernel, "transpose", &dims, Some(last(&dims)), epilogue)
    }

    fn columns(&mut self, node: &Node, inputs: &[Place], shift: isize, epilogue: Epilogue) -> Result<()> {
        let (columns, source_columns) = (last(&node.dims), last(&self.graph.nodes[node.inputs[0]].dims));
        let width = width_for(&[columns, source_columns, shift.unsigned_abs()]);
        let mut kernel = Kernel::new("columns", width, self.target);
        kernel.divisor("columns", columns).param("source_columns", source_columns);
        kernel.param("shift", shift.clamp(-(columns as isize), source_columns as isize) as usize);
        kernel.option("joins", inputs.len() == 2);
        for (name, place) in ["source", "second"].into_iter().zip(inputs) {
            kernel.input(name, place, width);
        }
        self.each_value(kernel, if inputs.len() == 2 { "concat" } else { "slice" }, &node.dims, Some(columns), epilogue)
    }

    fn join(&mut self, node: &Node, ranges: &[Range<usize>], inputs: &[Place], epilogue: Epilogue) -> Result<()> {
        let columns = Vec::from_iter(inputs.iter().map(|input| input.len / node.dims[0]));
        let bounds = ranges.iter().flat_map(|range| [range.start, range.end]);
        let width = width_for(&Vec::from_iter(bounds.chain(columns.iter().copied())));
        let (mut kernel, mut end) = (Kernel::new("join", width, self.target), 0);
        kernel.option("parts", ranges.len()).divisor("columns", node.dims[1]);
        for (part, range) in ranges.iter().enumerate() {
            // Only the columns that it takes count as traffic.
            let taken = Place { len: node.dims[0] * range.len(), ..inputs[part].clone() };
            kernel.input(&format!("part_{part}"), &taken, width).param(&format!("columns_{part}"), columns[part]);
            kernel.param(&format!("shift_{part}"), range.start.wrapping_sub(end));
            end += range.len();
            kernel.param(&format!("end_{part}"), end);
        }
        self.each_value(kernel, "join", &node.dims, Some(node.dims[1]), epilogue)
    }

    /// Adds a dispatch of a template that includes `shared/pixel.wgsl`.
    pub fn each_pixel(
        &mut self,
        mut kernel: Kernel,
        name: &str,
        [from, to]: [Images; 2],
        epilogue: Epilogue,
    ) -> Result<()> {
        kernel.param("source_height", from.size[0]).param("source_width", from.size[1]);
        kernel.divisor("height", to.size[0]).divisor("width", to.size[1]).divisor("channels", to.channels);
        self.each_value(kernel, name, &[to.batch, to.size[0], to.size[1], to.channels], Some(to.channels), epilogue)
    }

    pub fn each_value(
        &mut self,
        mut kernel: Kernel,
        name: &str,
        dims: &[usize],
        columns: Option<usize>,
        epilogue: Epilogue,
    ) -> Result<()> {
        epilogue.declare(&mut kernel, "finish", columns);
        let extents: Vec<_> = dims.iter().map(usize::to_string).collect();
        let label = format!("{name} {}{}", extents.join("x"), epilogue.describe());
        self.dispatches.push(kernel.for_each_value(label, dims.iter().product())?);
        Ok(())
    }
}

pub(super) fn last(dims: &[usize]) -> usize {
    dims[dims.len() - 1]
}

/// The name and kernel of a pooling or repeating node. A max pool writes `new_indices` if it is given them.
fn resampling_kernel<'t>(
    node: &Node,
    inputs: &[Place],
    new_indices: Option<&Place>,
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
    let width = indices_per_word(window, channels);
    let mut kernel = Kernel::new(template, width, target);
    kernel.option("kernel", window.kernel).option("stride", window.stride).option("padding", window.padding);
    kernel.option("indexed", inputs.len() == 2).option("records", new_indices.is_some());
    // Each of a pick's channels has its own winner.
    kernel.input("source", &inputs[0], if template == "pick" { 1 } else { width });
    if let Some(indices) = inputs.get(1) {
        kernel.input("indices", indices, 1);
    }
    if let Some(indices) = new_indices {
        kernel.output("indices", indices, 1);
    }
    Ok((name, kernel))
}
