//! What a host can ask of its device to make the kernels faster. None of it is needed.

use wgpu::Features;

/// Those of `adapter`'s features that make the kernels faster, to add to a host's `required_features`.
///
/// `SUBGROUP` and `SHADER_INT64` serve software drivers. `SHADER_F16` serves f16, and `PIPELINE_CACHE` serves
/// [`Gpu::with_pipeline_cache`](super::Gpu::with_pipeline_cache). Tensor cores also need
/// `EXPERIMENTAL_COOPERATIVE_MATRIX`: that is left out here, since asking for it takes an `unsafe` opt-in.
pub fn helpful_features(adapter: &wgpu::Adapter) -> Features {
    adapter.features() & (Features::SUBGROUP | Features::SHADER_INT64 | Features::SHADER_F16 | Features::PIPELINE_CACHE)
}

/// A host's `limits`, with those that help raised to `adapter`'s: larger buffers mean fewer tiles, and more bindings
/// and workgroup memory allow more fusion and the tensor cores.
pub fn helpful_limits(adapter: &wgpu::Adapter, limits: wgpu::Limits) -> wgpu::Limits {
    let best = adapter.limits();
    wgpu::Limits {
        max_buffer_size: best.max_buffer_size,
        max_storage_buffer_binding_size: best.max_storage_buffer_binding_size,
        max_storage_buffers_per_shader_stage: best.max_storage_buffers_per_shader_stage,
        max_compute_workgroup_storage_size: best.max_compute_workgroup_storage_size,
        max_compute_invocations_per_workgroup: best.max_compute_invocations_per_workgroup,
        max_compute_workgroup_size_x: best.max_compute_workgroup_size_x,
        ..limits
    }
}
