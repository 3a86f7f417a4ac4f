//! Packs a 3x3 layer's weights in the order in which its direct convolution reads them: `shaders/direct/packed.wgsl`.

use serde::Serialize;

use super::Buffer;
use super::access::Place;
use super::kernel::Kernel;
use super::lower::Lowering;
use super::stencil::Stencil;
use crate::Result;
use crate::graph::Element;

/// How one layer's weights are packed.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Packing {
    /// The output and input channels of a block.
    pub outputs: usize,
    pub inputs: usize,
    /// The blocks that lie together: one for each tap, or for each sum of taps after an upsampling.
    pub taps: usize,
    /// Each source's channels are padded to a multiple of this.
    #[serde(skip)]
    pub chunk: usize,
    /// The padded output channels.
    #[serde(skip)]
    pub all_outputs: usize,
    #[serde(skip)]
    pub is_half: bool,
}

impl Packing {
    /// The most values that this many input channels can take, from two sources.
    pub fn most_values(&self, inputs: usize) -> usize {
        (inputs + 2 * self.chunk) * self.all_outputs * self.taps
    }

    /// Declares what `direct/packed.wgsl` needs. Returns the padded input channels.
    pub fn declare(&self, kernel: &mut Kernel, stencil: &Stencil) -> usize {
        let output_blocks = kernel.geometry((self.all_outputs / self.outputs) as isize);
        kernel.option("block", self).numbers("output_blocks", [output_blocks]);
        stencil.declare_starts(kernel, "packed_start", self.chunk)
    }
}

impl Lowering<'_> {
    /// Each run packs the weights anew, so they are never stale.
    pub fn pack_weights(&mut self, stencil: &Stencil, packing: Packing, weights: &Place) -> Result<Place> {
        let mut kernel = Kernel::new("pack_weights", 1, self.target);
        let inputs = packing.declare(&mut kernel, stencil);
        let len = inputs * packing.all_outputs * packing.taps;
        let packed = self.temporary(len, Element::Float, packing.is_half)?;
        let sources = stencil.sources.iter().enumerate().map(|(index, source)| source.describe(&mut kernel, index));
        let sources = Vec::from_iter(sources);
        stencil.declare_taps(kernel.option("sources", sources), weights);
        kernel.numbers("result_channels", [kernel.geometry(stencil.shape.channels[1] as isize)]);
        kernel.divisor("inputs", inputs).output("packed", &packed, 1);

        let dispatch = kernel.for_each_value(format!("pack weights {len}"), inputs * packing.all_outputs / 4)?;
        let is_ready = matches!(weights.buffer, Buffer::Variable(_));
        if is_ready { &mut self.opening } else { &mut self.dispatches }.push(dispatch);
        Ok(packed)
    }
}
