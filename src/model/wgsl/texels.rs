//! Follows the axes of a code's image through the decoder, and refuses whatever joins one texel with another.

use std::collections::HashMap;

use crate::nn::op::{Id, Node, Op};
use crate::nn::{Architecture, Filter, Port, limits};
use crate::shape::count_of;
use crate::{Error, Pair, Result, Shape};

const IMAGE_AXES: Pair = [2, 3];

/// A decoder of which one call of a function can compute a texel, or a whole example if its code is no image.
pub struct Decoder {
    /// The model, at a size that its strides divide.
    pub graph: Architecture,
    pub code: Id,
    pub output: Id,
    /// The nodes from the code to the output.
    pub steps: Vec<Id>,
    /// Whether it starts by enlarging the code bilinearly, which is left to the caller's sampler.
    pub is_filtered: bool,
    /// The shape that the model gives.
    pub shape: Shape,
    /// For each node that is an image: where its texels lie.
    pub texels: HashMap<Id, Texels>,
}

#[derive(Clone, Copy)]
pub struct Texels {
    /// The axes that run down and across.
    pub axes: Pair,
    /// How many different texels the node makes of each that it gets, along those.
    pub block: Pair,
}

impl Decoder {
    pub fn of(own: &Architecture) -> Result<Self> {
        own.require_decodable()?;
        // An axis of one texel could not be told from any other axis of 1.
        let is_image = |graph: &Architecture| graph.code().size().is_some_and(|size| size.iter().all(|&side| side > 1));
        let aligned = own.aligned();
        let size = aligned.code().size().map(|size| aligned.input_size(Port::Code, size.map(|side| side.max(2))));
        let graph = size.and_then(|size| own.at(size).ok()).filter(is_image).unwrap_or_else(|| own.unpadded());

        let (code, output) = (graph.port(Port::Code)?, graph.port(Port::Output)?);
        let steps = graph.needed([output], |id| id == code, false);
        within("the decoder has", steps.len(), "operations", limits::SHADER_OPERATIONS)?;
        let texels =
            is_image(&graph).then_some((code, Texels { axes: IMAGE_AXES, block: [1; 2] })).into_iter().collect();
        let mut decoder = Self { graph, code, output, steps, is_filtered: false, shape: own.output(), texels };
        for id in decoder.steps.clone() {
            decoder.follow(id).map_err(|error| decoder.graph.blame(id, error))?;
        }
        if decoder.texels.get(&output).is_some_and(|texels| texels.axes != IMAGE_AXES || decoder.shape.size().is_none())
        {
            return Err(decoder.graph.blame(output, not_per_texel("moves texels")));
        }
        decoder.check_sizes().map(|()| decoder)
    }

    /// The extents of what one call computes of the node `id`.
    pub fn dims(&self, id: Id) -> Vec<usize> {
        let mut dims = self.graph.shapes.dims(id, 1);
        if let Some(Texels { axes, block }) = self.texels.get(&id) {
            (dims[axes[0]], dims[axes[1]]) = (block[0], block[1]);
        }
        dims
    }

    /// How many texels of the output there are to one of the node `id`, down and across, if it is an image.
    pub fn zoom_from(&self, id: Id) -> Option<Pair> {
        let (own, last) = (self.size(id)?, self.size(self.output)?);
        Some([0, 1].map(|side| last[side] / own[side]))
    }

    /// The same from the code.
    pub fn zoom(&self) -> Option<Pair> {
        self.zoom_from(self.code)
    }

    /// Whether the result depends on the texel's place in its block.
    pub fn reads_position(&self) -> bool {
        self.texels.values().any(|texels| texels.block != [1; 2])
    }

    fn size(&self, id: Id) -> Option<Pair> {
        self.texels.get(&id).map(|texels| texels.axes.map(|axis| self.graph.shapes.dims(id, 1)[axis]))
    }

