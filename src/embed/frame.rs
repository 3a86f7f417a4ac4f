//! What a host hands over: textures and buffers, and how their values become a model's channels.

use wgpu::{TextureDimension, TextureSampleType};

use crate::{Error, Pair, Result, Shape};

/// A thread walks the channels of a buffer's pixel, and old software drivers silently cut longer loops short.
const MAX_BUFFER_CHANNELS: usize = 1 << 14;

/// The curve between a frame's colours and the model's numbers. Output goes through its inverse, and alpha through
/// neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transfer {
    /// The numbers as they are stored. A byte is divided by 255, in sRGB formats too, as it is in an image file.
    #[default]
    Stored,
    /// From linear light to sRGB levels: for a model trained on image files, and a texture that holds linear light.
    Srgb,
    /// `ln(1 + x)` of linear light, keeping the sign: for high dynamic range.
    Log,
}

/// Textures or buffers of the host's that hold a model's input, code or output. It shares them, and copies nothing.
///
/// A `&wgpu::Texture` converts into a frame. For more than that:
///
/// ```
/// # use autoenc::{embed::{Frame, Transfer}, wgpu::Texture};
/// # fn nine_channels(colour: &Texture, albedo: &Texture, normal: &Texture) -> Frame {
/// Frame::texture(colour).transfer(Transfer::Log).and(albedo).and(normal)
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Frame {
    planes: Vec<Plane>,
}

#[derive(Clone, Debug)]
struct Plane {
    resource: Resource,
    /// The shape of a buffer's examples.
    shape: Option<Shape>,
    cell: Option<Pair>,
    channels: Option<usize>,
    transfer: Transfer,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Resource {
    Texture(wgpu::Texture),
    Buffer(wgpu::Buffer),
}

impl From<&wgpu::Texture> for Frame {
    fn from(texture: &wgpu::Texture) -> Self {
        Self::texture(texture)
    }
}

impl From<&Self> for Frame {
    fn from(frame: &Self) -> Self {
        frame.clone()
    }
}

impl Frame {
    /// The first mip level of a 2D texture, as one example.
    ///
    /// It holds as many channels as it has colours, and alpha is carried from the input to the output. A lone RGBA
    /// texture also serves a model of four channels, and one of a single channel, which reads luma and writes grey.
    pub fn texture(texture: &wgpu::Texture) -> Self {
        Self::of(Resource::Texture(texture.clone()), None)
    }

    /// A storage buffer that is full of examples of `shape`: `f32` values in channel, height, width order.
    pub fn buffer(buffer: &wgpu::Buffer, shape: Shape) -> Self {
        Self::of(Resource::Buffer(buffer.clone()), Some(shape))
    }

    fn of(resource: Resource, shape: Option<Shape>) -> Self {
        Self { planes: vec![Plane { resource, shape, cell: None, channels: None, transfer: Transfer::Stored }] }
    }

    /// Appends the channels of `other`, which has the same size.
    pub fn and(mut self, other: impl Into<Self>) -> Self {
        self.planes.extend(other.into().planes);
        self
    }

    /// Takes the values of all that it holds so far through `transfer`.
    pub fn transfer(self, transfer: Transfer) -> Self {
        self.change(|plane| plane.transfer = transfer)
    }

    /// Uses the first `count` components of each texture so far, from 1 to 4.
    pub fn channels(self, count: usize) -> Self {
        self.change(|plane| plane.channels = Some(count))
    }

    /// Takes each texture so far as a grid of examples of this `[height, width]`, row by row.
    pub fn cells(self, size: Pair) -> Self {
        self.change(|plane| plane.cell = Some(size))
    }

    fn change(mut self, change: impl FnMut(&mut Plane)) -> Self {
        self.planes.iter_mut().for_each(change);
        self
    }

