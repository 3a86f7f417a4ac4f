//! A kernel of `shaders/frame/`, bound once for each piece of the work.

use std::num::NonZeroU64;
use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;

use crate::gpu::{FramePipeline, Gpu, Recorder};
use crate::{Error, Pair, Result};

const WORKGROUP_SIZE: [u32; 2] = [32, 2];

static TEMPLATES: LazyLock<Result<Environment<'static>, minijinja::Error>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.add_template("functions.wgsl", include_str!("../../shaders/shared/functions.wgsl"))?;
    environment.add_template("shared.wgsl", include_str!("../../shaders/frame/shared.wgsl"))?;
    environment.add_template("gather", include_str!("../../shaders/frame/gather.wgsl"))?;
    environment.add_template("scatter", include_str!("../../shaders/frame/scatter.wgsl"))?;
    environment.add_template("progress", include_str!("../../shaders/frame/progress.wgsl"))?;
    Ok(environment)
});

/// What the templates see. Each different value costs a pipeline, so no size is among them.
#[derive(Default, Serialize)]
pub(super) struct Variant {
    pub transfer: String,
    pub is_scaled: bool,
    pub is_texture: bool,
    pub is_srgb: bool,
    pub is_half: bool,
    pub is_byte: bool,
    pub is_attachment: bool,
    pub storage_format: String,
    pub texel_channels: usize,
    pub has_cells: bool,
    pub takes_luma: bool,
    pub carries_alpha: bool,
    pub draws_patches: bool,
    pub saturates: bool,
    pub ends_step: bool,
}

impl Variant {
    fn wgsl(&self, template: &str) -> Result<String> {
        let fault = |error: &minijinja::Error| Error::Device(format!("the {template} kernel's template: {error}"));
        let found = TEMPLATES.as_ref().map_err(fault)?.get_template(template);
        found.and_then(|found| found.render(Serde(self))).map_err(|error| fault(&error))
    }
}

/// One launch's uniforms. Pairs are `[x, y]`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Params {
    /// The steps through the tensor and through its scales, for x, y, channel and row.
    pub strides: [u32; 4],
    pub scale_strides: [u32; 4],
    /// The size of one of the frame's examples.
    pub size: [u32; 2],
    /// The rectangle of it to move, and where that starts in the tensor.
    pub corner: [u32; 2],
    pub extent: [u32; 2],
    pub inset: [u32; 2],
    /// The size of the whole texture.
    pub target_size: [u32; 2],
    /// The size of an example in the texture that gives alpha.
    pub alpha_size: [u32; 2],
    /// The number of places that a patch may start at, and the distance between them.
    pub positions: [u32; 2],
    pub zoom: [u32; 2],
    /// The examples side by side in the texture, and in the one that gives alpha.
    pub columns: u32,
    pub alpha_columns: u32,
    /// The example of the tensor's first row, and how many the frame has.
    pub first_example: u32,
    pub examples: u32,
    /// The channels of the tensor that this texture or buffer holds.
    pub first_channel: u32,
    pub channels: u32,
    /// The tensor's rows.
    pub rows: u32,
    pub seed: u32,
}

pub(super) fn xy([height, width]: Pair) -> [u32; 2] {
    [width as u32, height as u32]
}

#[derive(Debug)]
pub(super) struct Kernel {
    pipeline: FramePipeline,
    attachment: Option<wgpu::TextureView>,
    /// The bindings and the workgroups of each launch.
    launches: Vec<(wgpu::BindGroup, [u32; 3])>,
}

