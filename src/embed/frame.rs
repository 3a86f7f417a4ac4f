//! What a host hands over: textures and buffers, and how their values become a model's channels.

use wgpu::{TextureFormat, TextureViewDimension};

use crate::{Pair, Shape};

/// The curve between a frame's colours and the model's numbers. Output goes through its inverse, and alpha through
/// neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transfer {
    /// The numbers as they are stored. A byte is divided by 255, in sRGB formats too, as it is in an image file.
    #[default]
    Stored,
    /// The numbers as a shader sees them: linear light, in an sRGB format. A model with an exposure takes this by default.
    Linear,
    /// From linear light to sRGB levels: for a model trained on image files, and a texture that holds linear light.
    Srgb,
    /// `ln(1 + x)` of linear light, keeping the sign: for high dynamic range.
    Log,
}

/// The factor that takes a frame's average brightness to about 0.18. An `f32` or a `&wgpu::Buffer` converts into one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Exposure {
    /// The same in every frame.
    Fixed(f32),
    /// The first `f32` of a storage buffer, as it is when the frame runs. One that is not positive and finite counts as 1.
    Buffer(wgpu::Buffer),
}

impl From<f32> for Exposure {
    fn from(factor: f32) -> Self {
        Self::Fixed(factor)
    }
}

impl From<&wgpu::Buffer> for Exposure {
    fn from(buffer: &wgpu::Buffer) -> Self {
        Self::Buffer(buffer.clone())
    }
}

/// Textures or buffers of the host's that hold a model's input, code or output. It shares them, and copies nothing.
///
/// A `&wgpu::Texture` converts into a frame. Each setting applies to all that the frame holds so far, and replaces
/// an earlier one of its kind:
///
/// ```
/// # use autoenc::{embed::{Frame, Transfer}, wgpu::Texture};
/// # fn nine_channels(colour: &Texture, albedo: &Texture, packed_normal: &Texture) -> Frame {
/// let normal = Frame::texture(packed_normal).scale(2.0).offset(-1.0);
/// Frame::texture(colour).transfer(Transfer::Log).and(albedo).and(normal)
/// # }
/// ```
///
/// On the way in, a value is scaled, offset and clamped, and then goes through the transfer. On the way out, the
/// transfer is undone, the value is clamped, and then the offset and the scale are undone.
#[derive(Clone, Debug)]
pub struct Frame {
    pub(super) planes: Vec<Plane>,
    pub(super) exposure: Option<Exposure>,
}

#[derive(Clone, Debug)]
pub(super) struct Plane {
    pub resource: Resource,
    /// A corner and a size.
    pub rect: Option<[Pair; 2]>,
    pub cell: Option<Pair>,
    pub channels: Option<usize>,
    pub transfer: Option<Transfer>,
    pub adjustment: Adjustment,
}

#[derive(Clone, Debug)]
pub(super) enum Resource {
    Texture(Level),
    Buffer {
        buffer: wgpu::Buffer,
        shape: Shape,
        /// The floats from one pixel to the next, and before a pixel's first channel.
        interleaving: Option<[usize; 2]>,
    },
}

/// One mip level of one layer of a texture.
#[derive(Clone, Debug)]
pub(super) struct Level {
    pub texture: wgpu::Texture,
    pub format: TextureFormat,
    pub mip: u32,
    pub layer: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Adjustment {
    pub scale: f32,
    pub offset: f32,
    pub bounds: [f32; 2],
}

impl Adjustment {
    pub const NONE: Self = Self { scale: 1.0, offset: 0.0, bounds: [f32::MIN, f32::MAX] };

    pub fn is_bounded(self) -> bool {
        f32::MIN < self.bounds[0] && self.bounds[1] < f32::MAX
    }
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
    /// texture also serves a model of four channels, and one of a single channel, which reads luma and writes grey. A
    /// depth texture holds one channel.
    pub fn texture(texture: &wgpu::Texture) -> Self {
        Self::of(Resource::Texture(Level { texture: texture.clone(), format: texture.format(), mip: 0, layer: None }))
    }

