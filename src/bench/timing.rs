//! Timing by the wall clock.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::gpu::{CommandEncoder, Gpu};

/// A time is the median of this many rounds.
pub(super) const ROUNDS: usize = 5;
/// A kernel is repeated until a round takes this long, so that submitting and waiting count for little.
const ROUND_SECONDS: f64 = 0.05;
const MAX_REPEATS: usize = 1000;

/// The time of one thing, over several rounds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// What was timed, with its sizes.
    pub name: String,
    /// The middle round's time for one run.
    pub median_ms: f64,
    /// The quickest round's.
    pub min_ms: f64,
    /// The slowest round's.
    pub max_ms: f64,
    /// The rate of its products' arithmetic, if that is what bounds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gflops: Option<f64>,
    /// The gigabytes that it reads and writes in a second, if that is what bounds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gb_per_s: Option<f64>,
    /// That rate as a share of the adapter's ceiling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share_of_ceiling: Option<f64>,
    /// The share of a frame's time that goes into reading and writing textures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversion_share: Option<f64>,
    /// How many times as fast it is as in an earlier run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speedup: Option<f64>,
}

impl Measurement {
    /// From each round's `seconds` for one run, which does `flops` or, without any, moves `bytes`.
    pub fn new(name: impl Into<String>, mut seconds: Vec<f64>, flops: u64, bytes: u64) -> Self {
        seconds.sort_by(f64::total_cmp);
        let at = |index: usize| seconds.get(index).map_or(f64::NAN, |seconds| seconds * 1e3);
        let last = seconds.len().saturating_sub(1);
        let median_ms = at(last / 2).midpoint(at(last.div_ceil(2)));
        let rate = |count: u64| (count > 0).then(|| count as f64 / median_ms / 1e6);
        let (gflops, gb_per_s) = (rate(flops), rate(bytes).filter(|_| flops == 0));
        Self { name: name.into(), median_ms, min_ms: at(0), max_ms: at(last), gflops, gb_per_s, ..Self::default() }
    }
}

/// The seconds for one of `repeats` runs of `record` in one submission.
fn time_runs(gpu: &Gpu, repeats: usize, record: &impl Fn(&mut CommandEncoder) -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    gpu.run(|encoder| (0..repeats).try_for_each(|_| record(encoder)))?;
    Ok(start.elapsed().as_secs_f64() / repeats as f64)
}

/// The seconds for one run of `record` in each round. It must have run once already, so that it is compiled.
pub(super) fn time_rounds(gpu: &Gpu, record: impl Fn(&mut CommandEncoder) -> Result<()>) -> Result<Vec<f64>> {
    let repeats = ((ROUND_SECONDS / time_runs(gpu, 1, &record)?).ceil() as usize).clamp(1, MAX_REPEATS);
    (0..ROUNDS).map(|_| time_runs(gpu, repeats, &record)).collect()
}
