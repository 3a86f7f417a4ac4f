//! The devices that tests run on. Sharing them shares their compiled pipelines. A missing adapter fails every test.

use std::sync::LazyLock;

use autoenc::gpu::{Gpu, GpuOptions};
use autoenc::wgpu;

/// The device as users get it.
pub fn gpu() -> Gpu {
    static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::new().unwrap());
    GPU.clone()
}

pub fn has_f16() -> bool {
    gpu().device().features().contains(wgpu::Features::SHADER_F16)
}

/// With the shader compiler's bounds checks and loop guards.
pub fn checked_gpu() -> Gpu {
    static GPU: LazyLock<Gpu> =
        LazyLock::new(|| Gpu::open(&GpuOptions { runtime_checks: true, ..GpuOptions::default() }).unwrap());
    GPU.clone()
}

/// An application's own device, with no optional feature. Each is new, so a test may destroy it or count its objects.
pub struct Host {
    pub instance: wgpu::Instance,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
}

impl Host {
    pub fn with_limits(required_limits: wgpu::Limits) -> Self {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
        let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
        let descriptor = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).unwrap();
        Self { instance, device, queue }
    }

    pub fn new() -> Self {
        Self::with_limits(wgpu::Limits::default())
    }

    pub fn gpu(&self) -> Gpu {
        Gpu::from_host(&self.device, &self.queue, None).unwrap()
    }
}

/// The seed of the tests of what a method achieves. `EFFECT_SEED` gives another, to show that they do not pass by luck.
pub fn effect_seed() -> u64 {
    std::env::var("EFFECT_SEED").map_or(0, |seed| seed.parse().unwrap())
}
