//! A frame that has been checked against one end of a model.

use wgpu::{TextureAspect, TextureDimension, TextureSampleType};

use super::frame::{Adjustment, Level, Plane, Resource};
use super::{Exposure, Frame, Transfer};
use crate::nn::{Architecture, Port};
use crate::{Error, Pair, Result, Shape};

/// A thread walks the channels of a buffer's pixel, and old software drivers silently cut longer loops short.
const MAX_BUFFER_CHANNELS: usize = 1 << 14;

/// A flat example is one line of pixels.
#[derive(Debug)]
pub(super) struct View {
    /// What messages call it.
    pub role: &'static str,
    pub parts: Vec<Part>,
    pub examples: usize,
    pub size: Pair,
    pub exposure: Option<Exposure>,
}

/// One texture or buffer of a [`View`].
#[derive(Debug)]
pub(super) struct Part {
    pub resource: Resource,
    pub transfer: Transfer,
    pub adjustment: Adjustment,
    pub first_channel: usize,
    pub channels: usize,
    /// The size of a texture's level or of a buffer's example, and where the part that is used starts in that.
    pub whole: Pair,
    pub origin: Pair,
    /// The floats from one x, y, channel and example to the next in a buffer, and those before its first value.
    pub strides: [usize; 4],
    pub start: usize,
    /// The examples side by side in a texture.
    pub columns: usize,
    /// Whether its one channel stands for all of a texture's colours.
    pub is_grey: bool,
}

impl View {
    /// Checks `frame` against the `port` of `layers`. An image may have any size yet.
    pub fn of(frame: &Frame, role: &'static str, layers: &Architecture, port: Port) -> Result<Self> {
        let (fault, wanted) = (|fault: String| Error::Data(format!("the {role} {fault}")), layers.shape_at(port));
        let is_light = layers.has_statistics() && port != Port::Code;
        if frame.exposure.is_some() && !(is_light && port == Port::Input) {
            return Err(fault("has an exposure, which only the input of an HDR denoiser takes".to_owned()));
        }
        let usual = if is_light { Transfer::Linear } else { Transfer::Stored };
        let mut view = Self { role, parts: Vec::new(), examples: 0, size: [0; 2], exposure: frame.exposure.clone() };
        for plane in &frame.planes {
            let (part, examples, size) = plane.part(wanted, usual, frame.planes.len() == 1).map_err(fault)?;
            if !view.parts.is_empty() && (examples, size) != (view.examples, view.size) {
                let [first, other] = [(view.examples, view.size), (examples, size)].map(describe);
                return Err(fault(format!("has parts of different sizes: {first} and {other}")));
            }
            view.parts.push(Part { first_channel: view.channels(), ..part });
            (view.examples, view.size) = (examples, size);
        }
        match wanted {
            Shape::Image { channels, .. } if channels != view.channels() => {
                Err(fault(format!("has {} channels, but the model has {channels} there", view.channels())))
            }
            Shape::Image { .. } => Ok(view),
            Shape::Features(_) | Shape::Sequence { .. } => view.check(view.examples, wanted).map(|()| view),
        }
    }

    pub fn channels(&self) -> usize {
        self.parts.iter().map(|part| part.channels).sum()
    }

    /// Refuses anything but this many examples of `shape`.
    pub fn check(&self, examples: usize, shape: Shape) -> Result<()> {
        let (has, channels) = (describe((self.examples, self.size)), self.channels());
        let needs = match shape.size() {
            Some(size) if (examples, size) != (self.examples, self.size) => describe((examples, size)),
            None if (examples, shape.values()) != (self.examples, channels * self.size[0] * self.size[1]) => {
                format!("{examples} of {} values, in {channels} channels", shape.values())
            }
            _ => return Ok(()),
        };
        Err(Error::Data(format!("the {} has the wrong size: it is {has}, but must be {needs}", self.role)))
    }

    /// Refuses an `output` that writes what this reads.
    pub fn check_apart(&self, output: &Self) -> Result<()> {
        let is_same = |read: &Part, written: &Part| match (&read.resource, &written.resource) {
            (Resource::Texture(a), Resource::Texture(b)) => {
                a.texture == b.texture && (a.mip, a.layer.unwrap_or(0)) == (b.mip, b.layer.unwrap_or(0))
            }
            (Resource::Buffer { buffer: a, .. }, Resource::Buffer { buffer: b, .. }) => a == b,
            _ => false,
        };
        if self.parts.iter().any(|read| output.parts.iter().any(|written| is_same(read, written))) {
            return Err(Error::Data(format!("the {} is also the {}; give each its own", self.role, output.role)));
        }
        Ok(())
    }
}

