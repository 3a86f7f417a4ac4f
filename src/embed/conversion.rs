//! Moves values between a host's frame and a tensor: one kernel for each of the frame's textures and buffers.

use wgpu::{BindingResource, BufferUsages, TextureFormat, TextureUsages, TextureView};

use super::frame::{Adjustment, Level, Resource, Transfer};
use super::kernel::{Kernel, Params, Variant, xy};
use super::view::{Part, View};
use crate::data::Scale;
use crate::gpu::{Gpu, Memory, Recorder};
use crate::{Error, Result, Shape};

/// The model's side of a conversion. It serves any frame of the right size.
#[derive(Debug)]
pub(super) struct End {
    gpu: Gpu,
    tensor: wgpu::Buffer,
    /// The shape of one row. An image may have only the first of the frame's channels.
    shape: Shape,
    /// What the training data was scaled by, and the number of those: one for each channel or value, or one for all.
    scales: Option<(wgpu::Buffer, usize)>,
    /// Whether an infinite value reaches the model as the largest finite one. Otherwise it is missing.
    pub takes_infinity: bool,
    /// Makes a gather draw random patches, with their channels first.
    pub patches: Option<Patches>,
    /// Keeps a scatter from writing a frame that lost some of its calls.
    pub next_call: Option<wgpu::Buffer>,
}

#[derive(Debug)]
pub(super) struct Patches {
    pub progress: wgpu::Buffer,
    /// Whether values are clamped to [0, 1].
    pub saturates: bool,
}

#[derive(Debug, Default)]
pub(super) struct Conversion(Vec<Kernel>);

impl Conversion {
    pub fn record(&self, recorder: &mut Recorder, launch: usize) {
        self.0.iter().for_each(|kernel| kernel.record(recorder, launch));
    }
}

impl End {
    /// For rows of `shape` in the buffer `name`.
    pub fn new(memory: &Memory, name: &str, shape: Shape, scales: &[Scale]) -> Result<Self> {
        let (gpu, tensor) = (memory.gpu().clone(), memory.buffer(name)?.clone());
        let pairs: Vec<_> = scales.iter().map(|scale| [scale.offset as f32, scale.spread as f32]).collect();
        let upload = || gpu.constant_buffer("scales", bytemuck::cast_slice(&pairs), BufferUsages::STORAGE);
        let scales = (!pairs.is_empty()).then(upload).transpose()?.map(|buffer| (buffer, pairs.len()));
        Ok(Self { gpu, tensor, shape, scales, takes_infinity: false, patches: None, next_call: None })
    }

    /// From `view` to the tensor. Each launch states its place and its rows. It reuses what it can of an `earlier` one.
    pub fn gather(&self, view: &View, launches: &[Params], earlier: &Conversion) -> Result<Conversion> {
        let channels = self.channels(view);
        let kernel = |(index, part): (usize, &Part)| {
            let texture_view = self.open(view, part, TextureUsages::TEXTURE_BINDING)?;
            let mut resources = self.resources(part, texture_view.as_ref());
            resources.extend(self.patches.as_ref().map(|patches| (4, patches.progress.as_entire_binding())));
            let used = part.channels.min(channels - part.first_channel);
            let variant = Variant {
                texel_channels: used.min(4),
                takes_luma: part.is_grey,
                takes_infinity: self.takes_infinity || (part.adjustment.is_bounded() && self.patches.is_none()),
                draws_patches: self.patches.is_some(),
                saturates: self.patches.as_ref().is_some_and(|patches| patches.saturates),
                ..self.variant(view, part)
            };
            let extent = xy(self.shape.size().unwrap_or(view.size));
            let own = |launch| Ok(Params { extent, channels: used as u32, ..self.params(view, part, launch)? });
            let launches = launches.iter().map(own).collect::<Result<Vec<_>>>()?;
            Kernel::new(&self.gpu, "gather", &variant, &resources, None, &launches, earlier.0.get(index))
        };
        let parts = view.parts.iter().filter(|part| part.first_channel < channels);
        parts.enumerate().map(kernel).collect::<Result<_>>().map(Conversion)
    }

