//! Finding adapters, choosing one, and describing it to the planner.

use std::fmt;

use serde::{Deserialize, Serialize};
use wgpu::{Backend, CooperativeScalarType, DeviceType, Features};

use super::block_on;
use crate::plan::{InnerLoop, Target, TensorCores};
use crate::{Error, Result};

/// Kernels index with 31 bits, so 2 GiB is the most that they use of one buffer.
const MAX_BUFFER_BYTES: u64 = 1 << 31;
/// The PCI numbers of Arm, Qualcomm, Imagination and Broadcom; and of Intel and AMD.
const PHONE_VENDORS: [u32; 4] = [0x13b5, 0x5143, 0x1010, 0x14e4];
const LAPTOP_VENDORS: [u32; 2] = [0x8086, 0x1002];
const NVIDIA: u32 = 0x10de;
const NO_WEBGPU: &str = "this browser offers no WebGPU. It needs a recent browser with graphics acceleration turned on, \
                         and a page from https or localhost";

/// What an adapter is and offers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AdapterSummary {
    /// The device's name.
    pub name: String,
    /// `discrete GPU`, `integrated GPU`, `virtual GPU`, `software` or `other`.
    pub kind: String,
    /// The graphics API: `vulkan`, `metal`, `dx12`, `gl` or `webgpu`.
    pub backend: String,
    /// The driver's name and version.
    pub driver: String,
    /// The most bytes in one tensor.
    pub max_buffer_bytes: u64,
    /// The inner loops that it can run.
    pub inner_loops: Vec<String>,
}

impl fmt::Display for AdapterSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}, {}, {})", self.name, self.kind, self.backend, self.driver)
    }
}

/// What the engine can use of an adapter or a device.
pub(super) struct Abilities {
    pub info: wgpu::AdapterInfo,
    pub features: Features,
    pub limits: wgpu::Limits,
    pub matrices: Vec<wgpu::CooperativeMatrixProperties>,
}

impl Abilities {
    pub fn of(adapter: &wgpu::Adapter) -> Self {
        let matrices = adapter.cooperative_matrix_properties();
        Self { info: adapter.get_info(), features: adapter.features(), limits: adapter.limits(), matrices }
    }

    /// Refuses a device that lacks one of the default limits that the kernels rely on.
    pub fn check(&self) -> Result<()> {
        let limits = &self.limits;
        let needs = [
            ("max_storage_buffers_per_shader_stage", limits.max_storage_buffers_per_shader_stage, 8),
            ("max_compute_workgroups_per_dimension", limits.max_compute_workgroups_per_dimension, 65_535),
            ("max_compute_invocations_per_workgroup", limits.max_compute_invocations_per_workgroup, 256),
            ("max_compute_workgroup_size_x", limits.max_compute_workgroup_size_x, 256),
            ("max_compute_workgroup_storage_size", limits.max_compute_workgroup_storage_size, 16_384),
        ];
        needs.into_iter().find(|(_, has, needs)| has < needs).map_or(Ok(()), |(limit, has, needs)| {
            let name = &self.info.name;
            Err(Error::Limit(format!("{name} has {limit} = {has}, but the kernels need {needs}, wgpu's default")))
        })
    }

    pub fn inner_loops(&self) -> Vec<InnerLoop> {
        let broadcasts = self.features.contains(Features::SUBGROUP) && self.info.subgroup_min_size >= 8;
        let optional = [broadcasts.then_some(InnerLoop::Broadcast), self.tensor_cores().map(InnerLoop::Cooperative)];
        std::iter::once(InnerLoop::Tiled).chain(optional.into_iter().flatten()).collect()
    }

