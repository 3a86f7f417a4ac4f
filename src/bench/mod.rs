//! Benchmarks: whole steps, single kernels beside the adapter's ceilings, and tuning.
//!
//! Every result is checked against values computed on the host before its time is reported.

mod barriers;
mod case;
mod checks;
mod deadline;
#[cfg(feature = "files")]
mod files;
mod frames;
mod gather;
mod guards;
mod host;
mod inference;
mod kernels;
mod markdown;
mod report;
mod rows;
mod runner;
mod stencils;
mod timing;
mod training;
mod tune;
mod workload;

pub use checks::check_kernels;
#[cfg(feature = "files")]
pub use files::ReportFolder;
pub use frames::{time_denoiser, time_frames};
pub use guards::check_guards;
pub use kernels::{Ceilings, plain_product, square_product, time_kernels};
pub use report::{Outcome, Part, Report};
pub use runner::DispatchTime;
use serde::{Deserialize, Serialize};
pub use timing::Measurement;
pub use tune::{Trial, Tuned, Tuning};
pub use workload::{Mode, Timing, Workload};

use crate::gpu::Gpu;

/// What one benchmark run found. As JSON, it can be the baseline of a later run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    /// The adapter's name.
    pub adapter: String,
    /// Its back end and driver.
    pub driver: String,
    /// The inner loop of the products.
    pub kernels: String,
    /// A workload's median step, in milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step_ms: Option<f64>,
    /// The same from an array on the host to an array on the host, if that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round_trip_ms: Option<f64>,
    /// The seconds from a workload's model to the end of its first step: uploading, planning and compiling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_step_s: Option<f64>,
    /// The size of a workload's buffers on the device.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_bytes: Option<u64>,
    /// The tiles that an image was cut into, if the device's buffers could not hold it whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tiles: Option<usize>,
    /// What of a workload was found to agree with the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked: Option<String>,
    /// The adapter's own limits, beside which the kernel suite is shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ceilings: Option<Ceilings>,
    /// The times.
    pub measurements: Vec<Measurement>,
    /// Each dispatch of a workload's step, if they were asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub profile: Vec<DispatchTime>,
}

impl Results {
    /// No results yet, on `gpu`.
    pub fn on(gpu: &Gpu) -> Self {
        let summary = gpu.summary();
        Self {
            adapter: summary.name,
            driver: format!("{}, {}", summary.backend, summary.driver),
            kernels: gpu.target().inner_loop.name().to_owned(),
            ..Self::default()
        }
    }

    /// Sets each measurement's [`speedup`](Measurement::speedup) over the one of its name in `earlier`, and returns
    /// how many have one.
    pub fn compare_with(&mut self, earlier: &Self) -> usize {
        for measurement in &mut self.measurements {
            let before = earlier.measurements.iter().find(|before| before.name == measurement.name);
            measurement.speedup = before.map(|before| before.median_ms / measurement.median_ms);
        }
        self.measurements.iter().filter(|measurement| measurement.speedup.is_some()).count()
    }
}