    /// From the tensor to `view` likewise, with the alpha of the first texture of `alpha`, if that has any.
    pub fn scatter(
        &self,
        view: &View,
        alpha: Option<&View>,
        launches: &[Params],
        earlier: &Conversion,
    ) -> Result<Conversion> {
        let alpha = alpha.map(|source| (source, &source.parts[0])).filter(|(_, part)| has_alpha(part));
        let kernel = |(index, part): (usize, &Part)| {
            let level = part.level();
            let usage = level.map_or(TextureUsages::empty(), |level| level.usage_for_writing(&self.gpu));
            let texture_view = self.open(view, part, usage)?;
            let attachment = texture_view.clone().zip(level.map(|level| level.format));
            let attachment = attachment.filter(|_| usage == TextureUsages::RENDER_ATTACHMENT);
            let mut resources = self.resources(part, texture_view.as_ref());
            resources.retain(|&(binding, _)| binding != 1 || attachment.is_none());
            resources.extend(self.next_call.as_ref().map(|buffer| (5, buffer.as_entire_binding())));

            let alpha = alpha.filter(|_| has_alpha(part) && part.channels < 4);
            let opened = alpha.map(|(source, part)| self.open(source, part, TextureUsages::TEXTURE_BINDING));
            let alpha_view = opened.transpose()?.flatten();
            resources.extend(alpha_view.as_ref().map(|view| (4, BindingResource::TextureView(view))));
            let (alpha_columns, alpha_size, alpha_origin) =
                alpha.map_or((1, [1; 2], [0; 2]), |(source, it)| (it.columns as u32, xy(source.size), xy(it.origin)));

            let variant = Variant {
                is_attachment: attachment.is_some(),
                carries_alpha: alpha.is_some(),
                is_spread: self.next_call.is_some(),
                ..self.variant(view, part)
            };
            let own =
                |launch| Ok(Params { alpha_columns, alpha_size, alpha_origin, ..self.params(view, part, launch)? });
            let launches = launches.iter().map(own).collect::<Result<Vec<_>>>()?;
            Kernel::new(&self.gpu, "scatter", &variant, &resources, attachment, &launches, earlier.0.get(index))
        };
        view.parts.iter().enumerate().map(kernel).collect::<Result<_>>().map(Conversion)
    }

    fn channels(&self, view: &View) -> usize {
        self.shape.size().map_or(view.channels(), |_| self.shape.channels())
    }

    /// Checks that `part` can be bound, and gives the view of a texture, which must have one of `usages`.
    fn open(&self, View { role, .. }: &View, part: &Part, usages: TextureUsages) -> Result<Option<TextureView>> {
        let level @ Level { texture, format, mip, layer } = match &part.resource {
            Resource::Buffer { buffer, .. } => return check_storage(&self.gpu, role, buffer).map(|()| None),
            Resource::Texture(level) => level,
        };
        if !texture.usage().intersects(usages) {
            let names: Vec<_> = usages.iter_names().map(|(name, _)| name).collect();
            return Err(Error::Data(format!("the {role} texture lacks the usage {}", names.join(" or "))));
        }
        if texture.depth_or_array_layers() > 1 && self.gpu.is_opengl() {
            return Err(Error::Limit(format!("the {role} texture has layers, and OpenGL cannot view one of them")));
        }
        let descriptor = wgpu::TextureViewDescriptor {
            label: None,
            format: format.has_color_aspect().then_some(*format),
            dimension: Some(wgpu::TextureViewDimension::D2),
            usage: Some(usages),
            aspect: if usages == TextureUsages::TEXTURE_BINDING { level.aspect() } else { wgpu::TextureAspect::All },
            base_mip_level: *mip,
            mip_level_count: Some(1),
            base_array_layer: layer.unwrap_or(0),
            array_layer_count: Some(1),
        };
        self.gpu.guarded(&format!("viewing the {role} texture"), || Some(texture.create_view(&descriptor)))
    }

