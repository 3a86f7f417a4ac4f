//! The steps of operations on images, which read their rows with a halo.

use std::ops::Range;

use super::block::Block;
use super::step::{Need, Space, Step, need, ranges};
use crate::graph::{Contents, Node, Op, Repetition, Role, Tensor};
use crate::shape::count_of;
use crate::{Pair, Window};

/// Rows and columns.
type Area = [Range<usize>; 2];

fn size(area: &Area) -> Pair {
    [area[0].len(), area[1].len()]
}

/// Matching parts of a window's two images, and the window between those.
struct Cut {
    window: Window,
    large: Area,
    small: Area,
}

impl Cut {
    fn new(window: Window, large: Area, small: Area) -> Self {
        Self { window: Window { large: size(&large), small: size(&small), ..window }, large, small }
    }

    /// What these `taps` of the windows at `small` read.
    fn reading(mut window: Window, small: Area, taps: Area) -> Self {
        let large = [0, 1].map(|axis| {
            let (stride, dilation, count) = (window.stride[axis], window.dilation[axis], small[axis].len());
            let first =
                (small[axis].start * stride + taps[axis].start * dilation) as isize - window.padding[axis] as isize;
            // With the gap after the last window it is more often a whole piece.
            let reach = ((count - 1) * stride + (taps[axis].len() - 1) * dilation + 1).max(if count > 1 {
                count * stride
            } else {
                0
            });
            let start = first.clamp(0, window.large[axis] as isize - 1);
            // Windows beyond the image get one pixel, which they end before.
            window.padding[axis] = usize::try_from(start - first).unwrap_or(reach);
            start as usize..(first + reach as isize).clamp(start + 1, window.large[axis] as isize) as usize
        });
        Self::new(Window { kernel: size(&taps), ..window }, large, small)
    }

    fn under(window: Window, small: Area) -> Self {
        Self::reading(window, small, window.kernel.map(|taps| 0..taps))
    }

    /// The windows that cover `large`.
    fn over(mut window: Window, large: Area) -> Self {
        let small = [0, 1].map(|axis| {
            let (stride, last) = (window.stride[axis], window.small[axis] - 1);
            let [first, end] = [large[axis].start, large[axis].end].map(|at| at + window.padding[axis]);
            let earliest = first.saturating_sub((window.kernel[axis] - 1) * window.dilation[axis]).div_ceil(stride);
            let start = earliest.min(first / stride).min(last);
            window.padding[axis] = first - start * stride;
            start..((end - 1) / stride).min(last) + 1
        });
        Self::new(window, large, small)
    }

    /// `area` with a border in both images, if that keeps the window one of those that have kernels of their own.
    /// The border ends at even places, so that those kernels can still read through an upsampling.
    fn bordered(window: Window, area: &Area) -> Option<Self> {
        let both = [0, 1].map(|axis| {
            area[axis].start.saturating_sub(1) / 2 * 2..(area[axis].end + 1).next_multiple_of(2).min(window.large[axis])
        });
        window.is_stencil().then(|| Self::new(window, both.clone(), both))
    }
}

/// Crops or pads an image of the area `from` to the area `to`.
fn reframe<'g>(image: Tensor<'g>, from: &Area, to: &Area) -> Tensor<'g> {
    (0..2).fold(image, |image, axis| {
        image.slice(axis + 1, to[axis].start as isize - from[axis].start as isize, to[axis].len())
    })
}

/// A convolution in any role.
#[derive(Clone, Copy)]
struct Convolution {
    role: Role,
    window: Window,
    batch: usize,
    groups: usize,
    /// The channels of one group, in the small image and in the large.
    channels: Pair,
}

impl Convolution {
    fn of(old: &Contents, node: &Node) -> Option<Self> {
        let (role, window, groups) = node.op.convolution()?;
        let weight = if role == Role::WeightGradient { &node.dims } else { &old.nodes[node.inputs[1]].dims };
        Some(Self {
            role,
            window,
            batch: old.nodes[node.inputs[0]].dims[0],
            groups,
            channels: [weight[0] / groups, weight[3]],
        })
    }

    /// Of the small image, the large image and the weight, with the groups as an axis of their own.
    fn dims(&self) -> [[usize; 5]; 3] {
        let (Window { small, large, kernel, .. }, Self { batch, groups, channels, .. }) = (self.window, *self);
        [
            [batch, small[0], small[1], groups, channels[0]],
            [batch, large[0], large[1], groups, channels[1]],
            [groups, channels[0], kernel[0], kernel[1], channels[1]],
        ]
    }