impl Plane {
    /// The plane, the number of its examples, and their size.
    fn part(&self, wanted: Shape, usual: Transfer, is_alone: bool) -> Result<(Part, usize, Pair), String> {
        let adjustment @ Adjustment { scale, offset, bounds: [min, max] } = self.adjustment;
        if !(scale.is_normal() && offset.is_finite() && min <= max) {
            return Err(format!(
                "has the scale {scale:?}, the offset {offset:?} and the clamp from {min:?} to {max:?}; a scale and an \
                 offset must be finite, a scale not 0, and a clamp in rising order"
            ));
        }
        let part = |whole: Pair, channels| {
            let [origin, size] = self.rect.unwrap_or([[0; 2], whole]);
            if (0..2).any(|axis| size[axis] == 0 || origin[axis].saturating_add(size[axis]) > whole[axis]) {
                let ([top, left], [size, whole]) = (origin, [size, whole].map(|size| describe((1, size))));
                return Err(format!("has a rectangle of {size} at x {left}, y {top}, which is no part of its {whole}"));
            }
            let (resource, transfer) = (self.resource.clone(), self.transfer.unwrap_or(usual));
            let (first_channel, strides, start, columns, is_grey) = (0, [0; 4], 0, 1, false);
            let part = Part {
                resource,
                transfer,
                adjustment,
                first_channel,
                channels,
                whole,
                origin,
                strides,
                start,
                columns,
                is_grey,
            };
            Ok((part, size))
        };
        match &self.resource {
            &Resource::Buffer { ref buffer, shape: given, interleaving } => {
                let shape = if given == Shape::Features(wanted.values()) { wanted } else { given };
                let (whole, channels) = shape.size().map_or(([1, shape.values()], 1), |size| (size, shape.channels()));
                let (strides, start) = buffer_strides(shape, interleaving)?;
                let bytes = (strides[3] as u64).saturating_mul(4);
                if buffer.size() == 0 || !buffer.size().is_multiple_of(bytes) {
                    let stride =
                        interleaving.map(|[stride, _]| format!(" at a stride of {stride}")).unwrap_or_default();
                    let size = buffer.size();
                    return Err(format!("buffer's size of {size} bytes is no whole number of {given} floats{stride}"));
                }
                if channels > MAX_BUFFER_CHANNELS {
                    return Err(format!("buffer has {channels} channels, over the limit of {MAX_BUFFER_CHANNELS}"));
                }
                let (part, size) = part(whole, channels)?;
                Ok((Part { strides, start, ..part }, (buffer.size() / bytes) as usize, size))
            }
            Resource::Texture(level) => {
                let (part, used) = part(level.size()?, 0)?;
                let (cell, components) = (self.cell.unwrap_or(used), level.components());
                if !(0..2).all(|axis| used[axis].is_multiple_of(cell[axis])) {
                    let [used, cell] = [used, cell].map(|size| describe((1, size)));
                    return Err(format!("texture's size of {used} is no whole number of cells of {cell}"));
                }
                let needed = wanted.size().map_or(wanted.values() / (cell[0] * cell[1]), |_| wanted.channels());
                let adapts =
                    is_alone && self.channels.is_none() && components >= 3 && [1, components].contains(&needed);
                let channels = if adapts { needed } else { self.channels.unwrap_or(components.min(3)) };
                if !(1..=components).contains(&channels) {
                    return Err(format!("texture's format {:?} cannot hold {channels} channels", level.format));
                }
                let (columns, is_grey) = (used[1] / cell[1], adapts && needed == 1);
                Ok((Part { channels, columns, is_grey, ..part }, used[0] / cell[0] * columns, cell))
            }
        }
    }
}

/// [`Part::strides`] and [`Part::start`] for examples of `shape`. A flat one is interleaved as one pixel would be.
fn buffer_strides(shape: Shape, interleaving: Option<[usize; 2]>) -> Result<([usize; 4], usize), String> {
    let together = shape.size().map_or(shape.values(), |_| shape.channels());
    match (interleaving, shape.size()) {
        (Some([stride, first]), _) if first.saturating_add(together) > stride => {
            Err(format!("buffer's stride of {stride} floats cannot hold {together} values from float {first} on"))
        }
        (Some([stride, first]), Some([height, width])) => {
            let line = width.saturating_mul(stride);
            Ok(([stride, line, 1, height.saturating_mul(line)], first))
        }
        (Some([stride, first]), None) => Ok(([1, 0, 0, stride], first)),
        (None, Some([height, width])) => Ok(([1, width, height.saturating_mul(width), shape.values()], 0)),
        (None, None) => Ok(([1, 0, 0, shape.values()], 0)),
    }
}

impl Level {
    /// What a shader reads of it.
    pub fn aspect(&self) -> TextureAspect {
        if self.format.has_depth_aspect() { TextureAspect::DepthOnly } else { TextureAspect::All }
    }

    pub fn components(&self) -> usize {
        self.format.components_with_aspect(self.aspect()).into()
    }

    /// Its size, if it exists and holds numbers that a model can take.
    fn size(&self) -> Result<Pair, String> {
        let Self { texture, format, mip, layer } = self;
        let (mips, layers) = (texture.mip_level_count(), texture.depth_or_array_layers());
        let kind = format.sample_type(Some(self.aspect()), None);
        if !matches!(kind, Some(TextureSampleType::Float { .. } | TextureSampleType::Depth)) {
            Err(format!("texture's format {format:?} is not a float, normalised or depth format"))
        } else if texture.dimension() != TextureDimension::D2 {
            Err("texture is not a 2D texture".to_owned())
        } else if texture.sample_count() != 1 {
            Err("texture is multisampled; resolve it first".to_owned())
        } else if layer.map_or(layers > 1, |layer| layer >= layers) {
            Err(format!("texture has {layers} layers; choose one from 0 to {}", layers - 1))
        } else if *mip >= mips {
            Err(format!("texture has {mips} mip levels, so it has no level {mip}"))
        } else {
            Ok([texture.height(), texture.width()].map(|side| (side >> mip).max(1) as usize))
        }
    }
}

/// A size as graphics people write it: the width first.
pub(super) fn describe((examples, [height, width]): (usize, Pair)) -> String {
    if examples == 1 { format!("{width}x{height}") } else { format!("{examples} examples of {width}x{height}") }
}
