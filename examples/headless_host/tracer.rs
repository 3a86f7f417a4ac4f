//! The host's renderer, with its own targets.

use autoenc::wgpu::{self, TextureFormat, TextureUsages};

pub const WIDTH: u32 = 128;
pub const HEIGHT: u32 = 96;
/// The paths through each pixel of a noisy frame.
pub const SAMPLES: u32 = 4;

pub struct Tracer {
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
    settings: wgpu::Buffer,
    pub colour: wgpu::Texture,
    pub albedo: wgpu::Texture,
    pub normal: wgpu::Texture,
}

impl Tracer {
    pub fn new(device: &wgpu::Device) -> Self {
        let module = &device.create_shader_module(wgpu::include_wgsl!("path_tracer.wgsl"));
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some("path tracer"),
            layout: None,
            module,
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let usage = wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST;
        let settings =
            device.create_buffer(&wgpu::BufferDescriptor { label: None, size: 16, usage, mapped_at_creation: false });
        let formats = [TextureFormat::Rgba32Float, TextureFormat::Rgba8Unorm, TextureFormat::Rgba16Float];
        let targets = formats.map(|format| texture(device, format));
        let views = targets.each_ref().map(|target| target.create_view(&Default::default()));
        let resources =
            [settings.as_entire_binding()].into_iter().chain(views.iter().map(wgpu::BindingResource::TextureView));
        let entries: Vec<_> =
            (0..).zip(resources).map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
        let layout = &pipeline.get_bind_group_layout(0);
        let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries });
        let [colour, albedo, normal] = targets;
        Self { pipeline, bindings, settings, colour, albedo, normal }
    }

    pub fn record(&self, queue: &wgpu::Queue, encoder: &mut wgpu::CommandEncoder, angle: f32, seed: u32, samples: u32) {
        queue.write_buffer(&self.settings, 0, bytemuck::cast_slice(&[angle.to_bits(), seed, samples]));
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.dispatch_workgroups(WIDTH.div_ceil(8), HEIGHT.div_ceil(8), 1);
    }
}

pub fn texture(device: &wgpu::Device, format: TextureFormat) -> wgpu::Texture {
    device.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: WIDTH, height: HEIGHT, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format,
        usage: TextureUsages::STORAGE_BINDING | TextureUsages::TEXTURE_BINDING | TextureUsages::COPY_SRC,
        view_formats: &[],
    })
}
