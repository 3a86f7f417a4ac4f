//! The device: pipelines, buffers, and recording plans into a command encoder. Only this module and
//! [`embed`](crate::embed) call wgpu.
//!
//! Only opening a device, reading back and running wait. Each has an `async` form, which works under any executor.
//! In a browser only those forms work, and the blocking ones give an error.
//!
//! ```
//! use autoenc::gpu::{Gpu, Memory};
//! use autoenc::graph::Graph;
//!
//! let graph = Graph::new();
//! graph.variable("x", [3]).square().sum().output("total");
//!
//! let mut memory = Memory::new(&Gpu::new()?);
//! let program = memory.compile(&graph)?;
//! memory.write("x", &[1.0f32, 2.0, 3.0])?;
//! program.run()?;
//! assert_eq!(memory.read::<f32>("total")?, [14.0]);
//! # Ok::<(), autoenc::Error>(())
//! ```

mod adapter;
mod allocation;
#[cfg(target_family = "wasm")]
mod browser;
#[cfg(target_family = "wasm")]
mod destroying;
mod frame_pipeline;
mod helpful;
mod memory;
#[cfg(not(target_family = "wasm"))]
mod native;
mod pages;
mod pipeline;
mod precision;
mod profile;
mod program;
mod recorder;
mod scratch;
mod self_test;
mod staging;
mod staging_ring;
mod waiting;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use adapter::Abilities;
pub use adapter::{AdapterSummary, adapters};
pub(crate) use allocation::Allocation;
pub(crate) use frame_pipeline::FramePipeline;
pub use helpful::{helpful_features, helpful_limits};
pub use memory::Memory;
pub use precision::Precision;
pub use program::Program;
pub(crate) use recorder::{Recorder, Timestamps};
use staging::Staging;
pub(crate) use staging_ring::{Load, StagingRing};
pub(crate) use waiting::{block_on, check_may_block};
pub(crate) use wgpu::CommandEncoder;

use crate::plan::{Target, Tiling};
use crate::{Error, Result};

/// How to open a device.
#[derive(Clone, Debug, Default)]
pub struct GpuOptions {
    /// A position in [`adapters`], or part of a name, kind, back end or driver. By default the first: a real GPU if
    /// there is one.
    pub adapter: Option<String>,
    /// Keeps the shader compiler's bounds checks and loop guards. The kernels do not need them; tests run both ways.
    pub runtime_checks: bool,
}

/// A device and the way to plan for it. Clones share the device and its compiled pipelines.
#[derive(Clone)]
pub struct Gpu {
    shared: Arc<Shared>,
    target: Arc<Target>,
    /// Whether the inner loop was asked for by name.
    is_forced: bool,
    /// Whether the device is a host application's.
    is_hosts: bool,
    ledger: Arc<allocation::Ledger>,
    pipeline_cache: Option<wgpu::PipelineCache>,
    wants_stop: Option<fn() -> bool>,
}

struct Shared {
    device: wgpu::Device,
    queue: wgpu::Queue,
    abilities: Abilities,
    pipelines: pipeline::Cache,
    frame_pipelines: frame_pipeline::Cache,
    /// Idle buffers for [`Gpu::run`] to read back.
    probes: Mutex<Vec<pages::Pages>>,
    findings: precision::Findings,
    #[cfg(target_family = "wasm")]
    late_errors: browser::LateErrors,
    #[cfg(target_family = "wasm")]
    destroys_buffers: std::sync::atomic::AtomicBool,
}

impl Gpu {
    /// Opens the best adapter.
    pub fn new() -> Result<Self> {
        Self::open(&GpuOptions::default())
    }

    /// Opens a device of its own, with all of the adapter's features and limits that help.
    pub fn open(options: &GpuOptions) -> Result<Self> {
        block_on(Self::open_async(options))
    }

    /// [`open`](Self::open) without blocking.
    pub async fn open_async(options: &GpuOptions) -> Result<Self> {
        let adapter = adapter::choose(options.adapter.as_deref()).await?;
        let further = wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX | wgpu::Features::TIMESTAMP_QUERY;
        let descriptor = wgpu::DeviceDescriptor {
            label: Some("autoenc"),
            required_features: helpful_features(&adapter) | (adapter.features() & further),
            required_limits: adapter.limits(),
            // SAFETY: the one experimental feature is cooperative matrices. Its kernels move only whole matrices, inside
            // their own workgroup arrays or packed weights, which are padded to those. They run only after a self-test.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            ..Default::default()
        };
        let (device, queue) = adapter
            .request_device(&descriptor)
            .await
            .map_err(|error| Error::Device(format!("cannot open {}: {error}", adapter.get_info().name)))?;
        Self::adopt(device, queue, Some(&adapter), options.runtime_checks)
    }

    /// Uses a host application's device. Its error and device-lost handlers are left alone.
    ///
    /// No optional feature is needed. Only the `adapter` can tell whether the device has tensor cores.
    pub fn from_host(device: &wgpu::Device, queue: &wgpu::Queue, adapter: Option<&wgpu::Adapter>) -> Result<Self> {
        Self::adopt(device.clone(), queue.clone(), adapter, false).map(|gpu| Self { is_hosts: true, ..gpu })
    }

