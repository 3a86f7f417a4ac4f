//! Moves values between a host's frame and a tensor: one kernel for each of the frame's textures and buffers.

use wgpu::{BindingResource, BufferUsages, TextureFormat, TextureUsages};

use super::frame::{Part, Resource, Transfer, View};
use super::kernel::{Kernel, Params, Variant, xy};
use crate::data::Scale;
use crate::gpu::{Gpu, Recorder};
use crate::{Error, Result, Shape};

/// The model's side of a conversion.
pub(super) struct Port<'a> {
    pub buffer: &'a wgpu::Buffer,
    /// The shape of one row.
    pub shape: Shape,
    /// Whether an image lies with its channels last. Otherwise they come first.
    pub channels_last: bool,
    /// What the training data was scaled by: one for each channel or value, one for all, or none.
    pub scales: &'a [Scale],
}

/// Makes a gather draw random patches.
#[derive(Clone, Copy)]
pub(super) struct Patches<'a> {
    pub progress: &'a wgpu::Buffer,
    /// Whether values are clamped to [0, 1].
    pub saturates: bool,
}

#[derive(Debug)]
pub(super) struct Conversion(Vec<Kernel>);

impl Conversion {
    /// From `view` to `port`. Each launch states its place and its rows.
    pub fn gather(gpu: &Gpu, view: &View, port: &Port, patches: Option<Patches>, launches: &[Params]) -> Result<Self> {
        let side = Side::new(gpu, view, port)?;
        let kernel = |part: &Part| {
            let texture_view = side.open(part, TextureUsages::TEXTURE_BINDING)?;
            let mut resources = side.resources(part, texture_view.as_ref());
            resources.extend(patches.map(|patches| (4, patches.progress.as_entire_binding())));
            let variant = Variant {
                takes_luma: part.is_grey,
                draws_patches: patches.is_some(),
                saturates: patches.is_some_and(|patches| patches.saturates),
                ..side.variant(part)
            };
            let whole = |launch: &Params| Params { extent: side.tensor_size, ..side.params(part, launch) };
            Kernel::new(gpu, "gather", &variant, &resources, None, &launches.iter().map(whole).collect::<Vec<_>>())
        };
        view.parts.iter().map(kernel).collect::<Result<_>>().map(Self)
    }

    /// From `port` to `view`, with the alpha of the first texture of `alpha`, if that has any.
    pub fn scatter(gpu: &Gpu, view: &View, port: &Port, alpha: Option<&View>, launches: &[Params]) -> Result<Self> {
        let side = Side::new(gpu, view, port)?;
        let alpha = alpha.map(|view| (&view.parts[0], xy(view.size))).filter(|(part, _)| has_alpha(part));
        let kernel = |part: &Part| {
            let texture_view = side.open(part, TextureUsages::STORAGE_BINDING | TextureUsages::RENDER_ATTACHMENT)?;
            let is_attachment =
                |view: &&wgpu::TextureView| !view.texture().usage().contains(TextureUsages::STORAGE_BINDING);
            let attachment = texture_view.as_ref().filter(is_attachment);
            let mut resources = side.resources(part, texture_view.as_ref());
            resources.retain(|&(binding, _)| binding != 1 || attachment.is_none());

            let alpha = alpha.filter(|_| has_alpha(part) && part.channels < 4);
            let alpha_view =
                alpha.map(|(source, _)| side.open(source, TextureUsages::TEXTURE_BINDING)).transpose()?.flatten();
            resources.extend(alpha_view.as_ref().map(|view| (4, BindingResource::TextureView(view))));
            let (alpha_columns, alpha_size) = alpha.map_or((1, [1; 2]), |(source, size)| (source.columns as u32, size));

            let variant =
                Variant { is_attachment: attachment.is_some(), carries_alpha: alpha.is_some(), ..side.variant(part) };
            let launches: Vec<_> = launches
                .iter()
                .map(|launch| Params { alpha_columns, alpha_size, ..side.params(part, launch) })
                .collect();
            Kernel::new(gpu, "scatter", &variant, &resources, attachment.cloned(), &launches)
        };
        view.parts.iter().map(kernel).collect::<Result<_>>().map(Self)
    }

    pub fn record(&self, recorder: &mut Recorder, launch: usize) {
        self.0.iter().for_each(|kernel| kernel.record(recorder, launch));
    }
}

fn has_alpha(part: &Part) -> bool {
    matches!(&part.resource, Resource::Texture(texture) if texture.format().components() == 4)
}

/// What the kernels of one conversion share.
struct Side<'a> {
    gpu: &'a Gpu,
    view: &'a View,
    tensor: &'a wgpu::Buffer,
    tensor_size: [u32; 2],
    strides: [u32; 4],
    scales: Option<wgpu::Buffer>,
    scale_strides: [u32; 4],
}

