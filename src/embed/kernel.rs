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
    environment.add_template("calls", include_str!("../../shaders/frame/calls.wgsl"))?;
    environment.add_template("exposure", include_str!("../../shaders/frame/exposure.wgsl"))?;
    environment.add_template("gather", include_str!("../../shaders/frame/gather.wgsl"))?;
    environment.add_template("progress", include_str!("../../shaders/frame/progress.wgsl"))?;
    environment.add_template("scatter", include_str!("../../shaders/frame/scatter.wgsl"))?;
    Ok(environment)
});

/// What the templates see. Each different value costs a pipeline, so no size is among them.
#[derive(Debug, Default, Serialize)]
pub(super) struct Variant {
    pub transfer: &'static str,
    /// Whether the model works with the stored levels of an sRGB texture.
    pub has_levels: bool,
    pub is_adjusted: bool,
    pub is_scaled: bool,
    pub is_texture: bool,
    pub is_srgb: bool,
    pub is_half: bool,
    pub is_byte: bool,
    pub is_depth: bool,
    pub is_attachment: bool,
    pub storage_format: String,
    pub texel_channels: usize,
    pub has_cells: bool,
    pub takes_luma: bool,
    pub takes_infinity: bool,
    pub carries_alpha: bool,
    pub is_spread: bool,
    pub reads_exposure: bool,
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Params {
    /// The steps through the tensor, through its scales and through a host's buffer, for x, y, channel and row.
    pub strides: [u32; 4],
    pub scale_strides: [u32; 4],
    pub buffer_strides: [u32; 4],
    /// The host's scale and offset, and the bounds of its clamp.
    pub adjustment: [f32; 4],
    /// The size of one of the frame's examples.
    pub size: [u32; 2],
    /// The rectangle of it to move, and where that starts in the tensor.
    pub corner: [u32; 2],
    pub extent: [u32; 2],
    pub inset: [u32; 2],
    /// The size of the whole texture, and where the frame starts in that or in a buffer's example.
    pub whole: [u32; 2],
    pub origin: [u32; 2],
    /// The size of an example in the texture that gives alpha, and where the frame starts in that.
    pub alpha_size: [u32; 2],
    pub alpha_origin: [u32; 2],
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
    /// The floats before the first channel in a host's buffer.
    pub buffer_start: u32,
    /// The call of a spread frame that begins, and how many calls' work it does.
    pub call: u32,
    pub calls: u32,
    /// The exposure that the host has fixed.
    pub exposure: f32,
}

pub(super) fn xy([height, width]: Pair) -> [u32; 2] {
    [width as u32, height as u32]
}

#[derive(Debug)]
pub(super) struct Kernel {
    pipeline: FramePipeline,
    attachment: Option<wgpu::TextureView>,
    params: (Vec<Params>, wgpu::Buffer),
    /// The bindings and the workgroups of each launch.
    launches: Vec<(wgpu::BindGroup, [u32; 3])>,
}

impl Kernel {
    /// Binds `template` to `resources` once for each of `launches`. It draws if there is an `attachment`.
    ///
    /// It shares the uniforms of an `earlier` kernel, if they are the same.
    pub fn new(
        gpu: &Gpu,
        template: &str,
        variant: &Variant,
        resources: &[(u32, wgpu::BindingResource)],
        attachment: Option<(wgpu::TextureView, wgpu::TextureFormat)>,
        launches: &[Params],
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let ((attachment, format), key) = (attachment.unzip(), format!("{template} {variant:?}"));
        let pipeline = gpu.frame_pipeline(template, key, || variant.wgsl(template), format)?;

        let alignment = gpu.device().limits().min_uniform_buffer_offset_alignment as usize;
        let stride = size_of::<Params>().next_multiple_of(alignment);
        let upload = || {
            let mut bytes = vec![0; stride * launches.len()];
            for (own, params) in bytes.chunks_mut(stride).zip(launches) {
                own[..size_of::<Params>()].copy_from_slice(bytemuck::bytes_of(params));
            }
            Ok((launches.to_vec(), gpu.constant_buffer("params", &bytes, wgpu::BufferUsages::UNIFORM)?))
        };
        let known = earlier.map(|earlier| &earlier.params).filter(|params| params.0 == launches);
        let params = known.cloned().map_or_else(upload, Result::Ok)?;
        let buffer = &params.1;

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
        Ok(Self { pipeline, attachment, params, launches: bind_groups.into_iter().zip(grids).collect() })
    }

    pub fn record(&self, recorder: &mut Recorder, launch: usize) {
        let (bindings, [across, down, rows]) = &self.launches[launch];
        match &self.pipeline {
            FramePipeline::Compute(pipeline) => {
                let pass = recorder.pass();
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, bindings, &[]);
                pass.dispatch_workgroups(*across, *down, *rows);
            }
            FramePipeline::Draw(pipeline) => {
                let Some(attachment) = &self.attachment else { return };
                let mut pass = recorder.render_pass(attachment);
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
                transfer: ["none", "srgb", "log"][turn / 4 % 3],
                has_levels: coin(),
                is_adjusted: coin(),
                is_scaled: coin(),
                is_texture,
                is_srgb: coin(),
                is_half: coin(),
                is_byte: coin(),
                is_depth: coin(),
                is_attachment: is_texture && coin(),
                storage_format: "rgba16float".to_owned(),
                texel_channels: 1 + turn % 4,
                has_cells: coin(),
                takes_luma: coin(),
                takes_infinity: coin(),
                carries_alpha: coin(),
                is_spread: coin(),
                reads_exposure: coin(),
                draws_patches: coin(),
                saturates: coin(),
                ends_step: coin(),
            };
            for template in ["calls", "exposure", "gather", "progress", "scatter"] {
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