    fn step<'g>(&self, node: &Node, block: &Block) -> Step<'g> {
        let (Self { role, window, .. }, [small_dims, large_dims, weight_dims]) = (*self, self.dims());
        let all_taps = window.kernel.map(|taps| 0..taps);
        let [batch, y, x, groups, small, large, tap_y, tap_x] = match role {
            Role::Conv => [0, 1, 2, 3, 4, 5, 6, 7],
            Role::Deconv => [0, 1, 2, 3, 5, 4, 6, 7],
            Role::WeightGradient => [5, 6, 7, 0, 1, 4, 2, 3],
        }
        .map(|axis| block.ranges.get(axis).unwrap_or_else(|| &all_taps[axis - 6]).clone());
        let (area, taps) = ([y, x], [tap_y, tap_x]);
        let cut = Cut::bordered(window, &area).filter(|_| taps == all_taps).unwrap_or_else(|| match role {
            Role::Deconv => Cut::over(window, area.clone()),
            _ => Cut::reading(window, area.clone(), taps.clone()),
        });
        let image = |index: usize, dims: [usize; 5], area: &Area, channels| {
            need(node.inputs[index], &dims, &[&batch, &area[0], &area[1], &groups, channels])
        };
        let weight = || need(node.inputs[1], &weight_dims, &[&groups, &small, &taps[0], &taps[1], &large]);
        let (count, kernel) = (groups.len(), size(&taps));
        let weight_extents = [count * small.len(), kernel[0], kernel[1], large.len()];
        let extents =
            |area: &Area, channels: &Range<usize>| [batch.len(), area[0].len(), area[1].len(), count * channels.len()];
        let (small_extents, large_extents) = (extents(&cut.small, &small), extents(&cut.large, &large));

        if role == Role::WeightGradient {
            let (needs, given) = (
                vec![image(0, small_dims, &area, &small), image(1, large_dims, &cut.large, &large)],
                extents(&area, &small),
            );
            let make = move |x: &[Tensor<'g>]| {
                let upstream = reframe(x[0].reshape(given), &area, &cut.small);
                upstream.convolve(role, x[1].reshape(large_extents), cut.window, count, weight_extents)
            };
            let step = Step::new(needs, make).making(&small_extents);
            return step.summing(count_of(&small_extents[..3]), count_of(&weight_extents));
        }
        let (source, [from, to], made) = match role {
            Role::Conv => (image(0, large_dims, &cut.large, &large), [large_extents, small_extents], cut.small),
            _ => (image(0, small_dims, &cut.small, &small), [small_extents, large_extents], cut.large),
        };
        let needs = vec![source, weight()];
        let make = move |x: &[Tensor<'g>]| {
            reframe(
                x[0].reshape(from).convolve(role, x[1].reshape(weight_extents), cut.window, count, to),
                &made,
                &area,
            )
        };
        Step::new(needs, make).making(&to).summing(window.taps() * from[3] / count, count_of(&to))
    }
}

pub(super) fn convolution_space(old: &Contents, node: &Node) -> Option<Space> {
    let convolution = Convolution::of(old, node)?;
    let [small, large, weight] = convolution.dims();
    Some(match convolution.role {
        Role::Conv => Space::new(&small, &large[4..]),
        Role::Deconv => Space::new(&large, &small[4..]),
        Role::WeightGradient => Space::new(&weight, &small[..3]),
    })
}

/// The step of a node, if it is a convolution, a pool or a repetition.
pub(super) fn step<'g>(old: &'g Contents, node: &'g Node, block: &Block) -> Option<Step<'g>> {
    if let Some(convolution) = Convolution::of(old, node) {
        return Some(convolution.step(node, block));
    } else if !node.op.resamples() {
        return None;
    }
    let ([batch, y, x, channels], extents) = (ranges(block), block.extents());
    let (area, image) =
        ([y, x], |id, area: &Area| -> Need { need(id, &old.nodes[id].dims, &[&batch, &area[0], &area[1], &channels]) });
    let alone = |op: Op, read: &Area| {
        let extents = extents.clone();
        Step::new(vec![image(node.inputs[0], read)], move |x| x[0].apply(op, &[], extents))
    };
    // Pooling again is simpler than cutting packed indices, and costs nothing where the pool has the same block.
    let indexed = |op: Op, read: &Area, pool: Cut| {
        let (pooled, extents) = (old.nodes[old.nodes[node.inputs[1]].inputs[0]].inputs[0], extents.clone());
        let needs = vec![image(node.inputs[0], read), image(pooled, &pool.large)];
        Step::new(needs, move |x| x[0].apply(op, &[x[1].max_pool(pool.window).1.taps], extents))
    };
    Some(match node.op {
        Op::MaxPool(window) | Op::WindowSum(window) => {
            let cut = Cut::under(window, area);
            alone(if matches!(node.op, Op::MaxPool(_)) { Op::MaxPool } else { Op::WindowSum }(cut.window), &cut.large)
        }
        Op::WindowSpread(window) => {
            let cut = Cut::over(window, area);
            alone(Op::WindowSpread(cut.window), &cut.small)
        }
        Op::Pick(window) => {
            let cut = Cut::under(window, area);
            indexed(Op::Pick(cut.window), &cut.large.clone(), cut)
        }
        Op::Unpool(window) => {
            let cut = Cut::over(window, area);
            indexed(Op::Unpool(cut.window), &cut.small, Cut::under(window, cut.small.clone()))
        }
        Op::Repeat(whole @ Repetition { scale, offset, small, .. }) => {
            let source = |axis: usize, at: usize| ((at + offset[axis]) / scale[axis]).min(small[axis] - 1);
            let read = [0, 1].map(|axis| source(axis, area[axis].start)..source(axis, area[axis].end - 1) + 1);
            alone(Op::Repeat(between(whole, &read, &area)), &read)
        }
        Op::RepeatSum(whole @ Repetition { scale, offset, small, large }) => {
            let first = |axis: usize, at: usize| match at == small[axis] {
                true => large[axis],
                false => (at * scale[axis]).saturating_sub(offset[axis]).min(large[axis]),
            };
            let read = [0, 1].map(|axis| first(axis, area[axis].start)..first(axis, area[axis].end));
            alone(Op::RepeatSum(between(whole, &area, &read)), &read)
        }
        _ => return None,
    })
}

/// The part of a repetition between these areas.
fn between(whole: Repetition, small: &Area, large: &Area) -> Repetition {
    let offset = [0, 1]
        .map(|axis| (large[axis].start + whole.offset[axis]).saturating_sub(small[axis].start * whole.scale[axis]));
    Repetition { offset, small: size(small), large: size(large), ..whole }
}