    fn tensor_cores(&self) -> Option<TensorCores> {
        let needs = Features::EXPERIMENTAL_COOPERATIVE_MATRIX | Features::SHADER_F16 | Features::SUBGROUP;
        let subgroup_size = self.info.subgroup_max_size as usize;
        let fits = self.features.contains(needs)
            && self.limits.max_compute_workgroup_storage_size >= 32 << 10
            && subgroup_size <= TensorCores::WIDEST_SUBGROUP;
        let is_offered = |&side: &u32| {
            self.matrices.iter().any(|shape| {
                [shape.m_size, shape.n_size, shape.k_size] == [side; 3]
                    && (shape.ab_type, shape.cr_type) == (CooperativeScalarType::F16, CooperativeScalarType::F32)
            })
        };
        let side = [16, 8].into_iter().filter(|_| fits).find(is_offered)?;
        Some(TensorCores { side: side as usize, subgroup_size, widest_subgroup: subgroup_size })
    }

    /// Whether it is known to have few cores. wgpu reports no core count, and calls every Apple chip integrated.
    fn is_small(&self) -> bool {
        let is_integrated = self.info.device_type == DeviceType::IntegratedGpu;
        PHONE_VENDORS.contains(&self.info.vendor) || (is_integrated && LAPTOP_VENDORS.contains(&self.info.vendor))
    }

    pub fn target(&self) -> Target {
        let is_software = self.info.device_type == DeviceType::Cpu;
        let is_nvidia = self.info.vendor == NVIDIA;
        let broadcasts = is_software && self.inner_loops().contains(&InnerLoop::Broadcast);
        Target {
            inner_loop: if broadcasts { InnerLoop::Broadcast } else { InnerLoop::Tiled },
            is_software,
            moves_pairs: is_software && self.features.contains(Features::SHADER_INT64),
            stores_half: false,
            converts_to_nearest: is_nvidia,
            max_shared_bytes: self.limits.max_compute_workgroup_storage_size.min(48 << 10) as usize,
            busy_workgroups: if is_software || self.is_small() { 32 } else { 128 },
            max_work: match self.info.device_type {
                _ if self.is_small() => 50_000_000_000,
                // A browser hides which GPU it has, and even a slow one must finish before its driver resets.
                DeviceType::Other => 100_000_000_000,
                // NVIDIA's cards with f16 all have a peak above 1 TFLOP/s. This much holds a denoiser at 1080p.
                DeviceType::DiscreteGpu if is_nvidia && self.features.contains(Features::SHADER_F16) => 800_000_000_000,
                _ => 400_000_000_000,
            },
            max_buffer_values: (self.max_buffer_bytes() / 16 * 4) as usize,
            max_bindings: self.limits.max_storage_buffers_per_shader_stage.min(12) as usize,
            max_workgroups: self.limits.max_compute_workgroups_per_dimension.min(65_535) as usize,
            tilings: Default::default(),
        }
    }

    fn max_buffer_bytes(&self) -> u64 {
        self.limits.max_storage_buffer_binding_size.min(self.limits.max_buffer_size).min(MAX_BUFFER_BYTES)
    }

    pub fn summary(&self) -> AdapterSummary {
        let kind = match self.info.device_type {
            DeviceType::DiscreteGpu => "discrete GPU",
            DeviceType::IntegratedGpu => "integrated GPU",
            DeviceType::VirtualGpu => "virtual GPU",
            DeviceType::Cpu => "software",
            DeviceType::Other => "other",
        };
        AdapterSummary {
            name: self.info.name.clone(),
            kind: kind.to_owned(),
            backend: self.info.backend.to_string(),
            driver: format!("{} {}", self.info.driver, self.info.driver_info).trim().to_owned(),
            max_buffer_bytes: self.max_buffer_bytes(),
            inner_loops: self.inner_loops().iter().map(|inner_loop| inner_loop.name().to_owned()).collect(),
        }
    }
}

/// This machine's adapters, best first: real GPUs before software drivers. It is an error if there is none.
pub fn adapters() -> Result<Vec<AdapterSummary>> {
    Ok(block_on(ranked())?.iter().map(|adapter| Abilities::of(adapter).summary()).collect())
}

