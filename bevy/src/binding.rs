//! A model bound for one kind of picture.

use autoenc::embed::{Budget, Frame, Inference, Transfer};
use autoenc::wgpu::{self, TextureUsages};
use autoenc::{Error, Gpu, Result};
use bevy::camera::CompositingSpace;
use bevy::math::UVec2;

use crate::ModelSystems;
use crate::asset::GpuModel;

/// What a camera draws in its viewport.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Picture {
    pub size: UVec2,
    pub format: wgpu::TextureFormat,
    pub space: CompositingSpace,
}

/// All that a binding depends on.
#[derive(Clone, PartialEq)]
pub(crate) struct Request {
    pub model: GpuModel,
    pub picture: Picture,
    pub budget: Budget,
    pub transfer: Option<Transfer>,
}

/// It works between two textures of its own. So it does not matter which main texture is current or where the viewport
/// lies, other cameras' pixels stay as they are, and a picture can take several frames.
pub(crate) struct Binding {
    pub stage: ModelSystems,
    /// Whether every pixel of `output` has been written.
    pub has_output: bool,
    is_mid_picture: bool,
    input: wgpu::Texture,
    output: wgpu::Texture,
    /// The last whole picture, if the tiles of the next one reach `output` in different frames.
    finished: Option<wgpu::Texture>,
    inference: Inference,
}

impl Binding {
    /// Uploads, plans and compiles, so this is not for the frame loop.
    pub fn new(gpu: &Gpu, request: &Request) -> Result<Self> {
        let (network, picture) = (request.model.network(gpu)?, request.picture);
        let is_hdr_denoiser = request.model.model.architecture().has_statistics();
        let transfer = request.transfer.unwrap_or(if is_hdr_denoiser { Transfer::Linear } else { Transfer::Srgb });
        let sees_levels = matches!(transfer, Transfer::Srgb | Transfer::Stored);
        let transfer = match picture.space {
            CompositingSpace::Linear => transfer,
            CompositingSpace::Srgb if sees_levels => Transfer::Stored,
            space => return Err(Error::Data(format!("the model needs CompositingSpace::Linear, not {space:?}"))),
        };
        let frame = |texture| {
            let frame = Frame::texture(texture).transfer(transfer);
            // Without tone mapping, an HDR camera has values that no image file holds.
            if sees_levels { frame.clamp(0.0, 1.0) } else { frame }
        };
        let input = picture.texture(gpu, TextureUsages::COPY_DST | TextureUsages::TEXTURE_BINDING);
        let output = picture.texture(gpu, TextureUsages::COPY_SRC | TextureUsages::RENDER_ATTACHMENT);
        let inference = network.bind_reconstruct(frame(&input), frame(&output), request.budget)?;
        let stage = if sees_levels { ModelSystems::AfterTonemapping } else { ModelSystems::BeforeTonemapping };
        let finished = (inference.pieces() > 1 && inference.calls() > 1)
            .then(|| picture.texture(gpu, TextureUsages::COPY_SRC | TextureUsages::COPY_DST));
        Ok(Self { stage, has_output: false, is_mid_picture: false, input, output, finished, inference })
    }

    /// Records one frame's work on the part of `texture` that starts at `corner`.
    pub fn record(&mut self, encoder: &mut wgpu::CommandEncoder, texture: &wgpu::Texture, corner: UVec2) {
        let origin = wgpu::Origin3d { x: corner.x, y: corner.y, z: 0 };
        let viewport = wgpu::TexelCopyTextureInfo { origin, ..texture.as_image_copy() };
        if !self.is_mid_picture {
            encoder.copy_texture_to_texture(viewport, self.input.as_image_copy(), self.input.size());
        }
        self.is_mid_picture = !self.inference.record_some(encoder);
        self.has_output |= !self.is_mid_picture;
        if let Some(finished) = self.finished.as_ref().filter(|_| !self.is_mid_picture) {
            encoder.copy_texture_to_texture(self.output.as_image_copy(), finished.as_image_copy(), finished.size());
        }
        if self.has_output {
            let shown = self.finished.as_ref().unwrap_or(&self.output);
            encoder.copy_texture_to_texture(shown.as_image_copy(), viewport, shown.size());
        }
    }
}

impl Picture {
    fn texture(self, gpu: &Gpu, usage: TextureUsages) -> wgpu::Texture {
        gpu.device().create_texture(&wgpu::TextureDescriptor {
            label: Some("bevy_autoenc"),
            size: wgpu::Extent3d { width: self.size.x, height: self.size.y, depth_or_array_layers: 1 },
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format: self.format,
            usage,
            view_formats: &[],
        })
    }
}