impl Kernel {
    /// Binds `template` to `resources` once for each of `launches`. It draws if there is an `attachment`.
    pub fn new(
        gpu: &Gpu,
        template: &str,
        variant: &Variant,
        resources: &[(u32, wgpu::BindingResource)],
        attachment: Option<wgpu::TextureView>,
        launches: &[Params],
    ) -> Result<Self> {
        let format = attachment.as_ref().map(|view| view.texture().format());
        let pipeline = gpu.frame_pipeline(template, variant.wgsl(template)?, format)?;

        let alignment = gpu.device().limits().min_uniform_buffer_offset_alignment as usize;
        let stride = size_of::<Params>().next_multiple_of(alignment);
        let mut bytes = vec![0; stride * launches.len()];
        for (own, params) in bytes.chunks_mut(stride).zip(launches) {
            own[..size_of::<Params>()].copy_from_slice(bytemuck::bytes_of(params));
        }
        let buffer = &gpu.constant_buffer("params", &bytes, wgpu::BufferUsages::UNIFORM)?;

        let grids = launches.iter().map(|params| workgroups(params, gpu)).collect::<Result<Vec<_>>>()?;
        let bind_groups = gpu.guarded("binding a frame", || {
            let layout = &pipeline.layout();
            let bind = |index: usize| {
                let (offset, size) = ((index * stride) as u64, NonZeroU64::new(size_of::<Params>() as u64));
                let own = (0, wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size }));
                let all = resources.iter().cloned().chain([own]);
                let entries: Vec<_> =
                    all.map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
                let descriptor = wgpu::BindGroupDescriptor { label: Some(template), layout, entries: &entries };
                gpu.device().create_bind_group(&descriptor)
            };
            (0..launches.len()).map(bind).collect::<Vec<_>>()
        })?;
        Ok(Self { pipeline, attachment, launches: bind_groups.into_iter().zip(grids).collect() })
    }

    pub fn record(&self, recorder: &mut Recorder, launch: usize) {
        let (label, (bindings, [across, down, rows])) = (Some("autoenc frame"), &self.launches[launch]);
        match &self.pipeline {
            FramePipeline::Compute(pipeline) => {
                let pass = recorder.pass();
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, bindings, &[]);
                pass.dispatch_workgroups(*across, *down, *rows);
            }
            FramePipeline::Draw(pipeline) => {
                let color_attachments = &[self.attachment.as_ref().map(|view| wgpu::RenderPassColorAttachment {
                    view,
                    depth_slice: None,
                    resolve_target: None,
                    ops: wgpu::Operations { load: wgpu::LoadOp::Load, store: wgpu::StoreOp::Store },
                })];
                let descriptor = wgpu::RenderPassDescriptor { label, color_attachments, ..Default::default() };
                let mut pass = recorder.encoder().begin_render_pass(&descriptor);
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, bindings, &[]);
                pass.draw(0..4, 0..*rows);
            }
        }
    }
}

/// A thread for each pixel of each row, or a single workgroup where there are no pixels.
fn workgroups(params: &Params, gpu: &Gpu) -> Result<[u32; 3]> {
    if params.extent.contains(&0) {
        return Ok([1; 3]);
    }
    let [across, down] = [0, 1].map(|axis| params.extent[axis].div_ceil(WORKGROUP_SIZE[axis]));
    if across.max(down).max(params.rows) as usize > gpu.target().max_workgroups {
        let (rows, [width, height]) = (params.rows, params.extent);
        return Err(Error::Limit(format!(
            "{rows} examples of {width}x{height} need more workgroups than the device has"
        )));
    }
    Ok([across, down, params.rows])
}

#[cfg(test)]
mod tests {
    use naga::back::{hlsl, msl, spv};
    use naga::valid::{Capabilities, ValidationFlags, Validator};

    use super::*;

    #[test]
    fn variants_need_no_capability_and_translate_to_every_language() {
        let mut random = crate::Random::new(0, 0);
        for turn in 0..48 {
            let mut coin = || random.below(2) == 1;
            let is_texture = coin() || coin();
            let variant = Variant {
                transfer: ["Stored", "Srgb", "Log"][turn / 4 % 3].to_owned(),
                is_scaled: coin(),
                is_texture,
                is_srgb: coin(),
                is_half: coin(),
                is_byte: coin(),
                is_attachment: is_texture && coin(),
                storage_format: "rgba16float".to_owned(),
                texel_channels: 1 + turn % 4,
                has_cells: coin(),
                takes_luma: coin(),
                carries_alpha: coin(),
                draws_patches: coin(),
                saturates: coin(),
                ends_step: coin(),
            };
            for template in ["gather", "scatter", "progress"] {
                let module = naga::front::wgsl::parse_str(&variant.wgsl(template).unwrap()).unwrap();
                let info = Validator::new(ValidationFlags::all(), Capabilities::empty()).validate(&module).unwrap();
                spv::write_vec(&module, &info, &Default::default(), None).unwrap();
                let options = msl::Options { lang_version: (2, 4), ..Default::default() };
                let (_, metal) = msl::write_string(&module, &info, &options, &Default::default()).unwrap();
                let (options, entries) = Default::default();
                let direct = hlsl::Writer::new(String::new(), &options, &entries).write(&module, &info, None).unwrap();
                assert!(metal.entry_point_names.iter().all(Result::is_ok));
                assert!(direct.entry_point_names.iter().all(Result::is_ok));
            }
        }
    }
}
