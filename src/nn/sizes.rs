//! A graph at other sizes than its own.

use super::growth::Growth;
use super::op::{Id, Node, Op};
use super::{Architecture, Extent, Port};
use crate::{Error, Pair, Result, Shape};

impl Architecture {
    /// Whether the same weights work on images of other sizes: see [`at`](Self::at).
    pub fn takes_any_size(&self) -> bool {
        self.growth.is_some()
    }

    /// Makes it take no other size.
    pub(crate) fn keep_own_size(&mut self) {
        (self.any_size, self.growth) = (false, None);
    }

    /// The multiple that an image's `[height, width]` must have for every stride to divide it, so that upsampling
    /// restores the size and skips line up.
    pub fn size_multiple(&self) -> Pair {
        self.growth.as_ref().map_or([1; 2], |growth| growth.multiple)
    }

    pub(crate) fn growth(&self) -> Option<&Growth> {
        self.growth.as_deref()
    }

    /// The same graph for images of another `[height, width]`.
    ///
    /// A mirrored decoder restores any size; one that is written out may need a [multiple](Self::size_multiple).
    pub fn at(&self, size: Pair) -> Result<Self> {
        let (own, wanted) = (self.padded_input(), self.input.with_size(size));
        let growth = match &self.growth {
            _ if wanted == own => return Ok(self.unpadded()),
            Some(growth) => growth,
            None => {
                return Err(Error::Model(format!(
                    "the model is not fully convolutional, so it takes examples of shape {own} only, not {wanted}"
                )));
            }
        };
        let graph = self.retraced(wanted)?;
        // An image that has shrunk to one pixel must not be taken for a value that is meant to be broadcast.
        for (id, Node(op, inputs)) in graph.nodes.iter().enumerate() {
            let dims = graph.shapes.dims(id, 1);
            let is_stretched = |&input: &Id| {
                let pairs = graph.shapes.dims(input, 1).into_iter().enumerate().rev().zip(dims.iter().rev());
                pairs.into_iter().any(|((axis, own), &whole)| own != whole && growth.steps(input, axis) != [0; 2])
            };
            if matches!(op, Op::Binary(_) | Op::Select) && inputs.iter().any(is_stretched) {
                return Err(graph.blame(id, Error::Graph("its inputs differ in size".into())));
            }
        }
        Ok(graph)
    }

    /// The size of the input for which a `port` has this `size`, or else the next larger one that lines up as the
    /// model's own does.
    pub(crate) fn input_size(&self, port: Port, size: Pair) -> Pair {
        let own = self.padded_input().size().unwrap_or_default();
        let (Some(growth), Ok(id)) = (&self.growth, self.port(port)) else { return own };
        let reached = self.shapes.shape(id).size().unwrap_or(size);
        [0, 1].map(|axis| {
            let steps = Extent::from(size[axis]) - reached[axis];
            let more = steps.div_ceil(growth.steps(id, 2 + axis)[axis].max(1)) * growth.multiple[axis];
            (more + own[axis]).max(1).fixed().unwrap_or(1) as usize
        })
    }

    /// The graph at the next size that its strides divide, unless its layers do not line up there.
    pub(crate) fn aligned(&self) -> Self {
        let (size, multiple) = (self.padded_input().size().unwrap_or_default(), self.size_multiple());
        let aligned = self.at([0, 1].map(|axis| size[axis].next_multiple_of(multiple[axis])));
        aligned
            .ok()
            .filter(|graph| graph.zoom().is_some() && graph.zoom() == self.zoom())
            .unwrap_or_else(|| self.unpadded())
    }

    /// How many times larger the output is than the input, if that is a whole number along each axis.
    pub(crate) fn zoom(&self) -> Option<Pair> {
        let (from, to) = (self.input.size()?, self.output().size()?);
        (0..2).all(|axis| to[axis].is_multiple_of(from[axis])).then(|| [0, 1].map(|axis| to[axis] / from[axis]))
    }

    /// The size of the input that gives an `output` of this size, or the next larger one.
    pub(crate) fn input_size_for(&self, output: Pair) -> Pair {
        let by_zoom = |zoom: Pair| [0, 1].map(|axis| output[axis].div_ceil(zoom[axis]));
        self.zoom().map_or_else(|| self.input_size(Port::Output, output), by_zoom)
    }

    /// The graph for examples of shape `input`. Where the layers do not line up at its size, it pads by reflection.
    pub fn fitted_to(&self, input: Shape) -> Result<Self> {
        let Some(size) = input.size().filter(|_| self.takes_any_size() && input.channels() == self.input.channels())
        else {
            let misfit =
                || Error::Data(format!("the examples have the shape {input}, but the model needs {}", self.input));
            return if input.can_be_read_as(self.input) { Ok(self.clone()) } else { Err(misfit()) };
        };
        let Some(zoom) = self.zoom() else { return self.at(size) };
        let restoring = |size: Pair| {
            let graph = self.at(size)?;
            let fault = || Error::Limit(format!("the model's layers cannot restore {}", graph.input));
            if graph.zoom() == Some(zoom) { Ok(graph) } else { Err(fault()) }
        };
        // The layers line up at the model's own size, and so at whole strides from it.
        let (padded, own) = (self.input_size(Port::Input, size), self.padded_input().size().unwrap_or(size));
        let graph = restoring(size)
            .or_else(|_| restoring(padded))
            .or_else(|_| restoring([0, 1].map(|axis| padded[axis].max(own[axis]))))?;
        Ok(Self { padded: graph.input.size().filter(|&padded| padded != size), input, ..graph })
    }

    /// The shape that its nodes take.
    pub(crate) fn padded_input(&self) -> Shape {
        self.padded.map_or(self.input, |size| self.input.with_size(size))
    }

    /// The same graph, for inputs that are padded already.
    pub(crate) fn unpadded(&self) -> Self {
        Self { input: self.padded_input(), padded: None, ..self.clone() }
    }

    /// The same graph, which was traced from the nodes of `other`, with that one's padding.
    pub(crate) fn padding_like(mut self, other: &Self) -> Self {
        if !other.takes_any_size() {
            self.keep_own_size();
        }
        Self { input: other.input, padded: other.padded, ..self }
    }
}
