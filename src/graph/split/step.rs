//! For each operation: which blocks of its inputs a block of its work reads, and what it makes of them.

use std::ops::Range;

use super::block::{Block, within};
use super::windows;
use crate::graph::activation::is_between;
use crate::graph::lookup::Taps;
use crate::graph::{Contents, DEEPEST_SUM, Graph, Node, NodeId, Op, Reduction, Tensor};
use crate::shape::count_of;

/// The axes of an operation's work. The first `rank` hold its result, and it reduces over the others.
pub(super) struct Space {
    pub dims: Vec<usize>,
    pub rank: usize,
}

impl Space {
    pub fn new(result: &[usize], reduced: &[usize]) -> Self {
        Self { dims: [result, reduced].concat(), rank: result.len() }
    }

    pub fn of(old: &Contents, id: NodeId) -> Self {
        let node = &old.nodes[id];
        let input = || &old.nodes[node.inputs[0]].dims;
        match &node.op {
            Op::Constant(_) | Op::Unpack => Self::new(&[node.len()], &[]),
            Op::Index { period } => Self::new(&[node.len().div_ceil(*period), node.len().min(*period)], &[]),
            Op::Broadcast(runs) => Self::new(&Vec::from_iter(runs.iter().map(|run| run.extent)), &[]),
            Op::Permute(permutation) => Self::new(&permutation.result(), &[]),
            Op::Reduce(_) => Self::new(&[input()[0], input()[2]], &[input()[1]]),
            Op::Resample | Op::Gather | Op::Scatter => Self::new(&node.dims, &[input()[1]]),
            Op::SparseTransposedProduct => Self::new(&node.dims, input()),
            Op::SparseProduct | Op::SampledProduct => {
                Self::new(&node.dims, &[input()[1], old.nodes[node.inputs[2]].dims[0]])
            }
            Op::MatMul([transposed, _]) => {
                Self::new(&node.dims, &[input()[input().len() - 1 - usize::from(*transposed)]])
            }
            _ => windows::convolution_space(old, node).unwrap_or_else(|| Self::new(&node.dims, &[])),
        }
    }
}

/// A block of a node's values.
pub(super) type Need = (NodeId, Block);

pub(super) fn need(id: NodeId, dims: &[usize], ranges: &[&Range<usize>]) -> Need {
    (id, Block { dims: dims.to_vec(), ranges: ranges.iter().map(|&range| range.clone()).collect() })
}

/// One block of an operation's work.
pub(super) struct Step<'g> {
    pub needs: Vec<Need>,
    /// The extents of further tensors that it makes on the way.
    pub scratch: Vec<Vec<usize>>,
    /// Takes those of the needs that are not empty. If all are, the result is zero.
    pub make: Box<Maker<'g>>,
}

type Maker<'g> = dyn FnOnce(&[Tensor<'g>]) -> Tensor<'g> + 'g;