    /// Notes where the texels of the node `id` lie, if it reads an image.
    fn follow(&mut self, id: Id) -> Result<()> {
        let (node @ Node(op, inputs), shapes) = (&self.graph.nodes[id], &self.graph.shapes);
        let inputs = if *op == Op::WhileTraining { &inputs[..1] } else { inputs };
        let Some((image, size)) = inputs.iter().find_map(|&input| Some((input, self.size(input)?))) else {
            return Ok(());
        };
        let (from, to, axes) = (shapes.dims(image, 1), shapes.dims(id, 1), self.texels[&image].axes);
        let need = |holds: bool, fault: &str| if holds { Ok(()) } else { Err(not_per_texel(fault)) };
        let apart = |holds: bool| need(holds, "needs other texels than its own");
        // Broadcasting lines axes up from the last.
        let moved = |input: Id, axes: Pair| axes.map(|axis| axis + to.len() - shapes.dims(input, 1).len());
        let enlarges = |scale: Pair| axes == IMAGE_AXES && (0..2).all(|side| to[2 + side] == size[side] * scale[side]);
        let mut texels = Texels { axes, block: [1; 2] };
        match *op {
            Op::Unary(_) | Op::WhileTraining => {}
            Op::Binary(_) | Op::Select | Op::Concat { .. } | Op::Expand(_) => {
                texels.axes = moved(image, axes);
                apart(op.axis().is_none_or(|axis| !axes.contains(&axis)))?;
                for &input in inputs {
                    let dims = shapes.dims(input, 1);
                    let is_even =
                        |axis: usize| (axis + dims.len()).checked_sub(to.len()).is_none_or(|at| dims[at] == 1);
                    match self.texels.get(&input) {
                        Some(other) => apart(moved(input, other.axes) == texels.axes)?,
                        None => need(texels.axes.into_iter().all(is_even), "differs from texel to texel")?,
                    }
                }
            }
            Op::BatchNorm { .. } => apart(!axes.contains(&1))?,
            Op::Reduce(_, ref over) => apart(!over.iter().any(|axis| axes.contains(axis)))?,
            Op::MatMul => {
                apart(!self.texels.contains_key(&inputs[1]) && !axes.contains(&(from.len() - 1)))?;
                texels.axes = moved(image, axes);
            }
            Op::Permute(ref order) => texels.axes = axes.map(|axis| order.iter().take_while(|&&it| it != axis).count()),
            // An axis may take in those after it, as in a pixel shuffle, but no more.
            Op::Reshape(_) => {
                for side in 0..2 {
                    let starts_alike = |&axis: &usize| count_of(&to[..axis]) == count_of(&from[..axes[side]]);
                    let axis = (0..to.len()).filter(starts_alike).find(|&axis| to[axis].is_multiple_of(size[side]));
                    texels.axes[side] = axis.ok_or_else(|| not_per_texel("needs other texels than its own"))?;
                    texels.block[side] = to[texels.axes[side]] / size[side];
                }
            }
            Op::Conv(_) | Op::Deconv { .. } => {
                let window = shapes.window(node).ok_or_else(|| not_per_texel("has no window"))?;
                texels.block = if matches!(op, Op::Conv(_)) { [1; 2] } else { window.stride };
                let is_dense = (0..2).all(|side| window.kernel[side] == 1 || window.dilation[side] == 1);
                let is_block = [window.kernel, window.stride, window.padding] == [texels.block, texels.block, [0; 2]];
                apart(is_block && is_dense && enlarges(texels.block))?;
            }
            Op::Repeat { scale, offset, .. } => apart(offset == [0; 2] && enlarges(scale))?,
            Op::Resize { scale, filter, aligns_corners, .. } => {
                let whole = [0, 1].map(|side| to[2 + side] / size[side]);
                apart(enlarges(whole) && scale.is_none_or(|scale| scale == whole.map(|it| it as f64)))?;
                if filter != Filter::Nearest && whole != [1; 2] {
                    apart(filter == Filter::Bilinear && !aligns_corners)?;
                    let is_alone =
                        self.steps.iter().all(|&it| it == id || !self.graph.nodes[it].1.contains(&self.code));
                    let is_last = self.graph.output().size() == Some([to[2], to[3]]);
                    let fault = "blends texels, as a sampler can only if it takes the code itself to the output's size";
                    need(image == self.code && is_alone && is_last, fault)?;
                    self.is_filtered = true;
                }
            }
            _ => apart(op.axis().is_some_and(|axis| !axes.contains(&axis)))?,
        }
        self.texels.insert(id, texels);
        Ok(())
    }

    /// Refuses a large decoder before any of it is copied.
    fn check_sizes(&self) -> Result<()> {
        let (follows_code, count) = (self.graph.following(self.code), |id: Id| count_of(&self.dims(id)));
        within("the code has", count(self.code), "values", limits::SHADER_VALUES)?;
        self.steps.iter().try_for_each(|&id| {
            match follows_code[id] {
                true => within("it gives", count(id), "values", limits::SHADER_VALUES),
                false => within("it has", count(id), "weights", limits::SHADER_ARITHMETIC),
            }
            .map_err(|error| self.graph.blame(id, error))
        })
    }
}

fn not_per_texel(fault: &str) -> Error {
    Error::Model(format!(
        "it {fault}. A shader's function decodes one texel from one texel of the code, as 1x1 convolutions do"
    ))
}

fn within(subject: &str, count: usize, what: &str, limit: usize) -> Result<()> {
    match count <= limit {
        true => Ok(()),
        false => {
            Err(Error::Limit(format!("{subject} {count} {what}, over the limit of {limit} for a shader's function")))
        }
    }
}