    /// Checks the frame against `wanted`, the model's shape at that end. An image may have any size yet.
    pub(super) fn view(&self, role: &'static str, wanted: Shape) -> Result<View> {
        let fault = |fault: String| Error::Data(format!("the {role} {fault}"));
        let mut view = View { role, parts: Vec::new(), examples: 0, size: [0; 2] };
        for plane in &self.planes {
            let (part, examples, size) = plane.part(wanted, self.planes.len() == 1).map_err(fault)?;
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
}

impl Plane {
    /// The plane, the number of its examples, and their size.
    fn part(&self, wanted: Shape, is_alone: bool) -> Result<(Part, usize, Pair), String> {
        let (resource, transfer) = (self.resource.clone(), self.transfer);
        let part = Part { resource, transfer, first_channel: 0, channels: 1, columns: 1, is_grey: false };
        match &self.resource {
            Resource::Buffer(buffer) => {
                let shape = self.shape.unwrap_or(wanted);
                let bytes = (shape.values() as u64).saturating_mul(4);
                if buffer.size() == 0 || !buffer.size().is_multiple_of(bytes) {
                    return Err(format!(
                        "buffer's size of {} bytes is no whole number of {shape} floats",
                        buffer.size()
                    ));
                }
                let shape = if shape == Shape::Features(wanted.values()) { wanted } else { shape };
                let channels = shape.size().map_or(1, |_| shape.channels());
                if channels > MAX_BUFFER_CHANNELS {
                    return Err(format!("buffer has {channels} channels, over the limit of {MAX_BUFFER_CHANNELS}"));
                }
                let size = shape.size().unwrap_or([1, shape.values()]);
                Ok((Part { channels, ..part }, (buffer.size() / bytes) as usize, size))
            }
            Resource::Texture(texture) => {
                check_kind(texture)?;
                let (format, whole) = (texture.format(), [texture.height() as usize, texture.width() as usize]);
                let (cell, components) = (self.cell.unwrap_or(whole), usize::from(format.components()));
                if !(0..2).all(|axis| whole[axis].is_multiple_of(cell[axis])) {
                    let [whole, cell] = [whole, cell].map(|size| describe((1, size)));
                    return Err(format!("texture's size of {whole} is no whole number of cells of {cell}"));
                }
                let needed = wanted.size().map_or(wanted.values() / (cell[0] * cell[1]), |_| wanted.channels());
                let adapts =
                    is_alone && self.channels.is_none() && components >= 3 && [1, components].contains(&needed);
                let channels = if adapts { needed } else { self.channels.unwrap_or(components.min(3)) };
                if !(1..=components).contains(&channels) {
                    return Err(format!("texture's format {format:?} cannot hold {channels} channels"));
                }
                let (columns, is_grey) = (whole[1] / cell[1], adapts && needed == 1);
                Ok((Part { channels, columns, is_grey, ..part }, whole[0] / cell[0] * columns, cell))
            }
        }
    }
}

fn check_kind(texture: &wgpu::Texture) -> Result<(), String> {
    let format = texture.format();
    if !matches!(format.sample_type(None, None), Some(TextureSampleType::Float { .. })) {
        Err(format!("texture's format {format:?} is not a float or normalised colour format"))
    } else if texture.dimension() != TextureDimension::D2 || texture.depth_or_array_layers() != 1 {
        Err("texture is not a 2D texture of one layer".to_owned())
    } else if texture.sample_count() != 1 {
        Err("texture is multisampled; resolve it first".to_owned())
    } else {
        Ok(())
    }
}

/// A size as graphics people write it: the width first.
pub(super) fn describe((examples, [height, width]): (usize, Pair)) -> String {
    if examples == 1 { format!("{width}x{height}") } else { format!("{examples} examples of {width}x{height}") }
}

/// A frame that has been checked. A flat example is one line of pixels.
#[derive(Debug)]
pub(super) struct View {
    /// What messages call it.
    pub role: &'static str,
    pub parts: Vec<Part>,
    pub examples: usize,
    pub size: Pair,
}

/// One texture or buffer of a [`View`].
#[derive(Debug)]
pub(super) struct Part {
    pub resource: Resource,
    pub transfer: Transfer,
    pub first_channel: usize,
    pub channels: usize,
    /// The examples side by side in a texture.
    pub columns: usize,
    /// Whether its one channel stands for all of a texture's colours.
    pub is_grey: bool,
}

impl View {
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
}