impl<'g> Step<'g> {
    pub fn new(needs: Vec<Need>, make: impl FnOnce(&[Tensor<'g>]) -> Tensor<'g> + 'g) -> Self {
        Self { needs, scratch: Vec::new(), make: Box::new(make) }
    }

    pub fn making(mut self, extents: &[usize]) -> Self {
        self.scratch.push(extents.to_vec());
        self
    }

    /// Notes the partial sums of a product of this `depth`.
    pub fn summing(self, depth: usize, results: usize) -> Self {
        self.making(&[depth.div_ceil(DEEPEST_SUM), results])
    }

    /// `block` is of the node's [`Space`].
    pub fn of(old: &'g Contents, new: &'g Graph, id: NodeId, block: &Block) -> Self {
        let (node, at, extents) = (&old.nodes[id], &block.ranges[..], block.extents());
        let input = |index: usize, ranges: &[&Range<usize>]| {
            need(node.inputs[index], &old.nodes[node.inputs[index]].dims, ranges)
        };
        // The same block of an input, but for its last axis.
        let columns = |index: usize, range: &Range<usize>| {
            input(index, &Vec::from_iter(at[..at.len() - 1].iter().chain([range])))
        };
        let (last, last_axis) = (at[at.len() - 1].clone(), at.len() - 1);
        let source_columns = || old.nodes[node.inputs[0]].dims[last_axis];
        match &node.op {
            Op::Constant(_) => Self::new(vec![], move |_| new.add(node.op.clone(), &[], extents, node.element)),
            Op::Index { .. } => Self::new(vec![], move |_| {
                let counted = new.indices(extents, last.len());
                if last.start == 0 { counted } else { counted + new.word(last.start as u32) }
            }),
            Op::Broadcast(runs) => {
                let own =
                    runs.iter().zip(at).map(|(run, at)| if run.is_kept { (run.extent, at.clone()) } else { (1, 0..1) });
                let (dims, ranges) = own.unzip();
                Self::new(vec![(node.inputs[0], Block { dims, ranges })], |x| x[0].broadcast(extents))
            }
            Op::Unpack => {
                let (words, skipped) = (last.start / 4..last.end.div_ceil(4), last.start % 4);
                let bytes = skipped + last.len();
                let unpack = move |x: &[Tensor<'g>]| x[0].unpack_bytes([bytes]).slice(0, skipped as isize, last.len());
                Self::new(vec![need(node.inputs[0], &[node.len().div_ceil(4)], &[&words])], unpack).making(&[bytes])
            }
            Op::Permute(permutation) => {
                let ranges = Vec::from_iter(permutation.inverse().order.into_iter().map(|axis| &at[axis]));
                Self::new(vec![need(node.inputs[0], &permutation.extents, &ranges)], |x| {
                    x[0].permute(&permutation.order)
                })
            }
            Op::Concat => {
                let sides = [0..source_columns(), source_columns()..node.dims[last_axis]];
                let needs = [0, 1].map(|index| columns(index, &within(&last, &sides[index])));
                Self::new(needs.into(), move |x| Tensor::concat_all(last_axis, x))
            }
            Op::Columns { shift } => {
                let shifted = |at: usize| shift.saturating_add_unsigned(at);
                let [start, end] = [last.start, last.end].map(|at| (shifted(at).max(0) as usize).min(source_columns()));
                let first = shifted(last.start).saturating_sub_unsigned(start);
                Self::new(vec![columns(0, &(start..end))], move |x| x[0].slice(last_axis, first, last.len()))
            }
            Op::Reduce(_) => Self::new(vec![input(0, &[&at[0], &at[2], &at[1]])], move |x| {
                x[0].apply(node.op.clone(), &[], [extents[0] * extents[1]])
            }),
            Op::SegmentReduce(_) | Op::SegmentSpread => segments(old, node, &at[0], &at[1]),
            Op::Resample => resampling(old, node, block),
            Op::Gather => {
                let len = block.dims[3];
                let needs = vec![input(0, &[&at[0], &at[3], &at[2]]), input(1, &[&at[0], &at[1], &at[2]])];
                Self::new(needs, move |x| {
                    let (positions, is_inside) = localised(x[1], &last, len);
                    is_inside.select(x[0].gather(1, positions), 0.0)
                })
            }
            Op::Scatter => {
                let wanted = at[1].clone();
                Self::new(Vec::from([0, 1].map(|index| input(index, &[&at[0], &at[2]]))), move |x| {
                    let (positions, is_inside) = localised(x[1], &wanted, node.dims[1]);
                    is_inside.select(x[0], 0.0).apply(Op::Scatter, &[positions], &extents[..2])
                })
            }
            Op::TopK => Self::new(vec![columns(0, &(0..source_columns()))], move |x| {
                x[0].top_k(last.end).slice(last_axis, last.start as isize, last.len())
            }),
            // Positions outside a block of the table stand for no entry there.
            Op::SparseProduct => {
                let [rows, columns, entries, table] = ranges(block);
                let needs = [(0, [&rows, &entries]), (1, [&rows, &entries]), (2, [&table, &columns])];
                let needs = needs.map(|(index, ranges)| input(index, &ranges));
                Self::new(needs.into(), move |x| x[0].sparse_product(counted_from(x[1], &table), x[2]))
            }
            Op::SparseTransposedProduct => {
                let [table, columns, rows, entries] = ranges(block);
                let sorted = 2 * rows.len() * entries.len() + table.len() + 1;
                let needs = [(0, [&rows, &entries]), (1, [&rows, &entries]), (2, [&rows, &columns])];
                let needs = needs.map(|(index, ranges)| input(index, &ranges));
                let make = move |x: &[Tensor<'g>]| {
                    x[0].sparse_product_transposed(counted_from(x[1], &table), x[2], table.len())
                };
                Self::new(needs.into(), make).making(&[sorted])
            }
            Op::SampledProduct => {
                let [rows, entries, depth, table] = ranges(block);
                let needs = [(0, [&rows, &depth]), (1, [&rows, &entries]), (2, [&table, &depth])];
                let needs = needs.map(|(index, ranges)| input(index, &ranges));
                Self::new(needs.into(), move |x| x[0].sampled_product(counted_from(x[1], &table), x[2]))
            }
            Op::MatMul(transposed) => {
                let (batch, sides) = at.split_at(at.len() - 3);
                let factor = |index: usize, mut own: [&Range<usize>; 2]| {
                    own.rotate_left(transposed[index].into());
                    input(index, &Vec::from_iter(batch.iter().chain(own)))
                };
                let needs = vec![factor(0, [&sides[0], &last]), factor(1, [&last, &sides[1]])];
                Self::new(needs, |x| x[0].product(x[1], *transposed))
                    .summing(last.len(), count_of(&extents[..last_axis]))
            }
            _ => windows::step(old, node, block).unwrap_or_else(|| {
                let needs = node.inputs.iter().map(|&input| (input, block.clone())).collect();
                Self::new(needs, move |x| new.add(node.op.clone(), x, extents, node.element))
            }),
        }
    }
}

/// Joins the results of two halves of a reduced axis.
pub(super) fn combine<'g>(op: &Op, first: Tensor<'g>, second: Tensor<'g>) -> Tensor<'g> {
    if *op == Op::Reduce(Reduction::Max) { first.max(second) } else { first + second }
}

/// Positions along an axis of `len` as counted from the start of `range`, and whether they lie in it.
fn localised<'g>(positions: Tensor<'g>, range: &Range<usize>, len: usize) -> (Tensor<'g>, Tensor<'g>) {
    let local = positions.max(0.0).min((len - 1) as f32).floor() - range.start as f32;
    (local, is_between(local, -1.0, range.len() as f32))
}

fn counted_from<'g>(positions: Tensor<'g>, range: &Range<usize>) -> Tensor<'g> {
    if range.start == 0 { positions } else { positions - range.start as f32 }
}

