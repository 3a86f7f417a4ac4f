//! The pipelines that move a host's textures and buffers to and from tensors, once for each variant.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use wgpu::TextureUsages;
use wgpu::util::DeviceExt;

use super::Gpu;
use crate::{Pair, Result};

/// Its layout is the one that wgpu derives from the shader.
#[derive(Clone, Debug)]
pub(crate) enum FramePipeline {
    Compute(wgpu::ComputePipeline),
    /// Draws a triangle strip into one attachment.
    Draw(wgpu::RenderPipeline),
}

pub(super) type Cache = Mutex<HashMap<String, FramePipeline>>;

impl FramePipeline {
    pub fn layout(&self) -> wgpu::BindGroupLayout {
        match self {
            Self::Compute(pipeline) => pipeline.get_bind_group_layout(0),
            Self::Draw(pipeline) => pipeline.get_bind_group_layout(0),
        }
    }
}

impl Gpu {
    pub(crate) fn is_opengl(&self) -> bool {
        self.shared.abilities.info.backend == wgpu::Backend::Gl
    }

    /// The pipeline that is known by `key`, or else that of `source`. It draws if there is an `attachment`.
    pub(crate) fn frame_pipeline(
        &self,
        label: &str,
        key: String,
        source: impl FnOnce() -> Result<String>,
        attachment: Option<wgpu::TextureFormat>,
    ) -> Result<FramePipeline> {
        // No lock is held through a compile, so a frame loop does not wait for another thread's.
        let cache = || self.shared.frame_pipelines.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = cache().get(&key) {
            return Ok(known.clone());
        }
        let (source, doing, _turn) =
            (source()?, format!("compiling the {label} kernel"), self.shared.pipelines.turn(self));
        let pipeline = self.guarded(&doing, || compile(self, Some(label), &source, attachment))?;
        cache().insert(key, pipeline.clone());
        Ok(pipeline)
    }

    /// A texture of these pixels that can be read, written and copied: a stand-in for a host's.
    pub(crate) fn frame_texture(
        &self,
        format: wgpu::TextureFormat,
        [height, width]: Pair,
        pixels: &[u8],
    ) -> Result<wgpu::Texture> {
        let descriptor = wgpu::TextureDescriptor {
            label: Some("frame"),
            size: wgpu::Extent3d { width: width as u32, height: height as u32, depth_or_array_layers: 1 },
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format,
            usage: TextureUsages::TEXTURE_BINDING | TextureUsages::STORAGE_BINDING | TextureUsages::COPY_SRC,
            view_formats: &[],
        };
        let create = || self.device().create_texture_with_data(self.queue(), &descriptor, Default::default(), pixels);
        self.guarded("making a texture", create)
    }
}

fn compile(gpu: &Gpu, label: Option<&str>, source: &str, attachment: Option<wgpu::TextureFormat>) -> FramePipeline {
    let (device, cache) = (gpu.device(), gpu.pipeline_cache.as_ref());
    let source = wgpu::ShaderSource::Wgsl(source.into());
    let module = &device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source });
    let Some(format) = attachment else {
        return FramePipeline::Compute(device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: None,
            module,
            entry_point: None,
            compilation_options: Default::default(),
            cache,
        }));
    };
    let depth_stencil = format.has_depth_aspect().then(|| wgpu::DepthStencilState {
        format,
        depth_write_enabled: Some(true),
        depth_compare: Some(wgpu::CompareFunction::Always),
        stencil: Default::default(),
        bias: Default::default(),
    });
    let colour = [Some(format.into())];
    FramePipeline::Draw(device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
        label,
        layout: None,
        vertex: wgpu::VertexState { module, entry_point: None, compilation_options: Default::default(), buffers: &[] },
        primitive: wgpu::PrimitiveState { topology: wgpu::PrimitiveTopology::TriangleStrip, ..Default::default() },
        depth_stencil,
        multisample: Default::default(),
        fragment: Some(wgpu::FragmentState {
            module,
            entry_point: None,
            compilation_options: Default::default(),
            targets: if format.has_depth_aspect() { &[] } else { &colour },
        }),
        multiview_mask: None,
        cache,
    }))
}
