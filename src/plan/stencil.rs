//! Convolutions of 3x3 that keep the image's size, and their gradients. They have kernels of their own, which read
//! upsampling, concatenation, unpooling and a change of layout on the fly.

use std::fmt;

use serde::Serialize;

use super::access::{Direction, Place, width_for};
use super::contraction::Images;
use super::kernel::{Kernel, Number};
use super::{Target, Tiling, direct, winograd};
use crate::graph::{Contents, NodeId, Op, Repetition, Role};
use crate::{Pair, Window};

/// A thread loops over the channels, and Mesa 22 silently ends its loops after 65,535 turns in all.
pub(super) const MAX_CHANNELS: usize = 1 << 13;

/// All that the choice of a method depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct StencilShape {
    pub role: Role,
    pub batch: usize,
    pub size: Pair,
    /// Of the image that the taps move over, and of the other one.
    pub channels: [usize; 2],
    /// Whether one of its sources is upsampled.
    pub upsamples: bool,
    /// Whether equal neighbourhoods must give equal bits, because ties decide where a later unpooling puts values.
    pub keeps_ties: bool,
}

impl StencilShape {
    pub fn pixels(&self) -> usize {
        self.batch.saturating_mul(self.size[0]).saturating_mul(self.size[1])
    }

    /// How many tiles of this size cover the images.
    pub fn tiles(&self, [height, width]: Pair) -> usize {
        self.batch.saturating_mul(self.size[0].div_ceil(height)).saturating_mul(self.size[1].div_ceil(width))
    }

    /// Whether the images fill enough of such tiles to be worth them. Those of over twice a tile's sides always do.
    pub fn fills(&self, tile: Pair) -> bool {
        self.pixels() as f64 >= 0.44 * self.tiles(tile) as f64 * (tile[0] * tile[1]) as f64
    }

    /// The nominal floating-point operations, whichever method saves some.
    pub fn flops(&self) -> u64 {
        18 * self.pixels() as u64 * (self.channels[0] * self.channels[1]) as u64
    }

    /// What the target offers beside the general product.
    pub fn tilings(&self, target: &Target) -> Vec<Tiling> {
        direct::tilings(self, target).into_iter().chain(winograd::tiling(self, target)).collect()
    }

    /// `None` leaves it to the general product.
    pub fn tiling_by_rule(&self, target: &Target) -> Option<Tiling> {
        let by_winograd = winograd::tiling(self, target).filter(|_| winograd::pays(self, target));
        by_winograd.or_else(|| direct::tilings(self, target).into_iter().next().filter(|_| direct::pays(self, target)))
    }
}

impl fmt::Display for StencilShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { batch, size: [height, width], channels: [from, to], .. } = self;
        write!(f, "{batch}x{height}x{width} {from}:{to}{}", if self.upsamples { " upsampled" } else { "" })
    }
}

/// How a stored tensor becomes some channels of an image.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) enum View {
    Plain,
    /// It has its channels first.
    Planar,
    /// Each pixel is repeated twice each way.
    Upsampled,
    /// Each value goes to the place in its 2x2 window that its pooling index names.
    Unpooled,
}

#[derive(Clone, Debug)]
pub(super) struct Source {
    pub view: View,
    /// The values, and then any pooling indices.
    pub nodes: Vec<NodeId>,
    pub stored: Images,
}

#[derive(Serialize)]
pub(super) struct SourceName {
    name: String,
    view: View,
}

#[derive(Serialize)]
pub(super) struct SourceOptions {
    #[serde(flatten)]
    named: SourceName,
    /// How many channels one load takes.
    width: usize,
    /// The WGSL type of one stored value.
    scalar: String,
}

impl Source {
    fn of(graph: &Contents, id: NodeId) -> Self {
        let (images, node) = (Images::new(&graph.nodes[id].dims), &graph.nodes[graph.source(id)]);
        let own_input = || Images::new(&graph.nodes[node.inputs[0]].dims);
        let is_image = node.dims == graph.nodes[id].dims;
        let (view, stored) = match node.op {
            Op::Permute(ref permutation)
                if permutation.order == [0, 2, 1]
                    && permutation.extents == [images.batch, images.channels, images.size[0] * images.size[1]] =>
            {
                (View::Planar, images)
            }
            Op::Repeat(Repetition { scale: [2, 2], offset: [0, 0], small, large })
                if is_image && large == small.map(|side| 2 * side) =>
            {
                (View::Upsampled, own_input())
            }
            Op::Unpool(window) if is_image && is_halving(&window) && images.channels.is_multiple_of(4) => {
                (View::Unpooled, own_input())
            }
            _ => return Self { view: View::Plain, nodes: vec![graph.source(id)], stored: images },
        };
        Self { view, nodes: node.inputs.iter().map(|&input| graph.source(input)).collect(), stored }
    }

    /// How many channels one load can take.
    pub fn width(&self) -> usize {
        if self.view == View::Planar { 1 } else { width_for(&[self.stored.channels]) }
    }

    /// Names it, and declares its number of channels.
    pub fn describe(&self, kernel: &mut Kernel, index: usize) -> SourceName {
        let name = format!("source_{index}");
        kernel.numbers(&format!("{name}_channels"), [kernel.geometry(self.stored.channels as isize)]);
        SourceName { name, view: self.view }
    }