    fn resources<'a>(&'a self, part: &'a Part, view: Option<&'a TextureView>) -> Vec<(u32, BindingResource<'a>)> {
        let own = match &part.resource {
            Resource::Buffer { buffer, .. } => Some(buffer.as_entire_binding()),
            Resource::Texture(_) => view.map(BindingResource::TextureView),
        };
        let all = [own, Some(self.tensor.as_entire_binding()), self.scales.as_ref().map(|it| it.0.as_entire_binding())];
        (1..).zip(all).filter_map(|(binding, resource)| Some((binding, resource?))).collect()
    }

    fn variant(&self, view: &View, part: &Part) -> Variant {
        use TextureFormat::*;
        let is_adjusted = part.adjustment != Adjustment::NONE;
        let plain = Variant {
            transfer: part.transfer.name(),
            is_scaled: self.scales.is_some(),
            is_adjusted,
            ..Variant::default()
        };
        let Some(&Level { format, .. }) = part.level() else { return plain };
        // A shader sees linear light in an sRGB texture, so the stored levels lie behind the sRGB curve.
        let has_levels = format.is_srgb()
            && (part.transfer == Transfer::Stored || (part.transfer == Transfer::Srgb && !is_adjusted));
        Variant {
            transfer: if has_levels { Transfer::Stored.name() } else { plain.transfer },
            has_levels,
            is_texture: true,
            is_srgb: format.is_srgb(),
            is_half: matches!(format, R16Float | Rg16Float | Rgba16Float),
            is_byte: matches!(format, R8Unorm | Rg8Unorm | Rgba8Unorm | Bgra8Unorm),
            is_depth: format.has_depth_aspect(),
            storage_format: format!("{format:?}").to_lowercase(),
            texel_channels: part.channels,
            has_cells: view.examples > 1,
            ..plain
        }
    }

    fn params(&self, view: &View, part: &Part, launch: &Params) -> Result<Params> {
        let ([width, height], values) = (xy(self.shape.size().unwrap_or(view.size)), self.shape.values() as u32);
        let (channels, planar) = (self.channels(view) as u32, [1, width, width * height, values]);
        let is_interleaved = self.patches.is_none() && self.shape.size().is_some();
        let scale_strides = match self.scales.as_ref().map_or(1, |scales| scales.1) {
            1 => [0; 4],
            count if count == view.channels() => [0, 0, 1, 0],
            count if count == self.shape.values() => [planar[0], planar[1], planar[2], 0],
            _ => {
                let fault = "the model scales each pixel on its own, so it takes neither other sizes nor tiles";
                return Err(Error::Model(fault.to_owned()));
            }
        };
        let Adjustment { scale, offset, bounds: [min, max] } = part.adjustment;
        Ok(Params {
            strides: if is_interleaved { [channels, width * channels, 1, values] } else { planar },
            scale_strides,
            buffer_strides: part.strides.map(|floats| floats as u32),
            adjustment: [scale, offset, min, max],
            size: xy(view.size),
            origin: xy(part.origin),
            whole: xy(part.whole),
            columns: part.columns as u32,
            examples: view.examples as u32,
            first_channel: part.first_channel as u32,
            channels: part.channels as u32,
            buffer_start: part.start as u32,
            ..*launch
        })
    }
}

/// Refuses a host's buffer that a kernel cannot bind.
pub(super) fn check_storage(gpu: &Gpu, role: &str, buffer: &wgpu::Buffer) -> Result<()> {
    let limit = gpu.device().limits().max_storage_buffer_binding_size;
    if !buffer.usage().contains(BufferUsages::STORAGE) {
        Err(Error::Data(format!("the {role} buffer lacks the usage STORAGE")))
    } else if buffer.size() > limit {
        Err(Error::Limit(format!(
            "the {role} buffer has {} bytes, over the device's max_storage_buffer_binding_size of {limit}",
            buffer.size()
        )))
    } else {
        Ok(())
    }
}

fn has_alpha(part: &Part) -> bool {
    part.level().is_some_and(|level| level.components() == 4)
}

impl Part {
    fn level(&self) -> Option<&Level> {
        if let Resource::Texture(level) = &self.resource { Some(level) } else { None }
    }
}

impl Level {
    /// The usage by which it is written, or else all those that would do.
    fn usage_for_writing(&self, gpu: &Gpu) -> TextureUsages {
        // OpenGL silently drops stores to one mip level once another has been read.
        let loses_stores = self.texture.mip_level_count() > 1 && gpu.is_opengl();
        let mut usable = TextureUsages::RENDER_ATTACHMENT;
        usable.set(
            TextureUsages::STORAGE_BINDING,
            !(self.format.is_srgb() || self.format.has_depth_aspect() || loses_stores),
        );
        (self.texture.usage() & usable).iter().next().unwrap_or(usable)
    }
}

impl Transfer {
    /// What the templates call its curve.
    fn name(self) -> &'static str {
        match self {
            Self::Stored | Self::Linear => "none",
            Self::Srgb => "srgb",
            Self::Log => "log",
        }
    }
}