    /// The first mip level of a view. wgpu does not tell what a view shows, so this takes the `descriptor` that made it.
    pub fn view(view: &wgpu::TextureView, descriptor: &wgpu::TextureViewDescriptor) -> Self {
        let (texture, first) = (view.texture().clone(), descriptor.base_array_layer);
        let format = match descriptor.aspect {
            wgpu::TextureAspect::StencilOnly => TextureFormat::Stencil8,
            _ => descriptor.format.filter(|_| texture.format().has_color_aspect()).unwrap_or(texture.format()),
        };
        let is_one_layer =
            descriptor.array_layer_count == Some(1) || descriptor.dimension == Some(TextureViewDimension::D2);
        let (mip, layer) = (descriptor.base_mip_level, is_one_layer.then_some(first));
        Self::of(Resource::Texture(Level { texture, format, mip, layer }))
    }

    /// A storage buffer that is full of examples of `shape`: `f32` values in channel, height, width order.
    pub fn buffer(buffer: &wgpu::Buffer, shape: Shape) -> Self {
        Self::of(Resource::Buffer { buffer: buffer.clone(), shape, interleaving: None })
    }

    fn of(resource: Resource) -> Self {
        let (rect, cell, channels, transfer) = Default::default();
        let plane = Plane { resource, rect, cell, channels, transfer, adjustment: Adjustment::NONE };
        Self { planes: vec![plane], exposure: None }
    }

    /// Appends the channels of `other`, which has the same size.
    pub fn and(mut self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.planes.extend(other.planes);
        Self { exposure: self.exposure.or(other.exposure), ..self }
    }

    /// Uses this mip level of each texture so far.
    pub fn mip(self, mip: u32) -> Self {
        self.change_levels(|level| level.mip = mip)
    }

    /// Uses this array layer or cube face of each texture so far.
    pub fn layer(self, layer: u32) -> Self {
        self.change_levels(|level| level.layer = Some(layer))
    }

    /// Uses only the rectangle of this `[height, width]` at the `[top, left]` corner, in all that it holds so far. The
    /// rest is neither read nor written.
    pub fn rect(self, corner: Pair, size: Pair) -> Self {
        self.change(|plane| plane.rect = Some([corner, size]))
    }

    /// Takes each buffer so far as pixels of `stride` floats, with the channels from the float `first` on. The other
    /// floats are neither read nor written. A flat example counts as one pixel.
    pub fn interleaved(self, stride: usize, first: usize) -> Self {
        self.change(|plane| {
            if let Resource::Buffer { interleaving, .. } = &mut plane.resource {
                *interleaving = Some([stride, first]);
            }
        })
    }

    /// Uses the first `count` components of each texture so far, from 1 to 4.
    pub fn channels(self, count: usize) -> Self {
        self.change(|plane| plane.channels = Some(count))
    }

    /// Takes each texture so far as a grid of examples of this `[height, width]`, row by row.
    pub fn cells(self, size: Pair) -> Self {
        self.change(|plane| plane.cell = Some(size))
    }

    /// Takes the values of all that it holds so far through `transfer`.
    pub fn transfer(self, transfer: Transfer) -> Self {
        self.change(|plane| plane.transfer = Some(transfer))
    }

    /// Multiplies the values of all that it holds so far by `scale`.
    pub fn scale(self, scale: f32) -> Self {
        self.change(|plane| plane.adjustment.scale = scale)
    }

    /// Adds `offset` to the scaled values of all that it holds so far.
    pub fn offset(self, offset: f32) -> Self {
        self.change(|plane| plane.adjustment.offset = offset)
    }

    /// Keeps the scaled and offset values of all that it holds so far from `min` to `max`.
    pub fn clamp(self, min: f32, max: f32) -> Self {
        self.change(|plane| plane.adjustment.bounds = [min, max].map(|bound| bound.clamp(f32::MIN, f32::MAX)))
    }

    /// Gives an HDR denoiser the exposure of its input. Without one, it is measured on the device in each frame.
    pub fn exposure(self, exposure: impl Into<Exposure>) -> Self {
        Self { exposure: Some(exposure.into()), ..self }
    }

    fn change(mut self, change: impl FnMut(&mut Plane)) -> Self {
        self.planes.iter_mut().for_each(change);
        self
    }

    fn change_levels(self, change: impl Fn(&mut Level)) -> Self {
        self.change(|plane| {
            if let Resource::Texture(level) = &mut plane.resource {
                change(level);
            }
        })
    }
}
