//! Which part of a result depends on nothing beyond the edges of the input: what a tile may keep.

use std::ops::Range;

use super::op::{Id, Node, Op};
use super::{Architecture, Border, Entry, Extent, Filter, Port};

/// Positions from the first to just past the second.
type Span = (i64, i64);

const EVERYWHERE: Span = (0, i64::MAX);

/// How an entry's result follows its input along one image axis.
pub(crate) struct ReceptiveField {
    /// One [multiple](Architecture::size_multiple), in pixels of the entry's input and of its result.
    pub steps: [usize; 2],
    /// The part of the result that depends on nothing beyond the input's edges.
    pub sound: Range<usize>,
}

impl Architecture {
    /// `None` unless every operation of `entry` is known to be local. `has_statistics` tells whether tiles get those of
    /// the whole image.
    pub(crate) fn receptive_field(&self, entry: Entry, axis: usize, has_statistics: bool) -> Option<ReceptiveField> {
        let (growth, [from, to]) = (self.growth()?, entry.ports().map(|port| self.port(port).ok()));
        let (from, to, given) = (from?, to?, self.port(Port::Statistics).ok().filter(|_| has_statistics));
        let length = |id: Id| growth.axis(id, axis).map(|(own, _)| self.shapes.dims(id, 1)[own] as i64);
        let (mut spans, mut varies) = (vec![EVERYWHERE; self.nodes.len()], vec![false; self.nodes.len()]);
        (spans[from], varies[from]) = ((0, length(from)?), true);
        for id in self.needed([to], |id| id == from || Some(id) == given, false) {
            let inputs = &self.nodes[id].1;
            varies[id] = inputs.iter().any(|&input| varies[input]);
            if varies[id] {
                let (start, end) =
                    self.sound_span(id, axis, &Vec::from_iter(inputs.iter().map(|&input| spans[input])))?;
                spans[id] = (start.max(0), end.min(length(id)?));
            }
        }
        let step = |id: Id| growth.axis(id, axis).filter(|&(own, _)| own == 2 + axis).map(|(_, step)| step);
        Some(ReceptiveField {
            steps: [step(from)?, step(to)?],
            sound: spans[to].0 as usize..spans[to].1.max(0) as usize,
        })
    }

    /// The sound part of the node `id`, given those of its inputs.
    fn sound_span(&self, id: Id, axis: usize, spans: &[Span]) -> Option<Span> {
        let (node @ Node(op, inputs), growth) = (&self.nodes[id], self.growth()?);
        let own_axis = growth.axis(id, axis)?.0;
        let meet = |a: Span, b: Span| (a.0.max(b.0), a.1.min(b.1));
        let (start, end) = spans.iter().copied().fold(EVERYWHERE, meet);
        let shrink = |(start, end): Span, [stride, padding, span]: [i64; 3]| {
            ((start + padding + stride - 1).div_euclid(stride), (end + padding - span).div_euclid(stride) + 1)
        };
        let grow = |(start, end): Span, [stride, padding, span]: [i64; 3]| {
            ((start - 1) * stride - padding + span, end * stride - padding)
        };
        // A shift must be the same in every tile.
        let shift = |extent: &Extent| {
            let larger = |id, own| Extent::from(growth.steps(id, own)[axis]) + Extent::Axis(id, own);
            Some(self.shapes.evaluate(extent, 1))
                .filter(|&it| it == self.shapes.evaluate(&extent.substitute(&larger), 1))
        };
        let ratio = || {
            let (source_axis, source_step) = growth.axis(inputs[0], axis)?;
            Some((source_axis, source_step as i64, growth.steps(id, own_axis)[axis] as i64))
        };
        match op {
            Op::Conv(geometry)
            | Op::MaxPool(geometry)
            | Op::AvgPool(geometry)
            | Op::Unpool(geometry)
            | Op::Deconv { geometry, .. } => {
                let window = self.shapes.window(node).filter(|_| own_axis == 2 + axis && spans[0] != EVERYWHERE)?;
                let sliding = [window.stride[axis], window.padding[axis], geometry.span(axis)].map(|it| it as i64);
                match op {
                    Op::Unpool(_) => {
                        (spans[1] != EVERYWHERE).then(|| grow(meet(spans[0], shrink(spans[1], sliding)), sliding))
                    }
                    Op::Deconv { .. } => Some(grow(spans[0], sliding)),
                    _ => Some(shrink(spans[0], sliding)),
                }
            }
            Op::Repeat { scale, offset, .. } => {
                (own_axis == 2 + axis).then(|| grow(spans[0], [scale, offset, scale].map(|pair| pair[axis] as i64)))
            }
            Op::Resize { filter: filter @ (Filter::Bilinear | Filter::Bicubic), aligns_corners: false, .. } => {
                let (_, from, to) = ratio().filter(|&(_, from, to)| to % from == 0 && own_axis == 2 + axis)?;
                let lengths = [inputs[0], id].map(|id| self.shapes.dims(id, 1)[own_axis] as i64);
                let (scale, radius) = (to / from, if *filter == Filter::Bicubic { 2 } else { 1 });
                (lengths[0] * scale == lengths[1]).then_some(((start + radius) * scale, (end - radius) * scale))
            }
            Op::Reshape(_) => {
                // The axis must stay the outer part of whatever it is merged with or split into.
                let (source_axis, from, to) = ratio()?;
                let outside = |id: Id, own: usize| {
                    let is_after_the_other = growth.axis(id, 1 - axis).map(|other| other.0 < own);
                    (self.shapes.dims(id, 2)[..own].iter().product::<usize>(), is_after_the_other)
                };
                (outside(inputs[0], source_axis) == outside(id, own_axis))
                    .then(|| ((start * to + from - 1) / from, end * to / from))
            }
            Op::Slice { axis, first, step: 1, .. } if *axis == own_axis => {
                shift(first).map(|by| (start - by, end - by))
            }
            Op::Pad { axis, sides, border } if *axis == own_axis && *border != Border::Circular => {
                shift(&sides[0]).map(|by| (start + by, end + by))
            }
            // What sums over an image axis loses that axis, and so never gets here.
            Op::Unary(_)
            | Op::Binary(_)
            | Op::Select
            | Op::Reduce(..)
            | Op::MatMul
            | Op::Permute(_)
            | Op::Expand(_) => Some((start, end)),
            Op::BatchNorm { .. } | Op::TopK(_) | Op::Lookup => Some((start, end)),
            Op::WhileTraining => Some(spans[0]),
            _ => op.axis().filter(|&moved| moved != own_axis).map(|_| (start, end)),
        }
    }
}
