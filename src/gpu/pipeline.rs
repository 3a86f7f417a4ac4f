//! From a shader's source to a compute pipeline, once for each variant.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use naga::{AddressSpace, StorageAccess};

use super::Gpu;
use crate::plan::Shader;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(super) struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

pub(super) struct Cache {
    runtime_checks: bool,
    pipelines: Mutex<HashMap<Shader, Pipeline>>,
    compiler: Mutex<()>,
}

impl Cache {
    pub fn new(runtime_checks: bool) -> Self {
        Self { runtime_checks, pipelines: Mutex::default(), compiler: Mutex::default() }
    }

    /// The sole right to compile, on back ends where two threads must not do so at once. GL holds one lock through a
    /// compile, and those that wait for it panic. DX12 shares one compiler, which is not thread-safe.
    pub fn turn(&self, gpu: &Gpu) -> Option<MutexGuard<'_, ()>> {
        let is_thread_safe = matches!(gpu.shared.abilities.info.backend, wgpu::Backend::Vulkan | wgpu::Backend::Metal);
        (!is_thread_safe).then(|| self.compiler.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// A pipeline for each shader. The missing ones are compiled on all cores, if the back end allows it.
    pub fn get(&self, gpu: &Gpu, shaders: &[&Shader]) -> Result<Vec<Pipeline>> {
        let pipelines = || self.pipelines.lock().unwrap_or_else(PoisonError::into_inner);
        let turn = self.turn(gpu);
        let mut missing: Vec<&Shader> = Vec::new();
        for shader in shaders {
            if !missing.contains(shader) && !pipelines().contains_key(shader) {
                missing.push(shader);
            }
        }
        let helpers = match (&turn, missing.len()) {
            (None, count @ 2..) => std::thread::available_parallelism().map_or(1, usize::from).min(count) - 1,
            _ => 0,
        };
        let queue = Mutex::new(missing);
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let work = || {
            while let Some(shader) = next() {
                let pipeline = self.compile(gpu, shader)?;
                pipelines().insert(shader.clone(), pipeline);
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let spawned = (0..helpers).filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, work).ok());
            let threads: Vec<_> = spawned.collect();
            let crashed = || Err(Error::Device("the shader compiler crashed".to_owned()));
            threads.into_iter().fold(work(), |result, thread| result.and(thread.join().unwrap_or_else(|_| crashed())))
        })?;
        let pipelines = pipelines();
        Ok(shaders.iter().map(|&shader| pipelines[shader].clone()).collect())
    }

    fn compile(&self, gpu: &Gpu, shader: &Shader) -> Result<Pipeline> {
        let (source, label) = (shader.wgsl()?, Some(shader.kernel()));
        let module = naga::front::wgsl::parse_str(&source).map_err(|error| {
            Error::Device(format!("the {} kernel does not parse: {}", shader.kernel(), error.emit_to_string(&source)))
        })?;
        let entries = layout_entries(&module);
        let checks = if self.runtime_checks {
            wgpu::ShaderRuntimeChecks::checked()
        } else {
            wgpu::ShaderRuntimeChecks::unchecked()
        };
        let device = gpu.device();
        gpu.guarded(&format!("compiling the {} kernel", shader.kernel()), || {
            let descriptor =
                wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Naga(Cow::Owned(module)) };
            // SAFETY: a `Shader` only comes from the planner, with parameters made from shapes that the graph checked
            // and buffers at least that large. Every kernel tests or clamps its indices, has loops bounded by those
            // shapes, and divides integers only by non-zero constants.
            let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };
            let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
            let layouts =
                wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&device.create_pipeline_layout(&layouts)),
                module: &module,
                entry_point: Some("main"),
                // Kernels write workgroup memory before they read it.
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[],
                    zero_initialize_workgroup_memory: false,
                },
                cache: gpu.pipeline_cache.as_ref(),
            });
            Pipeline { pipeline, layout }
        })
    }
}

/// The bindings that a module declares, so that they are written down once.
fn layout_entries(module: &naga::Module) -> Vec<wgpu::BindGroupLayoutEntry> {
    let entry = |variable: &naga::GlobalVariable| {
        let ty = match variable.space {
            AddressSpace::Storage { access } => {
                wgpu::BufferBindingType::Storage { read_only: !access.contains(StorageAccess::STORE) }
            }
            _ => wgpu::BufferBindingType::Uniform,
        };
        Some(wgpu::BindGroupLayoutEntry {
            binding: variable.binding?.binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        })
    };
    module.global_variables.iter().filter_map(|(_, variable)| entry(variable)).collect()
}
