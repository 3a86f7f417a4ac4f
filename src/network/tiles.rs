//! Images of any size for a fully convolutional model: padding, and tiles that overlap so far that they leave no seam.
//!
//! The image is padded at its right and bottom until the layers line up. All tiles have one size, and start a whole
//! number of [strides](Architecture::size_multiple) into it, so every window lies where it would without tiles.

use std::ops::Range;

use super::Section;
use crate::model::Model;
use crate::recipe::{Architecture, Operation, Source};
use crate::{Error, Pair, Result, Shape, Window};

/// One tile, in pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tile {
    /// Where it starts in the section's input.
    pub source: Pair,
    /// Where the part of its result that is kept starts: in that result, and in the whole output.
    pub inset: Pair,
    pub corner: Pair,
    /// The size of that part.
    pub extent: Pair,
}

/// How an image goes through a section of a model.
#[derive(Clone, Debug)]
pub(crate) struct Tiles {
    /// The layers at the size of a tile.
    pub layers: Architecture,
    pub tiles: Vec<Tile>,
}

/// A model's layers for images of one size.
#[derive(Clone, Debug)]
pub(crate) struct Fitted {
    /// At the padded size.
    pub layers: Architecture,
    /// The output, with what the padding added cropped away.
    pub output: Shape,
}

/// How many times larger the output is than the input, if that is a whole number along each axis.
pub(crate) fn zoom(layers: &Architecture) -> Option<Pair> {
    let (from, to) = (layers.input.size()?, layers.output().size()?);
    (0..2).all(|axis| to[axis].is_multiple_of(from[axis])).then(|| [0, 1].map(|axis| to[axis] / from[axis]))
}

/// The size of the input that gives an `output` of this size, if any does.
pub(crate) fn input_size(model: &Model, output: Pair) -> Result<Pair> {
    let own = model.architecture();
    let (Some(from), Some(to), true) = (own.input.size(), own.output().size(), own.is_fully_convolutional()) else {
        return Ok(own.input.size().unwrap_or_default());
    };
    if let Some(zoom) = zoom(own) {
        return Ok([0, 1].map(|axis| output[axis].div_ceil(zoom[axis])));
    }
    // Each further stride of input adds the same to the output.
    let stride = own.size_multiple();
    let next = model.architecture_at([0, 1].map(|axis| from[axis] + stride[axis]))?.output().size().unwrap_or(to);
    Ok([0, 1].map(|axis| {
        let strides = (output[axis] as isize - to[axis] as isize) / (next[axis] - to[axis]).max(1) as isize;
        from[axis].saturating_add_signed(strides * stride[axis] as isize)
    }))
}

impl Fitted {
    /// For inputs of `size`, padded only if the layers need it.
    pub fn new(model: &Model, size: Pair) -> Result<Self> {
        let own = model.architecture();
        let Some(zoom) = zoom(own).filter(|_| own.is_fully_convolutional()) else {
            return model.architecture_at(size).map(|layers| Self { output: layers.output(), layers });
        };
        let output_for = |size: Pair| {
            Shape::image(own.output().channels(), size[0].saturating_mul(zoom[0]), size[1].saturating_mul(zoom[1]))
        };
        // The layers line up at the model's own size, and so at whole strides from it.
        let (own_size, multiple) = (own.input.size().unwrap_or(size), own.size_multiple());
        let padded = [0, 1].map(|axis| match size[axis].checked_sub(own_size[axis]) {
            Some(more) => own_size[axis].saturating_add(more.div_ceil(multiple[axis]).saturating_mul(multiple[axis])),
            None => own_size[axis] - (own_size[axis] - size[axis]) / multiple[axis] * multiple[axis],
        });
        let large_enough = [0, 1].map(|axis| padded[axis].max(own_size[axis]));
        let restoring = |size: Pair| {
            let layers = model.architecture_at(size)?;
            let fault = || Error::Limit(format!("the model's layers cannot restore {}", layers.input));
            if layers.output() == output_for(size) { Ok(layers) } else { Err(fault()) }
        };
        let layers = restoring(size).or_else(|_| restoring(padded)).or_else(|_| restoring(large_enough))?;
        Ok(Self { layers, output: output_for(size) })
    }

    /// The shape that `section` gives for the whole image. A code keeps its padding, so that it can be decoded.
    pub fn result(&self, section: Section) -> Shape {
        if section == Section::Encoder { self.layers.code() } else { self.output }
    }

    /// The fewest tiles whose layers pass `check`, which refuses larger ones with [`Error::Limit`].
    pub fn cut(&self, model: &Model, section: Section, check: impl Fn(&Architecture) -> Result<()>) -> Result<Tiles> {
        let result = self.result(section).size();
        let is_convolutional = self.layers.is_fully_convolutional();
        let (Some(padded), Some(result), true) = (self.layers.input.size(), result, is_convolutional) else {
            let whole = Tile { source: [0; 2], inset: [0; 2], corner: [0; 2], extent: result.unwrap_or_default() };
            return check(&self.layers).map(|()| Tiles { layers: self.layers.clone(), tiles: vec![whole] });
        };
        let axes = [0, 1].map(|axis| Axis::new(&self.layers, section, axis));
        let cut = |removed: Pair| {
            let layers =
                model.architecture_at([0, 1].map(|a| padded[a].saturating_sub(removed[a] * axes[a].stride)))?;
            check(&layers)?;
            let [rows, columns] = [0, 1].map(|axis| axes[axis].spans(removed[axis], result[axis]));
            let tiles = rows.iter().flat_map(|row| columns.iter().map(|column| Span::join([*row, *column])));
            Ok(Tiles { tiles: tiles.collect(), layers })
        };
        let within = |side: usize| [0, 1].map(|axis| axes[axis].removal(padded[axis].saturating_sub(side)));

        let refusal = match cut([0; 2]) {
            Err(Error::Limit(refusal)) => refusal,
            whole => return whole,
        };
        let (mut fitting, mut too_large) = (0, padded[0].max(padded[1]));
        while too_large - fitting > 1 {
            let side = fitting.midpoint(too_large);
            *if cut(within(side)).is_ok() { &mut fitting } else { &mut too_large } = side;
        }
        let removed = within(fitting);
        cut([0, 1].map(|axis| axes[axis].evened(removed[axis]))).or_else(|_| cut(removed)).map_err(|error| {
            Error::Limit(if removed == [0; 2] { refusal } else { format!("even in the smallest tiles, {error}") })
        })
    }
}