impl<'a> Side<'a> {
    fn new(gpu: &'a Gpu, view: &'a View, port: &'a Port) -> Result<Self> {
        let (tensor_size, channels) = (xy(port.shape.size().unwrap_or(view.size)), view.channels() as u32);
        let ([width, height], values) = (tensor_size, port.shape.values() as u32);
        let planar = [1, width, width * height, values];
        let is_interleaved = port.channels_last && port.shape.size().is_some();
        let strides = if is_interleaved { [channels, width * channels, 1, values] } else { planar };
        let scale_strides = match port.scales.len() as u32 {
            count if count == values => [planar[0], planar[1], planar[2], 0],
            0 | 1 => [0; 4],
            count if count == channels => [0, 0, 1, 0],
            _ => {
                let fault = "the model scales each pixel on its own, so it takes neither other sizes nor tiles";
                return Err(Error::Model(fault.to_owned()));
            }
        };
        let pairs: Vec<_> = port.scales.iter().map(|scale| [scale.offset as f32, scale.spread as f32]).collect();
        let upload = || gpu.constant_buffer("scales", bytemuck::cast_slice(&pairs), BufferUsages::STORAGE);
        let scales = (!pairs.is_empty()).then(upload).transpose()?;
        Ok(Self { gpu, view, tensor: port.buffer, tensor_size, strides, scales, scale_strides })
    }

    /// Checks that `part` can be bound, and gives the view of a texture, which must have one of `usages`.
    fn open(&self, part: &Part, usages: TextureUsages) -> Result<Option<wgpu::TextureView>> {
        let (role, limit) = (self.view.role, self.gpu.device().limits().max_storage_buffer_binding_size);
        match &part.resource {
            Resource::Buffer(buffer) if !buffer.usage().contains(BufferUsages::STORAGE) => {
                Err(Error::Data(format!("the {role} buffer lacks the usage STORAGE")))
            }
            Resource::Buffer(buffer) if buffer.size() > limit => Err(Error::Limit(format!(
                "the {role} buffer has {} bytes, over the device's max_storage_buffer_binding_size of {limit}",
                buffer.size()
            ))),
            Resource::Buffer(_) => Ok(None),
            Resource::Texture(texture) if !texture.usage().intersects(usages) => {
                let names: Vec<_> = usages.iter_names().map(|(name, _)| name).collect();
                Err(Error::Data(format!("the {role} texture lacks the usage {}", names.join(" or "))))
            }
            Resource::Texture(texture) => {
                let descriptor = wgpu::TextureViewDescriptor { mip_level_count: Some(1), ..Default::default() };
                self.gpu.guarded(&format!("viewing the {role} texture"), || Some(texture.create_view(&descriptor)))
            }
        }
    }

    fn resources<'b>(&'b self, part: &'b Part, view: Option<&'b wgpu::TextureView>) -> Vec<(u32, BindingResource<'b>)> {
        let own = match &part.resource {
            Resource::Buffer(buffer) => Some(buffer.as_entire_binding()),
            Resource::Texture(_) => view.map(BindingResource::TextureView),
        };
        let all =
            [own, Some(self.tensor.as_entire_binding()), self.scales.as_ref().map(wgpu::Buffer::as_entire_binding)];
        (1..).zip(all).filter_map(|(binding, resource)| Some((binding, resource?))).collect()
    }

    fn variant(&self, part: &Part) -> Variant {
        let plain = Variant {
            transfer: format!("{:?}", part.transfer),
            is_scaled: self.scales.is_some(),
            ..Variant::default()
        };
        let Resource::Texture(texture) = &part.resource else { return plain };
        let format = texture.format();
        // A shader sees linear light in an sRGB texture, so the stored levels lie behind the sRGB curve.
        let transfer =
            if format.is_srgb() && part.transfer == Transfer::Stored { Transfer::Srgb } else { part.transfer };
        Variant {
            transfer: format!("{transfer:?}"),
            is_texture: true,
            is_srgb: format.is_srgb(),
            is_half: matches!(format, TextureFormat::R16Float | TextureFormat::Rg16Float | TextureFormat::Rgba16Float),
            is_byte: matches!(
                format,
                TextureFormat::R8Unorm
                    | TextureFormat::Rg8Unorm
                    | TextureFormat::Rgba8Unorm
                    | TextureFormat::Bgra8Unorm
            ),
            storage_format: format!("{format:?}").to_lowercase(),
            texel_channels: part.channels,
            has_cells: self.view.examples > 1,
            ..plain
        }
    }

    fn params(&self, part: &Part, launch: &Params) -> Params {
        Params {
            strides: self.strides,
            scale_strides: self.scale_strides,
            size: xy(self.view.size),
            target_size: xy([self.view.examples / part.columns * self.view.size[0], part.columns * self.view.size[1]]),
            columns: part.columns as u32,
            examples: self.view.examples as u32,
            first_channel: part.first_channel as u32,
            channels: part.channels as u32,
            ..*launch
        }
    }
}
