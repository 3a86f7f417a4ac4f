//! Padding an export's input and cropping its output, where the model's layers do not line up.

use super::nodes::Exporter;
use super::proto::Attribute;
use crate::model::Model;
use crate::nn::{Border, Entry, Extent};
use crate::{Pair, Shape};

/// A long product is taken in parts of so many factors, which keeps its formula shallow.
const FACTORS: usize = 256;

impl Exporter<'_> {
    /// The start as `model` pads it for an `entry`, or `None` if it never does.
    pub fn padded_start(&self, model: &Model, entry: Entry) -> Option<String> {
        let (x, own) = (self.names[&self.start].clone(), model.architecture());
        if self.is_free {
            return self.free_size(model, entry).map(|(size, reach)| self.reflected(x, &size, reach));
        }
        // `Pad` cannot add more than the image's size.
        let (size, padded) = own.input.size().zip(own.padded)?;
        let sources = |axis: usize| (0..padded[axis] as i64).map(move |at| Border::Reflect.source(at, size[axis]));
        Some((0..2).fold(x, |x, axis| self.take(&x, 2 + axis, &Vec::from_iter(sources(axis)))))
    }

    /// The size to which an input of any size is padded, as in `fitted_to`, and the most pixels that this adds.
    ///
    /// Where the layers do not line up, it differs from the model's own size by whole strides. Where that is still too
    /// small for some window, it is at least the model's own.
    fn free_size(&self, model: &Model, entry: Entry) -> Option<([Extent; 2], usize)> {
        // Only an output that is a whole multiple of its input can be cropped.
        self.graph.zoom()?;
        let (own, multiple) = (self.graph.input.size()?, self.graph.size_multiple());
        let lines_up = |entry: Entry, axis: usize, side: usize| {
            let size = [0, 1].map(|it| if it == axis { side } else { own[it] });
            model.graph_for(entry, self.graph.input.with_size(size)).is_ok_and(|graph| graph.padded.is_none())
        };
        let is_under = |least: Pair| {
            let lacks = (0..2).filter(|&axis| least[axis] > 1).map(|axis| Extent::from(least[axis]) - self.side(axis));
            lacks.reduce(Extent::max).map(|lack| lack.max(0).min(1))
        };
        let misfits = [0, 1].into_iter().filter_map(|axis| {
            let shifted = self.side(axis) + (multiple[axis] - own[axis] % multiple[axis]);
            let excess = shifted.clone() - shifted / multiple[axis] * multiple[axis];
            let fitting = Vec::from_iter((0..multiple[axis]).filter(|&by| lines_up(entry, axis, own[axis] + by)));
            let differs = |&by: &usize| ((excess.clone() - by) * (excess.clone() - by)).min(1);
            let parts = fitting.chunks(FACTORS).map(|part| Extent::product(&Vec::from_iter(part.iter().map(differs))));
            (fitting.len() < multiple[axis]).then(|| Extent::product(&Vec::from_iter(parts)))
        });
        let least = [0, 1].map(|axis| (1..own[axis]).find(|&side| lines_up(entry, axis, side)).unwrap_or(own[axis]));
        let pads = misfits.chain(is_under(least)).reduce(Extent::max)?;

        // The least side that whole strides from the model's own make large enough.
        let takes_own = is_under([0, 1].map(|axis| {
            let mut sides = ((own[axis] - 1) % multiple[axis] + 1..own[axis]).step_by(multiple[axis]);
            let least = sides.find(|&side| lines_up(Entry::Reconstruct, axis, side)).unwrap_or(own[axis]);
            (least + 1).saturating_sub(multiple[axis])
        }));
        let size = [0, 1].map(|axis| {
            let (step, rest) = (multiple[axis], own[axis] % multiple[axis]);
            let aligned = (self.side(axis) + (step - 1 - rest)) / step * step + rest;
            let padded = takes_own.iter().fold(aligned, |side, it| side.max(it.clone() * own[axis]));
            (pads.clone() * padded).max(self.side(axis))
        });
        Some((size, multiple.into_iter().chain(takes_own.and(Some(own)).into_iter().flatten()).max()?))
    }

    /// `x` mirrored out to `size`, which is at most `reach` pixels more.
    ///
    /// `Pad` cannot mirror a single pixel, nor add as many as there are. So it takes steps, which nearly double a side.
    fn reflected(&self, x: String, size: &[Extent; 2], reach: usize) -> String {
        let (onnx, size) = (self.onnx, self.extents(size));
        let [zero, one, two, axes, others] = [&[0][..], &[1], &[2], &[2, 3], &[0; 6]].map(|it| onnx.ints(it));
        (0..=reach.next_power_of_two().ilog2()).fold(x, |x, step| {
            let sides = onnx.call("Gather", &[&onnx.call("Shape", &[&x]), &axes]);
            let (mode, room) = match step {
                0 => ("edge", onnx.call("Max", &[&onnx.call("Sub", &[&two, &sides]), &zero])),
                _ => ("reflect", onnx.call("Sub", &[&sides, &one])),
            };
            let added = onnx.call("Min", &[&onnx.call("Sub", &[&size, &sides]), &room]);
            onnx.node("Pad", &[&x, &onnx.concat(0, &[others.clone(), added])], [Attribute::of_text("mode", mode)])
        })
    }

    /// The `output` of an `entry` without what padding added. The model's own output has the shape `own`.
    pub fn cropped(&self, output: String, entry: Entry, own: Shape) -> String {
        let Some(own) = own.size() else { return output };
        (0..2).fold(output, |x, axis| {
            let end = match (self.is_free, entry) {
                (false, _) => own[axis].into(),
                // Only a code of the model's own size tells how large its image was. An end past the edge cuts nothing.
                (true, Entry::Decode) => (self.has_other_size() * i32::MAX as usize).max(own[axis]),
                (true, _) => self.side(axis) * self.graph.zoom().map_or(1, |zoom| zoom[axis]),
            };
            self.slice(&x, 2 + axis, 0.into(), end, 1)
        })
    }
}
