//! Depthwise convolution and narrow groups, whose products are too thin for tiles.

use super::access::{Place, width_for};
use super::contraction::Images;
use super::epilogue::Epilogue;
use super::kernel::{Kernel, Number};
use super::lower::Lowering;
use crate::graph::{DEEPEST_SUM, Node, Reduction, Role};
use crate::{Result, Window};

/// The pixels that one thread of a weight gradient sums: as few as keep the partial sums within `PARTIAL_SUMS`.
const SHORT_PART: usize = 64;
const PARTIAL_SUMS: usize = 1 << 20;

impl Lowering<'_> {
    pub fn grouped(
        &mut self,
        node: &Node,
        (role, window, groups): (Role, Window, usize),
        inputs: &[Place],
        epilogue: Epilogue,
    ) -> Result<()> {
        let input = |index: usize| &self.graph.nodes[node.inputs[index]].dims;
        let [large, small] = match role {
            Role::Conv => [input(0), &node.dims],
            Role::Deconv => [&node.dims, input(0)],
            Role::WeightGradient => [input(1), input(0)],
        }
        .map(|dims| Images::new(dims));
        let moves_vectors = role != Role::WeightGradient && [large.channels, small.channels] == [groups; 2];
        let width = if moves_vectors { width_for(&[groups]) } else { 1 };

        let mut kernel = Kernel::new("grouped", width, self.target);
        kernel.option("role", format!("{role:?}")).option("kernel", window.kernel).option("stride", window.stride);
        kernel.option("padding", window.padding).option("dilation", window.dilation);
        kernel.input("source", &inputs[0], width).input("other", &inputs[1], 1);
        for (name, images) in [("large", large), ("small", small)] {
            kernel.numbers(&format!("{name}_size"), images.size.map(|side| Number::Parameter(side as isize)));
            kernel.divisor(&format!("{name}_channels"), images.channels);
            kernel.extent(&format!("{name}_group"), kernel.geometry((images.channels / groups) as isize));
        }

        let (pixels, first_dispatch) = (small.pixel_count(), self.dispatches.len());
        if role == Role::WeightGradient {
            let most_parts = (PARTIAL_SUMS.min(self.target.max_buffer_values) / node.len()).max(1);
            let part = pixels.div_ceil(most_parts).clamp(SHORT_PART, DEEPEST_SUM);
            let parts = pixels.div_ceil(part);
            let partial = self.floats(parts * node.len())?;
            kernel.divisor("weights", node.len()).param("part", part).param("pixels", pixels);
            let dims = [parts, node.len()];
            self.each_value(kernel, "grouped_weight_gradient", &dims, None, Epilogue::Store(&partial))?;
            self.reduce(Reduction::Sum, &partial, [1, parts, node.len()], epilogue)?;
        } else {
            let name = if role == Role::Conv { "grouped_conv" } else { "grouped_deconv" };
            self.each_value(kernel, name, &node.dims, Some(node.dims[3]), epilogue)?;
        }
        let terms = window.taps() * large.channels / groups;
        self.dispatches[first_dispatch].flops = 2 * (pixels * small.channels) as u64 * terms as u64;
        Ok(())
    }
}