    fn adopt(device: wgpu::Device, queue: wgpu::Queue, adapter: Option<&wgpu::Adapter>, checks: bool) -> Result<Self> {
        let abilities = Abilities {
            info: device.adapter_info(),
            features: device.features(),
            limits: device.limits(),
            matrices: adapter.map(wgpu::Adapter::cooperative_matrix_properties).unwrap_or_default(),
        };
        abilities.check()?;
        let (target, pipelines) = (Arc::new(abilities.target()), pipeline::Cache::new(checks));
        let (frame_pipelines, probes, findings) = Default::default();
        let shared = Shared {
            device,
            queue,
            abilities,
            pipelines,
            frame_pipelines,
            probes,
            findings,
            #[cfg(target_family = "wasm")]
            late_errors: Default::default(),
            #[cfg(target_family = "wasm")]
            destroys_buffers: false.into(),
        };
        let (is_forced, is_hosts, ledger, pipeline_cache, wants_stop) = Default::default();
        Ok(Self { shared: Arc::new(shared), target, is_forced, is_hosts, ledger, pipeline_cache, wants_stop })
    }

    /// The wgpu device.
    pub fn device(&self) -> &wgpu::Device {
        &self.shared.device
    }

    /// The wgpu queue.
    pub fn queue(&self) -> &wgpu::Queue {
        &self.shared.queue
    }

    /// The adapter's name, driver and abilities.
    pub fn summary(&self) -> AdapterSummary {
        self.shared.abilities.summary()
    }

    /// What the planner is told about the device.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The same device, compiling through a host's `cache`. A host that saves the cache starts sooner the next time.
    pub fn with_pipeline_cache(&self, cache: &wgpu::PipelineCache) -> Self {
        Self { pipeline_cache: Some(cache.clone()), ..self.clone() }
    }

    /// The same device, asking `wants_stop` before each submission. Once that is true, the work in hand ends with
    /// [`Error::Interrupted`].
    pub fn interruptible(&self, wants_stop: fn() -> bool) -> Self {
        Self { wants_stop: Some(wants_stop), ..self.clone() }
    }

    /// The same device, using `tilings` for the products that they name.
    pub fn with_tilings(&self, tilings: BTreeMap<String, Tiling>) -> Self {
        self.retarget(|target| target.tilings = tilings)
    }

    /// The same device, with no more than `values` in one buffer. Batches then run in smaller slices, and a tensor that
    /// is still larger in pieces.
    pub fn with_buffer_limit(&self, values: usize) -> Self {
        self.retarget(|target| target.max_buffer_values = target.max_buffer_values.min(values.max(1)))
    }

    /// The same device, planned for as a CPU or as a GPU whichever it is, so that one adapter can check both ways.
    pub fn with_software_rules(&self, is_software: bool) -> Self {
        self.retarget(|target| {
            target.is_software = is_software;
            target.moves_pairs &= is_software;
        })
    }

    fn retarget(&self, change: impl FnOnce(&mut Target)) -> Self {
        let mut target = Target::clone(&self.target);
        change(&mut target);
        Self { target: Arc::new(target), ..self.clone() }
    }

    /// Records commands, submits them, and waits until they have run.
    pub fn run(&self, record: impl FnOnce(&mut CommandEncoder) -> Result<()>) -> Result<()> {
        block_on(self.run_async(record))
    }

    /// [`run`](Self::run) without blocking.
    pub async fn run_async(&self, record: impl FnOnce(&mut CommandEncoder) -> Result<()>) -> Result<()> {
        let submission = self.submit(record)?;
        // Only a read-back shows that the device is still alive.
        let probes = || self.shared.probes.lock().unwrap_or_else(PoisonError::into_inner);
        let idle = probes().pop().map(|pages| Staging::of(self, pages));
        // It stays with the device, and so counts towards no limit.
        let probe = idle.map_or_else(|| Staging::download(&self.with_ledger(None), 4), Ok)?;
        probe.start_mapping();
        probe.read(submission, &mut [0u32]).await.map(|()| probes().push(probe.pages))
    }

    fn submit(&self, record: impl FnOnce(&mut CommandEncoder) -> Result<()>) -> Result<wgpu::SubmissionIndex> {
        if self.wants_stop.is_some_and(|wants_stop| wants_stop()) {
            return Err(Error::Interrupted);
        }
        self.guarded("running commands", || {
            let mut encoder = self.device().create_command_encoder(&Default::default());
            record(&mut encoder).map(|()| self.queue().submit([encoder.finish()]))
        })?
    }

    pub(crate) fn poll(&self, how: wgpu::PollType) -> Result<()> {
        // wgpu panics here when the driver reports an error.
        match catch_unwind(AssertUnwindSafe(|| self.device().poll(how))) {
            Ok(Ok(_)) => Ok(()),
            _ => Err(lost()),
        }
    }

    /// A buffer that starts out holding `bytes`, which are whole words.
    pub(crate) fn constant_buffer(&self, label: &str, bytes: &[u8], usage: wgpu::BufferUsages) -> Result<wgpu::Buffer> {
        let size = bytes.len() as u64;
        let create = |size, usage, mapped_at_creation| {
            let descriptor = wgpu::BufferDescriptor { label: Some(label), size, usage, mapped_at_creation };
            self.guarded(&format!("allocating {label}"), || self.device().create_buffer(&descriptor))
        };
        // wgpu stages it through a buffer of its own, and loses the device if there is no room for that one.
        #[cfg(not(target_family = "wasm"))]
        create(2 * size, wgpu::BufferUsages::MAP_WRITE | wgpu::BufferUsages::COPY_SRC, false)?;
        let buffer = create(size, usage, true)?;
        buffer.get_mapped_range_mut(..).map_err(|_| lost())?.copy_from_slice(bytes);
        self.guarded(&format!("uploading {label}"), || buffer.unmap()).map(|()| buffer)
    }
}

impl std::fmt::Debug for Gpu {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(&self.summary(), f)
    }
}

pub(crate) fn lost() -> Error {
    Error::Device(
        "the device was lost: its driver reset, or it was destroyed. Open it again, and lower `batch_size` if it \
         happens again"
            .to_owned(),
    )
}