    /// Declares what `shared/sources.wgsl` needs to read it, `width` channels at a time.
    pub fn declare(&self, kernel: &mut Kernel, index: usize, places: &[Place], width: usize) -> SourceOptions {
        let named = self.describe(kernel, index);
        let name = &named.name;
        kernel.access(name, &places[0], width, Direction::ReadAsStored);
        kernel.numbers(&format!("{name}_size"), self.stored.size.map(|side| Number::Parameter(side as isize)));
        if let Some(indices) = places.get(1) {
            kernel.input(&format!("{name}_indices"), indices, 1);
        }
        SourceOptions { named, width, scalar: places[0].stored_type(1) }
    }
}

/// Whether the windows are of 2x2 and do not overlap.
pub(super) fn is_halving(window: &Window) -> bool {
    [window.kernel, window.stride, window.padding] == [[2, 2], [2, 2], [0, 0]]
}

#[derive(Clone, Debug)]
pub(super) struct Stencil {
    pub shape: StencilShape,
    /// The channels of the image that the taps move over, in order.
    pub sources: Vec<Source>,
    pub other: Other,
}

/// The second thing that a stencil reads.
#[derive(Clone, Debug)]
pub(super) enum Other {
    Weights(NodeId),
    /// For a weight gradient: the gradient of the convolution's output.
    Image(Source),
}

impl Stencil {
    pub fn of(graph: &Contents, id: NodeId, keeps_ties: bool) -> Option<Self> {
        let node = &graph.nodes[id];
        let (role, ..) = node.op.convolution().filter(|(_, window, groups)| window.is_stencil() && *groups == 1)?;
        let (image, other, other_channels) = match role {
            Role::WeightGradient => (node.inputs[1], Other::Image(Source::of(graph, node.inputs[0])), node.dims[0]),
            _ => (node.inputs[0], Other::Weights(graph.source(node.inputs[1])), node.dims[3]),
        };
        let parts = if graph.nodes[image].op == Op::Concat { &graph.nodes[image].inputs[..] } else { &[image] };
        let sources = Vec::from_iter(parts.iter().map(|&part| Source::of(graph, part)));
        let Images { batch, size, channels } = Images::new(&graph.nodes[image].dims);
        let upsamples = sources.iter().any(|source| source.view == View::Upsampled);
        let shape = StencilShape { role, batch, size, channels: [channels, other_channels], upsamples, keeps_ties };
        Some(Self { shape, sources, other })
    }

    /// The stored tensors that it reads.
    pub fn inputs(&self) -> Vec<NodeId> {
        let other = match &self.other {
            Other::Weights(weights) => std::slice::from_ref(weights),
            Other::Image(source) => &source.nodes,
        };
        self.sources.iter().flat_map(|source| &source.nodes).chain(other).copied().collect()
    }

    /// Declares `weight_steps()`: the steps of an output channel, a tap and an input channel, then the origin.
    pub fn declare_weight_steps(&self, kernel: &mut Kernel) {
        let [from, to] = self.shape.channels.map(|channels| channels as isize);
        let steps = if self.shape.role == Role::Deconv { [1, -to, 9 * to, 8 * to] } else { [9 * from, from, 1, 0] };
        kernel.numbers("weight_steps", steps.map(|step| kernel.geometry(step)));
    }

    /// Declares what `direct/taps.wgsl` needs beside the result's channels, and `start()` for each source.
    pub fn declare_taps(&self, kernel: &mut Kernel, weights: &Place) {
        self.declare_weight_steps(kernel);
        self.declare_starts(kernel.input("weights", weights, 1), "start", 1);
        kernel.option("live_channels", self.shape.channels[1].min(4));
    }

    /// Declares `name()` for each source: its first channel, if each has a multiple of `unit`. Returns their end.
    pub fn declare_starts(&self, kernel: &mut Kernel, name: &str, unit: usize) -> usize {
        self.sources.iter().enumerate().fold(0, |start, (index, source)| {
            kernel.numbers(&format!("source_{index}_{name}"), [kernel.geometry(start as isize)]);
            start + source.stored.channels.next_multiple_of(unit)
        })
    }

    /// Declares what `shared/cells.wgsl` needs to know of the result.
    pub fn declare_result(&self, kernel: &mut Kernel) {
        kernel.numbers("result_channels", [kernel.geometry(self.shape.channels[1] as isize)]);
        kernel.numbers("result_size", self.shape.size.map(|side| Number::Parameter(side as isize)));
    }

    /// Declares what `shared/tiles.wgsl` needs to find tiles of this size.
    pub fn declare_tiles(&self, kernel: &mut Kernel, tile: Pair) {
        let [down, across] = [0, 1].map(|axis| self.shape.size[axis].div_ceil(tile[axis]));
        kernel.option("tile_size", tile).divisor("tiles_down", down).divisor("tiles_across", across);
    }

    pub fn name(&self) -> &'static str {
        match self.shape.role {
            Role::Conv => "conv",
            Role::Deconv => "deconv",
            Role::WeightGradient => "conv_weight_gradient",
        }
    }
}
