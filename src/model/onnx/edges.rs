//! Padding an export's input and cropping its output, where the model's layers do not line up.

use super::nodes::Exporter;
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
            let added = self.free_padding(model, entry)?;
            return Some(
                (0..2).fold(x, |x, axis| self.pad(&x, 4, 2 + axis, [0.into(), added[axis].clone()], Border::Reflect)),
            );
        }
        // `Pad` cannot add more than the image's size.
        let (size, padded) = own.input.size().zip(own.padded)?;
        let sources = |axis: usize| (0..padded[axis] as i64).map(move |at| Border::Reflect.source(at, size[axis]));
        Some((0..2).fold(x, |x, axis| self.take(&x, 2 + axis, &Vec::from_iter(sources(axis)))))
    }

    /// The rows and columns that an input of any size gains: none where the layers line up along both axes, and
    /// otherwise as many as make it differ from the model's own size by whole strides.
    fn free_padding(&self, model: &Model, entry: Entry) -> Option<[Extent; 2]> {
        // Only an output that is a whole multiple of its input can be cropped.
        self.graph.zoom()?;
        let (own, multiple) = (self.graph.input.size()?, self.graph.size_multiple());
        let lines_up = |size: Pair| {
            model.graph_for(entry, self.graph.input.with_size(size)).is_ok_and(|graph| graph.padded.is_none())
        };
        let remainder = |x: Extent, axis: usize| x.clone() - x / multiple[axis] * multiple[axis];
        let excess =
            [0, 1].map(|axis| remainder(self.side(axis) + (multiple[axis] - own[axis] % multiple[axis]), axis));
        let misfits = [0, 1].into_iter().filter_map(|axis| {
            let grown = |by: usize| [0, 1].map(|it| own[it] + if it == axis { by } else { 0 });
            let fitting = Vec::from_iter((0..multiple[axis]).filter(|&by| lines_up(grown(by))));
            let differs = |&by: &usize| ((excess[axis].clone() - by) * (excess[axis].clone() - by)).min(1);
            let parts = fitting.chunks(FACTORS).map(|part| Extent::product(&Vec::from_iter(part.iter().map(differs))));
            (fitting.len() < multiple[axis]).then(|| Extent::product(&Vec::from_iter(parts)))
        });
        let pads = misfits.reduce(Extent::max)?;
        Some([0, 1].map(|axis| pads.clone() * remainder(Extent::from(multiple[axis]) - excess[axis].clone(), axis)))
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
