//! The general form of a product or convolution: one or more contractions, and perhaps a fold after them.

use super::contraction::{Contraction, Images, Planes};
use super::stencil::Stencil;
use super::{Product, Target};
use crate::Window;
use crate::graph::{Contents, NodeId, Op};

/// Up to this many channels, an image is too thin to fill a side of a tile.
const FEW_CHANNELS: usize = 4;
/// Each phase of a transposed convolution is a dispatch.
const MOST_PHASES: usize = 1 << 14;

pub(super) struct Job {
    pub kind: &'static str,
    /// Together they cover the result.
    pub phases: Vec<Contraction>,
    pub fold: Option<Fold>,
    /// Whether the first factor is the first input as a plain matrix, so that its sums can be taken on the way.
    pub can_sum: bool,
}

/// The contractions give what each pixel of `from` adds to each tap, and `shaders/fold.wgsl` adds those up.
#[derive(Clone, Copy)]
pub(super) struct Fold {
    pub from: Images,
    pub to: Images,
    pub window: Window,
    /// 1 for a transposed convolution, and -1 for a plain one.
    pub sign: isize,
}

impl Fold {
    pub fn values(&self) -> usize {
        self.from.pixel_count() * self.window.taps() * self.to.channels
    }

    /// With few output channels each value loaded would be used only a few times. Multiplying each input pixel by
    /// all the taps at once loads it once, at the price of a tensor that should not dwarf the input.
    fn pays(&self, target: &Target) -> bool {
        self.to.channels <= FEW_CHANNELS
            && self.window.taps() > 1
            && self.window.taps() * self.to.channels <= 4 * self.from.channels
            && self.values() <= target.max_buffer_values
    }
}

impl Job {
    pub fn new(kind: &'static str, phase: Contraction) -> Self {
        Self { kind, phases: vec![phase], fold: None, can_sum: false }
    }

    /// The job of a node, if it is a product or convolution.
    pub fn of(graph: &Contents, id: NodeId, target: &Target) -> Option<Self> {
        let node = &graph.nodes[id];
        let input = |index: usize| &graph.nodes[node.inputs[index]].dims;
        Some(match &node.op {
            Op::MatMul(transposed) => {
                let kind = ["matmul_nn", "matmul_nt", "matmul_tn", "matmul_tt"];
                let kind = kind[2 * usize::from(transposed[0]) + usize::from(transposed[1])];
                let (batch, [rows, columns]) = node.dims.split_last_chunk().map(|(batch, sides)| (batch, *sides))?;
                let depth = input(0)[batch.len() + usize::from(!transposed[0])];
                let steps = [rows * depth, depth * columns, rows * columns];
                let planes = batch.first().filter(|&&count| count > 1).map(|&count| Planes { count, steps });
                let phase = Contraction { planes, ..Contraction::matmul(rows, columns, depth, *transposed) };
                Self { can_sum: planes.is_none(), ..Self::new(kind, phase) }
            }
            Op::Conv(window) => {
                let (large, small) = (Images::new(input(0)), Images::new(&node.dims));
                let fold = Fold { from: large, to: small, window: *window, sign: -1 };
                if window.stride == [1, 1] && fold.pays(target) {
                    let phase = Contraction::conv_contributions(large, small, window);
                    Self { fold: Some(fold), ..Self::new("conv_taps", phase) }
                } else {
                    Self::new("conv", Contraction::conv(large, small, window))
                }
            }
            Op::Deconv(window) => {
                let (large, small) = (Images::new(&node.dims), Images::new(input(0)));
                let fold = Fold { from: small, to: large, window: *window, sign: 1 };
                if fold.pays(target) {
                    let columns = window.taps() * large.channels;
                    let phase = Contraction::matmul(small.pixel_count(), columns, small.channels, [false; 2]);
                    Self { fold: Some(fold), ..Self::new("deconv_taps", phase) }
                } else if (0..2).map(|axis| window.stride[axis].min(large.size[axis])).product::<usize>() > MOST_PHASES
                {
                    return None;
                } else {
                    let phases = Contraction::deconv_phases(large, small, window);
                    Self { kind: "deconv", phases, fold: None, can_sum: false }
                }
            }
            Op::ConvWeightGradient(window) => {
                let (large, small) = (Images::new(input(1)), Images::new(input(0)));
                if window.stride == [1, 1] && small.channels <= FEW_CHANNELS && large.channels > small.channels {
                    let phase = Contraction::conv_weight_gradient_by_large_pixel(large, small, window);
                    Self::new("thin_weight_gradient", phase)
                } else {
                    let phase = Contraction::conv_weight_gradient(large, small, window);
                    Self { can_sum: true, ..Self::new("conv_weight_gradient", phase) }
                }
            }
            _ => return None,
        })
    }

    /// Its size, with that of the `stencil` which it also is.
    pub fn product(&self, stencil: Option<&Stencil>) -> Product {
        Product {
            kind: self.kind,
            rows: self.phases.iter().map(|phase| phase.factors[0].count()).sum(),
            columns: self.phases[0].factors[1].count(),
            depth: self.phases.iter().map(|phase| phase.depth.count()).max().unwrap_or(0),
            planes: self.phases[0].planes.map_or(1, |planes| planes.count),
            stencil: stencil.map(|stencil| stencil.shape),
        }
    }
}