/// One axis of a [`Tile`].
#[derive(Clone, Copy)]
struct Span {
    source: usize,
    inset: usize,
    corner: usize,
    extent: usize,
}

impl Span {
    fn join(spans: [Self; 2]) -> Tile {
        Tile {
            source: spans.map(|span| span.source),
            inset: spans.map(|span| span.inset),
            corner: spans.map(|span| span.corner),
            extent: spans.map(|span| span.extent),
        }
    }
}

/// How tiles can lie along one axis. A tile is the padded image less some strides, which are called `removed`.
struct Axis {
    /// One stride, in pixels of the model's input, the section's input and the section's result.
    stride: usize,
    source_stride: usize,
    result_stride: usize,
    /// The part of the padded image's result that depends on nothing beyond its edges.
    sound: Range<usize>,
}

impl Axis {
    fn new(layers: &Architecture, section: Section, axis: usize) -> Self {
        let (stages, stride) = (section.stages(layers), layers.size_multiple()[axis]);
        let length = |shape: Shape| shape.size().map_or(1, |size| size[axis]) as i64;
        // Entry `i` describes the input of stage `i`.
        let (mut strides, mut sound) = (vec![stride], vec![(0, length(layers.input))]);
        for (index, stage) in layers.stages.iter().enumerate() {
            let geometry = |window: Window| {
                let span = (window.kernel[axis] - 1) * window.dilation[axis] + 1;
                [window.stride[axis], window.padding[axis], span].map(|value| value as i64)
            };
            let meet = |(start, end): (i64, i64), other: usize| (start.max(sound[other].0), end.min(sound[other].1));
            let step = strides[index];
            let shrink = |(start, end): (i64, i64), [stride, padding, span]: [i64; 3]| {
                let first = (start + padding + stride - 1).div_euclid(stride);
                ((first, (end + padding - span).div_euclid(stride) + 1), step / stride as usize)
            };
            let grow = |(start, end): (i64, i64), [stride, padding, span]: [i64; 3]| {
                (((start - 1) * stride - padding + span, end * stride - padding), step * stride as usize)
            };
            let own = sound[index];
            let ((start, end), step) = match stage.operation {
                Operation::Conv(window) | Operation::MaxPool(window) | Operation::AvgPool(window) => {
                    shrink(own, geometry(window))
                }
                Operation::Deconv(window) => grow(own, geometry(window)),
                Operation::Unpool { pool } => match layers.stages[pool].operation {
                    Operation::MaxPool(window) => grow(meet(own, pool + 1), geometry(window)),
                    _ => (own, step),
                },
                Operation::Repeat { scale, offset } => grow(own, [scale, offset, scale].map(|pair| pair[axis] as i64)),
                Operation::Concat(Source::Stage(from)) | Operation::Add(Source::Stage(from)) => {
                    (meet(own, from + 1), step)
                }
                _ => (own, step),
            };
            let whole = length(stage.output);
            strides.push(step);
            sound.push(if index < stages.start { (0, whole) } else { (start.max(0), end.min(whole)) });
        }
        let (start, end) = sound[stages.end];
        let (source_stride, result_stride) = (strides[stages.start], strides[stages.end].max(1));
        Self { stride, source_stride, result_stride, sound: start as usize..end.max(0) as usize }
    }

    /// How many strides a tile may start after the one before it, if none were removed.
    fn room(&self) -> usize {
        self.sound.len() / self.result_stride
    }

    /// The strides to remove so that a tile is `pixels` shorter, or as many as can be.
    fn removal(&self, pixels: usize) -> usize {
        pixels.div_ceil(self.stride).min(self.room().saturating_sub(1))
    }

    /// The most strides that can be removed without needing more tiles than with `removed`.
    fn evened(&self, removed: usize) -> usize {
        let later_tiles = removed.div_ceil((self.room() - removed).max(1));
        later_tiles * self.room() / (later_tiles + 1)
    }

    /// Tiles that together give the first `length` pixels of the result. The last ends with the padded image.
    fn spans(&self, removed: usize, length: usize) -> Vec<Span> {
        let (mut spans, mut start, mut done) = (Vec::new(), 0, 0);
        while done < length {
            let end = if start == removed { length } else { self.sound.end - (removed - start) * self.result_stride };
            let (source, inset) = (start * self.source_stride, done - start * self.result_stride);
            spans.push(Span { source, inset, corner: done, extent: end.min(length) - done });
            (start, done) = ((start + self.room() - removed).min(removed), end);
        }
        spans
    }
}