fn segments<'g>(old: &'g Contents, node: &'g Node, rows: &Range<usize>, wanted: &Range<usize>) -> Step<'g> {
    let (table, source) = (old.table(node.inputs[1]), &old.nodes[node.inputs[0]].dims);
    let spreads = node.op == Op::SegmentSpread;
    let (segments, columns) = if spreads {
        let owner = |column: usize| table[source[1] + 1 + column] as usize;
        (owner(wanted.start)..owner(wanted.end - 1) + 1, wanted.clone())
    } else {
        (wanted.clone(), table[wanted.start] as usize..table[wanted.end] as usize)
    };
    let needs = vec![need(node.inputs[0], source, &[rows, if spreads { &segments } else { &columns }])];
    let (dims, words) = ([rows.len(), wanted.len()], segments.len() + 1 + columns.len());
    let make = move |x: &[Tensor<'g>]| {
        let lengths = segments.map(|at| within(&(table[at] as usize..table[at + 1] as usize), &columns).len());
        x[0].apply(node.op.clone(), &[x[0].graph.segment_table(&Vec::from_iter(lengths))], dims)
    };
    Step::new(needs, make).making(&[words])
}

fn resampling<'g>(old: &'g Contents, node: &'g Node, block: &Block) -> Step<'g> {
    let (taps, [outer, lists, inner, sources]) = (Taps(old.table(node.inputs[1])), ranges(block));
    let list = move |at: usize| {
        let sources = sources.clone();
        taps.list(at).filter(move |tap| sources.contains(&tap.0))
    };
    let positions = || lists.clone().flat_map(&list).map(|tap| tap.0);
    let read = positions().min().unwrap_or(0)..positions().max().map_or(0, |last| last + 1);
    let words = lists.len() + 1 + 2 * positions().count();
    let needs = vec![need(node.inputs[0], &old.nodes[node.inputs[0]].dims, &[&outer, &read, &inner])];
    let make = move |x: &[Tensor<'g>]| {
        let moved = |at| list(at).map(|(position, weight)| (position - read.start, weight)).collect();
        x[0].resample(1, &Vec::from_iter(lists.map(moved)))
    };
    Step::new(needs, make).making(&[words])
}

/// The ranges of a block of `N` axes.
pub(super) fn ranges<const N: usize>(block: &Block) -> [Range<usize>; N] {
    std::array::from_fn(|axis| block.ranges[axis].clone())
}
