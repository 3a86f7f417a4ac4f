//! What the planner needs to know about a device.

use std::collections::BTreeMap;

use super::Tiling;

/// The inner loop of matrix products and convolutions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InnerLoop {
    /// Tiles in workgroup memory: for real GPUs. It runs on every device.
    Tiled,
    /// Subgroup broadcasts: for software drivers. It needs subgroups of at least 8.
    Broadcast,
    /// The device's tensor cores, with f16 factors and f32 sums.
    Cooperative(TensorCores),
}

impl InnerLoop {
    /// Its name in `shaders/product/`, on the command line and in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tiled => "tiled",
            Self::Broadcast => "broadcast",
            Self::Cooperative(_) => "cooperative",
        }
    }
}

/// The cooperative matrices that an adapter offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorCores {
    /// The side of the square matrices: 8 or 16.
    pub side: usize,
    /// The subgroup size that the driver really picks. Any other only costs time.
    pub subgroup_size: usize,
    /// The largest that it may pick. A workgroup must be whole subgroups of any size.
    pub widest_subgroup: usize,
}

impl TensorCores {
    /// Four subgroups of this size fill a workgroup.
    pub const WIDEST_SUBGROUP: usize = 64;
}

/// A description of a device. The default is a GPU with wgpu's default limits and no optional feature.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// The inner loop of products.
    pub inner_loop: InnerLoop,
    /// Whether the device is a CPU, where a thread should walk memory in order.
    pub is_software: bool,
    /// Whether vectors move as 64-bit integers, which a software driver does faster. It needs `SHADER_INT64`.
    pub moves_pairs: bool,
    /// Whether activations are stored, and weights read, as f16. It needs `SHADER_F16`.
    pub stores_half: bool,
    /// Whether its own conversion to f16 rounds to the nearest, which WGSL does not promise.
    pub converts_to_nearest: bool,
    /// How many workgroups of a product it takes to keep the device busy.
    pub busy_workgroups: usize,
    /// The most floating-point operations in one submission. A desktop driver resets after about two seconds of one.
    pub max_work: u64,
    /// The most values in one buffer.
    pub max_buffer_values: usize,
    /// The most storage buffers in one dispatch.
    pub max_bindings: usize,
    /// The most bytes of workgroup memory.
    pub max_shared_bytes: usize,
    /// The most workgroups along one dimension of a dispatch.
    pub max_workgroups: usize,
    /// Tilings to use instead of the rule's, by [`Product::key`](super::Product::key).
    pub tilings: BTreeMap<String, Tiling>,
}

impl Target {
    /// Whether any values are rounded to f16, so that small gradients need a loss scale.
    pub fn rounds_to_half(&self) -> bool {
        self.stores_half || self.tensor_cores().is_some()
    }

    pub(super) fn tensor_cores(&self) -> Option<TensorCores> {
        if let InnerLoop::Cooperative(cores) = self.inner_loop { Some(cores) } else { None }
    }
}

impl Default for Target {
    fn default() -> Self {
        Self {
            inner_loop: InnerLoop::Tiled,
            is_software: false,
            moves_pairs: false,
            stores_half: false,
            converts_to_nearest: false,
            busy_workgroups: 128,
            max_work: 400_000_000_000,
            max_buffer_values: 32 << 20,
            max_bindings: 8,
            max_shared_bytes: 16 << 10,
            max_workgroups: 65_535,
            tilings: BTreeMap::new(),
        }
    }
}