/// The adapter with this position in [`adapters`], or the best whose description holds this text, or the best of all.
pub(super) async fn choose(wanted: Option<&str>) -> Result<wgpu::Adapter> {
    let mut adapters = ranked().await?;
    let descriptions: Vec<_> = adapters.iter().map(|adapter| Abilities::of(adapter).summary().to_string()).collect();
    let wanted = wanted.unwrap_or("0");
    let position = match wanted.parse::<usize>() {
        Ok(index) if index < adapters.len() => Some(index),
        // A short number is a position. A longer one, such as 4090, is part of a name.
        Ok(index) if index < 100 => None,
        _ => descriptions.iter().position(|text| text.to_lowercase().contains(&wanted.to_lowercase())),
    };
    position.map(|index| adapters.swap_remove(index)).ok_or_else(|| {
        let list: String = descriptions.iter().enumerate().map(|(i, text)| format!("\n  {i}: {text}")).collect();
        Error::Device(format!("no adapter matches `{wanted}`; this machine has:{list}"))
    })
}

fn instance_descriptor() -> wgpu::InstanceDescriptor {
    let flags = wgpu::InstanceFlags::empty();
    let mut descriptor =
        wgpu::InstanceDescriptor { flags, ..wgpu::InstanceDescriptor::new_without_display_handle() }.with_env();
    // Near its budget a driver would page to the host, or lose the device. A refused buffer lets the work be cut smaller.
    descriptor.memory_budget_thresholds.for_resource_creation = Some(95);
    descriptor
}

async fn ranked() -> Result<Vec<wgpu::Adapter>> {
    let descriptor = instance_descriptor();
    let (backends, instance) = (descriptor.backends, wgpu::Instance::new(descriptor));
    if cfg!(target_family = "wasm") {
        // A browser gives one adapter, and unless asked otherwise a laptop's slower one.
        let power_preference = wgpu::PowerPreference::HighPerformance;
        let adapter = instance.request_adapter(&wgpu::RequestAdapterOptions { power_preference, ..Default::default() });
        return adapter.await.map(|adapter| vec![adapter]).map_err(|_| Error::Device(NO_WEBGPU.to_owned()));
    }
    let mut adapters = instance.enumerate_adapters(backends).await;
    adapters.sort_by_key(|adapter| {
        let info = adapter.get_info();
        let kind = match info.device_type {
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            DeviceType::VirtualGpu | DeviceType::Other => 2,
            DeviceType::Cpu => 3,
        };
        (Abilities::of(adapter).check().is_err(), kind, info.backend == Backend::Gl)
    });
    if adapters.is_empty() {
        return Err(Error::Device(
            "no graphics adapter was found. Install your GPU's driver or, on Linux without a GPU, the software Vulkan \
             driver: `sudo apt-get install mesa-vulkan-drivers libvulkan1` (Fedora: `mesa-vulkan-drivers`; Arch: \
             `vulkan-swrast`)"
                .to_owned(),
        ));
    }
    Ok(adapters)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_memory_threshold_survives_the_environments_settings() {
        assert_eq!(instance_descriptor().memory_budget_thresholds.for_resource_creation, Some(95));
    }

    #[test]
    fn only_gpus_that_are_known_to_be_small_are_planned_for_as_small() {
        let mut abilities = Abilities::of(&block_on(choose(None)).unwrap());
        let (apple, intel, arm, hidden) = (0x106b, 0x8086, 0x13b5, 0);
        for (vendor, device_type, cores) in [
            (apple, DeviceType::IntegratedGpu, 128),
            (hidden, DeviceType::Other, 128),
            (intel, DeviceType::DiscreteGpu, 128),
            (intel, DeviceType::IntegratedGpu, 32),
            (arm, DeviceType::Other, 32),
        ] {
            (abilities.info.vendor, abilities.info.device_type) = (vendor, device_type);
            assert_eq!(abilities.target().busy_workgroups, cores, "{vendor:#x} {device_type:?}");
        }
    }
}
